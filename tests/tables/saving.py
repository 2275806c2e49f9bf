"""Saves a table in any format, and reads it back."""

import csv
import json

import fastavro
import pyarrow as pa
from pyarrow import parquet

from beam_ldp.tables.files import TableFile
from beam_ldp.tables.reader import read_file
from beam_ldp.tables.reading import COUNT, PUBLIC, TEXT, TIME, Reading, Wanted

FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "avro"]
AVRO_TYPES = {str: "string", int: "long", float: "double"}


def saved(folder, kind, **columns):
    path = folder / f"t.{kind}"
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if kind == "parquet":
        parquet.write_table(pa.table(columns), path)
    elif kind == "avro":
        save_avro(path, {name: AVRO_TYPES[type(columns[name][0])] for name in columns}, records)
    elif kind == "json":
        path.write_text(json.dumps(records, indent=1))
    elif kind == "jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(columns), delimiter="," if kind == "csv" else "\t")
            writer.writeheader()
            writer.writerows(records)
    return path


def save_avro(path, types, records):
    fields = [{"name": name, "type": ["null", kind]} for name, kind in types.items()]
    with path.open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, records)


def reading(*names, mode=PUBLIC, notes=None, **options):
    columns = [
        Wanted(name, name, "--flag", name if name in (COUNT, TIME) else TEXT) for name in names
    ]
    columns = columns or [Wanted("value", None, "--column")]
    return Reading(
        tuple(columns), mode, note=(notes if notes is not None else []).append, **options
    )


def rows_of(path, *names, **options):
    """Each row's cells, or its one cell."""
    found = []
    for rows in read_file(TableFile(str(path)), reading(*names, **options)):
        found += zip(*(cells.tolist() for cells in rows.cells.values()), strict=True)
    return found if len(names) > 1 else [cell for (cell,) in found]
