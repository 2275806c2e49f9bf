"""The commands of a local collection, from its spec to its estimates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from typer import Context

from ..console import progress, say, show_results
from . import options as opt

if TYPE_CHECKING:
    from beam_ldp.counting.mechanism import LocalSpec

    from ..jobs.local.estimate import BatchJob


def demo(
    context: Context,
    output: opt.OutputFolder,
    seed: opt.Seed = None,
    runner: opt.Runner = "local",
) -> None:
    """Run the whole path on the bundled table of flights."""
    from beam_ldp.beam.io.file_systems import Draft

    from ..engines.runner import Engine
    from ..jobs.local.demo import run_demo

    with Draft(output) as draft:
        text = run_demo(draft, Engine(runner, context.obj), seed)
    show_results(text, output)


def spec(
    output: opt.OutputFile,
    epsilon: opt.SpecEpsilon = None,
    mechanism: opt.MechanismName = "auto",
    domain: opt.DomainTable = None,
    domain_size: opt.DomainSize = None,
    settings: opt.Settings = None,
    columns: opt.Columns = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.HashSeed = None,
    metrics: opt.MetricsFile = None,
    previous: opt.Previous = None,
) -> None:
    """Write the public spec or collection that devices and analysts share."""
    from beam_ldp import InputError, load_metrics

    from ..jobs.inputs import listing
    from ..jobs.inputs.compound import with_columns
    from ..jobs.local.spec import Recipe, read_domain
    from ..jobs.overwriting import refuse_overwriting

    refuse_overwriting(output, domain, metrics)
    if metrics is not None:
        given = epsilon, domain, domain_size, settings or None, seed
        if mechanism != "auto" or any(option is not None for option in given):
            raise InputError(f"With --from, {metrics} gives every parameter. Remove the others.")
        _save(load_metrics(metrics, previous=previous), output)
        return
    if epsilon is None or previous is not None:
        raise InputError(
            "Pass --epsilon for one spec, or --from and any --previous for a collection."
        )
    recipe = Recipe(mechanism, epsilon, settings or (), seed)
    listed = with_columns(listing(domain, None, encoding, count_column), recipe.name, columns)
    made = recipe.build(read_domain(listed, domain_size))
    _save(made, output)


def _save(made: "LocalSpec", output: str) -> None:
    from ..jobs.local.spec import describe

    made.save(output)
    say(f"Wrote {output}: {describe(made)}.")
    say(f"Devices should pin its SHA-256: {made.sha256}")


def randomise(
    spec_path: opt.SpecPath,
    table: opt.TablePath,
    output: opt.OutputFile,
    columns: opt.Columns = None,
    user_column: opt.SetUserColumn = None,
    count_column: opt.CountColumn = None,
    time_column: opt.TimeColumn = None,
    time_format: opt.TimeFormat = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
) -> None:
    """Play a table's users as devices, and write their reports as Avro.

    Under a collection, the table has a column for each metric, and the output is a folder.
    """
    from beam_ldp import HeadList, InputError
    from beam_ldp.core.errors import counted

    from ..jobs.inputs import TableSource
    from ..jobs.inputs.compound import columns_for, read_users, with_columns, with_users
    from ..jobs.local.collection import write_metrics
    from ..jobs.local.randomise import write_reports
    from ..jobs.local.spec import load_with_settings
    from ..jobs.overwriting import refuse_overwriting

    loaded = load_with_settings(spec_path, ())
    if isinstance(loaded, HeadList):
        raise InputError(f"{spec_path} is a head list. To play its clients, use `beam-ldp blend`.")
    refuse_overwriting(output, spec_path, table)
    source = TableSource(table, None, count_column, time_column, encoding, time_format)
    kind = "report" if seed is None else "simulated report"
    if loaded.members:
        if columns or user_column:
            raise InputError(
                "A collection reads one row for each device, from the columns named after its "
                "metrics. Remove --column and --user-column."
            )
        say(f"Wrote {output}: {counted(write_metrics(loaded, source, output, seed), kind)}.")
        return
    source = with_columns(source, loaded.name, columns_for(loaded, columns))
    population = read_users(with_users(source, loaded.name, user_column), loaded.time_resolution)
    write_reports(loaded, population, output, seed)
    say(f"Wrote {output}: {counted(population.users, kind)}.")


def estimate(
    context: Context,
    spec_path: opt.SpecPath,
    inputs: opt.Inputs,
    output: opt.OutputFolder,
    candidates: opt.Candidates = None,
    postprocess: opt.Postprocess = None,
    quantiles: opt.Quantiles = None,
    top: opt.MostKept = None,
    settings: opt.DecodingSettings = None,
    window: opt.Window = None,
    every: opt.Every = None,
    align: opt.Align = None,
    since: opt.Since = None,
    until: opt.Until = None,
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    max_rejected: opt.MaxRejected = "1%",
    runner: opt.Runner = "local",
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Combine reports and stored tallies through Beam. Options after `--` go to Beam."""
    from beam_ldp.analysis.question import Question

    from ..engines.grouping import Grouping, parse_windows
    from ..jobs.inputs import listing
    from ..jobs.local.estimate import BatchJob
    from ..jobs.local.spec import load_with_settings, read_candidates, with_quantiles
    from ..typed_numbers import parse_max_rejected

    loaded = load_with_settings(spec_path, with_quantiles(settings, quantiles))
    listed = read_candidates(listing(candidates, column, encoding))
    question = Question.counting(loaded, listed, postprocess).keeping(top)
    grouping = Grouping(parse_windows(loaded, window, every, align), per_key, deduplicate)
    job = BatchJob(
        loaded, inputs, question, grouping, parse_max_rejected(max_rejected), since, until
    )
    _run(job, output, runner, context.obj)


