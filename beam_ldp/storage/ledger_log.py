"""Ledger format 2: numbered entries in a bucket, each created once and never changed.

Entry 0 is the budget, and each later one is a charge or a refund. A run reads entries 0 to n - 1,
decides, and creates entry n. Of two rivals for one number only one succeeds, and the other reads
and decides again. So each charge was judged against all that came before it, with no lock.
"""

import re
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ..core.central.budget import Loss
from ..core.errors import InputError
from .buckets import BucketPath
from .charges import DAMAGE_MEND, Charge, parse_loss
from .documents import Envelope, short_digest

_FORMAT = Envelope("ledger", 2, DAMAGE_MEND, checksum=short_digest)
_NAME = re.compile(r"[0-9]{8}\.json")


@dataclass(frozen=True)
class LedgerLog:
    """It has the methods of `LedgerFile`."""

    path: BucketPath

    def exists(self) -> bool:
        if self.path.exists():
            raise InputError(
                f"{self.path} is a file, and a ledger in a bucket is a folder. Keep a ledger's "
                "file on a local disk, or open a new ledger with the budget that it has left."
            )
        return bool(self._length())

    def create(self, budget: Loss) -> None:
        self._write(0, {"budget": [*map(str, budget)]})

    def budget(self) -> Loss:
        return self._read(0)

    def add(self, decide: Callable[[list[Charge]], Charge | None]) -> list[Charge]:
        while True:
            number, charges = self._charges()
            if not (new := decide(charges)):
                return charges
            entry = {"time": new.time, "purpose": new.purpose, "charge": [*map(str, new.loss)]}
            if self._write(number, entry):
                return [*charges, new]

    def refund(self, mark: str) -> None:
        while True:
            number, charges = self._charges()
            is_due = any(mark in charge.purpose for charge in charges)
            if not is_due or self._write(number, {"refund": mark}):
                return

    def _charges(self) -> tuple[int, list[Charge]]:
        """The next entry's number, and the charges that stand."""
        with ThreadPoolExecutor(16) as pool:  # Each entry takes a round trip.
            _, *entries = pool.map(self._read, range(max(1, self._length())))
        charges: list[Charge] = []
        for entry in entries:
            if isinstance(entry, Charge):
                charges.append(entry)
            else:
                charges = [charge for charge in charges if entry not in charge.purpose]
        return len(entries) + 1, charges

    def _length(self) -> int:
        numbers = [int(name[:8]) for name in self.path.sizes(deep=False) if _NAME.fullmatch(name)]
        # After a gap, this reaches as far as the first missing entry, which `_read` then names.
        return min(max(numbers, default=-1), len(numbers)) + 1

    def _entry(self, number: int) -> BucketPath:
        return self.path / f"{number:08}.json"

    def _read(self, number: int) -> Any:
        if (content := self._entry(number).content()) is None:
            raise InputError(f"The ledger has lost {self._entry(number)}. {DAMAGE_MEND}")
        return parse_entry(content, number, str(self._entry(number)))

    def _write(self, number: int, fields: dict[str, Any]) -> bool:
        """The random id lets a run know its own entry, if the store's answer was lost."""
        content = _FORMAT.dump({"number": number, "id": secrets.token_hex(8), **fields})
        return self._entry(number).create(content) or self._entry(number).content() == content


def parse_entry(content: bytes, number: int, name: str) -> Loss | Charge | str:
    """The budget, a charge, or the mark of the charges that are refunded."""
    with _FORMAT.opened(content, name) as (_, fields):
        match fields if fields["number"] == number else None:
            case {"budget": [epsilon, delta]} if not number:
                return parse_loss(epsilon, delta)
            case {"time": str(time), "purpose": str(purpose), "charge": [epsilon, delta]} if number:
                return Charge(time, purpose, parse_loss(epsilon, delta))
            case {"refund": str(mark)} if number and mark:
                return mark
        raise ValueError
