"""Ledger format 1: a privacy budget and its charges, in an SQLite file."""

import os
import re
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fractions import Fraction

from ..core.central.budget import Loss, as_written
from ..core.errors import InputError, require_between
from ..core.times import iso
from .databases import new_database, require_tables, transaction
from .documents import too_new
from .files import PathLike, anchored
from .store import create_once

DEFAULT_DELTA = 1e-4

_APPLICATION_ID = int.from_bytes(b"bLDP")
_FORMAT_VERSION = 1
_TABLES = {
    "budget": "epsilon TEXT NOT NULL, delta TEXT NOT NULL",
    "charges": "time TEXT, purpose TEXT, epsilon TEXT NOT NULL, delta TEXT NOT NULL",
}
_MAX_EPSILON = 10**6
# Every loss is a float as written, or a multiple of one, so it has fewer decimal places than this.
_PLACES = 400
_FRACTION = re.compile(rf"[0-9]{{1,{_PLACES}}}(/[1-9][0-9]{{0,{_PLACES}}})?")
_SQLITE_MODE = 0o644


class Ledger:
    """The total privacy loss that releases of one body of data may have, and what they have spent.

    Losses add exactly. A charge is on disk before any noise is drawn, and of two runs that race
    for the last of the budget, one is refused. That needs a file system whose locks work: a local
    disk, not a network share or a bucket.

    Args:
        path: the ledger's file.
        epsilon, delta: the budget, to open a new ledger; delta is 1e-4 by default. A ledger's
            budget never changes.
    """

    def __init__(
        self, path: PathLike, epsilon: float | None = None, delta: float | None = None
    ) -> None:
        self._name, self._path = os.fspath(path), anchored(path)
        if "://" in self._name:
            raise InputError(f"{path} is not on a local disk, where a ledger must be. Move it.")
        wanted = None
        if epsilon is not None:
            total_epsilon = require_between("The budget's epsilon", epsilon, 1e-3, _MAX_EPSILON)
            total_delta = DEFAULT_DELTA if delta is None else delta
            total_delta = require_between("The budget's delta", total_delta, 0, 1)
            wanted = Loss(as_written(total_epsilon), as_written(total_delta))
        elif delta is not None or not self._path.exists():
            raise InputError(f"To open a new ledger at {path}, give its budget's epsilon.")
        if wanted and not self._path.exists():
            marks = {"application_id": _APPLICATION_ID, "user_version": _FORMAT_VERSION}
            content = new_database(_TABLES, (str(wanted.epsilon), str(wanted.delta)), **marks)
            create_once(self._path.resolve(), content, _SQLITE_MODE)
        with self._transaction() as database:
            self._budget = self._read_budget(database)
        if wanted and delta is None:
            wanted = Loss(wanted.epsilon, self._budget.delta)
        if wanted and wanted != self._budget:
            raise InputError(
                f"{path} already has a budget of {self._budget}, which cannot change. Leave the "
                "budget out."
            )

    @property
    def path(self) -> PathLike:
        return self._path

    @property
    def budget(self) -> tuple[Fraction, Fraction]:
        """(epsilon, delta)."""
        return self._budget

    @property
    def spent(self) -> tuple[Fraction, Fraction]:
        """(epsilon, delta), as the file has it now."""
        with self._transaction() as database:
            return _spent(database)

    def __repr__(self) -> str:
        return f"<Ledger {self._name}: spent {self.spent} of {self._budget}>"

    def charge(self, loss: Loss, purpose: str, once: bool = False) -> str:
        """With `once`, a purpose that has been paid for costs nothing more."""
        with self._transaction() as database:
            spent, paid = _spent(database), "SELECT 1 FROM charges WHERE purpose = ?"
            if once and database.execute(paid, (purpose,)).fetchone():
                return self._account(spent)
            total = Loss(spent.epsilon + loss.epsilon, spent.delta + loss.delta)
            if total.epsilon > self._budget.epsilon or total.delta > self._budget.delta:
                left = Loss(self._budget.epsilon - spent.epsilon, self._budget.delta - spent.delta)
                raise InputError(
                    f"The budget in {self._name} cannot pay for {loss}: {left} are left. Ask for "
                    "no more than that."
                )
            row = iso(datetime.now(UTC).replace(microsecond=0)), purpose, *map(str, loss)
            database.execute("INSERT INTO charges VALUES (?, ?, ?, ?)", row)
        return self._account(total)

    def refund(self, token: str) -> None:
        with self._transaction() as database:
            require_tables(database, _TABLES)
            database.execute("DELETE FROM charges WHERE instr(purpose, ?)", (_suffix(token),))

    def _account(self, spent: Loss) -> str:
        return f"With this release, its ledger has spent {spent}, of a budget of {self._budget}."

    def _read_budget(self, database: sqlite3.Connection) -> Loss:
        if not self._path.stat().st_size:
            raise InputError(
                f"The ledger {self._name} is empty, so what it had spent is unknown. Restore it. "
                "Only if it has never been charged, remove the file and open a new one."
            )
        marks = [
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version")
        ]
        if marks[0] != _APPLICATION_ID:
            raise sqlite3.DatabaseError
        if marks[1] != _FORMAT_VERSION:
            raise too_new(self._name)
        require_tables(database, _TABLES)
        (budget,) = database.execute("SELECT epsilon, delta FROM budget")
        return Loss(*map(_fraction, budget))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with transaction(self._path) as database:
                yield database
        except InputError:
            raise
        except (OSError, sqlite3.OperationalError) as error:
            raise InputError(
                f"Cannot use the ledger {self._name}: {error}. Check the path."
            ) from None
        except (sqlite3.DatabaseError, ValueError, TypeError):
            raise InputError(
                f"{self._name} is damaged or is not a ledger. Restore it: a new one would forget "
                "what was spent."
            ) from None


