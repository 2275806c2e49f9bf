"""Pictures of a result that has several windows or keys."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from beam_ldp.core.arrays import Floats
from beam_ldp.core.times import LATEST
from beam_ldp.counting.windows import Windows
from beam_ldp.results.plotting import figure_size, plot_estimates
from beam_ldp.results.result import Section
from beam_ldp.results.text import label

from .time_axis import time_along

_VALUES = 6
_BARS = 8
_PERIODS = 1000
_COLOURS = ("#1f5f9e", "#c2410c", "#2f7d4f", "#7c4dab")


def key_bars(sections: Sequence[Section]) -> tuple[Figure, str]:
    """The largest estimates under each of the busiest keys, and a caption."""
    keys, caption = _busiest_keys(sections)
    shown = [section for section in sections if section.key in keys and len(section.result)]
    width, height = figure_size(_BARS)
    figure = Figure(figsize=(width, height * max(len(shown), 1)), layout="constrained")
    for number, section in enumerate(shown, 1):
        panel = figure.add_subplot(len(shown), 1, number)
        plot_estimates(section.result, _BARS, panel)
        panel.set_ylabel(label(section.key), parse_math=False, fontweight="bold")
    return figure, caption


def time_series(sections: Sequence[Section], windows: Windows) -> tuple[Figure, str]:
    """A panel for each leading value with a line and a band for each key, and a caption."""
    keys, caption = _busiest_keys(sections)
    shown = [section for section in sections if section.key in keys]
    first, count = _busiest_stretch(shown, windows)
    slots = [(_end(section) - first) // windows.every for section in shown]
    drawn = [(slot, it) for slot, it in zip(slots, shown, strict=True) if 0 <= slot < count]
    if len(drawn) < len(shown):
        caption += f" Only the busiest {_PERIODS:,} periods in a row are drawn."
    values = _leading_values([section for _, section in drawn])
    # A window is drawn over its last period, so that overlapping ones do not hide each other.
    edges = (first + windows.every * np.arange(-1, count)).clip(max=LATEST).astype("datetime64[s]")

    figure = Figure(figsize=(8, 2.2 + 1.35 * len(values)), layout="constrained")
    panels = figure.subplots(1 + len(values), sharex=True, squeeze=False)[:, 0]
    for key, colour in zip(keys, _COLOURS, strict=False):
        reports, series = _series([pair for pair in drawn if pair[1].key == key], values, count)
        times = edges.repeat(2)[1:-1]
        panels[0].plot(times, reports.repeat(2), color=colour, linewidth=1)
        for panel, (middle, low, high) in zip(panels[1:], series.repeat(2, axis=2), strict=True):
            panel.fill_between(times, low, high, color=colour, alpha=0.22, linewidth=0)
            panel.plot(times, middle, color=colour, linewidth=1)
    titles = ["Reports in each window", *(f"Users with {label(value)}" for value in values)]
    for panel, title in zip(panels, titles, strict=True):
        _tidy(panel, title)
    if keys != [None]:
        legend = figure.legend(
            panels[0].lines[: len(keys)],
            [label(key, 20) for key in keys],
            loc="outside upper right",
            ncols=len(keys),
            frameon=False,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    unit = "UTC" if windows.every == windows.size else "end of window, UTC"
    time_along(panels[-1], edges[0], edges[-1], unit)
    return figure, caption


def _end(section: Section) -> int:
    assert section.window
    return int(section.window[1].timestamp())


def _busiest_keys(sections: Sequence[Section]) -> tuple[list[str | None], str]:
    reports: Counter[str | None] = Counter()
    for section in sections:
        reports[section.key] += section.result.n
    keys = [key for key, _ in reports.most_common(len(_COLOURS))]
    more = len(reports) > len(keys)
    return keys, f"These are the busiest {len(keys)} of {len(reports):,} keys." if more else ""


def _busiest_stretch(sections: Sequence[Section], windows: Windows) -> tuple[int, int]:
    """Its first window's end, and its number of periods. One stray time must not flatten it."""
    ends = np.array([_end(section) for section in sections])
    reports = np.cumsum([0, *(section.result.n for section in sections)])
    stops = ends.searchsorted(ends + _PERIODS * windows.every)
    best = int((reports[stops] - reports[:-1]).argmax())
    return int(ends[best]), int(ends[stops[best] - 1] - ends[best]) // windows.every + 1


def _leading_values(sections: Sequence[Section]) -> list[Any]:
    first = sections[0].result.value
    if all(np.array_equal(section.result.value, first) for section in sections):
        total = np.sum([section.result.raw for section in sections], axis=0)
        return first[np.argsort(-total, kind="stable")[:_VALUES]].tolist()
    totals: defaultdict[Any, float] = defaultdict(float)
    for section in sections:
        for value, count in zip(section.result.value, section.result.raw, strict=True):
            totals[value] += count
    return sorted(totals, key=totals.__getitem__, reverse=True)[:_VALUES]


def _series(
    drawn: Sequence[tuple[int, Section]], values: Sequence[Any], count: int
) -> tuple[Floats, Floats]:
    """Reports by period, and (estimate, low, high) by value and period: NaN where there is none."""
    reports, series = np.zeros(count), np.full((len(values), 3, count), np.nan)
    for slot, section in drawn:
        result = section.result
        reports[slot] = result.n
        for row, value in zip(series, values, strict=True):
            for at in np.flatnonzero(result.value == value):
                row[:, slot] = result.estimate[at], result.low[at], result.high[at]
    return reports, series


def _tidy(panel: Any, title: str) -> None:
    panel.set_title(title, loc="left", fontsize=10, parse_math=False)
    panel.axhline(0, color="#9aa5b1", linewidth=0.6)
    panel.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    panel.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    panel.spines[["top", "right"]].set_visible(False)
