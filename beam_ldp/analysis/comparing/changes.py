"""Compares each window with the one before it, in many series at once."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError
from ...results.result import Section
from .compare import tested
from .sides import Side

FALSE_DISCOVERY_RATE = 0.05
# With fewer reports, an estimate is too far from normal for a small p-value to be believed.
LEAST_REPORTS = 30


class Series(NamedTuple):
    """The windows of one metric and key, and the values of theirs to test."""

    sections: Sequence[Section]
    values: Collection[Any]


class Change(NamedTuple):
    """A share or a number that differs between `section` and the window that ended as it began."""

    section: Section
    value: str
    before: float
    after: float


def changes(series: dict[Any, Series]) -> tuple[dict[Any, list[Change]], int]:
    """Each series' significant changes, and how many tests were made.

    All the tests share one false discovery rate, so more keys do not bring more false alarms.
    """
    found: dict[Any, list[Change]] = {name: [] for name in series}
    pairs = [(name, *pair) for name, own in series.items() for pair in _neighbours(own)]
    if not pairs:
        return found, 0
    names, sections, earlier, later = zip(*pairs, strict=True)
    try:
        comparison = tested(
            dict(enumerate(earlier)), dict(enumerate(later)), FALSE_DISCOVERY_RATE, 0.95, False
        )
    except InputError:  # No two windows have a value in common.
        return found, 0
    for row in np.flatnonzero(comparison.significant):
        pair, figures = comparison.metric[row], (comparison.a[row], comparison.b[row])
        found[names[pair]].append(Change(sections[pair], comparison.value[row], *figures))
    return found, len(comparison)


def _neighbours(series: Series) -> Iterator[tuple[Section, Side, Side]]:
    """Sliding windows that overlap share reports, so only those that touch are paired."""
    by_end: dict[Any, Side] = {}
    wanted = set(series.values)
    for section in series.sections:
        if section.window and getattr(section.result, "n", 0) >= LEAST_REPORTS:
            start, end = section.window
            rows = np.flatnonzero([it in wanted for it in section.result.value.tolist()])
            columns = {name: column[rows] for name, column in section.columns.items()}
            by_end[end] = Side(str(start), columns, section.result.summary(), {})
            if start in by_end:
                yield section, by_end[start], by_end[end]
