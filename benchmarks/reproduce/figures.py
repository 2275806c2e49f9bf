"""Draws sweeps: a line through each series' means, in a band that holds 80% of its runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .runs import Sweep

# Okabe and Ito's colour-blind-safe palette, with grey for its yellow. Markers differ too.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000", "#888888")
_MARKERS = "os^vDPx*"
_LABELS = {
    "d": "domain size (d)",
    "pool": "hashes in FLH's pool",
    "MSE": "MSE ÷ users",
    "F1": "F1 of the top 10",
}


class Panel(NamedTuple):
    """A metric of all of a sweep's series, or of those named; as a ratio, if `over` names one."""

    sweep: Sweep
    metric: str
    series: Sequence[str] = ()
    over: str | None = None


def draw(panels: list[Panel], path: Path) -> None:
    across = min(len(panels), 2)
    down = len(panels) // across
    figure = Figure(figsize=(2.2 + 3.9 * across, 0.2 + 3.2 * down), layout="constrained")
    names = list(dict.fromkeys(name for panel in panels for name in panel.sweep.scores))
    lines: dict[str, Any] = {}
    for ax, panel in zip(figure.subplots(down, across, squeeze=False).flat, panels, strict=True):
        lines |= {
            name: _plot(ax, panel, name, names.index(name))
            for name in panel.series or panel.sweep.scores
        }
        _finish(ax, panel)
    figure.legend([lines[name] for name in names], names, loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=90)


def _plot(ax: Any, panel: Panel, name: str, style: int) -> Any:
    points, scores = panel.sweep.points, panel.sweep.scores
    runs, colour = scores[name][panel.metric], _COLOURS[style]
    if panel.over:
        runs = runs / scores[panel.over][panel.metric].mean(axis=1, keepdims=True)
    low, high = np.quantile(runs, (0.1, 0.9), axis=1)
    ax.fill_between(points, low, high, color=colour, alpha=0.18, linewidth=0)
    (line,) = ax.plot(points, runs.mean(axis=1), c=colour, marker=_MARKERS[style], fillstyle="none")
    return line


def _finish(ax: Any, panel: Panel) -> None:
    (title, axis, points, _), metric = panel.sweep, panel.metric
    if points[-1] >= 8 * points[0]:
        ax.set_xscale("log")
    low, high = ax.dataLim.intervaly
    if high > 5 * low > 0:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1,) if high > 500 * low else (1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:,g}")
    ax.set_xticks(points, [f"{point:,}" for point in points])
    ax.minorticks_off()
    up = f"{metric} ÷ that of {panel.over}" if panel.over else _LABELS[metric]
    ax.set(xlabel=_LABELS.get(axis, axis), ylabel=up)
    ax.set_title(title, fontsize="medium", y=1)
    ax.spines[["top", "right"]].set_visible(False)
