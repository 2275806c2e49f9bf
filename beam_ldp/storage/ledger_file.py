"""Ledger format 1: a privacy budget and its charges, in an SQLite file."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..core.central.budget import Loss
from ..core.errors import InputError
from .charges import DAMAGE_MEND, Charge, parse_loss
from .databases import new_database, require_tables, transaction
from .documents import too_new
from .store import create_once

_APPLICATION_ID = int.from_bytes(b"bLDP")
_FORMAT_VERSION = 1
_TABLES = {
    "budget": "epsilon TEXT NOT NULL, delta TEXT NOT NULL",
    "charges": "time TEXT, purpose TEXT, epsilon TEXT NOT NULL, delta TEXT NOT NULL",
}
_SQLITE_MODE = 0o644


@dataclass(frozen=True)
class LedgerFile:
    """SQLite's lock puts rivals in order."""

    path: Path
    name: str

    def exists(self) -> bool:
        return self.path.exists()

    def create(self, budget: Loss) -> None:
        marks = {"application_id": _APPLICATION_ID, "user_version": _FORMAT_VERSION}
        content = new_database(_TABLES, (str(budget.epsilon), str(budget.delta)), **marks)
        create_once(self.path.resolve(), content, _SQLITE_MODE)

    def budget(self) -> Loss:
        with self._transaction() as database:
            if not self.path.stat().st_size:
                raise InputError(
                    f"The ledger {self.name} is empty, so what it had spent is unknown. Restore "
                    "it. Only if it has never been charged, remove the file and open a new one."
                )
            marks = [
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            ]
            if marks[0] != _APPLICATION_ID:
                raise sqlite3.DatabaseError
            if marks[1] != _FORMAT_VERSION:
                raise too_new(self.name)
            require_tables(database, _TABLES)
            (budget,) = database.execute("SELECT epsilon, delta FROM budget")
            return parse_loss(*budget)

    def add(self, decide: Callable[[list[Charge]], Charge | None]) -> list[Charge]:
        """Adds what `decide` makes of the charges so far, with none between. Gives them all."""
        with self._transaction() as database:
            require_tables(database, _TABLES)
            rows = database.execute("SELECT * FROM charges").fetchall()
            charges = [Charge(time, purpose, parse_loss(*loss)) for time, purpose, *loss in rows]
            if new := decide(charges):
                row = new.time, new.purpose, *map(str, new.loss)
                database.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", row)
                charges.append(new)
        return charges

    def refund(self, mark: str) -> None:
        """Takes back each charge whose purpose holds the mark."""
        with self._transaction() as database:
            require_tables(database, _TABLES)
            database.execute("DELETE FROM charges WHERE instr(purpose, ?)", (mark,))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with transaction(self.path) as database:
                yield database
        except InputError:
            raise
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"Cannot use the ledger {self.name}: {error}. Check the path."
            ) from None
        except (sqlite3.DatabaseError, ValueError, TypeError):
            raise InputError(f"{self.name} is damaged or is not a ledger. {DAMAGE_MEND}") from None
