"""The `federate` command's arguments, most of which `secure-sum` shares."""

from functools import partial
from typing import Annotated

from typer import Context, Option

from . import options as opt

_SKETCH = "The sketch"
_UNIT = "What is protected"

Epsilon = Annotated[
    float, Option("--epsilon", help="A client's privacy loss over all rounds, from 0.01 to 20.")
]
Candidates = Annotated[
    str, Option("--candidates", metavar="TABLE", help="A public list of the values to count.")
]
Sketch = Annotated[
    str,
    Option(
        "--sketch",
        metavar="FORM",
        help="hybrid for stable data, fresh if the heavy values drift, or shared.",
        rich_help_panel=_SKETCH,
    ),
]
Rows = Annotated[
    int | None, Option("--rows", metavar="L", help="Odd; 5 by default.", rich_help_panel=_SKETCH)
]
Width = Annotated[
    int | None, Option("--width", metavar="W", help="2,000 by default.", rich_help_panel=_SKETCH)
]
TargetError = Annotated[
    str | None,
    Option(
        "--target-error",
        metavar="T",
        help="Size the sketch by a private pilot, for this largest error: a share of all clients "
        "(0.001 or 0.1%), or a number of them.",
        rich_help_panel=_SKETCH,
    ),
]
Bits = Annotated[
    int | None,
    Option(
        "--bits",
        metavar="B",
        help="Of the modulus: 8, 16, 24 or 32. By default the fewest that cannot overflow.",
        rich_help_panel=_SKETCH,
    ),
]
Neighbours = Annotated[
    str,
    Option(
        "--neighbours",
        metavar="KIND",
        help="replace hides which items a client holds; add-remove, only against an empty value.",
        rich_help_panel=_UNIT,
    ),
]
ItemsPerClient = Annotated[
    int,
    Option("--items-per-client", metavar="M", help="The most in a round.", rich_help_panel=_UNIT),
]
RoundsPerClient = Annotated[
    int,
    Option(
        "--rounds-per-client", metavar="R", help="The most that one joins.", rich_help_panel=_UNIT
    ),
]
UserColumn = Annotated[
    str | None,
    Option(
        "--user-column",
        help="Names each row's client, and keeps a random M of its items in R of its rounds.",
        rich_help_panel=_UNIT,
    ),
]
MinBatch = Annotated[
    int | None,
    Option(
        "--min-batch",
        metavar="N",
        help="The fewest reports for which an aggregator answers; 100 by default.",
        rich_help_panel=_UNIT,
    ),
]
RoundColumn = Annotated[
    str, Option("--round-column", help="Each row's round: a number, a date or a name.")
]
Last = Annotated[
    int | None, Option("--last", min=1, metavar="M", help="Replay only the last M rounds.")
]
RoundList = Annotated[
    str | None,
    Option("--round-list", metavar="A,B,...", help="Every round, so that no row can add one."),
]
Users = Annotated[
    int | None,
    Option("--users", min=1, metavar="N", help="Replay a random sample of about N clients."),
]
Secure = Annotated[
    bool, Option("--secure", help="Run the whole protocol: shares, two aggregators, a collector.")
]


def federate(
    context: Context,
    table: opt.TablePath,
    round_column: RoundColumn,
    candidates: Candidates,
    epsilon: Epsilon,
    delta: opt.Delta,
    output: opt.OutputFolder,
    secure: Secure = False,
    last: Last = None,
    users: Users = None,
    sketch: Sketch = "hybrid",
    rows: Rows = None,
    width: Width = None,
    target_error: TargetError = None,
    bits: Bits = None,
    neighbours: Neighbours = "replace",
    items_per_client: ItemsPerClient = 1,
    rounds_per_client: RoundsPerClient = 1,
    user_column: UserColumn = None,
    min_batch: MinBatch = None,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    time_format: opt.TimeFormat = None,
    encoding: opt.Encoding = "utf-8",
    ledger: opt.LedgerPath = None,
    budget: opt.Budget = None,
    seed: opt.Seed = None,
    runner: opt.BeamRunner = "local",
    scratch: opt.Scratch = None,
    round_list: RoundList = None,
    unattended: opt.Unattended = False,
) -> None:
    """Replay a table as rounds of federated sketches. Options after `--` go to Beam."""
    from beam_ldp import InputError

    from ..console import show_results
    from ..engines.runner import Engine
    from ..jobs.central.federate import Replay, sampled, sketch_spec, without_overflow
    from ..jobs.central.federated_output import publish_replay, read_public_list, share_a_file
    from ..jobs.central.releasing import release_run
    from ..jobs.inputs import TableSource
    from ..jobs.inputs.rounds import read_rounds, with_round_columns

    if target_error is not None and (rows, width) != (None, None):
        raise InputError("--target-error chooses the rows and the width. Remove one side.")
    if min_batch is not None and not secure:
        raise InputError("--min-batch is a rule of the aggregators. Add --secure, or remove it.")
    if unattended and share_a_file(table, candidates):
        raise InputError("With --unattended, --candidates must be a file of its own. Name one.")
    spec = sketch_spec(context.params)
    source = TableSource(table, column, count_column, encoding=encoding, time_format=time_format)
    source = with_round_columns(source, round_column, user_column, unattended)
    with release_run(context.params) as run:
        listed, warnings = read_public_list(candidates, column, encoding, table)
        choose = partial(run.journal.entropy, seed)
        clients = read_rounds(source, last, round_list)
        clients = clients.bounded(items_per_client, rounds_per_client, choose("bounding"))
        clients, notes = sampled(clients, users, choose("sample"))
        if unattended:
            clients, warnings = without_overflow(clients, spec)
        engine = Engine(runner, context.obj)
        replay = Replay(run, engine, secure, seed, bits, target_error, unattended)
        result, pilot = replay.play(spec, clients, listed, warnings + notes)
        text = publish_replay(run, result, clients, secure=secure, pilot=pilot)
    show_results(text, output)
