"""The pictures and the table of a result that has several windows or keys."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_ldp.core.times import LATEST
from beam_ldp.counting.windows import Windows
from beam_ldp.results.pictures import Bars, Line, Lines
from beam_ldp.results.result import Columns, Section
from beam_ldp.results.text import label

KEYS, VALUES, BARS, PERIODS = 4, 6, 8, 1000


def overview(sections: Sequence[Section]) -> dict[str, list[str]]:
    """A table's columns, as text: each section's place and its largest estimate."""
    places = [name for name in ("window_start", "key") if name in sections[0].labels]
    if not sections[0].result.is_ranked:
        return _every_figure(sections, places)
    figures = ("estimate", "low", "high")
    table: dict[str, list[str]] = {name: [] for name in (*places, "reports", "top_value", *figures)}
    for section in sections:
        result = section.result
        cells: dict[str, str] = {name: label(section.labels[name]) for name in places}
        cells["reports"] = f"{_reports(section):,}"
        if result.has_reports and len(result):
            row = result.row_order()[0]
            cells["top_value"] = result.row_label(row)
            cells |= {name: result.format_number(result.columns()[name][row]) for name in figures}
        for name, column in table.items():
            column.append(cells.get(name, ""))
    if not hasattr(sections[0].result, "n"):  # A release may hide its number of records.
        del table["reports"]
    return table


def _every_figure(sections: Sequence[Section], places: Sequence[str]) -> dict[str, list[str]]:
    """Rows that do not compete each get a column, of estimates with their intervals."""
    table = {name: [label(section.labels[name]) for section in sections] for name in places}
    table["reports"] = [f"{_reports(section):,}" for section in sections]
    for row, name in enumerate(sections[0].result.value[:VALUES]):
        table[name] = [
            "{} ({} to {})".format(
                *map(it.format_number, (it.estimate[row], it.low[row], it.high[row]))
            )
            for it, *_ in sections
        ]
    return table


def group_pictures(
    sections: Sequence[Section], windows: Windows | None
) -> tuple[dict[Any, Bars | Lines], list[str]]:
    """A picture for each of the busiest keys, under its heading, and notes on how to read them."""
    reports: Counter[str | None] = Counter()
    for section in sections:
        reports[section.key] += _reports(section)
    keys = [key for key, _ in reports.most_common(KEYS)]
    shown = [section for section in sections if section.key in keys]
    notes = ["Each picture has a scale of its own."]
    if len(keys) < len(reports):
        notes.append(f"These are the busiest {len(keys)} of {len(reports):,} keys.")
    if windows is None or not hasattr(sections[0].result, "value"):
        if len(shown) > KEYS:
            notes.append(f"Only the last {KEYS} are drawn. estimates.csv has them all.")
        return {
            ", ".join(map(label, section.labels.values())): section.result.picture(BARS)
            for section in shown[-KEYS:]
            if len(section.result)
        }, notes
    first, last = _busiest_stretch(shown, windows)
    drawn = [section for section in shown if first <= _end(section) <= last]
    notes.append("A gap is a window with no reports, or one in which a string was not found.")
    if windows.every != windows.size:
        notes.append(
            "Windows that overlap share their noise, so a bump that lasts one window's length may "
            "be chance. Each is drawn just before its end."
        )
    if len(drawn) < len(shown):
        notes.append(f"Only the busiest {PERIODS:,} periods in a row are drawn.")
    edges = np.arange(first - windows.every, last + 1, windows.every).clip(max=LATEST)
    pictures: dict[Any, Bars | Lines] = {}
    for key in keys:
        if own := {(_end(it) - first) // windows.every: it for it in drawn if it.key == key}:
            lines = _lines(own, len(edges) - 1)
            pictures[None if key is None else label(key)] = Lines(edges=edges, lines=lines)
    return pictures, notes


def _reports(section: Section) -> int:
    """A release that hides its number of records counts as having none."""
    return getattr(section.result, "n", 0)


def _end(section: Section) -> int:
    assert section.window
    return int(section.window[1].timestamp())


def _busiest_stretch(sections: Sequence[Section], windows: Windows) -> tuple[int, int]:
    """The ends of its first and last windows. One stray time must not flatten the picture."""
    ends = np.array([_end(section) for section in sections])
    reports = np.cumsum([0, *map(_reports, sections)])
    stops = ends.searchsorted(ends + PERIODS * windows.every)
    best = int((reports[stops] - reports[:-1]).argmax())
    return int(ends[best]), int(ends[stops[best] - 1])


def _leading_values(tables: Sequence[Columns]) -> list[Any]:
    first = tables[0]["value"]
    if all(np.array_equal(table["value"], first) for table in tables):
        total = np.sum([table["estimate"] for table in tables], axis=0)
        return first[np.argsort(-total, kind="stable")[:VALUES]].tolist()
    totals: Counter[Any] = Counter()
    for table in tables:
        totals.update(dict(zip(table["value"], table["estimate"], strict=True)))
    return [value for value, _ in totals.most_common(VALUES)]


def _lines(by_period: dict[int, Section], periods: int) -> list[Line]:
    """One key's reports in each period, and then its leading values."""
    first = next(iter(by_period.values())).result
    tables = [it.columns | {"value": it.result.value} for it in by_period.values()]
    reports = np.zeros(periods)
    reports[list(by_period)] = list(map(_reports, by_period.values()))
    lines = [Line(title="Reports in each window", estimate=reports)]
    for value in _leading_values(tables) if first.is_ranked else first.value[:VALUES]:
        estimate, low, high = figures = np.full((3, periods), np.nan)
        for period, table in zip(by_period, tables, strict=True):
            for row in np.flatnonzero(table["value"] == value):
                figures[:, period] = table["estimate"][row], table["low"][row], table["high"][row]
        title = f"{first.unit.capitalize()} with {label(value)}" if first.is_ranked else value
        lines.append(Line(title=title, estimate=estimate, band=(low, high)))
    return lines
