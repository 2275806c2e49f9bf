"""Formats whose columns have types: Parquet and Avro."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from fastavro.read import LOGICAL_READERS

from ..core.errors import InputError
from ..storage.avro import BlockReader
from .cells import Rows
from .files import TableFile
from .reading import Reading

BATCH_ROWS = 2**16


@contextmanager
def open_parquet(file: TableFile) -> Iterator[Any]:
    from pyarrow import parquet

    with file.opener(file.path) as stream:
        try:
            # Spark's INT96 times overflow as nanoseconds outside the years 1677 to 2262.
            yield parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us", pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeError):
            raise InputError(
                f"{file.path} is truncated, damaged or not Parquet. Copy or write it again."
            ) from None


def read_parquet(file: TableFile, reading: Reading) -> Iterator[Rows]:
    with open_parquet(file) as source:
        schema = source.schema_arrow
        # pandas stores its index as a column that the user never made.
        header = [name for name in schema.names if not name.startswith("__index_level_")]
        names = {role: header[place] for role, place in reading.pick(file.path, header).items()}
        first = 1 + sum(source.metadata.row_group(group).num_rows for group in range(file.start))
        groups = range(source.num_row_groups)[file.start : file.stop]
        columns = sorted(set(names.values())) or header[:1]
        for batch in source.iter_batches(BATCH_ROWS, groups, columns) if groups else ():
            cells = {role: _column(batch, name) for role, name in names.items()}
            yield Rows(file.path, first + np.arange(len(batch)), cells, header)
            first += len(batch)


def read_avro(file: TableFile, reading: Reading) -> Iterator[Rows]:
    with file.opener(file.path) as stream:
        reader = BlockReader(stream, file.path)
        if not isinstance(reader.schema, dict) or "fields" not in reader.schema:
            raise InputError(
                f"{file.path} does not hold Avro records. Write it with a record schema."
            )
        fields = reader.schema["fields"]
        header = [str(field["name"]) for field in fields]
        places = reading.pick(file.path, header)
        schema = json.loads(json.dumps(reader.schema), object_hook=_with_lenient_type)
        blocks = reader.records(schema=schema, errors="strict" if reading.attended else "replace")
        all_records, first = chain.from_iterable(blocks), 1
        while records := list(islice(all_records, BATCH_ROWS)):
            cells = {role: _field(records, fields[place]) for role, place in places.items()}
            yield Rows(file.path, first + np.arange(len(records)), cells, header, "record")
            first += len(records)


def _with_lenient_type(schema: dict[str, Any]) -> dict[str, Any]:
    """fastavro gives up on a whole block for one cell, such as a date past the year 9999."""
    kind, meaning = schema.get("type"), schema.get("logicalType")
    if convert := LOGICAL_READERS.get(f"{kind}-{meaning}"):
        LOGICAL_READERS[f"{kind}-beam-ldp-{meaning}"] = partial(_converted, convert)
        schema["logicalType"] = f"beam-ldp-{meaning}"
    return schema


def _converted(convert: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return convert(*arguments)
    except (ValueError, ArithmeticError):
        return []  # Like any list, this is a cell that cannot be text.


def _column(batch: pa.RecordBatch, name: str) -> Any:
    """Only pandas knows what the numbers in its periods and intervals stand for."""
    field = batch.schema.field(name)
    extension = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode()
    if not getattr(field.type, "extension_name", extension).startswith("pandas."):
        return batch[name]
    return batch.select([name]).to_pandas()[name].tolist()


def _field(records: list[Any], field: dict[str, Any]) -> list[Any]:
    cells = [record[field["name"]] for record in records]
    kinds = field["type"] if isinstance(field["type"], list) else [field["type"]]
    if ("float" in kinds or {"type": "float"} in kinds) and "double" not in kinds:
        return [np.float32(cell) if isinstance(cell, float) else cell for cell in cells]
    return cells
