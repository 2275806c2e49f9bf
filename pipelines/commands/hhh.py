"""The `hhh` command's arguments."""

from typing import Annotated

from typer import Context, Option

from . import options as opt

Hierarchies = Annotated[
    list[str],
    Option(
        "--hierarchy",
        metavar="H",
        help="ipv4, ipv4-bits, ipv6, path, url, domain, date, geohash or columns:A,B,C; path:12 "
        "sets a depth. Give it twice for two dimensions.",
    ),
]
Threshold = Annotated[
    str, Option("--threshold", metavar="N", help="The least residual of a heavy node, in records.")
]
Method = Annotated[
    str,
    Option(
        "--method", metavar="M", help="offline, misra-gries, ordered, laplace or tree-counting."
    ),
]
Counters = Annotated[
    int | None,
    Option("--counters", metavar="K", help="For misra-gries and ordered: keys kept on each level."),
]
Rounds = Annotated[
    int | None,
    Option("--rounds", metavar="C", help="For tree-counting: levels that may hold heavy nodes."),
]
Columns = Annotated[
    list[str] | None,
    Option("--column", help="The values' column; one for each hierarchy but columns:A,B,C."),
]
UserColumn = Annotated[
    str | None, Option("--user-column", help="Protect each user's rows together, not single rows.")
]
MaxContributions = Annotated[
    int | None,
    Option(
        "--max-contributions", metavar="M", help="The records kept for each user; 1 by default."
    ),
]
Shards = Annotated[
    int,
    Option("--shards", min=1, max=2**16, help="Parts into which the distinct values are split."),
]


def hhh(
    context: Context,
    table: opt.TablePath,
    hierarchy: Hierarchies,
    threshold: Threshold,
    epsilon: opt.ReleaseEpsilon,
    delta: opt.Delta,
    output: opt.OutputFolder,
    method: Method = "offline",
    counters: Counters = None,
    rounds: Rounds = None,
    column: Columns = None,
    user_column: UserColumn = None,
    max_contributions: MaxContributions = None,
    count_column: opt.CountColumn = None,
    window: opt.Window = None,
    every: opt.Every = None,
    time_column: opt.TimeColumn = None,
    time_format: opt.TimeFormat = None,
    encoding: opt.Encoding = "utf-8",
    unattended: opt.Unattended = False,
    ledger: opt.LedgerPath = None,
    budget: opt.Budget = None,
    seed: opt.Seed = None,
    shards: Shards = 16,
    runner: opt.BeamRunner = "local",
    scratch: opt.Scratch = None,
) -> None:
    """Release a table's hierarchical heavy hitters. Options after `--` go to Beam."""
    from beam_ldp.hierarchies.query import HierarchyQuery

    from ..console import show_results
    from ..engines.runner import Engine
    from ..jobs.central import hhh as job
    from ..jobs.central.private_table import private_reading
    from ..jobs.central.releasing import release_run

    query = HierarchyQuery(
        hierarchy=hierarchy,
        threshold=job.parse_threshold(threshold),
        epsilon=epsilon,
        delta=delta,
        method=method,
        max_contributions=job.records_for_each_user(user_column, max_contributions),
        counters=counters,
        rounds=rounds,
    )
    windows = job.parse_windows(window, every, time_column)
    columns = job.hierarchy_columns(query, column or []) + job.time_columns(time_column)
    options = {"encoding": encoding, "time_format": time_format}
    reading = private_reading(columns, user_column, count_column, unattended, **options)
    engine = Engine(runner, context.obj)
    with release_run(context.params) as run:
        text = job.release_nodes(run, query, table, reading, engine, seed, shards, windows)
    show_results(text, output)
