"""CSV and TSV. Rows are numbered as a spreadsheet would number them."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, compress, islice
from operator import itemgetter

import numpy as np

from beam_ldp.core.arrays import Ints
from beam_ldp.core.errors import InputError

from .columns import BATCH_ROWS, Batch, Table
from .layout import SAMPLE_LINES, Layout, find_layout, parse
from .text import open_lines

# A last line of our own. If it does not come back as a row, an open quote swallowed it.
_END = "\ue000end"
_LINE_BREAK = re.compile("[\r\n]")


def read_delimited(table: Table, path: str) -> Iterator[Batch]:
    with open_lines(path, table.encoding) as lines:
        sample = list(islice(lines, SAMPLE_LINES))
        layout = find_layout(table, path, sample)
        yield from parsed_batches(
            table, path, layout, chain(sample, lines), layout.header_row + 1, skip=layout.header_row
        )


def parsed_batches(
    table: Table,
    path: str,
    layout: Layout,
    lines: Iterable[str],
    first: int,
    quotes_are_text: bool = False,
    skip: int = 0,
) -> Iterator[Batch]:
    """The rows of these lines, but for `skip`. The next one has the number `first`."""
    reader = islice(parse(chain(lines, [_END]), layout.separator, quotes_are_text), skip, None)
    while True:
        rows: list[list[str]] = []
        try:
            rows.extend(islice(reader, BATCH_ROWS))
        except csv.Error:
            raise InputError(
                f"{path}, row {first + len(rows)}: a cell is over {csv.field_size_limit():,} "
                "characters. Shorten it, or close its quote."
            ) from None
        finished = bool(rows) and rows[-1] == [_END]
        if not finished and (not rows or "".join(rows[-1]).endswith(_END)):
            raise InputError(
                f"{path}, row {first + len(rows) - 1}: a quote is never closed. Close it."
            )
        if table.independent_rows:
            _require_single_lines(path, rows, first)
        yield _batch(table, path, layout, rows[:-1] if finished else rows, first)
        if finished:
            return
        first += len(rows)


def _require_single_lines(path: str, rows: list[list[str]], first: int) -> None:
    texts = list(map("".join, rows))
    if _LINE_BREAK.search("".join(texts)):
        row = first + next(place for place, text in enumerate(texts) if _LINE_BREAK.search(text))
        raise InputError(
            f"{path}, row {row}: a quote runs past the end of its line, and could hide other rows. "
            "Close it, or remove the line break."
        )


def _batch(table: Table, path: str, layout: Layout, rows: list[list[str]], first: int) -> Batch:
    filled = list(map(bool, map(str.strip, map("".join, rows))))
    numbers = first + np.flatnonzero(filled)
    rows = list(compress(rows, filled))
    _require_widths(path, layout, rows, numbers, *usual_widths(table, layout))
    if table.optional:
        rows = [row + [""] * (len(layout.header) - len(row)) for row in rows]
    cells = {
        role: list(map(str.strip, map(itemgetter(place), rows)))
        for role, place in layout.columns.items()
    }
    return Batch(path, numbers, cells, layout.header)


def usual_widths(table: Table, layout: Layout) -> tuple[int, int]:
    """The fewest cells that a row may have, and how many the header names."""
    named = max(place for place, name in enumerate(layout.header) if name) + 1
    needed = max(place for role, place in layout.columns.items() if role not in table.optional)
    return max(needed + 1, min(named - len(table.optional), 2)), named


def _require_widths(
    path: str, layout: Layout, rows: list[list[str]], numbers: Ints, least: int, named: int
) -> None:
    """Rows may add empty cells, or leave out last ones that are not wanted."""
    widths = np.fromiter(map(len, rows), np.intp, len(rows))
    for position in np.flatnonzero((widths < least) | (widths > named)).tolist():
        row = rows[position]
        if len(row) < least or "".join(row[len(layout.header) :]).strip():
            raise InputError(
                f"{path}, row {numbers[position]}: the header has {named} cells but this row has "
                f"{len(row)}. Put quotes round a cell that holds the separator; remove a line of "
                "notes."
            )
