"""The picture of a result."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from ..core.arrays import Ints
from ..core.errors import require_integer
from .text import label


def figure_size(bars: int) -> tuple[float, float]:
    return 8.0, 1.5 + 0.27 * bars


def new_axes(size: tuple[float, float]) -> Axes:
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").subplots()


def plot_estimates(result: Any, top: int, ax: Axes | None, truth: Ints | None = None) -> Any:
    """Draws a bar and an interval for each of the largest estimates, and returns the figure."""
    shown = result.row_order()[: require_integer("top", top, 1, 1000)]
    ax = ax or new_axes(figure_size(len(shown)))
    places = np.arange(len(shown))
    name = f"estimate ({rule})" if (rule := getattr(result, "postprocessed", None)) else "estimate"
    ax.barh(places, result.estimate[shown], height=0.7, color="#9cc3e6", label=name)
    ax.errorbar(
        result.raw[shown],
        places,
        xerr=(result.high - result.raw)[shown],
        fmt="none",
        color="#1f3b57",
        capsize=3,
        label=f"{100 * result.confidence:g}% interval",
    )
    if truth is not None:
        ax.plot(truth[shown], places, "D", color="#c2410c", markersize=4, label="truth")
    ax.set_yticks(places, [label(value) for value in result.value[shown]], parse_math=False)
    ax.set_ylim(len(shown) - 0.4, -0.6)
    if not len(shown):
        ax.text(0.5, 0.5, result.nothing_found, ha="center", transform=ax.transAxes)
    count_along(ax, result.unit, result.simulated, ticks=6)
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
    return ax.figure


def count_along(ax: Axes, unit: str, simulated: bool, ticks: int) -> None:
    """Dresses the axis of a chart whose horizontal bars are counts."""
    ax.set_xlabel(f"{unit} (simulation)" if simulated else unit)
    ax.xaxis.set_major_locator(MaxNLocator(ticks, integer=True))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.spines[["top", "right"]].set_visible(False)


def detached_figure(result: Any, top: int, truth: Ints | None) -> Figure:
    """The same picture without pyplot, which would pick a display and keep the figure."""
    figure = Figure(figsize=figure_size(min(top, len(result))), layout="constrained")
    return plot_estimates(result, top, figure.subplots(), truth)