def new_token() -> str:
    """Names one run's charge. It is random, so a ledger learns nothing of the input from it."""
    return secrets.token_hex(16)


def charge(ledger: Ledger | None, loss: Loss, purpose: str, token: str = "") -> str:
    """Charges once for a token, or else once for the purpose. Gives a sentence on what is spent."""
    if ledger is None:
        return "No ledger was kept, so the guarantee covers this one run: a rerun spends it again."
    return require_ledger(ledger).charge(loss, purpose + _suffix(token), once=True)


def refund(ledger: Ledger | None, token: str) -> None:
    """Call this only for a token of which no draw can ever be seen."""
    if ledger and token:
        ledger.refund(token)


def require_ledger(ledger: Ledger) -> Ledger:
    if not isinstance(ledger, Ledger):
        raise InputError("ledger must be a Ledger. Pass Ledger(path).")
    return ledger


@contextmanager
def spending(ledger: Ledger | None, loss: Loss, purpose: str) -> Iterator[str]:
    """Charges, and gives the sentence. Bad input in the block is refunded, so let no draw out."""
    token = new_token()
    accounting = charge(ledger, loss, purpose, token)
    try:
        yield accounting
    except InputError:
        refund(ledger, token)
        raise


def _suffix(token: str) -> str:
    return f" (run {token})" if token else ""


def _spent(database: sqlite3.Connection) -> Loss:
    require_tables(database, _TABLES)
    rows = database.execute("SELECT epsilon, delta FROM charges").fetchall()
    return Loss(*(sum((_fraction(row[part]) for row in rows), Fraction()) for part in (0, 1)))


def _fraction(text: str) -> Fraction:
    """Only what we write: a negative charge would be a refund, and 1e999999999 would take hours."""
    if not _FRACTION.fullmatch(text):
        raise ValueError
    fraction = Fraction(text)
    if fraction > _MAX_EPSILON or 10**_PLACES % fraction.denominator:
        raise ValueError
    return fraction
