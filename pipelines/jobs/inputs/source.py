"""A table as a command's flags describe it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from beam_ldp.core.arrays import Cells
from beam_ldp.tables.cells import Rows
from beam_ldp.tables.files import TableFile, local_files
from beam_ldp.tables.reader import read_file
from beam_ldp.tables.reading import COUNT, PUBLIC, TIME, Reading, Wanted, folded

from ...console import note


@dataclass(frozen=True)
class TableSource:
    """A path, a glob or a folder, and how to read it."""

    pattern: str
    column: str | None = None
    count_column: str | None = None
    time_column: str | None = None
    encoding: str = "utf-8"
    time_format: str | None = None
    counts_users: bool = True  # False for a table that only lists values.
    borrows_column: bool = False  # True if `column` was named for another table, and may be absent.
    mode: str = PUBLIC
    others: tuple[tuple[str, str, str], ...] = ()  # More columns: a role, a name and its flag.
    distinct_columns: bool = False  # True if no column may have two roles.
    column_flag: str = "--column"  # What errors say has named `column`.

    @property
    def columns(self) -> dict[str, Wanted]:
        """The values' column and those that the user named, by role."""
        wanted = [
            Wanted("value", self.column, self.column_flag, borrowed=self.borrows_column),
            Wanted(COUNT, self.count_column, "--count-column", COUNT),
            Wanted(TIME, self.time_column, "--time-column", TIME),
            *(Wanted(*other) for other in self.others),
        ]
        return {it.role: it for it in wanted if it.name is not None or it.role == "value"}

    @property
    def files(self) -> list[TableFile]:
        return table_files(self.pattern)

    def read(self, file: TableFile) -> Iterator[tuple[Rows, Cells]]:
        """Batches of rows, none empty, with how many users each row stands for."""
        options = self.mode, self.encoding, self.time_format, self.distinct_columns
        reading = Reading(tuple(self.columns.values()), *options, note=note)
        for number, rows in enumerate(read_file(file, reading)):
            if self.counts_users and reading.attended and not number:
                note_unused_counts(rows)
            yield rows, rows.cells.get(COUNT, np.ones(len(rows.numbers), np.int64))


def note_unused_counts(rows: Rows) -> None:
    if COUNT not in rows.cells and COUNT in map(folded, rows.header):
        note(
            f"{rows.path}: each row counts as one user. To use its count column, pass "
            "--count-column count."
        )


def table_files(pattern: str) -> list[TableFile]:
    """Beam takes a second to import, so a local table is found without it."""
    if "://" not in pattern:
        return [TableFile(path, pattern) for path in local_files(pattern)]
    from beam_ldp.beam.io import read_table

    return read_table.table_files(pattern)


def listing(
    pattern: str | None,
    column: str | None,
    encoding: str,
    count_column: str | None = None,
    *,
    borrowed: bool = False,
) -> TableSource | None:
    """A table that only lists values, if one was named."""
    if pattern is None:
        return None
    return TableSource(
        pattern,
        column,
        count_column,
        encoding=encoding,
        counts_users=False,
        borrows_column=borrowed,
    )
