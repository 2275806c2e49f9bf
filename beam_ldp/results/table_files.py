"""Tables as CSV, Avro and Parquet. Whole columns are encoded at once, as rows may be millions."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import IO, Any

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Bools
from ..storage.avro import encoded_long

# A spreadsheet runs text as a formula if it starts with one of these signs, even after spaces.
_FORMULA = r"^([\s\v\x1c-\x1f\x85\pZ]*[=+\-@]|[\t\r])"
_NEGATIVE_NUMBER = r"^-[0-9]+(\.[0-9]+)?$"
# Text with none of these needs no quotes, and is no formula.
_SIGNS = b'=+-@\t\r\n",'
_ROWS_AT_ONCE = 2**16
_BLOCK_BYTES = 16_000
# A fixed marker makes equal results equal files.
_SYNC = b"beam-ldp results"


def write_csv(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes a list such as that of rejected records, whose file names need not be UTF-8."""
    columns = [
        [cell.encode(errors="backslashreplace").decode() for cell in cells]
        if isinstance(cells[0], str)
        else list(cells)
        for cells in zip(*rows, strict=True)
    ]
    write_csv_table(file, pa.table(columns or [[] for _ in header], names=list(header)))


def write_csv_table(file: IO[bytes], table: pa.Table) -> None:
    """Arrow's own writer would quote all text, and write 1.0 as if it were an integer."""
    file.write(",".join(table.column_names).encode() + b"\r\n")
    for batch in table.to_batches(_ROWS_AT_ONCE):
        rows = _encoded_rows(batch, partial(_csv_part, table.column_names[-1]))
        # Linux can take several times as long over one large write as over small ones.
        shutil.copyfileobj(pa.BufferReader(_joined(rows)), file)


def write_avro_table(file: IO[bytes], table: pa.Table, schema: Mapping[str, Any]) -> None:
    """fastavro writes the header, but it could encode the records only one by one."""
    fastavro.writer(file, dict(schema), [], sync_marker=_SYNC)
    kinds = {field["name"]: field["type"] for field in schema["fields"]}
    for batch in table.to_batches(_ROWS_AT_ONCE):
        records = _encoded_rows(batch, partial(_avro_part, kinds))
        ends, data = np.append(0, pc.binary_length(records)).cumsum(), memoryview(_joined(records))
        start = 0
        while start < len(records):
            stop = min(int(ends.searchsorted(ends[start] + _BLOCK_BYTES)), len(records))
            block = data[ends[start] : ends[stop]]
            file.write(
                b"".join([encoded_long(stop - start), encoded_long(len(block)), block, _SYNC])
            )
            start = stop


def write_parquet_table(file: IO[bytes], table: pa.Table, time_columns: Sequence[str]) -> None:
    """The time columns, which the other formats hold as text, become times in UTC."""
    import pyarrow.parquet as pq

    for position, name in enumerate(table.column_names):
        if name in time_columns:
            texts = table[name].cast(pa.string())
            times = pc.if_else(pc.equal(texts, ""), None, texts).cast(pa.timestamp("us", "UTC"))
            table = table.set_column(position, name, times)
    # Nearly every figure differs from the others, so a dictionary of them would be wasted work.
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, file, use_dictionary=repeating)


def _encoded_rows(batch: pa.RecordBatch, encode: Callable[[pa.RecordBatch], pa.Array]) -> pa.Array:
    """Encodes each run of equal cells once, taking neighbouring figures together.

    Rows come in order of their estimates, and equal counts have equal figures. So a long table has
    long runs of those, as it has of each key and window.
    """
    parts = []
    for _, fields in groupby(batch.schema, lambda it: pa.types.is_floating(it.type) or it.name):
        own = batch.select([field.name for field in fields])
        is_first = np.append(True, np.any(list(map(_changes, own.columns)), axis=0))
        if 2 * np.count_nonzero(is_first) > len(own):
            parts.append(encode(own))
        else:
            parts.append(encode(own.take(np.flatnonzero(is_first))).take(is_first.cumsum() - 1))
    return _concatenated(parts)


def _changes(column: pa.Array) -> Bools:
    """Whether each cell but the first differs from the one before, as 0.0 does from -0.0."""
    if pa.types.is_null(column.type):
        return np.zeros(len(column) - 1, bool)
    cells = column.view(pa.int64()) if pa.types.is_float64(column.type) else column
    return pc.not_equal(cells[1:], cells[:-1]).fill_null(True).to_numpy(zero_copy_only=False)


def _csv_part(last_name: str, batch: pa.RecordBatch) -> pa.Array:
    cells = pc.binary_join_element_wise(*map(_csv_cells, batch.columns), ",")
    ending = "\r\n" if batch.schema.names[-1] == last_name else ","
    return pc.binary_join_element_wise(cells, "", ending).view(pa.binary())


def _avro_part(kinds: Mapping[str, Any], batch: pa.RecordBatch) -> pa.Array:
    return _concatenated([_avro_cells(batch[name], kinds[name]) for name in batch.schema.names])


def _csv_cells(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _csv_cells(column.dictionary).take(column.indices).fill_null("")
    if pa.types.is_floating(column.type):
        return _decimals(column)
    if not pa.types.is_string(column.type):
        return column.cast(pa.string()).fill_null("")
    texts = column.fill_null("")
    everything = _joined(texts).to_pybytes()
    if not any(sign in everything for sign in _SIGNS):
        return texts
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NEGATIVE_NUMBER)
    )
    texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, '[",\r\n]'), quoted, texts)


def _decimals(column: pa.Array) -> pa.Array:
    """Floats as Python spells them. Arrow differs on whole, tiny and huge ones."""
    numbers, texts = column.to_numpy(), column.cast(pa.string())
    is_whole = numbers == np.rint(numbers)
    texts = pc.if_else(is_whole, pc.binary_join_element_wise(texts, ".0", ""), texts)
    is_extreme = (numbers != 0) & ((np.abs(numbers) < 1e-4) | (np.abs(numbers) >= 1e10))
    extremes = pa.array(map(repr, numbers[is_extreme].tolist()), pa.string())
    return pc.replace_with_mask(texts, is_extreme, extremes)


def _avro_cells(column: pa.Array, kind: Any) -> pa.Array:
    if isinstance(kind, list):  # A union of null and one type starts with the branch's number.
        present = _concatenated([encoded_long(1), _avro_cells(column.fill_null(""), kind[1])])
        return pc.if_else(column.is_null(), encoded_long(0), present)
    if kind == "string":
        return _concatenated([_longs(pc.binary_length(column)), column.cast(pa.binary())])
    if kind == "boolean":
        return pc.if_else(column, b"\1", b"\0")
    return column.view(pa.binary(8)).cast(pa.binary()) if kind == "double" else _longs(column)


def _longs(column: pa.Array) -> pa.Array:
    coded = column.dictionary_encode()
    return pa.array(map(encoded_long, coded.dictionary.to_pylist()), pa.binary()).take(
        coded.indices
    )


def _concatenated(columns: Sequence[Any]) -> pa.Array:
    return pc.binary_join_element_wise(*columns, b"") if len(columns) > 1 else columns[0]


def _joined(cells: pa.Array) -> pa.Buffer:
    """Arrow keeps the cells end to end in one buffer, and their offsets in another."""
    _, offsets, data = cells.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return data[start:stop]
