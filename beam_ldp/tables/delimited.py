"""CSV and TSV, on Arrow's parser. Rows are numbered as a spreadsheet would number them.

Arrow wants rows of one width. A block of lines goes straight to it if that works, and is tidied
first if not. Both ways must read a line alike, or a private row could change its neighbours.
"""

import csv
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from ..core.arrays import Bools
from ..core.errors import InputError, counted
from .cells import Rows, as_texts
from .files import TableFile, count_lines, place_of, text_blocks
from .layout import NO_SEPARATOR, SAMPLE_LINES, find_layout, parse
from .reading import PUBLIC, Reading

_QUOTED = '"(?:[^"]|"")*"'
# A spreadsheet quotes a cell of a tab-separated file only if it holds a quote or a comma.
_QUOTED_BY_SPREADSHEET = r'^"[^"]*(""|,)([^"]|"")*"$'
_TEXT_AFTER_QUOTE = rf'(^|\t) *{_QUOTED} *[^\t" ]'
_RUNS_ON = (
    "a quote runs past the end of its line, and could hide other rows. Close it, or remove the "
    "line break."
)


class DelimitedFile:
    def __init__(self, file: TableFile, reading: Reading) -> None:
        self._file, self._reading, self._path = file, reading, place_of(file)
        sample: list[bytes] = []
        for block in text_blocks(file._replace(start=0, stop=None), reading):
            if len(sample := sample + block.splitlines(True)) >= SAMPLE_LINES:
                break
        lines = [line.decode() for line in sample[:SAMPLE_LINES]]
        self.layout = layout = find_layout(reading, file.path, lines)
        self._separator, self._width = layout.separator, len(layout.header)
        self._is_tabbed = self._separator == "\t" or (self._width == 1 and file.suffix == ".tsv")
        self._has_quoting = not (reading.is_log and self._is_tabbed) or '"' in layout.heading[-1]
        self._cell_start = rf"(^|\x{ord(self._separator):02x}) *"
        # Files that were joined repeat their headings. Unattended, every line is a row.
        heading = {line.rstrip("\r\n") for line in layout.heading if line.strip()}
        self._heading = sorted(heading) if reading.attended else []
        self._repeats, self._spans_lines = 0, False

    def rows(self) -> Iterator[Rows]:
        skip = 0 if self._file.start else len(self.layout.heading)
        number = 1 if self._file.start else self.layout.header_row + 1
        unfinished = b""
        for block in text_blocks(self._file, self._reading):
            while skip and block:
                first = block[: block.find(b"\n") + 1 or None].splitlines(True)[0]
                block, skip = block[len(first) :], skip - 1
            if not (block := unfinished + block):
                continue
            if table := self._parse_as_it_is(block):
                kept, unfinished = np.arange(len(table)), b""
                size, cells = len(table), self._cells(table)
            if not table or _all_empty(cells, size).any():
                lines, unfinished = self._lines(block, number)
                size, (kept, cells) = len(lines), self._parse_tidied(lines, number)
            yield Rows(self._path, number + kept, cells, self.layout.header)
            number += size
        if unfinished:
            raise self._error(number, "a quote is never closed. Close it.")
        if self._repeats:
            lines = counted(self._repeats, "line")
            self._reading.note(f"{self._path}: left out {lines} where the header or title repeats.")

    def has_open_quote(self, block: bytes) -> bool:
        """Whether a row may go on past the end of one of these lines."""
        return b'"' in block and bool(self._is_open(_as_lines(block.splitlines())).any())

    def _parse_as_it_is(self, block: bytes) -> pa.Table | None:
        has_quotes = self._has_quoting and b'"' in block
        ends = ("\n", "\r") if b"\r" in block else ("\n",)
        if any((line + end).encode() in block for line in self._heading for end in ends):
            return None
        if has_quotes and (self._is_tabbed or b' "' in block):
            return None
        try:
            if not has_quotes:
                return self._parse(block)
            # An open quote would swallow the next line, so the last line is given one too.
            table = self._parse(block + f"x{self._separator * (self._width - 1)}\n".encode())
        except pa.ArrowInvalid:
            return None
        return table[:-1] if len(table) == count_lines(block) + 1 else None

    def _parse(self, block: Any) -> pa.Table:
        names = list(map(str, range(self._width)))
        wanted = sorted({names[place] for place in self.layout.columns.values()})
        return arrow_csv.read_csv(
            pa.BufferReader(block),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(block) + 1),
            arrow_csv.ParseOptions(
                delimiter=self._separator,
                quote_char=self._has_quoting and '"',
                ignore_empty_lines=False,
            ),
            arrow_csv.ConvertOptions(
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.string()),
                check_utf8=False,
            ),
        )

    def _cells(self, table: pa.Table) -> dict[str, pa.Array]:
        cells = {}
        for role, place in self.layout.columns.items():
            column = table[str(place)]
            texts = as_texts(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
            cells[role] = texts if self._has_quoting else _unquoted(texts)
        return cells

    def _lines(self, block: bytes, number: int) -> tuple[pa.Array, bytes]:
        """Each row's text, and what is left if the last row's quote is still open."""
        lines = _as_lines(block.splitlines())
        if not self._reading.attended or b'"' not in block or not self._is_open(lines).any():
            return lines, b""
        pieces = block.splitlines(True)
        reader, ends = parse(chain(map(bytes.decode, pieces), ["\n"]), self._separator), [0]
        try:
            for cells in reader:
                if ends[-1] + 1 < reader.line_num <= len(pieces):
                    self._allow_line_break(cells, number + len(ends) - 1)
                ends.append(reader.line_num)
        except csv.Error:
            raise self._error(
                number + len(ends) - 1,
                f"a cell is over {csv.field_size_limit():,} characters. Shorten it, or close its "
                "quote.",
            ) from None
        rows = [b"".join(pieces[start:stop]).rstrip(b"\r\n") for start, stop in pairwise(ends[:-1])]
        return _as_lines(rows), b"".join(pieces[ends[-2] :])

    def _allow_line_break(self, cells: list[str], number: int) -> None:
        swallows_cells = self._width == 1 or "\t" in "".join(cells)
        if self._reading.mode != PUBLIC or (self._is_tabbed and swallows_cells):
            raise self._error(number, _RUNS_ON)
        if self._width == 1 and not self._spans_lines:
            self._reading.note(
                f"{self._path}, row {number}: a quoted value spans lines, and counts as one. If "
                "those are several values, put quotes round each and double those inside."
            )
        self._spans_lines = True

    def _parse_tidied(self, lines: pa.Array, number: int) -> tuple[Any, dict[str, pa.Array]]:
        """The positions of the lines that are rows, and their cells."""
        if not len(lines):
            return np.arange(0), {}
        separator = self._separator
        is_repeat = _flags(pc.is_in(lines, pa.array(self._heading, pa.string())))
        self._repeats += int(is_repeat.sum())
        # In a table of one column, "" is how programs write an empty value.
        inner = pc.ascii_trim(lines, f"{separator} " + '"' * (self._width > 1))
        is_blank = _flags(pc.or_(pc.equal(inner, ""), pc.utf8_is_space(inner)))
        tidy = pc.if_else(is_repeat, "", lines) if is_repeat.any() else lines
        tidy = pc.ascii_rtrim(tidy, f"{separator} \t")
        is_stray = np.zeros(len(lines), bool)
        bare = tidy
        if self._has_quoting and pc.any(pc.match_substring(tidy, '"')).as_py():
            is_stray = self._is_open(tidy)
            if self._is_tabbed:
                is_stray |= _flags(pc.match_substring_regex(tidy, _TEXT_AFTER_QUOTE))
            tidy = pc.replace_substring_regex(tidy, f"{self._cell_start}({_QUOTED})", r"\1\2")
            bare = self._without_quoted(tidy)
        widths = pc.count_substring(bare, separator).to_numpy() + 1
        is_bad = is_stray | (widths > self._width)
        if self._reading.attended:
            least = self._least_width()
            odd = np.flatnonzero(is_bad | ((widths < least) & ~is_blank & ~is_repeat))
            before, after = (pc.count_substring(x.take(odd), separator) for x in (lines, tidy))
            written = widths[odd] + before.to_numpy() - after.to_numpy()
            for at in np.flatnonzero(is_bad[odd] | (written < least))[:1]:
                raise self._misshapen(number + odd[at], written[at], is_stray[odd[at]])
        elif is_bad.any():
            texts = tidy.filter(is_bad).to_pylist()
            cut = [text.replace('"', "").split(separator)[: self._width] for text in texts]
            tidy = pc.replace_with_mask(tidy, is_bad, pa.array(map(separator.join, cut)))
            widths[is_bad] = list(map(len, cut))
        missing = pa.array(self._width - widths).dictionary_encode()
        endings = pa.array([separator * count + "\n" for count in missing.dictionary.to_pylist()])
        padded = pc.binary_join_element_wise(tidy, endings.take(missing.indices), "")
        size = pc.sum(pc.binary_length(padded)).as_py()
        cells = self._cells(self._parse(padded.buffers()[2][:size]))
        kept = np.flatnonzero(~(is_repeat | (is_blank & _all_empty(cells, len(lines)))))
        return kept, {role: texts.take(kept) for role, texts in cells.items()}

    def _without_quoted(self, lines: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(lines, self._cell_start + _QUOTED, r"\1")

    def _is_open(self, lines: pa.Array) -> Bools:
        if not self._has_quoting:
            return np.zeros(len(lines), bool)
        return _flags(pc.match_substring_regex(self._without_quoted(lines), self._cell_start + '"'))

    def _least_width(self) -> int:
        """Rows may leave out last cells that are not wanted. A lone cell is a line of notes."""
        places = self.layout.columns
        needed = [places[c.role] + 1 for c in self._reading.columns if not c.optional]
        named = max(place for place, name in enumerate(self.layout.header) if name) + 1
        return max([*needed, min(named - (len(places) - len(needed)), 2)])

    def _misshapen(self, number: int, width: int, has_stray_quote: bool) -> InputError:
        if has_stray_quote or self._separator == NO_SEPARATOR:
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
        return InputError(f"{self._path}, row {number}: {problem}")


def _as_lines(lines: list[bytes]) -> pa.Array:
    return pa.array(lines, pa.binary()).view(pa.string())


def _flags(flags: pa.Array) -> Bools:
    return flags.to_numpy(zero_copy_only=False)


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
