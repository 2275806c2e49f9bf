"""The beam-ldp command. Jobs are imported when they run, so that --help is instant."""

import logging
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from . import options as opt
from .audit_command import audit
from .blend_command import blend
from .console import counted, show_results
from .evolve_command import evolve
from .federate_command import federate
from .hhh_command import hhh
from .plan_command import plan
from .secure_sum_command import secure_sum

if TYPE_CHECKING:
    from beam_ldp import Mechanism

    from .grouping import Grouping
    from .question import Question

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # Rich's tracebacks can show variables, and so private values.
    context_settings={"help_option_names": ["-h", "--help"]},
)

_BEAM_COMMANDS = (
    "demo",
    "estimate",
    "discover",
    "stream",
    "hhh",
    "federate",
    "secure-sum",
    "blend",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from beam_ldp import __version__

        print(f"beam-ldp {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Count things without seeing who did what: local differential privacy on Apache Beam."""


@app.command()
def demo(
    context: typer.Context,
    output: opt.OutputFolder,
    seed: opt.Seed = None,
    runner: opt.Runner = "local",
) -> None:
    """Run the whole path on the bundled table of flights."""
    from beam_ldp.beam.storage import Draft

    from .demo import run_demo
    from .runner import Engine

    with Draft(output) as draft:
        text = run_demo(draft, Engine(runner, context.obj), seed)
    show_results(text, output)


@app.command()
def spec(
    epsilon: opt.Epsilon,
    output: opt.OutputFile,
    mechanism: opt.MechanismName = "auto",
    domain: opt.DomainTable = None,
    domain_size: opt.DomainSize = None,
    settings: opt.Settings = None,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.HashSeed = None,
) -> None:
    """Write the public spec that devices and analysts share."""
    from .overwriting import refuse_overwriting
    from .spec import Recipe, describe, read_domain
    from .tables import Table

    recipe = Recipe(mechanism, epsilon, settings or (), seed)
    refuse_overwriting(output, domain)
    table = (
        Table(domain, column, count_column, encoding=encoding, counts_users=False)
        if domain
        else None
    )
    made = recipe.build(read_domain(table, domain_size))
    made.save(output)
    print(f"Wrote {output}: {describe(made)}.")


@app.command()
def randomise(
    spec_path: opt.SpecPath,
    table: opt.TablePath,
    output: opt.OutputFile,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    time_column: opt.TimeColumn = None,
    time_format: opt.TimeFormat = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
) -> None:
    """Play a table's users as devices, and write their reports as Avro."""
    from beam_ldp import load_spec

    from .overwriting import refuse_overwriting
    from .randomise import write_reports
    from .tables import Table, read_population

    loaded = load_spec(spec_path)
    refuse_overwriting(output, spec_path, table)
    source = Table(table, column, count_column, time_column, encoding, time_format)
    population = read_population(source, loaded.time_resolution)
    write_reports(loaded, population, output, seed)
    kind = "report" if seed is None else "simulated report"
    print(f"Wrote {output}: {counted(population.users, kind)}.")


app.command("randomize", hidden=True)(randomise)


@app.command()
def estimate(
    context: typer.Context,
    spec_path: opt.SpecPath,
    inputs: opt.Inputs,
    output: opt.OutputFolder,
    candidates: opt.Candidates = None,
    postprocess: opt.Postprocess = None,
    settings: opt.DecodingSettings = None,
    window: opt.Window = None,
    every: opt.Every = None,
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    max_rejected: opt.MaxRejected = "1%",
    runner: opt.Runner = "local",
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Combine reports and stored tallies through Beam. Options after `--` go to Beam."""
    from .grouping import Grouping, parse_windows
    from .question import Question
    from .spec import load_with_settings, read_candidates
    from .tables import listing

    loaded = load_with_settings(spec_path, settings or ())
    listed = read_candidates(listing(candidates, column, encoding))
    question = Question.counting(loaded, listed, postprocess)
    grouping = Grouping(parse_windows(loaded, window, every), per_key, deduplicate)
    _answer(question, grouping, loaded, inputs, output, max_rejected, runner, context.obj)


@app.command()
def discover(
    context: typer.Context,
    spec_path: opt.SpecPath,
    inputs: opt.Inputs,
    output: opt.OutputFolder,
    top: opt.MostFound = 10,
    settings: opt.DecodingSettings = None,
    window: opt.Window = None,
    every: opt.Every = None,
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    max_rejected: opt.MaxRejected = "1%",
    runner: opt.Runner = "local",
) -> None:
    """Find the most frequent strings, with no list of them. Options after `--` go to Beam."""
    from .grouping import Grouping, parse_windows
    from .question import Question
    from .spec import load_with_settings

    loaded = load_with_settings(spec_path, settings or ())
    question = Question.discovering(loaded, top)
    grouping = Grouping(parse_windows(loaded, window, every), per_key, deduplicate)
    _answer(question, grouping, loaded, inputs, output, max_rejected, runner, context.obj)


@app.command()
def stream(
    context: typer.Context,
    spec_path: opt.SpecPath,
    source: opt.Source,
    output: opt.OutputFolder,
    window: opt.RequiredWindow,
    every: opt.Every = None,
    lateness: opt.Lateness = "0s",
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    until_end: opt.UntilEnd = False,
    kafka_config: opt.KafkaConfig = None,
    candidates: opt.Candidates = None,
    top: opt.MostFound = 10,
    postprocess: opt.Postprocess = None,
    settings: opt.DecodingSettings = None,
    runner: opt.Runner = "local",
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Read reports from Kafka or Pub/Sub, and write each window's result as it closes."""
    from beam_ldp import Windows

    from .question import Question
    from .runner import Engine
    from .spec import load_with_settings, read_candidates
    from .streaming.job import StreamJob, parse_source
    from .streaming.run import run_stream
    from .tables import listing

    loaded = load_with_settings(spec_path, settings or ())
    listed = read_candidates(listing(candidates, column, encoding))
    job = StreamJob(
        loaded,
        parse_source(source, kafka_config),
        Windows(window, every=every, lateness=lateness),
        Question.suiting(loaded, listed, postprocess, top),
        output,
        per_key,
        deduplicate,
        until_end,
    )
    run_stream(job, Engine(runner, context.obj))


@app.command()
def replay(
    spec_path: opt.SpecPath,
    inputs: opt.ReportFiles,
    to: opt.Destination,
    rate: opt.Rate = None,
    per_key: opt.PerKey = False,
    kafka_config: opt.KafkaConfig = None,
) -> None:
    """Play devices: send each report of some files to Kafka, in order of time."""
    from beam_ldp import load_spec

    from .streaming.job import parse_source
    from .streaming.replay import send_reports

    sent = send_reports(load_spec(spec_path), inputs, parse_source(to, kafka_config), per_key, rate)
    print(f"Sent {counted(sent, 'report')} to {to}.")


@app.command()
def simulate(
    table: opt.TablePath,
    epsilon: opt.Epsilon,
    output: opt.OutputFolder,
    mechanism: opt.MechanismName = "auto",
    settings: opt.Settings = None,
    domain: opt.DomainTable = None,
    domain_size: opt.DomainSize = None,
    candidates: opt.Candidates = None,
    users: opt.Users = None,
    top: opt.Top = 10,
    postprocess: opt.Postprocess = None,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
) -> None:
    """See how accurate a collection would be, on a table whose truth is known."""
    from beam_ldp.analysis.postprocessing import require_rule
    from beam_ldp.beam.storage import Draft

    from .output import publish_simulation
    from .simulate import plan_simulation, sample, tally_users
    from .spec import Recipe, describe, read_candidates, read_domain
    from .tables import Table, listing, read_population

    recipe = Recipe(mechanism, epsilon, settings or (), seed)
    rule = None if postprocess is None else require_rule(postprocess)
    with Draft(output) as draft:
        given = read_domain(listing(domain, column, encoding, borrowed=True), domain_size)
        listed = read_candidates(listing(candidates, column, encoding, borrowed=True))
        population = read_population(Table(table, column, count_column, encoding=encoding))
        if users is not None:
            population = sample(population, users, seed)
        made, question = plan_simulation(recipe, population, given, listed, rule, top)
        tally = tally_users(made, population, seed)
        text = publish_simulation(draft, tally, population, question, top)
    show_results(f"Simulated {describe(made)}.\n\n{text}", output)


@app.command()
def import_rappor(
    params: opt.RapporParams,
    output: opt.OutputFolder,
    counts: opt.RapporCounts = None,
    reports: opt.RapporReports = None,
    map_path: opt.RapporMap = None,
    candidates: opt.Candidates = None,
    postprocess: opt.Postprocess = None,
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Decode the CSV files of Google's RAPPOR, and keep them as a spec and a tally."""
    from beam_ldp.beam.storage import Draft

    from .import_rappor import RapporFiles, decode
    from .tables import listing

    files = RapporFiles(params, counts, reports, map_path, encoding)
    with Draft(output) as draft:
        text = decode(draft, files, listing(candidates, column, encoding), postprocess)
    show_results(text, output)


app.command()(hhh)
app.command()(evolve)
app.command()(federate)
app.add_typer(secure_sum, name="secure-sum")
app.command()(blend)
app.command()(plan)
app.command()(audit)


def main(arguments: Sequence[str] | None = None) -> None:
    """Exits with 0 on success, and with 2 and one message on bad input."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    for_beam: list[str] = []
    if "--" in arguments and arguments[0] in _BEAM_COMMANDS:
        split = arguments.index("--")
        arguments, for_beam = arguments[:split], arguments[split + 1 :]
    try:
        app(arguments, prog_name="beam-ldp", obj=for_beam)
    except ValueError as error:
        from beam_ldp import InputError

        if not isinstance(error, InputError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


def console_main() -> None:
    """The installed command: `main`, and what only a process of its own may change."""
    # Unwind on SIGTERM too, so that drafts are removed.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    # Importing Beam without its GCP extra logs a warning about BigQuery, which is never used.
    logging.getLogger().addFilter(lambda record: "apitools" not in record.getMessage())
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()


def _answer(
    question: "Question",
    grouping: "Grouping",
    spec: "Mechanism",
    inputs: Sequence[str],
    output: str,
    max_rejected: str,
    runner: str,
    for_beam: Sequence[str],
) -> None:
    from beam_ldp.beam.storage import Draft

    from .estimate import parse_share, tally_places
    from .output import publish_groups
    from .runner import Engine

    share = parse_share(max_rejected)
    with Draft(output) as draft:
        tallies = tally_places(spec, inputs, draft, Engine(runner, for_beam), share, grouping)
        text = publish_groups(draft, spec, tallies, grouping, question)
    show_results(text, output)
