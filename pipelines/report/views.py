"""One metric and key as pictures: of shares and of counts, or else of its own figures."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from beam_ldp.analysis.comparing.changes import Change
from beam_ldp.core.arrays import Floats, Ints
from beam_ldp.core.domain import NO_VALUE, OTHER
from beam_ldp.core.times import LATEST
from beam_ldp.counting.windows import Windows
from beam_ldp.results.pictures import Bars, Line, Lines
from beam_ldp.results.result import SHARE_COLUMNS, Section
from beam_ldp.results.text import label

from .groups import VALUES, reports_in

BARS, PERIODS = 8, 1000
_FIGURES = ("estimate", "low", "high")


@dataclass(frozen=True)
class Timeline:
    """The periods that are drawn. `first` and `last` are the ends of their windows, in seconds."""

    windows: Windows
    first: int
    last: int

    @classmethod
    def busiest(cls, sections: Sequence[Section], windows: Windows) -> Self:
        """One stray time must not flatten the picture."""
        sections = sorted(sections, key=_end)
        ends = np.array(list(map(_end, sections)))
        reports = np.cumsum([0, *map(reports_in, sections)])
        stops = ends.searchsorted(ends + PERIODS * windows.every)
        best = int((reports[stops] - reports[:-1]).argmax())
        return cls(windows, int(ends[best]), int(ends[stops[best] - 1]))

    @property
    def edges(self) -> Ints:
        return (self.first + np.arange(-1, len(self)) * self.windows.every).clip(max=LATEST)

    def period(self, section: Section) -> int:
        return (_end(section) - self.first) // self.windows.every

    def __len__(self) -> int:
        return (self.last - self.first) // self.windows.every + 1

    def __contains__(self, section: Section) -> bool:
        return self.first <= _end(section) <= self.last


def _end(section: Section) -> int:
    assert section.window
    return int(section.window[1].timestamp())


def leading_values(sections: Sequence[Section], top: int) -> list[Any]:
    """The values with the largest totals, and then `(other)`. Figures keep their own order."""
    results = [section.result for section in sections]
    if not results or not results[0].is_ranked:
        return results[0].value[:VALUES].tolist() if results else []
    values = results[0].value
    if all(np.array_equal(result.value, values) for result in results):
        totals = np.sum([result.estimate for result in results], axis=0)
    else:
        found: Counter[Any] = Counter()
        for result in results:
            found.update(dict(zip(result.value, result.estimate, strict=True)))
        values, totals = np.array(list(found), object), np.array(list(found.values()))
    ranked = values[np.argsort(-totals, kind="stable")].tolist()
    listed = [value for value in ranked[: top + 2] if value not in (OTHER, NO_VALUE)]
    return listed[:top] + ([OTHER] if OTHER in ranked else [])


def line_views(
    sections: Sequence[Section], values: list[Any], found: list[Change], timeline: Timeline
) -> dict[str, Lines]:
    first = sections[0].result
    names = (*_FIGURES, *(SHARE_COLUMNS if first.share_columns() else ()))
    figures = np.full((len(values), len(names), len(timeline)), np.nan)
    reports = np.zeros(len(timeline))
    for section in sections:
        period, columns = timeline.period(section), section.columns
        places, rows = np.nonzero(np.array(values, object)[:, None] == section.result.value)
        figures[places, :, period] = np.transpose([columns[name][rows] for name in names])
        reports[period] = reports_in(section)
    counts, shares = [], []
    for value, own in zip(values, figures, strict=True):
        flagged = np.zeros(len(timeline), bool)
        flagged[[timeline.period(it.section) for it in found if it.value == str(value)]] = True
        title = f"{first.unit.capitalize()} with {label(value)}" if first.is_ranked else value
        counts.append(Line(title=title, estimate=own[0], band=(own[1], own[2]), flagged=flagged))
        if len(own) > len(_FIGURES):
            share, low, high = _possible(*own[len(_FIGURES) :])
            shares.append(
                Line(title=label(value), estimate=share, band=(low, high), flagged=flagged)
            )
    counts.append(Line(title="Reports in each window", estimate=reports))
    views = {"shares": shares, "counts": counts} if shares else {"figures": counts}
    return {name: Lines(edges=timeline.edges, lines=lines) for name, lines in views.items()}


def bar_views(result: Any) -> dict[str, Any]:
    counts = result.picture(BARS)
    if not (isinstance(counts, Bars) and result.share_columns()):
        return {"figures": counts}
    if getattr(result, "postprocessed", None):
        result = replace(result, estimate=result.raw)
    rows = counts.rows[np.array([it != NO_VALUE for it in counts.labels], bool)]  # It has no share.
    share, low, high = _possible(*(it[rows] for it in result.share_columns().values()))
    shares = result.bars(rows, None, estimate=share, low=low, high=high, name=counts.name)
    return {"shares": replace(shares, unit=f"share of {counts.unit}"), "counts": counts}


def _possible(share: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """A true share is from 0 to 1, so an interval need go no further, but to hold its estimate."""
    return share, np.minimum(low.clip(0), share), np.maximum(high.clip(max=1), share)
