"""Evolving client state format 1: a JSON document in SQLite, changed whole or not at all."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.files import create_once

_FORMAT = {"format": "beam-ldp evolving client state", "format_version": 1}
_WAIT_SECONDS = 60


def create_state(path: Path, document: dict[str, Any]) -> None:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.execute("CREATE TABLE state (document TEXT, checksum TEXT)")
        database.execute("INSERT INTO state VALUES (?, ?)", _sealed(_FORMAT | document))
        if not create_once(path, database.serialize()):
            raise InputError(
                f"{path} already exists. A device enrols once: a second time would be a second "
                "budget. Open it with EvolvingClient(spec, state)."
            )


@contextmanager
def changing_state(path: Path) -> Iterator[dict[str, Any]]:
    """Locks the file and gives its document, whose changes are on disk when the block is left."""
    stopped = "The device must stop until the horizon ends: enrolling again would be a new budget."
    if not os.path.isfile(path):
        raise InputError(
            f"{path} is missing. If it was never made, enrol first. If it is lost: {stopped}"
        )
    try:
        with closing(
            sqlite3.connect(
                f"{path.as_uri()}?mode=rw", _WAIT_SECONDS, isolation_level=None, uri=True
            )
        ) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            document = _opened(database.execute("SELECT document, checksum FROM state").fetchall())
            if {key: document.get(key) for key in _FORMAT} != _FORMAT:
                raise InputError(f"{path} has a format that this release lacks. Upgrade beam-ldp.")
            yield document
            database.execute("UPDATE state SET document = ?, checksum = ?", _sealed(document))
            database.execute("COMMIT")
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
        ):
            raise InputError(f"Cannot update {path}: {error}. Mend that, and try again.") from None
        raise InputError(f"{path} is damaged or is not a client's state. {stopped}") from None


def _sealed(document: dict[str, Any]) -> tuple[str, str]:
    text = json.dumps(document)
    return text, hashlib.sha256(text.encode()).hexdigest()


def _opened(rows: list[Any]) -> dict[str, Any]:
    if len(rows) != 1 or hashlib.sha256(str(rows[0][0]).encode()).hexdigest() != rows[0][1]:
        raise sqlite3.DatabaseError
    return json.loads(rows[0][0])
