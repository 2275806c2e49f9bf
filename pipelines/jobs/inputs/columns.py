"""A table as a command's flags describe it."""

from dataclasses import dataclass

from beam_ldp.tables.files import TableFile, local_files
from beam_ldp.tables.reading import COUNT, PUBLIC, TEXT, TIME, Reading, Wanted

from ...console import note

_FLAGS = {"value": "--column", "count": "--count-column", "time": "--time-column"}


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
    # Further columns as (role, name, the flag that names it). The role "value" replaces `column`.
    others: tuple[tuple[str, str, str], ...] = ()
    distinct_columns: bool = False  # True if no column may have two roles.
    is_log: bool = False  # True for clicks, whose rows may leave out the item.
    quiet: bool = False  # True if an earlier reading has given the notes.

    @property
    def named(self) -> dict[str, str]:
        """The column that the user named for each role."""
        names = {"value": self.column, "count": self.count_column, "time": self.time_column}
        names |= {role: name for role, name, _ in self.others}
        return {role: name for role, name in names.items() if name is not None}

    @property
    def paths(self) -> list[str]:
        return [file.path for file in table_files(self.pattern)]

    def file(self, path: str) -> TableFile:
        """One of `paths`."""
        if "://" not in path:
            return TableFile(path, self.pattern)
        from beam_ldp.beam.io.file_systems import open_file

        return TableFile(path, self.pattern, open_file)

    @property
    def reading(self) -> Reading:
        columns = tuple(
            Wanted(
                role,
                self.named.get(role),
                self.flag(role),
                role if role in (COUNT, TIME) else TEXT,
                optional=self.is_log and role == "item",
                borrowed=self.borrows_column,
            )
            for role in dict.fromkeys(["value", *self.named])
        )
        options = self.encoding, self.time_format, self.distinct_columns, self.is_log
        return Reading(columns, self.mode, *options, self.note)

    def flag(self, role: str) -> str:
        return (_FLAGS | {role: flag for role, _, flag in self.others})[role]

    def note(self, message: str) -> None:
        if not self.quiet:
            note(message)


Table = TableSource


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
