"""Draws a picture for the page, as static SVG, with the leather library.

The page must work offline and on a phone, and every command pays for the import.
Leather writes labels as text, has the MIT licence and needs no other package. To import it and
draw 200 points took 0.035 CPU seconds, against 0.08 for pygal, which is under the LGPL, and 0.46
for Matplotlib. Libraries that draw in the browser would put their whole script into each page.

Leather chooses round numbers for the ticks, and draws the axes. Every mark is a path, which the
page's style sheet strokes or fills according to its class. Places are percentages, so a picture
takes any width while its text keeps its size.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import leather
import numpy as np

from beam_ldp.core.arrays import Floats, Ints
from beam_ldp.results.pictures import Bars, Line

# In pixels. The style sheet gives each bar's label the same height.
ROW_HEIGHT = 24
LINE_HEIGHT = 110
# The seconds in each unit of time, and the part of an ISO time that labels its ticks.
TIME_UNITS = {86400: slice(10), 3600: slice(5, 16), 60: slice(11, 16), 1: slice(11, 19)}
# The share of a small picture's width that a date needs.
_LABEL_WIDTH = 0.42

# A mark's class, and the x and the y of its points. Each row of those is a stroke of its own.
Mark = tuple[str, Any, Any]


class Span(leather.Scale):
    """A linear scale from `low` to `high` exactly, where leather's own would go on to a tick."""

    def __init__(self, low: float, high: float, *, suffix: str = "") -> None:
        self.low, self.high, self.suffix = float(low), float(high), suffix

    def project(self, value: float, range_min: float, range_max: float) -> str:
        share = (value - self.low) / (self.high - self.low or 1)
        return f"{range_min + share * (range_max - range_min):.2f}{self.suffix}"


def draw_bars(bars: Bars, percent: bool = False) -> str:
    places = np.arange(len(bars.rows)) + 0.5
    level = np.c_[places, places]
    lengths = np.c_[np.zeros(len(places)), bars.estimate]
    muted = np.zeros(len(places), bool) if bars.muted is None else bars.muted
    marks: list[Mark] = [
        ("bar", lengths[~muted], level[~muted]),
        ("bar muted", lengths[muted], level[muted]),
        ("estimate", np.c_[bars.low, bars.high], level),
    ]
    if bars.adjusted:
        marks.append(("dot adjusted", np.c_[bars.adjusted[1], bars.adjusted[1]], level))
    if bars.truth is not None:
        marks.append(("dot truth", np.c_[bars.truth, bars.truth], level))
    if bars.threshold is not None:
        marks.append(("dashed truth", [[bars.threshold] * 2], [[0, len(places)]]))
    x = _extent([xs for _, xs, _ in marks])
    axes = {"bottom": _number_axis(*x, percent)}
    return _svg(marks, x, (len(places), 0), axes, ROW_HEIGHT * len(places))


def draw_line(line: Line, edges: Ints, percent: bool = False) -> str:
    y = _extent([line.estimate, *(line.band or ()), *([] if line.truth is None else [line.truth])])
    marks = list(_line_marks(line, np.c_[edges[:-1], edges[1:]], y))
    axes = {"bottom": _time_axis(int(edges[0]), int(edges[-1])), "left": _number_axis(*y, percent)}
    return _svg(marks, (edges[0], edges[-1]), y, axes, LINE_HEIGHT)


def _line_marks(line: Line, periods: Ints, extent: tuple[float, float]) -> Iterator[Mark]:
    corners, times = periods[:, [0, 1, 1, 0]], [periods.ravel()]
    if line.flagged is not None:
        whole_height = np.broadcast_to(np.repeat(extent, 2), corners.shape)
        yield "flagged", corners[line.flagged], whole_height[line.flagged]
    if line.band:
        yield "band", corners, np.transpose(line.band).repeat(2, axis=1)
    yield "estimate", times, [line.estimate.repeat(2)]
    if line.truth is not None:
        yield "dashed truth", times, [line.truth.repeat(2)]
    if line.updated is not None:
        starts, figures = periods[line.updated, 0], line.estimate[line.updated]
        yield "dot estimate", np.c_[starts, starts], np.c_[figures, figures]


def _extent(figures: list[Floats]) -> tuple[float, float]:
    """The least and the greatest of the finite figures and zero."""
    known = np.concatenate([[0.0], *map(np.ravel, figures)])
    known = known[np.isfinite(known)]
    return (known.min(), known.max()) if known.any() else (0, 1)


def _number_axis(low: float, high: float, percent: bool) -> leather.Axis:
    # Leather takes milliseconds to choose, so pictures of much the same extent share their ticks.
    grain = 10 ** math.floor(math.log10(high - low)) / 5
    ticks = _ticks(math.floor(low / grain) * grain, math.ceil(high / grain) * grain)
    ticks = [tick for tick in ticks if low <= tick <= high]
    if len(ticks) > 5:  # A phone has room for only every other one.
        ticks = ticks[ticks.index(0) % 2 :: 2]
    scale, suffix = (1e6, "M") if high >= 2e6 else (1e3, "k") if high >= 2e3 else (1, "")
    if percent:
        scale, suffix = 0.01, "%"
    return leather.Axis(ticks, lambda tick, *_: f"{tick / scale:,g}{suffix}" if tick else "0")


@lru_cache(maxsize=256)
def _ticks(low: float, high: float) -> list[float]:
    return [float(tick) for tick in leather.Linear(low, high).ticks()]


def _time_axis(first: int, last: int) -> leather.Axis:
    """Up to three ticks, on whole units of time. Leather's own fail near the year 9999."""
    unit = next((unit for unit in TIME_UNITS if last - first >= 3 * unit), 1)
    ticks = np.unique(np.linspace(-(-first // unit), last // unit, 3).astype(int)) * unit
    if len(ticks) == 3 and np.diff(ticks).min() < _LABEL_WIDTH * (last - first):
        ticks = ticks[::2]

    def name(tick: int, *_: int) -> str:
        return str(np.datetime64(tick, "s"))[TIME_UNITS[unit]].replace("T", " ")

    return leather.Axis(ticks.tolist(), name)


def _svg(marks: list[Mark], x: Any, y: Any, axes: dict[str, leather.Axis], height: int) -> str:
    root = Element("svg", width="100%", height=str(height))
    root.append(axes["bottom"].to_svg(100, height, Span(*x, suffix="%"), "bottom"))
    if "left" in axes:
        root.append(axes["left"].to_svg("100%", height, Span(*y), "left"))
    # A path cannot hold percentages, so it lies in a box that stretches.
    box = SubElement(root, "svg", viewBox="0 0 100 100", preserveAspectRatio="none")
    for kind, xs, ys in marks:
        if path := _path(_percentages(xs, *x), 100 - _percentages(ys, *y)):
            SubElement(box, "path", {"class": kind, "d": path})
    return tostring(root, encoding="unicode")


def _percentages(figures: Any, first: float, last: float) -> Floats:
    """An interval with no end stops at the picture's edge."""
    return (100 * (np.asarray(figures, float) - first) / (last - first or 1)).clip(0, 100)


def _path(xs: Floats, ys: Floats) -> str:
    """Each row is a stroke, which a missing point interrupts."""
    known = ~np.isnan(xs + ys)
    commands = np.full(known.shape, "M")
    commands[:, 1:][known[:, :-1]] = "L"
    points = (it[known].tolist() for it in (commands, xs.round(2), ys.round(1)))
    return "".join(map("{}{:zg} {:zg}".format, *points))
