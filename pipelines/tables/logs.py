"""Large delimited logs, whose columns go straight into Arrow arrays. Each line is one row.

Arrow's own CSV reader cannot take rows that leave out their last cells, as logs' rows do.
"""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.core.arrays import Ints

from .columns import Batch, Table
from .delimited import parsed_batches, usual_widths
from .layout import SAMPLE_LINES, Layout, find_layout, parse
from .text import open_lines, read_blocks

# A spreadsheet quotes a cell of a tab-separated file only if it holds a quote or a comma.
_QUOTED_BY_SPREADSHEET = r'^"[^"]*(""|,)([^"]|"")*"$'
_NEWLINE = ord("\n")


def read_log(table: Table, path: str) -> Iterator[Batch]:
    """Between tabs, a quote is text, unless the header has quotes or a spreadsheet put it there."""
    with open_lines(path, table.encoding) as lines:
        sample = list(islice(lines, SAMPLE_LINES))
    layout = find_layout(table, path, sample)
    heading = parse(sample, layout.separator)
    next(islice(heading, layout.header_row - 1, None))
    skipped = heading.line_num
    is_literal = layout.separator == "\t" and '"' not in sample[skipped - 1]
    first = layout.header_row + 1
    for text in read_blocks(path, table.encoding, skipped):
        has_quotes = '"' in text
        batch = None if has_quotes and not is_literal else _split(table, path, layout, text, first)
        batches = (
            [batch]
            if batch
            else parsed_batches(table, path, layout, io.StringIO(text), first, is_literal)
        )
        for part in batches:
            if has_quotes and is_literal:
                part.cells.update({role: _unquoted(cells) for role, cells in part.cells.items()})
            yield part
        first += len(batch.rows) if batch else text.count("\n")


def _split(table: Table, path: str, layout: Layout, text: str, first: int) -> Batch | None:
    """None if any row is blank or out of shape: the ordinary parser knows what to do with those."""
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    ends = np.flatnonzero((data == ord(layout.separator)) | (data == _NEWLINE))
    lasts = np.flatnonzero(data[ends] == _NEWLINE)
    widths = np.diff(lasts, prepend=-1)
    least, most = usual_widths(table, layout)
    longest = np.diff(ends[lasts], prepend=-1).max()
    if widths.min() < least or widths.max() > most or longest > csv.field_size_limit():
        return None
    before = np.r_[-1, ends]
    cells, filled = {}, np.zeros(len(lasts), bool)
    for role, place in layout.columns.items():
        numbers = np.minimum(lasts - widths + 1 + place, lasts)
        stops = ends[numbers]
        cells[role] = _texts(data, np.where(place < widths, before[numbers] + 1, stops), stops)
        filled |= pc.binary_length(cells[role]).to_numpy() > 0
    return (
        Batch(path, first + np.arange(len(lasts)), cells, layout.header) if filled.all() else None
    )


def _texts(data: Ints, starts: Ints, stops: Ints) -> pa.Array:
    """These ranges of the bytes, without the spaces round them."""
    offsets = np.column_stack([starts, stops]).ravel().astype(np.int64, copy=False)
    with_gaps = pa.LargeStringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data)
    )
    texts = with_gaps.take(np.arange(0, len(offsets), 2))
    # As signed bytes, ASCII's spaces and all that is not ASCII come before "!".
    edges = np.minimum(data.view(np.int8)[starts], data.view(np.int8)[stops - 1])
    return pc.utf8_trim_whitespace(texts) if ((edges < 33) & (stops > starts)).any() else texts


def _unquoted(cells: Any) -> pa.Array:
    texts = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.large_string())
    if not pc.any(pc.starts_with(texts, '"')).as_py():
        return texts
    quoted = pc.match_substring_regex(texts, _QUOTED_BY_SPREADSHEET)
    inner = pc.replace_substring(pc.utf8_slice_codeunits(texts.filter(quoted), 1, -1), '""', '"')
    return pc.replace_with_mask(texts, quoted, pc.utf8_trim_whitespace(inner))
