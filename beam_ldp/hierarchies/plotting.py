"""The picture of heavy nodes: their tree, beside a bar for each residual."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from ..core.errors import require_integer
from ..results.plotting import count_along, new_axes
from ..results.text import label
from .result import HeavyNodes

# In points.
_INDENT, _CHARACTER, _FONT = 11, 5.6, 9
_LONGEST_LABEL = 52


def figure_size(lines: int) -> tuple[float, float]:
    return 9.0, 1.5 + 0.25 * lines


def plot_tree(result: HeavyNodes, top: int, ax: Axes | None) -> Any:
    outline = result.outline(require_integer("top", top, 1, 1000))
    ax = ax or new_axes(figure_size(len(outline)))
    shown, places = np.array([node for node, _, _ in outline], int), np.arange(len(outline))
    ax.barh(places, result.estimate[shown], height=0.7, color="#9cc3e6", label="residual")
    ax.hlines(places, result.low[shown], result.high[shown], color="#1f3b57", label="95% interval")
    ax.axvline(result.threshold, color="#c2410c", linestyle="--", linewidth=1, label="threshold")
    if outline:
        _draw_outline(ax, [_short(value) for value in result.value[shown]], outline)
    else:
        ax.text(0.5, 0.5, result.nothing_found, ha="center", transform=ax.transAxes)
    ax.set(yticks=[], ylim=(len(outline) - 0.4, -0.6), xlim=(0, None))
    count_along(ax, "records", result.simulated, ticks=4)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    return ax.figure


def _short(value: str) -> str:
    """Keeps the end of a long label: the tree shows how it starts."""
    return label(
        value if len(value) <= _LONGEST_LABEL else "…" + value[1 - _LONGEST_LABEL :], _LONGEST_LABEL
    )


def _draw_outline(ax: Axes, names: list[str], outline: list[tuple[int, int, int]]) -> None:
    """Labels and elbows to the left of the axes, placed in points so that any size suits."""
    step = min(_INDENT, 12 * _INDENT / max(1, *(indent for _, indent, _ in outline)))
    left = -8 - max(
        step * indent + _CHARACTER * len(name)
        for name, (_, indent, _) in zip(names, outline, strict=True)
    )

    def at(points: float) -> Any:
        return offset_copy(
            ax.get_yaxis_transform(), ax.get_figure(root=True), x=left + points, units="points"
        )

    for line, (name, (_, indent, parent)) in enumerate(zip(names, outline, strict=True)):
        ax.text(
            0, line, name, transform=at(step * indent), va="center", size=_FONT, parse_math=False
        )
        if parent >= 0:
            style: Any = {
                "transform": at(step * (indent - 1) + 2),
                "color": "#8a97a5",
                "clip_on": False,
            }
            ax.plot([0, 0], [parent + 0.45, line], linewidth=0.8, scalex=False, **style)
            ax.plot(
                0, line, marker=1, markersize=step - 4, markeredgewidth=0.8, scalex=False, **style
            )
