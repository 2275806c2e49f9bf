"""Finds a delimited file's separator and header row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.errors import InputError, counted
from .reading import DEFAULT_COLUMN, PUBLIC, Reading, folded

SAMPLE_LINES = 200
SEPARATORS = ",;\t|"
NO_SEPARATOR = "\x1f"  # In a file of one column, a comma is part of the value.

_MAX_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?[0-9][0-9,. ]*")
_LIKE_A_NAME = re.compile(r"([^\W\d][\w ()%-]*)?")
_LIKE_A_TITLE = re.compile(r"#.*|.*:|\S+(\s+\S+){2,}")
_LIKE_A_UNIT = re.compile(r"\(.*\)|\[.*\]|[-=+]{3,}|")
_MISSING = {"", "-", "?", "na", "n/a", "nan", "none", "null", "unknown", "\\n"}


class Layout(NamedTuple):
    separator: str
    header: list[str]
    header_row: int
    heading: list[str]  # The lines down to the header's last.
    columns: dict[str, int]


class _Row(NamedTuple):
    number: int
    cells: list[str]
    last_line: int


def parse(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_layout(reading: Reading, path: str, sample: list[str]) -> Layout:
    readings = {separator: _filled_rows(sample, separator) for separator in SEPARATORS}
    if "\0" in "".join(sample[:1]):
        raise InputError(
            f"{path} is not {reading.encoding} text. Save it as CSV in UTF-8, or use --encoding."
        )
    if not any(readings.values()):
        raise InputError(f"{path} is empty. It needs a header row and at least one row of values.")
    found = _by_names(reading, readings)
    is_public = reading.mode == PUBLIC
    separator, index = found or (_by_shape(readings) if is_public else _widest_first(readings))
    rows = readings[separator]
    (number, header, last_line), below = rows[index], rows[index + 1 :]
    may_quote = is_public and all(column.flag for column in reading.columns)
    columns = reading.pick(
        path, header, bool(found) or (may_quote and _heads_numbers(header, below))
    )
    if not is_public and not reading.names and index and _could_head_alone(readings):
        raise _title_or_header(path, rows[0])
    if not found and columns and not reading.names:
        _require_lone_header(reading, path, rows[index:], *columns.values())
    if reading.attended and _starts_with_units(below):
        raise InputError(
            f"{path}, row {below[0].number}: this looks like a line of units, not of data. Remove "
            "it or, if it is data, move it down."
        )
    if index:
        reading.note(
            f"{path}: the header is row {number}; skipped {counted(index, 'row')} of text above it."
        )
    separator = separator if len(header) > 1 else NO_SEPARATOR
    return Layout(separator, header, number, sample[:last_line], columns)


def _filled_rows(sample: list[str], separator: str) -> list[_Row]:
    """The rows that hold anything. Excel's `sep=` line is not one."""
    rows, reader = [], parse(sample, separator)
    with suppress(csv.Error):  # A cell is very long, so the header is not below it.
        for number, row in enumerate(reader, 1):
            cells = [cell.strip() for cell in row]
            is_hint = number == 1 and "".join(cells).startswith("sep=")
            if any(cell.strip(SEPARATORS) for cell in cells) and not is_hint:
                rows.append(_Row(number, cells, reader.line_num))
    return rows


def _by_names(reading: Reading, readings: dict[str, list[_Row]]) -> tuple[str, int] | None:
    """The row with most of the wanted names; then the earliest; then its widest reading.

    A header that has them all is so chosen whatever lies below it. Unattended, it must come first.
    """
    wanted = reading.names or {folded(c.name or "") for c in reading.columns if c.name}
    wanted = wanted if reading.names else wanted | {DEFAULT_COLUMN}
    found = [
        (-shared, row.number, -len(row.cells), separator, index)
        for separator, rows in readings.items()
        for index, row in _possible_headers(rows if reading.attended else rows[:1])
        if (shared := len(wanted.intersection(map(folded, row.cells))))
    ]
    return min(found)[3:] if found else None


