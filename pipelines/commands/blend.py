"""The `blend` command's arguments."""

from typing import Annotated

from typer import Context, Option

from . import options as opt

QueryColumn = Annotated[str, Option("--query-column", help="The queries' column.")]
ItemColumn = Annotated[
    str, Option("--item-column", help="What was clicked. It is empty in a row without a click.")
]
UserColumn = Annotated[
    str | None,
    Option("--user-column", help="Keep one click of each user. Without it, each row is a user."),
]
OptIn = Annotated[
    str, Option("--opt-in", metavar="SHARE", help="The users who trust the curator: 0.05 or 5%.")
]
Head = Annotated[int, Option("--head", metavar="M", help="How many queries to find.")]
Epsilon = Annotated[float, Option("--epsilon", help="Each user's privacy loss, from 0.01 to 20.")]
Method = Annotated[str, Option("--method", metavar="NAME", help="improved, or paper.")]
DiscoveryShare = Annotated[
    float,
    Option("--discovery-share", help="The opt-in users who find the list. The rest count it."),
]


def blend(
    context: Context,
    table: opt.TablePath,
    head: Head,
    epsilon: Epsilon,
    delta: opt.Delta,
    output: opt.OutputFolder,
    query_column: QueryColumn = "query",
    item_column: ItemColumn = "item",
    opt_in: OptIn = "0.05",
    method: Method = "improved",
    discovery_share: DiscoveryShare = 0.95,
    user_column: UserColumn = None,
    count_column: opt.CountColumn = None,
    encoding: opt.Encoding = "utf-8",
    unattended: opt.Unattended = False,
    ledger: opt.LedgerPath = None,
    budget: opt.Budget = None,
    seed: opt.Seed = None,
    runner: opt.BeamRunner = "local",
    scratch: opt.Scratch = None,
) -> None:
    """Replay a click log through BLENDER, for its top queries. Options after `--` go to Beam."""
    from beam_ldp.blender.query import HeadListQuery
    from beam_ldp.tables.reading import Wanted

    from ..console import show_results
    from ..engines.runner import Engine
    from ..jobs.central.blend import parse_opt_in, replay
    from ..jobs.central.private_table import private_reading
    from ..jobs.central.releasing import release_run

    query = HeadListQuery(
        head=head, epsilon=epsilon, delta=delta, method=method, discovery_share=discovery_share
    )
    columns = [
        Wanted("query", query_column, "--query-column"),
        Wanted("item", item_column, "--item-column", optional=True),
    ]
    options = {"encoding": encoding, "distinct_columns": True, "is_log": True}
    reading = private_reading(columns, user_column, count_column, unattended, **options)
    share, engine = parse_opt_in(opt_in), Engine(runner, context.obj)
    with release_run(context.params) as run:
        text = replay(run, query, table, reading, share, engine, seed)
    show_results(text, output)
