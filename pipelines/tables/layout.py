"""Finds a delimited file's separator and header row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from beam_ldp.core.errors import InputError, counted

from ..console import note
from .columns import DEFAULT_COLUMN, Table, folded, pick_columns

SAMPLE_LINES = 200
SEPARATORS = ",;\t|"

_NO_SEPARATOR = "\x1f"  # In a file of one column, a comma is part of the value.
_MAX_TITLE_ROWS = 20
_NUMBER = re.compile(r"[-+]?[0-9][0-9,. ]*")
_LIKE_A_NAME = re.compile(r"([^\W\d][\w ()%-]*)?")
_LIKE_A_TITLE = re.compile(r"#.*|.*:|\S+(\s+\S+){2,}")

_Rows = list[tuple[int, list[str]]]


class Layout(NamedTuple):
    separator: str
    header_row: int
    header: list[str]
    columns: dict[str, int]


def parse(lines: Iterable[str], separator: str, quotes_are_text: bool = False) -> Any:
    quoting: Any = csv.QUOTE_NONE if quotes_are_text else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=quoting)


def find_layout(table: Table, path: str, sample: list[str]) -> Layout:
    readings = {separator: _filled_rows(sample, separator) for separator in SEPARATORS}
    if not any(readings.values()):
        raise InputError(f"{path} is empty. It needs a header row and at least one row of values.")
    if any("\0" in line for line in sample[:2]):
        raise InputError(
            f"{path} is not {table.encoding} text. Save it as CSV in UTF-8, or use --encoding."
        )

    wanted = {folded(name) for name in table.named.values()} or {DEFAULT_COLUMN}
    wanted |= {DEFAULT_COLUMN} if table.borrows_column else set()
    found = [
        (
            -len(wanted.intersection(map(folded, rows[index][1]))),
            rows[index][0],
            -len(rows[index][1]),
            separator,
            index,
        )
        for separator, rows in readings.items()
        for index in _possible_headers(rows)
        if wanted.intersection(map(folded, rows[index][1]))
    ]
    if found:  # The row with most of the wanted names; then the earliest; then the widest reading.
        *_, separator, index = min(found)
    else:
        separator, index = _by_shape(readings)
    rows = readings[separator]
    if len(rows[index][1]) == 1:
        separator = _NO_SEPARATOR
    row, header = rows[index]
    may_guess = not (table.independent_rows or table.fixed_names)
    if not found and table.independent_rows and not table.named and (index or len(header) > 1):
        raise InputError(f"{path} has no column 'value'. Name the values' column with --column.")
    quotable = bool(found) or (may_guess and _heads_numbers(header, rows[index + 1 :]))
    columns = pick_columns(table, path, header, quotable)
    if not found:
        _require_lone_header(path, rows[index:], columns["value"])
    if index and not table.quiet:
        note(f"{path}: the header is row {row}; skipped {counted(index, 'row')} of text above it.")
    return Layout(separator, row, header, columns)


def _filled_rows(sample: list[str], separator: str) -> _Rows:
    """The rows that hold anything, with their numbers. Excel's `sep=` line is not one."""
    rows = []
    try:
        for number, row in enumerate(parse(sample, separator), 1):
            cells = [cell.strip() for cell in row]
            if any(cell.strip(SEPARATORS) for cell in cells) and not (
                number == 1 and cells[0].startswith("sep=")
            ):
                rows.append((number, cells))
    except csv.Error:
        rows.append((len(sample), ["?"]))  # The full reading names the place, if it fails too.
    return rows


def _possible_headers(rows: _Rows) -> Iterator[int]:
    """A row under three unbroken full rows is data, even if one of its cells is a column's name."""
    for index, (number, cells) in enumerate(rows[: _MAX_TITLE_ROWS + 1]):
        above = rows[max(0, index - 3) : index]
        in_a_run = len(above) == 3 and above[0][0] == number - 3
        if in_a_run and all(_filled(other) == _filled(cells) for _, other in above):
            return
        yield index


def _by_shape(readings: dict[str, _Rows]) -> tuple[str, int]:
    """The separator that gives most rows one width over 1, and the first row that fills it."""

    def agreement(separator: str) -> tuple[int, int]:
        widths = Counter(len(cells) for _, cells in readings[separator])
        width, count = max(widths.items(), key=lambda item: item[::-1], default=(0, 0))
        return count * (width > 1), width

    separator = max(readings, key=agreement)
    rows = readings[separator]
    usual = Counter(_filled(cells) for _, cells in rows).most_common(1)[0][0]
    # pandas leaves the name of its index column empty.
    full = (_filled(cells) + (not cells[0]) >= usual for _, cells in rows)
    return separator, list(full).index(True)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _heads_numbers(header: list[str], below: _Rows) -> bool:
    """Whether some column is text in this row and numbers under it, as only a header would be."""
    if not all(map(_LIKE_A_NAME.fullmatch, header)):
        return False
    columns = zip(header, *(cells for _, cells in below if len(cells) == len(header)), strict=True)
    return any(
        name and rest and not _NUMBER.fullmatch(name) and all(map(_NUMBER.fullmatch, rest))
        for name, *rest in columns
    )


def _require_lone_header(path: str, rows: _Rows, column: int) -> None:
    """Nothing names the only column, so its first cell is the header, unless that is doubtful."""
    (row, header), below = rows[0], rows[1:]
    name = header[column]
    if _NUMBER.fullmatch(name) or any(name in cells for _, cells in below):
        raise InputError(
            f"{path}, row {row}: this looks like a value, not a header. Add the line `value` "
            "above it."
        )
    stands_apart = len(below) > 1 and below[0][0] > row + 1 and below[1][0] == below[0][0] + 1
    if stands_apart or _LIKE_A_TITLE.fullmatch(name):
        raise InputError(
            f"{path}, row {row}: this could be a title or the header. Name the header with "
            "--column."
        )
    note(f"{path}: took row {row} as the header. If it is a value, add the line `value` above it.")
