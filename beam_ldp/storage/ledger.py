"""A privacy budget and its charges, on a local disk or in a bucket."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fractions import Fraction

from ..core.central.budget import Loss, as_written
from ..core.errors import InputError, require_between
from ..core.times import iso
from .buckets import BucketPath, in_bucket
from .charges import MAX_EPSILON, Charge, total
from .files import PathLike, anchored
from .ledger_file import LedgerFile
from .ledger_log import LedgerLog

DEFAULT_DELTA = 1e-4


class Ledger:
    """The total privacy loss that releases of one body of data may have, and what they have spent.

    Losses add exactly. A charge is stored before any noise is drawn, and of two runs that race
    for the last of the budget, one is refused. That needs a local disk or a bucket: the locks of
    a network share are unreliable.

    Args:
        path: the ledger's file, or its folder at `s3://` or `gs://`.
        epsilon, delta: the budget, to open a new ledger; delta is 1e-4 by default. A ledger's
            budget never changes.
    """

    def __init__(
        self, path: PathLike, epsilon: float | None = None, delta: float | None = None
    ) -> None:
        self._name, self._path = os.fspath(path), stored_ledger(path).path
        wanted = None
        if epsilon is not None:
            total_epsilon = require_between("The budget's epsilon", epsilon, 1e-3, MAX_EPSILON)
            total_delta = DEFAULT_DELTA if delta is None else delta
            total_delta = require_between("The budget's delta", total_delta, 0, 1)
            wanted = Loss(as_written(total_epsilon), as_written(total_delta))
        elif delta is not None or not self._stored.exists():
            raise InputError(f"To open a new ledger at {path}, give its budget's epsilon.")
        if wanted and not self._stored.exists():
            self._stored.create(wanted)
        self._budget = self._stored.budget()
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
    def _stored(self) -> LedgerFile | LedgerLog:
        return stored_ledger(self._path, self._name)

    @property
    def budget(self) -> tuple[Fraction, Fraction]:
        """(epsilon, delta)."""
        return self._budget

    @property
    def spent(self) -> tuple[Fraction, Fraction]:
        """(epsilon, delta), as the ledger has it now."""
        return total(self._stored.add(lambda charges: None))

    def __repr__(self) -> str:
        return f"<Ledger {self._name}: spent {self.spent} of {self._budget}>"

    def charge(self, loss: Loss, purpose: str, once: bool = False) -> str:
        """With `once`, a purpose that has been paid for costs nothing more."""

        def decide(charges: list[Charge]) -> Charge | None:
            if once and any(charge.purpose == purpose for charge in charges):
                return None
            spent = total(charges)
            left = Loss(self._budget.epsilon - spent.epsilon, self._budget.delta - spent.delta)
            if loss.epsilon > left.epsilon or loss.delta > left.delta:
                raise InputError(
                    f"The budget in {self._name} cannot pay for {loss}: {left} are left. Ask for "
                    "no more than that."
                )
            return Charge(iso(datetime.now(UTC).replace(microsecond=0)), purpose, loss)

        spent = total(self._stored.add(decide))
        return f"With this release, its ledger has spent {spent}, of a budget of {self._budget}."

    def refund(self, token: str) -> None:
        self._stored.refund(_suffix(token))


def stored_ledger(path: PathLike, name: str = "") -> LedgerFile | LedgerLog:
    if in_bucket(path):
        return LedgerLog(BucketPath.of(path))
    if "://" in os.fspath(path):
        raise InputError(f"{path} is not on a local disk, S3 or GCS, where a ledger must be.")
    return LedgerFile(anchored(path), name or os.fspath(path))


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