def discover(
    context: Context,
    spec_path: opt.SpecPath,
    inputs: opt.Inputs,
    output: opt.OutputFolder,
    top: opt.MostFound = 10,
    settings: opt.DecodingSettings = None,
    window: opt.Window = None,
    every: opt.Every = None,
    align: opt.Align = None,
    since: opt.Since = None,
    until: opt.Until = None,
    per_key: opt.PerKey = False,
    deduplicate: opt.Deduplicate = False,
    max_rejected: opt.MaxRejected = "1%",
    runner: opt.Runner = "local",
) -> None:
    """Find the most frequent strings, with no list of them. Options after `--` go to Beam."""
    from beam_ldp.analysis.question import Question

    from ..engines.grouping import Grouping, parse_windows
    from ..jobs.local.estimate import BatchJob
    from ..jobs.local.spec import load_with_settings
    from ..typed_numbers import parse_max_rejected

    loaded = load_with_settings(spec_path, settings or ())
    question = Question.discovering(loaded, top)
    grouping = Grouping(parse_windows(loaded, window, every, align), per_key, deduplicate)
    job = BatchJob(
        loaded, inputs, question, grouping, parse_max_rejected(max_rejected), since, until
    )
    _run(job, output, runner, context.obj)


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
    quantiles: opt.Quantiles = None,
    postprocess: opt.Postprocess = None,
    columns: opt.Columns = None,
    user_column: opt.SetUserColumn = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
) -> None:
    """See how accurate a collection would be, on a table whose truth is known."""
    from beam_ldp.analysis.postprocessing import require_rule
    from beam_ldp.beam.io.file_systems import Draft

    from ..jobs.inputs import TableSource, listing
    from ..jobs.inputs.compound import read_users, with_columns, with_users
    from ..jobs.local.output import publish_simulation
    from ..jobs.local.simulate import plan_simulation, sample, tally_users
    from ..jobs.local.spec import Recipe, describe, read_candidates, read_domain, with_quantiles

    recipe = Recipe(mechanism, epsilon, with_quantiles(settings, quantiles), seed)
    rule = None if postprocess is None else require_rule(postprocess)
    source = TableSource(table, None, count_column, encoding=encoding)
    source = with_users(with_columns(source, recipe.name, columns), recipe.name, user_column)
    with Draft(output) as draft:
        values = with_columns(listing(domain, None, encoding, borrowed=True), recipe.name, columns)
        given = read_domain(values, domain_size)
        listed = read_candidates(listing(candidates, source.column, encoding, borrowed=True))
        population = read_users(source)
        if users is not None:
            population = sample(population, users, seed)
        made, question = plan_simulation(recipe, population, given, listed, rule, top)
        tally = tally_users(made, population, seed)
        with progress("Estimating"):
            text = publish_simulation(draft, question(tally), population, top)
    show_results(f"Simulated {describe(made)}.\n\n{text}", output)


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
    from beam_ldp.beam.io.file_systems import Draft

    from ..jobs.inputs import listing
    from ..jobs.local.import_rappor import RapporFiles, decode

    files = RapporFiles(params, counts, reports, map_path, encoding)
    with Draft(output) as draft:
        text = decode(draft, files, listing(candidates, column, encoding), postprocess)
    show_results(text, output)


def _run(job: "BatchJob", output: str, runner: str, for_beam: Sequence[str]) -> None:
    from beam_ldp.beam.io.file_systems import Draft

    from ..engines.runner import Engine
    from ..jobs.local.estimate import run_batch

    with Draft(output) as draft:
        text = run_batch(job, draft, Engine(runner, for_beam))
    show_results(text, output)
