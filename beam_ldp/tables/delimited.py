"""CSV and TSV. Rows are numbered as a spreadsheet would number them.

A block of lines goes to Arrow's parser, which wants rows of one width. If it has odd lines, it is
cut into lists of cells instead. Both ways must read a line alike, or a private row could change
its neighbours.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ..core.arrays import Bools, Ints
from ..core.errors import InputError, counted
from .cells import Rows, as_texts
from .files import TableFile, count_lines, text_blocks
from .layout import NO_SEPARATOR, SAMPLE_LINES, find_layout
from .reading import PUBLIC, Reading

_MAX_SPANNING_ROW = 2**17
# A spreadsheet quotes a cell of a tab-separated file only if it holds a quote or a comma.
_QUOTED_BY_SPREADSHEET = r'^"[^"]*(""|,)([^"]|"")*"$'
_TEXT_AFTER_QUOTE = r'(^|[\t\r\n])"([^"]|"")*"( +[^\t\r\n ]|[^\t\r\n" ])'


class DelimitedFile:
    def __init__(self, file: TableFile, reading: Reading) -> None:
        self._file, self._reading = file, reading
        blocks = text_blocks(file._replace(start=0, stop=None), reading)
        sample = islice(chain.from_iterable(map(_lines, blocks)), SAMPLE_LINES)
        self.layout = layout = find_layout(reading, file.path, list(sample))
        self._separator, self._width = layout.separator, len(layout.header)
        self._is_tabbed = self._separator == "\t" or (self._width == 1 and file.suffix == ".tsv")
        self._has_quoting = not (reading.is_log and self._is_tabbed) or '"' in layout.heading[-1]
        # A cell's groups are its opening quote, what is quoted, its closing quote, and the rest.
        self._cell = re.compile('[{0}](?: *(")((?:[^"]+|"")*+)("?))?([^{0}]*)'.format(*layout))
        # Files that were joined repeat their headings. Unattended, every line is a row.
        heading = {line.rstrip("\r\n") for line in layout.heading if line.strip()}
        self._heading = heading if reading.attended else set()
        self._repeats, self._spans_lines = 0, False

    def rows(self) -> Iterator[Rows]:
        skip = 0 if self._file.start else len(self.layout.heading)
        number = 1 if self._file.start else self.layout.header_row + 1
        unfinished, was_ragged = "", False
        kept: Ints
        for block in text_blocks(self._file, self._reading):
            while skip and block:
                first = block[: block.find(b"\n") + 1 or None].splitlines(True)[0]
                block, skip = block[len(first) :], skip - 1
            if not (block := unfinished.encode() + block):
                continue
            has_quotes = self._has_quoting and b'"' in block
            ends = ("\n", "\r") if b"\r" in block else ("\n",)
            repeats = any((line + end).encode() in block for line in self._heading for end in ends)
            is_odd = repeats or unfinished or (was_ragged and not has_quotes)
            if table := None if is_odd else self._parse(block, has_quotes):
                size, kept, cells = len(table), np.arange(len(table)), self._wanted(table)
            if not table or _all_empty(cells, size).any():
                if has_quotes or repeats:
                    lists, unfinished = self._split_each_line(block, number)
                else:
                    lists, was_ragged = _split(block, self._separator), True
                size, (kept, cells) = len(lists), self._pick(lists, number)
            yield Rows(self._file.place, number + kept, cells, self.layout.header)
            number += size
        if unfinished:
            raise self._error(number, "a quote is never closed. Close it.")
        if self._repeats:
            self._reading.note(
                f"{self._file.place}: left out {counted(self._repeats, 'line')} where the header "
                "or title repeats."
            )

    def has_open_quote(self, block: bytes) -> bool:
        """Whether a row may go on past the end of one of these lines."""
        is_plain = not self._has_quoting or b'"' not in block or self._parse(block, True)
        return not is_plain and any(map(self._is_open, _lines(block)))

    def _parse(self, block: bytes, has_quotes: bool) -> pa.Table | None:
        """The wanted columns, if each line is one row of the header's width."""
        if has_quotes:
            misread = [f'(^|[{self._separator}\r\n]) +"'] if b' "' in block else []
            misread += [_TEXT_AFTER_QUOTE] if self._is_tabbed else []
            if misread and pc.match_substring_regex(block, "|".join(misread)).as_py():
                return None
            # An open quote would swallow the next line, so the last line is given one too.
            block += f"x{self._separator * (self._width - 1)}\n".encode()
        names = list(map(str, range(self._width)))
        wanted = dict.fromkeys(map(str, self.layout.columns.values()), pa.string())
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
                csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char=has_quotes and '"',
                    ignore_empty_lines=False,
                ),
                csv.ConvertOptions(include_columns=wanted, column_types=wanted, check_utf8=False),
            )
            if not has_quotes or len(table) == count_lines(block):
                return table[:-1] if has_quotes else table
        return None

    def _wanted(self, columns: pa.Table) -> dict[str, pa.Array]:
        """Each role's texts, from columns that are named by their positions."""
        cells = {}
        for role, place in self.layout.columns.items():
            column = columns[str(place)]
            texts = as_texts(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
            cells[role] = texts if self._has_quoting else _unquoted(texts)
        return cells

    def _pick(self, lists: pa.ListArray, number: int) -> tuple[Ints, dict[str, pa.Array]]:
        """The positions of the lists that are rows, and their wanted cells."""
        offsets = lists.offsets.to_numpy()
        widths = np.diff(offsets)
        columns = {
            str(place): lists.values.take(pa.array(offsets[:-1] + place, mask=widths <= place))
            for place in self.layout.columns.values()
        }
        cells = self._wanted(pa.table(columns))
        is_row = _has_text(lists, _all_empty(cells, len(lists)), otherwise=True)
        if not self._reading.attended:
            is_row |= widths > 1  # A user whose cells are all empty is still counted as a user.
        else:
            is_wide = _has_text(lists, widths > self._width, start=self._width)
            for at in np.flatnonzero(is_wide | (is_row & (widths < self._least_width())))[:1]:
                raise self._misshapen(number + at, widths[at])
        kept = np.flatnonzero(is_row)
        return kept, cells if is_row.all() else {role: cells[role].take(kept) for role in cells}

    def _split_each_line(self, block: bytes, number: int) -> tuple[pa.ListArray, str]:
        """Each row's cells, and the last row's text if its quote is still open."""
        rows: list[list[str] | list[str | None]] = []
        opened = ""
        for line in _lines(block):
            text = line.rstrip("\r\n")
            if not opened and text in self._heading:
                self._repeats += 1
                rows.append([])
            elif not opened and not (self._has_quoting and '"' in text):
                rows.append(text.split(self._separator))
            elif self._reading.attended and self._is_open('"' + text if opened else text):
                if len(opened := opened + line) > _MAX_SPANNING_ROW:
                    problem = f"a cell is over {_MAX_SPANNING_ROW:,} characters. Shorten it, or "
                    raise self._error(number + len(rows), problem + "close its quote.")
            else:
                rows.append(self._split_quoted(opened + text, number + len(rows)))
                if opened:
                    self._allow_line_break(opened + text, rows[-1], number + len(rows) - 1)
                opened = ""
        return pa.array(rows, pa.list_(pa.string())), opened

    def _split_quoted(self, text: str, number: int) -> list[str | None]:
        cells: list[str | None] = []
        for opening, inner, closing, rest in self._cell.findall(self._separator + text):
            if opening and (not closing or (self._is_tabbed and rest.strip(" "))):
                if self._reading.attended:
                    raise self._misshapen(number)
                return [*text.replace('"', "").split(self._separator)]
            cells.append(inner.replace('""', '"') + rest)
        # In a table of one column, "" is how programs write an empty value. Null is never blank.
        return [None] if self._width == 1 and not text.strip('" ') and cells == [""] else cells

    def _is_open(self, text: str) -> bool:
        opening, _, closing, _ = self._cell.findall(self._separator + text)[-1]
        return opening != closing

    def _allow_line_break(self, text: str, cells: list, number: int) -> None:
        swallows_cells = self._width == 1 or text.count("\t") >= len(cells)
        if self._reading.mode != PUBLIC or (self._is_tabbed and swallows_cells):
            raise self._error(
                number,
                "a quote runs past the end of its line, and could hide other rows. Close it, or "
                "remove the line break.",
            )
        if self._width == 1 and not self._spans_lines:
            self._reading.note(
                f"{self._file.place}, row {number}: a quoted value spans lines, and counts as one. "
                "If those are several values, put quotes round each and double those inside."
            )
        self._spans_lines = True

    def _least_width(self) -> int:
        """Rows may leave out last cells that are not wanted. A lone cell is a line of notes."""
        places = self.layout.columns
        needed = [places[c.role] + 1 for c in self._reading.columns if not c.optional]
        named = max(place for place, name in enumerate(self.layout.header) if name) + 1
        return max([*needed, min(named - (len(places) - len(needed)), 2)])

    def _misshapen(self, number: int, width: int | None = None) -> InputError:
        if width is None or self._separator == NO_SEPARATOR:
            return self._error(
                number,
                "a cell goes on after its closing quote, or holds a control character. Put quotes "
                "round the whole cell, and double those inside.",
            )
        return self._error(
            number,
            f"the header has {self._width} cells but this row has {width}. Put quotes round a cell "
            "that holds the separator; remove a line of notes.",
        )

    def _error(self, number: int, problem: str) -> InputError:
        return InputError(f"{self._file.place}, row {number}: {problem}")


def _lines(block: bytes) -> Iterator[str]:
    return map(bytes.decode, block.splitlines(True))


def _split(block: bytes, separator: str) -> pa.ListArray:
    """The cells of lines without quotes. Each ends in white space, which trimming removes."""
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    text = block if separator.isspace() else block.replace(separator.encode(), b"\n")
    codes = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero((codes == ord(separator)) | (codes == ord("\n")))
    offsets = np.concatenate([[0], ends + 1], dtype=np.int32)
    cells = pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(text))
    lasts = np.flatnonzero(codes[ends] == ord("\n"))
    return pa.ListArray.from_arrays(np.append(0, lasts + 1), cells)


def _has_text(lists: pa.ListArray, asked: Bools, start: int = 0, otherwise: bool = False) -> Bools:
    """For the rows that are `asked`, whether any cell from `start` on is not blank."""
    found = np.full(len(lists), otherwise)
    if asked.any():
        joined = pc.binary_join(pc.list_slice(lists.filter(asked), start), "")
        found[asked] = pc.not_equal(pc.utf8_trim_whitespace(joined), "").fill_null(True)
    return found


def _all_empty(cells: dict[str, pa.Array], size: int) -> Bools:
    empty = np.ones(size, bool)
    for texts in cells.values():
        empty &= pc.binary_length(texts).to_numpy() == 0
    return empty


def _unquoted(texts: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(texts, '"')).as_py():
        return texts
    quoted = pc.match_substring_regex(texts, _QUOTED_BY_SPREADSHEET)
    inner = pc.replace_substring(pc.utf8_slice_codeunits(texts.filter(quoted), 1, -1), '""', '"')
    return pc.replace_with_mask(texts, quoted, pc.utf8_trim_whitespace(inner))
