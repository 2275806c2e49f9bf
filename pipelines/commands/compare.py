"""The `compare` command's arguments."""

from typing import Annotated

from typer import Argument, Option

from ..console import show_results
from . import options as opt

_CHOOSING = "Choosing from a folder that holds several results"

First = Annotated[str, Argument(metavar="DIR_A", help="The results of the earlier period, say.")]
Second = Annotated[
    str | None, Argument(metavar="[DIR_B]", help="The other results. By default, DIR_A again.")
]
Key = Annotated[
    str | None, Option(metavar="KEY", help="This side's key.", rich_help_panel=_CHOOSING)
]
Start = Annotated[
    str | None,
    Option(metavar="TIME", help="When this side's window starts.", rich_help_panel=_CHOOSING),
]
Rate = Annotated[
    float,
    Option(metavar="SHARE", help="The share of the significant rows that may be chance."),
]
NoiseOnly = Annotated[
    bool,
    Option("--noise-only", help="Ask about exactly the users who reported, not about a sample."),
]


def compare(
    first: First,
    output: opt.OutputFolder,
    second: Second = None,
    key_a: Key = None,
    key_b: Key = None,
    window_a: Start = None,
    window_b: Start = None,
    false_discovery_rate: Rate = 0.05,
    noise_only: NoiseOnly = False,
) -> None:
    """Show what differs between two periods or two keys, and whether it is more than chance."""
    from ..jobs.compare import compare_folders

    sides = (first, "a", key_a, window_a), (second or first, "b", key_b, window_b)
    show_results(compare_folders(sides, output, false_discovery_rate, noise_only), output)
