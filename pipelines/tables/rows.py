"""One file's rows in batches, whatever its format, with how many each stands for."""

from collections.abc import Iterator

import numpy as np

from beam_ldp.core.arrays import Cells
from beam_ldp.core.avro import MAGIC as AVRO_MAGIC
from beam_ldp.core.errors import InputError
from beam_ldp.core.files import open_to_read

from ..console import note
from .columns import Batch, Table, folded
from .counts import parse_counts
from .delimited import read_delimited
from .records import read_avro, read_json_lines, read_parquet

_TOTAL_LABELS = ("total", "totals", "grand total", "sum", "")


def read_rows(table: Table, path: str) -> Iterator[tuple[Batch, Cells]]:
    """No batch is empty."""
    rows = users = 0
    total_row = None
    for batch in _batches(table, path):
        size = len(batch.rows)
        if not size:
            continue
        unused_count = not table.count_column and "count" in map(folded, batch.header)
        if not rows and unused_count and table.counts_users and not table.quiet:
            note(
                f"{path}: each row counts as one user. To use its count column, pass "
                "--count-column count."
            )
        counts = (
            parse_counts(batch.column("count")) if table.count_column else np.ones(size, np.int64)
        )
        yield batch, counts
        rows, users = rows + size, users + int(counts.sum())
        is_total = rows > 2 and users == 2 * counts[-1] and _last_label(batch) in _TOTAL_LABELS
        total_row = batch.place(-1) if is_total else None
    if total_row:
        raise InputError(
            f"{total_row}: this is the total of the rows above, and would count twice. Remove it."
        )


def _last_label(batch: Batch) -> str:
    column = batch.column("value")
    return folded(column.texts[column.codes[-1]]).rstrip(":")


def _batches(table: Table, path: str) -> Iterator[Batch]:
    with open_to_read(path) as file:
        magic = file.read(4)
    name = path.lower().removesuffix(".gz")
    if magic == AVRO_MAGIC or name.endswith(".avro"):
        return read_avro(table, path)
    if magic == b"PAR1" or name.endswith(".parquet"):
        return read_parquet(table, path)
    if name.endswith((".jsonl", ".ndjson", ".json")):
        return read_json_lines(table, path)
    if table.is_log:
        from .logs import read_log  # Imports Arrow.

        return read_log(table, path)
    return read_delimited(table, path)
