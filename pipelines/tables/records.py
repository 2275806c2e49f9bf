"""Formats that name their own columns: JSON Lines, Avro and Parquet."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np

from beam_ldp.core.arrays import Ints
from beam_ldp.core.avro import BlockReader
from beam_ldp.core.errors import InputError

from .columns import BATCH_ROWS, Batch, Table, folded, pick_columns
from .text import open_lines


def read_json_lines(table: Table, path: str) -> Iterator[Batch]:
    header: list[str] = []
    with open_lines(path, table.encoding) as file:
        first = 1
        while lines := list(islice(file, BATCH_ROWS)):
            filled = list(map(bool, map(str.strip, lines)))
            numbers = first + np.flatnonzero(filled)
            first += len(lines)
            records = _parse_objects(path, list(compress(lines, filled)), numbers)
            if not records:
                continue
            names = list(dict.fromkeys(chain.from_iterable(records)))
            header = header or names
            columns = pick_columns(table, path, header)
            cells = {role: _field(records, header[place], names) for role, place in columns.items()}
            yield Batch(path, numbers, cells, header, "line")


def read_avro(table: Table, path: str) -> Iterator[Batch]:
    with open(path, "rb") as file:
        reader = BlockReader(file, path)
        if not isinstance(reader.schema, dict) or "fields" not in reader.schema:
            raise InputError(f"{path} does not hold Avro records. Write it with a record schema.")
        header = [field["name"] for field in reader.schema["fields"]]
        columns = pick_columns(table, path, header)
        all_records, first = chain.from_iterable(reader.records()), 1
        while records := list(islice(all_records, BATCH_ROWS)):
            cells = {
                role: list(map(itemgetter(header[place]), records))
                for role, place in columns.items()
            }
            yield Batch(path, first + np.arange(len(records)), cells, header, "record")
            first += len(records)


def read_parquet(table: Table, path: str) -> Iterator[Batch]:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with open(path, "rb") as stream, parquet.ParquetFile(stream) as file:
            # pandas stores its index as a column that the user never made.
            header = [
                name for name in file.schema_arrow.names if not name.startswith("__index_level_")
            ]
            names = {
                role: header[place] for role, place in pick_columns(table, path, header).items()
            }
            first = 1
            for rows in file.iter_batches(BATCH_ROWS, columns=sorted(set(names.values()))):
                cells = {role: rows.column(name) for role, name in names.items()}
                yield Batch(path, first + np.arange(len(rows)), cells, header)
                first += len(rows)
    except (pa.ArrowException, OSError):
        raise InputError(
            f"{path} is truncated, damaged or not Parquet. Copy or write it again."
        ) from None


def _parse_objects(path: str, lines: list[str], numbers: Ints) -> list[dict[str, Any]]:
    records = _loads(f"[{','.join(lines)}]")  # One call for the batch is several times quicker.
    if (
        isinstance(records, list)
        and len(records) == len(lines)
        and set(map(type, records)) <= {dict}
    ):
        return records
    bad = next(
        number
        for number, line in zip(numbers, lines, strict=True)
        if not isinstance(_loads(line), dict)
    )
    raise InputError(
        f'{path}, line {bad}: this is not one JSON object. Write each as {{"value": "..."}}.'
    )


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _field(records: list[dict[str, Any]], name: str, names: Sequence[str]) -> list[Any]:
    """Each record's field, which is empty where a record leaves it out."""
    cells = list(map(methodcaller("get", name), records))
    for spelling in names:
        if spelling != name and folded(spelling) == folded(name):
            cells = [
                record.get(spelling) if cell is None else cell
                for cell, record in zip(cells, records, strict=True)
            ]
    return cells
