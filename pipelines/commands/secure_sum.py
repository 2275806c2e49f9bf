"""The `secure-sum` commands: one for each role in a deployed federated collection."""

import os
from typing import Annotated

from typer import Argument, Context, Option, Typer

from ..console import say, show_results
from . import federate as fed
from . import options as opt

secure_sum = Typer(
    no_args_is_help=True,
    help="Deploy federated sketches: a command for devices, each aggregator and the collector.",
)

SpecPath = Annotated[
    str, Argument(metavar="SPEC", help="A file that `beam-ldp secure-sum spec` wrote.")
]
Home = Annotated[
    str, Argument(metavar="HOME", help="The aggregator's private folder, for its key and answers.")
]
Shares = Annotated[
    list[str], Argument(metavar="INPUT...", help="This aggregator's share files; paths or globs.")
]
IdLists = Annotated[
    tuple[str, str], Argument(metavar="LIST LIST", help="The leader's and the helper's id list.")
]
Answers = Annotated[
    list[str],
    Argument(metavar="ANSWER...", help="Both aggregators' answers for each round; paths or globs."),
]
Round = Annotated[int, Option("--round", metavar="N", help="The round's number, from 0.")]
LeaderKey = Annotated[str, Option("--leader", metavar="FILE", help="The leader's public.key.")]
HelperKey = Annotated[str, Option("--helper", metavar="FILE", help="The helper's public.key.")]
MaxClients = Annotated[
    str | None,
    Option("--max-clients", metavar="N", help="The most in a round; it sizes the modulus."),
]
Pilot = Annotated[bool, Option("--pilot", help="Give it a pilot's shape, for `size`.")]
BudgetShare = Annotated[
    float,
    Option("--budget-share", help="For a pilot whose clients will also join the main rounds: 0.1."),
]
Binding = Annotated[
    str,
    Option(
        "--binding",
        metavar="NAME",
        help="What shares are sealed to: fingerprint, or sha256, which no publisher can collide.",
    ),
]
Clients = Annotated[str, Option("--clients", metavar="N", help="Expected, over all the rounds.")]
Rounds = Annotated[int, Option("--rounds", metavar="M", help="How many there will be.")]
TargetError = Annotated[
    str,
    Option(
        "--target-error",
        metavar="T",
        help="The largest error: a share of all clients (0.001 or 0.1%), or a number of them.",
    ),
]


@secure_sum.command()
def keygen(new_home: Home) -> None:
    """Aggregator: make its private folder, called its home, with a new key pair."""
    from beam_ldp.federated.keys import PUBLIC_FILE, create_keys
    from beam_ldp.storage.files import located

    create_keys(located(new_home))
    public = os.path.join(new_home, PUBLIC_FILE)
    say(f"Wrote {new_home}. Publish {public}, and keep the rest secret.")


@secure_sum.command()
def spec(
    context: Context,
    leader: LeaderKey,
    helper: HelperKey,
    epsilon: fed.Epsilon,
    delta: opt.Delta,
    output: opt.OutputFile,
    pilot: Pilot = False,
    max_clients: MaxClients = None,
    sketch: fed.Sketch = "hybrid",
    rows: fed.Rows = None,
    width: fed.Width = None,
    bits: fed.Bits = None,
    neighbours: fed.Neighbours = "replace",
    items_per_client: fed.ItemsPerClient = 1,
    rounds_per_client: fed.RoundsPerClient = 1,
    budget_share: BudgetShare = 1,
    min_batch: fed.MinBatch = None,
    seed: opt.HashSeed = None,
    binding: Binding = "fingerprint",
) -> None:
    """Collector: write the public spec that every role reads."""
    from ..jobs.central.secure_sum import write_spec
    from ..typed_numbers import parse_number

    say(write_spec(context.params, parse_number("--max-clients", max_clients)))


@secure_sum.command()
def share(
    spec_path: SpecPath,
    table: opt.TablePath,
    round: Round,
    output: opt.OutputFolder,
    user_column: fed.UserColumn = None,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
) -> None:
    """Devices: play a table's clients in one round, into leader.avro and helper.avro."""
    from ..jobs.central.secure_sum import play_devices
    from ..jobs.inputs import TableSource
    from ..jobs.inputs.rounds import with_round_columns

    source = with_round_columns(
        TableSource(table, column, count_column, encoding=encoding), None, user_column
    )
    say(play_devices(spec_path, source, round, output, seed))


@secure_sum.command()
def receive(
    context: Context,
    spec_path: SpecPath,
    home: Home,
    inputs: Shares,
    round: Round,
    output: opt.OutputFile,
    runner: opt.BeamRunner = "local",
) -> None:
    """Aggregator: open and sum a round's shares, and write the list of their ids."""
    from ..engines.runner import Engine
    from ..jobs.central.secure_sum import receive_round

    say(receive_round(spec_path, home, inputs, round, output, Engine(runner, context.obj)))


@secure_sum.command()
def answer(
    context: Context,
    spec_path: SpecPath,
    home: Home,
    id_lists: IdLists,
    output: opt.OutputFile,
    ledger: opt.LedgerPath = None,
    budget: opt.Budget = None,
    seed: opt.Seed = None,
    runner: opt.BeamRunner = "local",
) -> None:
    """Aggregator: write its noisy share of the reports in both lists. It answers a round once."""
    from ..engines.runner import Engine
    from ..jobs.central.releasing import open_ledger
    from ..jobs.central.secure_sum import answer_round

    engine, books = Engine(runner, context.obj), open_ledger(ledger, budget, output)
    say(answer_round(spec_path, home, id_lists, output, engine, books, seed))


@secure_sum.command()
def collect(
    spec_path: SpecPath,
    answers: Answers,
    candidates: fed.Candidates,
    output: opt.OutputFolder,
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Collector: add the answers, and estimate each candidate's count over all the rounds."""
    from beam_ldp.beam.io.file_systems import Draft

    from ..jobs.central.federated_output import publish_result
    from ..jobs.central.secure_sum import collected

    with Draft(output) as draft:
        text = publish_result(draft, collected(spec_path, answers, candidates, column, encoding))
    show_results(text, output)


@secure_sum.command()
def size(
    spec_path: SpecPath,
    answers: Answers,
    candidates: fed.Candidates,
    target_error: TargetError,
    clients: Clients,
    output: opt.OutputFile,
    rounds: Rounds = 1,
    column: opt.Column = None,
    encoding: opt.Encoding = "utf-8",
) -> None:
    """Collector: from a pilot's spec and answers, write the spec that meets a target error."""
    from ..jobs.central.federate import target_share
    from ..jobs.central.secure_sum import collected, save_spec
    from ..typed_numbers import parse_number

    total = parse_number("--clients", clients) or 0
    pilot = collected(spec_path, answers, candidates, column, encoding)
    sized = pilot.sized(target_share(target_error, total), clients=total, rounds=rounds)
    say(save_spec(sized, output))
