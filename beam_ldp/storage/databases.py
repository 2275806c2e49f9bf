"""SQLite files hold programs as well as rows. Those of a damaged file might never end."""

import sqlite3
from collections.abc import Mapping


def create_tables(database: sqlite3.Connection, tables: Mapping[str, str]) -> None:
    for name, columns in tables.items():
        database.execute(_definition(name, columns))


def require_tables(database: sqlite3.Connection, tables: Mapping[str, str]) -> None:
    """Raises DatabaseError unless the tables are as we made them, and later on any trigger."""
    query = "SELECT sql FROM sqlite_master WHERE lower(tbl_name) = ? AND lower(type) != 'trigger'"
    for name, columns in tables.items():
        if database.execute(query, (name,)).fetchall() != [(_definition(name, columns),)]:
            raise sqlite3.DatabaseError
    database.set_authorizer(_outside_triggers)


def _definition(name: str, columns: str) -> str:
    return f"CREATE TABLE {name} ({columns})"


def _outside_triggers(*request: object) -> int:
    return sqlite3.SQLITE_OK if request[-1] is None else sqlite3.SQLITE_DENY
