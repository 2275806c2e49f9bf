"""A device's state: one JSON document in SQLite, locked while it changes whole or not at all."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from .databases import new_database, require_tables, transaction
from .documents import MALFORMED, Envelope
from .store import create_once

_TABLES = {"state": "document TEXT, checksum TEXT"}
_PASSING = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN")


@dataclass(frozen=True)
class StateFile:
    path: Path
    envelope: Envelope

    def create(self, document: dict[str, Any]) -> bool:
        """False if the file was there already."""
        return create_once(self.path, new_database(_TABLES, self._sealed(document)))

    @contextmanager
    def changing(self, parse: Callable[[int, Any], Any]) -> Iterator[tuple[dict[str, Any], Any]]:
        """Locks the file. Changes to its document are on disk when the block is left.

        Gives the document, and what `parse` makes of its version and fields. That raises on a
        bad field.
        """
        try:
            with transaction(self.path) as database:
                require_tables(database, _TABLES)
                rows = database.execute("SELECT document, checksum FROM state").fetchall()
                document, parsed = self._opened(rows, parse)
                yield document, parsed
                if (sealed := self._sealed(document)) != rows[0]:
                    database.execute("UPDATE state SET document = ?, checksum = ?", sealed)
        except (sqlite3.Error, UnicodeDecodeError) as error:  # SQLite quotes a damaged schema.
            if getattr(error, "sqlite_errorname", "").startswith(_PASSING):
                raise InputError(
                    f"Cannot update {self.path}: {error}. Mend that, and try again."
                ) from None
            raise self.envelope.damaged(self.path) from None

    def _sealed(self, document: dict[str, Any]) -> tuple[str, str]:
        text = self.envelope.dump(document).decode()
        return text, hashlib.sha256(text.encode()).hexdigest()

    def _opened(self, rows: list[Any], parse: Callable[[int, Any], Any]) -> tuple[Any, Any]:
        match rows:
            case [(str(text), checksum)] if hashlib.sha256(text.encode()).hexdigest() == checksum:
                version, document = self.envelope.unwrap(text, self.path)
            case _:
                raise self.envelope.damaged(self.path)
        try:
            return document, parse(version, document)
        except InputError:
            raise
        except MALFORMED:
            raise self.envelope.damaged(self.path) from None
