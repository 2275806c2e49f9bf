"""The `evolve` command's arguments."""

from typing import Annotated

from typer import Context, Option

from . import options as opt

UserColumn = Annotated[str, Option("--user-column", help="Whose observation each row is.")]
TimeColumn = Annotated[str, Option("--time-column", help="When; UTC unless it has a zone.")]
Epoch = Annotated[str, Option("--window", metavar="LENGTH", help="An epoch: 10m, 1h or 30d.")]
Epsilon = Annotated[float, Option("--epsilon", help="A user's budget for all the epochs together.")]
Method = Annotated[
    str,
    Option(
        "--method",
        metavar="M",
        help="auto, thresh, per-epoch, split or pooled; or, with a weaker guarantee, rappor, "
        "l-osue or loloha.",
    ),
]
Changes = Annotated[int, Option("--changes", metavar="K", help="How many Thresh should plan for.")]
Above = Annotated[
    float | None,
    Option("--above", metavar="X", help="The column holds numbers, and the value is 1 if over X."),
]


def evolve(
    context: Context,
    table: opt.TablePath,
    user_column: UserColumn,
    time_column: TimeColumn,
    window: Epoch,
    epsilon: Epsilon,
    output: opt.OutputFolder,
    align: opt.Align = None,
    domain: opt.DomainTable = None,
    above: Above = None,
    method: Method = "auto",
    changes: Changes = 4,
    settings: opt.Settings = None,
    column: opt.Column = None,
    count_column: opt.CountColumn = None,
    time_format: opt.TimeFormat = None,
    encoding: opt.Encoding = "utf-8",
    seed: opt.Seed = None,
    runner: opt.BeamRunner = "local",
) -> None:
    """Replay a table as devices that are asked every epoch, on one privacy budget."""
    from beam_ldp import Windows
    from beam_ldp.beam.io.file_systems import Draft

    from ..console import show_results
    from ..engines.runner import Engine
    from ..jobs.evolve import plan_replay, replay
    from ..jobs.inputs import TableSource, listing
    from ..jobs.local.spec import parse_settings, read_domain

    engine = Engine(runner, tuple(context.obj))
    engine.require_beam("evolve")
    user = ("user", user_column, "--user-column")
    source = TableSource(
        table, column, count_column, time_column, encoding, time_format, others=(user,)
    )
    parameters = {"epsilon": epsilon, "method": method, "changes": changes}
    with Draft(output) as draft:
        listed = read_domain(listing(domain, column, encoding, borrowed=True), None)
        spec, streams = plan_replay(
            source,
            Windows(window, align=align or 0),
            parameters | {"domain": listed},
            parse_settings(settings or ()),
            above,
        )
        text = replay(draft, spec, streams, seed, engine)
    show_results(text, output)