def _possible_headers(rows: list[_Row]) -> Iterator[tuple[int, _Row]]:
    """A row under three unbroken full rows is data, even if one of its cells is a column's name."""
    for index, row in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        above = rows[max(0, index - 3) : index]
        in_a_run = len(above) == 3 and above[0].number == row.number - 3
        if in_a_run and all(_filled(other) == _filled(row) for other in above):
            return
        yield index, row


def _widest_first(readings: dict[str, list[_Row]]) -> tuple[str, int]:
    widths = {separator: len(rows[0].cells) for separator, rows in readings.items() if rows}
    return max(widths, key=widths.__getitem__), 0


def _by_shape(readings: dict[str, list[_Row]]) -> tuple[str, int]:
    """The separator that gives most rows one width over 1, and the first row that fills it."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(row.cells) for row in readings[separator])
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return count * (width > 1), width

    separator = max(readings, key=agreement)
    rows = readings[separator]
    usual = Counter(map(_filled, rows)).most_common(1)[0][0]
    # pandas leaves the name of its index column empty.
    return separator, [_filled(row) + (not row.cells[0]) >= usual for row in rows].index(True)


def _filled(row: _Row) -> int:
    return sum(map(bool, row.cells))


def _over_numbers(cells: list[str], below: list[_Row], least: int = 1) -> list[str]:
    """Those of these cells that have only numbers under them, and at least that many."""
    columns = zip(cells, *(row.cells for row in below if len(row.cells) == len(cells)), strict=True)
    return [
        cell for cell, *rest in columns if len(rest) >= least and all(map(_NUMBER.fullmatch, rest))
    ]


def _heads_numbers(header: list[str], below: list[_Row]) -> bool:
    return all(map(_LIKE_A_NAME.fullmatch, header)) and any(_over_numbers(header, below))


def _starts_with_units(rows: list[_Row]) -> bool:
    if len(rows) < 3 or len(cells := rows[0].cells) < 2:
        return False
    if all(map(_LIKE_A_UNIT.fullmatch, cells)) and _filled(rows[0]) > 1:
        return not any(all(map(_LIKE_A_UNIT.fullmatch, row.cells)) for row in rows[1:])
    words = {cell.casefold() for cell in _over_numbers(cells, rows[1:], 2)}
    return bool(words - _MISSING) and not re.search("[0-9]", "".join(cells))


def _is_like_a_title(rows: list[_Row], column: int = 0) -> bool:
    first, *below = (row.number for row in rows[:3])
    stands_apart = len(below) > 1 and below[0] > first + 1 and below[1] == below[0] + 1
    return stands_apart or bool(_LIKE_A_TITLE.fullmatch(rows[0].cells[column]))


def _could_head_alone(readings: dict[str, list[_Row]]) -> bool:
    """If so, a private row that reads `value` must not make a title of the first row."""
    rows = readings[_widest_first(readings)[0]]
    return len(rows[0].cells) == 1 and not _is_like_a_title(rows)


def _title_or_header(path: str, row: _Row) -> InputError:
    return InputError(
        f"{path}, row {row.number}: this could be a title or the header. Name the header with "
        "--column."
    )


def _require_lone_header(reading: Reading, path: str, rows: list[_Row], column: int) -> None:
    """Nothing names the only column, so its first cell is the header, unless that is doubtful."""
    number, header, _ = rows[0]
    if reading.mode != PUBLIC and len(header) > 1:
        raise InputError(f"{path} has no column 'value'. Name the values' column with --column.")
    if _NUMBER.fullmatch(header[column]) or any(header[column] in row.cells for row in rows[1:]):
        raise InputError(
            f"{path}, row {number}: this looks like a value, not a header. Add the line `value` "
            "above it."
        )
    if _is_like_a_title(rows, column):
        raise _title_or_header(path, rows[0])
    reading.note(
        f"{path}: took row {number} as the header. If it is a value, add the line `value` above it."
    )
