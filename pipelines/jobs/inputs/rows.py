"""One file's rows in batches, with how many each stands for."""

from collections.abc import Iterator

import numpy as np

from beam_ldp.core.arrays import Cells
from beam_ldp.tables.cells import Rows
from beam_ldp.tables.reader import read_file
from beam_ldp.tables.reading import folded

from .columns import Table


def read_rows(table: Table, path: str) -> Iterator[tuple[Rows, Cells]]:
    """No batch is empty."""
    reading = table.reading
    hints = table.counts_users and not table.count_column and reading.attended
    for number, rows in enumerate(read_file(table.file(path), reading)):
        if hints and not number and "count" in map(folded, rows.header):
            table.note(
                f"{path}: each row counts as one user. To use its count column, pass "
                "--count-column count."
            )
        yield rows, rows.cells.get("count", np.ones(len(rows.numbers), np.int64))
