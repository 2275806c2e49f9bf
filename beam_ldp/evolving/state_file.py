"""Evolving client state formats 1 and 2: a JSON document in SQLite, changed whole or not at all."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..counting.wire import require_same_spec
from ..storage.databases import new_database, require_tables, transaction
from ..storage.documents import MALFORMED, Envelope, call_typed
from ..storage.store import create_once
from .spec import EvolvingSpec

_STOP = "The device must stop until the horizon ends: enrolling again would be a new budget."
_FORMAT = Envelope("evolving client state", 2, _STOP, indent=None, ending=b"")
_TABLES = {"state": "document TEXT, checksum TEXT"}


def create_state(path: Path, document: dict[str, Any]) -> None:
    if not create_once(path, new_database(_TABLES, _sealed(document))):
        raise InputError(
            f"{path} already exists. A device enrols once: a second time would be a second "
            "budget. Open it with EvolvingClient(spec, state)."
        )


@contextmanager
def changing_state(
    path: Path, spec: EvolvingSpec, check: Callable[..., None]
) -> Iterator[dict[str, Any]]:
    """Locks the file and gives its document, whose changes are on disk when the block is left.

    `check` takes the document's fields by name and as it annotates them, and raises on a bad one.
    """
    if not os.path.isfile(path):
        raise InputError(
            f"{path} is missing. If it was never made, enrol first. If it is lost: {_STOP}"
        )
    try:
        with transaction(path) as database:
            require_tables(database, _TABLES)
            document = _opened(database, path, spec, check)
            yield document
            database.execute("UPDATE state SET document = ?, checksum = ?", _sealed(document))
    except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite quotes a damaged schema.
        if getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")
        ):
            raise InputError(f"Cannot update {path}: {error}. Mend that, and try again.") from None
        raise _FORMAT.damaged(path) from None


def _sealed(document: dict[str, Any]) -> tuple[str, str]:
    text = _FORMAT.dump(document).decode()
    return text, hashlib.sha256(text.encode()).hexdigest()


def _opened(
    database: sqlite3.Connection, path: Path, spec: EvolvingSpec, check: Callable[..., None]
) -> dict[str, Any]:
    match database.execute("SELECT document, checksum FROM state").fetchall():
        case [(str(text), checksum)] if hashlib.sha256(text.encode()).hexdigest() == checksum:
            version, document = _FORMAT.unwrap(text, path)
        case _:
            raise _FORMAT.damaged(path)
    require_same_spec(spec, str(document.get("fingerprint")), str(path))
    try:
        if version == 1:
            # Version 1 kept only the latest epoch answered, so any up to it may have been.
            _, (answered,) = document["device"]["answered"]
            closed = [epoch < answered for epoch in range(spec.epochs + 1)]
            document["device"]["closed"] = ["bool", closed]
        call_typed(check, document)
    except MALFORMED:
        raise _FORMAT.damaged(path) from None
    return document
