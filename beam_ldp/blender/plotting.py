"""The picture of a blended head."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..core.arrays import Ints
from ..core.errors import require_integer
from ..results.plotting import count_along, figure_size, new_axes
from ..results.text import label
from .result import Blended, item_label


def plot_head(result: Blended, top: int, ax: Axes | None, truth: Ints | None = None) -> Any:
    """Draws a bar and an interval for each of the first rows, and returns the figure."""
    shown = result.shown_rows(require_integer("top", top, 1, 1000))
    ax = ax or new_axes(figure_size(len(shown)))
    # A gap sets each query's rows apart.
    places = np.arange(len(shown)) + 0.5 * (result.query_rank[shown] - 1)
    colours = ["#d5dbe1" if item is None else "#9cc3e6" for item in result.item[shown]]
    ax.barh(places, result.ranking[shown], height=0.8, color=colours, label="ranking")
    ax.errorbar(
        result.estimate[shown],
        places,
        xerr=(result.high - result.estimate)[shown],
        fmt="|",
        color="#1f3b57",
        capsize=2,
        label=f"estimate, {100 * result.confidence:g}% interval",
    )
    if truth is not None:
        ax.plot(truth[shown], places, "D", color="#c2410c", markersize=4, label="truth")
    names = [
        f"{label(result.query[row], 22)} → {item_label(result.item[row], 26)}" for row in shown
    ]
    ax.set_yticks(places, names, parse_math=False, fontsize="small")
    ax.set_ylim(places.max(initial=0) + 0.7, -0.7)
    count_along(ax, "users", result.simulated, ticks=5)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    return ax.figure
