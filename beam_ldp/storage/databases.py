"""SQLite files that are created whole and changed whole."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

_WAIT_SECONDS = 60


def new_database(tables: Mapping[str, str], first_row: tuple[str, str], **pragmas: int) -> bytes:
    """The bytes of a file whose first table has one row, and whose other tables are empty."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        for name, columns in tables.items():
            database.execute(_definition(name, columns))
        database.execute(f"INSERT INTO {next(iter(tables))} VALUES (?, ?)", first_row)
        for name, value in pragmas.items():
            database.execute(f"PRAGMA {name} = {value}")
        return database.serialize()


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """Locks the file. The block's changes are on disk when it ends, or undone if it fails."""
    # Without the mode, SQLite would put an empty file in the place of a lost one.
    address = f"{path.as_uri()}?mode=rw"
    database = sqlite3.connect(address, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
    with closing(database):
        database.execute("PRAGMA synchronous = EXTRA")
        database.execute("PRAGMA secure_delete = ON")
        database.execute("BEGIN IMMEDIATE")
        yield database
        database.execute("COMMIT")


def require_tables(database: sqlite3.Connection, tables: Mapping[str, str]) -> None:
    """Raises DatabaseError unless the tables are as we made them, and later on any trigger.

    An SQLite file holds programs as well as rows, and those of a damaged file might never end.
    """
    query = "SELECT sql FROM sqlite_master WHERE lower(tbl_name) = ? AND lower(type) != 'trigger'"
    for name, columns in tables.items():
        if database.execute(query, (name,)).fetchall() != [(_definition(name, columns),)]:
            raise sqlite3.DatabaseError
    database.set_authorizer(_outside_triggers)


def _definition(name: str, columns: str) -> str:
    return f"CREATE TABLE {name} ({columns})"


def _outside_triggers(*request: object) -> int:
    return sqlite3.SQLITE_OK if request[-1] is None else sqlite3.SQLITE_DENY
