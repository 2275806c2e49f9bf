"""Draws a picture with Matplotlib, for `.plot()`. It is slow to import, so no command does."""

from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from .pictures import Bars, Lines

PALE, DARK, GREY, RED, GREEN = "#9cc3e6", "#1f3b57", "#d5dbe1", "#c2410c", "#2f7d4f"


def plot(picture: Bars | Lines, ax: Axes | None, simulated: bool, if_empty: str) -> Any:
    """Draws on `ax` or in a new figure, and returns the figure."""
    height = 1.5 + 0.27 * len(picture.rows) if isinstance(picture, Bars) else 4
    ax = ax or pyplot.figure(figsize=(8, height), layout="constrained").subplots()
    if isinstance(picture, Bars):
        _plot_bars(picture, ax, if_empty)
    else:
        _plot_lines(picture, ax)
    if simulated:
        ax.set_xlabel(f"{ax.get_xlabel()} (simulation)")
    ax.spines[["top", "right"]].set_visible(False)
    legend = ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    pyplot.setp(legend.get_texts(), parse_math=False)
    return ax.figure


def _plot_bars(bars: Bars, ax: Axes, if_empty: str) -> None:
    places = np.arange(len(bars.rows))
    colour = PALE if bars.muted is None else np.where(bars.muted, GREY, PALE).tolist() or PALE
    ax.barh(places, bars.estimate, height=0.7, color=colour, label=bars.name)
    ax.hlines(places, bars.low, bars.high, color=DARK, label=bars.interval_name)
    if bars.adjusted:
        name, figures = bars.adjusted
        ax.plot(figures, places, "s", color=GREEN, markersize=4, label=name)
    if bars.truth is not None:
        ax.plot(bars.truth, places, "o", color=RED, markersize=4, label="truth")
    if bars.threshold is not None:
        ax.axvline(bars.threshold, color=RED, linestyle="--", linewidth=1, label="threshold")
    labels, font = bars.labels, None
    if bars.indents:
        # Labels of one width in a fixed font line up on the left, which shows their indents.
        labels = ["  " * indent + text for indent, text in zip(bars.indents, labels, strict=True)]
        labels, font = [text.ljust(max(map(len, labels))) for text in labels], "monospace"
    ax.set_yticks(places, labels, parse_math=False, family=font, size="small")
    ax.set(xlabel=bars.unit, ylim=(len(places) - 0.4, -0.6))
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.xaxis.set_major_formatter("{x:,.12g}")
    if not len(places):
        ax.text(0.5, 0.5, if_empty, ha="center", transform=ax.transAxes)


def _plot_lines(picture: Lines, ax: Axes) -> None:
    times = picture.edges.astype("datetime64[s]").repeat(2)[1:-1]
    for line in picture.lines:
        (drawn,) = ax.plot(times, line.estimate.repeat(2), label=line.title)
        if line.band:
            low, high = np.repeat(line.band, 2, axis=1)
            ax.fill_between(times, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
        if line.truth is not None:
            ax.plot(times, line.truth.repeat(2), "--", color=drawn.get_color(), linewidth=1)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set_xlabel("UTC")
