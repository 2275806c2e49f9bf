"""Cells of any type as canonical text, so that a value is the same in every format."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Ints
from ..core.errors import InputError
from ..core.values import as_text

_ASCII_SPACES = "".join(filter(str.isspace, map(chr, range(128))))


class Rows(NamedTuple):
    """Some rows of one file: their numbers, the cells of each role, and every column's name."""

    path: str
    numbers: Ints
    cells: dict[str, Any]
    header: list[str]
    unit: str = "row"

    def error(self, position: int, problem: str) -> InputError:
        return InputError(f"{self.place(position)}: {problem}")

    def place(self, position: int) -> str:
        return f"{self.path}, {self.unit} {self.numbers[position]}"

    def texts(self, role: str, strict: bool = True) -> pa.Array:
        """Trimmed and in NFC. A missing cell is empty, and so is a nested one unless `strict`."""
        texts = as_texts(self.cells[role])
        if texts.null_count and strict:
            raise self.error(
                pc.index(texts.is_null(), True).as_py(),
                f"the {role} column holds lists or records, or a time past the year 9999. Name a "
                "column of text or numbers.",
            )
        return texts.fill_null("") if texts.null_count else texts

    def column(self, role: str, strict: bool = True) -> "Column":
        numbered = self.texts(role, strict).dictionary_encode()
        return Column(self, numbered.dictionary.to_pylist(), numbered.indices.to_numpy())


class Column(NamedTuple):
    """Row i holds texts[codes[i]]. The texts are in order of appearance."""

    rows: Rows
    texts: list[str]
    codes: Ints

    def error(self, code: int, problem: str) -> InputError:
        return self.rows.error(int(np.argmax(self.codes == code)), problem)


def as_texts(cells: Any) -> pa.Array:
    """The texts of a list or an Arrow array, with null for what cannot be text."""
    if isinstance(cells, list):
        return pc.utf8_trim_whitespace(pa.array(list(map(_text, cells)), pa.string()))
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return as_texts(cells.dictionary_decode())
    if pa.types.is_nested(kind):
        return pa.nulls(len(cells), pa.string())
    if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        texts = cells.cast(pa.string())
        return _canonical(texts.fill_null("") if texts.null_count else texts)
    if pa.types.is_floating(kind):
        distinct, codes = np.unique(cells.to_numpy(zero_copy_only=False), return_inverse=True)
        return as_texts(list(distinct)).take(codes)
    try:
        numbered = cells.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return as_texts(list(cells))
    return as_texts(list(numbered.dictionary)).take(numbered.indices)


def _canonical(texts: pa.Array) -> pa.Array:
    """Only what is not ASCII goes through Python, and each such text once."""
    # As signed bytes, all that is not ASCII is negative.
    least = np.frombuffer(texts.buffers()[2] or b"", np.int8).min(initial=127)
    if least < 0:
        others = pc.invert(pc.string_is_ascii(texts))
        numbered = texts.filter(others).cast(pa.binary()).dictionary_encode()
        converted = as_texts(numbered.dictionary.to_pylist()).take(numbered.indices)
        texts = pc.replace_with_mask(texts, others, converted)
    return pc.ascii_trim(texts, _ASCII_SPACES) if least <= ord(" ") else texts


def _text(cell: Any) -> bytes | None:
    try:
        if isinstance(cell, pa.Scalar):
            cell = cell.as_py()
        if isinstance(cell, np.floating):
            cell = float(str(cell))  # The shortest digits at its own precision: 4.1, not 4.0999.
        elif isinstance(cell, Decimal):
            whole, _, fraction = f"{cell:f}".partition(".")
            cell = f"{whole}.{fraction.rstrip('0')}".rstrip(".")
        text = as_text(cell)
    except (ValueError, OverflowError):
        return None
    if text is None:  # Bytes that are not text, such as a binary id, stay distinct.
        text = cell.hex() if isinstance(cell, bytes) else ""
    return text.encode(errors="replace")
