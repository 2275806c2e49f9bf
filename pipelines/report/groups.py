"""The table of a result that has several windows or keys."""

from collections.abc import Sequence

from beam_ldp.results.result import Section
from beam_ldp.results.text import label

VALUES = 6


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
        cells["reports"] = f"{reports_in(section):,}"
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
    table["reports"] = [f"{reports_in(section):,}" for section in sections]
    for row, name in enumerate(sections[0].result.value[:VALUES]):
        table[name] = [
            "{} ({} to {})".format(
                *map(it.format_number, (it.estimate[row], it.low[row], it.high[row]))
            )
            for it, *_ in sections
        ]
    return table


def reports_in(section: Section) -> int:
    """A release that hides its number of records counts as having none."""
    return getattr(section.result, "n", 0)
