"""A private table, as the flags of `hhh` and `blend` describe it."""

from typing import Any

from beam_ldp.beam.io.read_table import ReadTable, table_files
from beam_ldp.core.errors import InputError
from beam_ldp.tables.reader import quietly, read_file
from beam_ldp.tables.reading import COUNT, PRIVATE, UNATTENDED, Reading, Wanted, folded

from ...console import note
from ..inputs.source import note_unused_counts


def private_reading(
    columns: list[Wanted], user: str | None, count: str | None, unattended: bool, **options: Any
) -> Reading:
    others = Wanted("user", user, "--user-column"), Wanted(COUNT, count, "--count-column", COUNT)
    wanted = (*columns, *(column for column in others if column.name is not None))
    for column in wanted:
        if column.name is not None and not folded(column.name):
            raise InputError(f"A column's name is empty. Give {column.flag} a name.")
    return Reading(wanted, UNATTENDED if unattended else PRIVATE, note=note, **options)


def checked_table(pattern: str, reading: Reading) -> ReadTable:
    """Looks at the first rows for the curator, unless the run is unattended."""
    if reading.attended:
        batches = (
            rows for file in table_files(pattern) for rows in read_file(file, quietly(reading))
        )
        if (first := next(batches, None)) is None:
            raise InputError(f"{pattern} has no rows of values. Add some under its header.")
        note_unused_counts(first)
    return ReadTable.of(pattern, reading)
