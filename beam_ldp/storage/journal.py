"""Journal format 2: one release's token, and the draws that the token's charge paid for.

A run may stop anywhere, and another may race it. Four rules then give one draw for one charge:

1. The token is stored before the ledger is charged, and a ledger charges a token only once.
2. A draw is stored before anyone sees it, and only the first under its name is ever shown.
3. A token has one fate, drawn or refunded. It is stored before the first draw or the refund.
4. A draw leaves a mark before it is shown, and the token is removed before any draw. So the loss
   of a draw never buys another.
"""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..core.central.budget import Loss
from ..core.entropy import Entropy
from ..core.errors import InputError
from .documents import Envelope
from .ledger import Ledger, charge, new_token, refund
from .store import Store

CLAIM = "claimed"

_FORMAT = Envelope("journal", 2, "Restore it.", ending=b"", named=False, strict=False)
_DRAWN, _REFUNDED = b"drawn", b"refunded"


@dataclass(frozen=True)
class Journal:
    """It travels to workers, so it holds neither the facts nor the secret: it reads them.

    Format 1 has an empty claim, and here an empty token. So has a journal that is charged by
    its purpose, as an aggregator's is.
    """

    store: Store
    token: str

    @classmethod
    def found(cls, store: Store) -> "Journal | None":
        claim = store.read(CLAIM)
        return None if claim is None else cls(store, _parsed(claim, store)["token"])

    @classmethod
    def claim(cls, store: Store, facts: Mapping[str, Any]) -> "Journal":
        """Begins a journal, or gives the one that is there. `differences` tells whose it is."""
        record = {"token": new_token(), "secret": secrets.token_hex(32), "facts": facts}
        claim = store.keep(CLAIM, lambda: _FORMAT.dump(record))
        return cls(store, _parsed(claim, store)["token"])

    def differences(self, facts: Mapping[str, Any]) -> list[str]:
        """The names of the facts that were otherwise when the journal was begun."""
        first, now = self._record["facts"], json.loads(json.dumps(facts))
        return [name for name in first | now if first.get(name) != now.get(name)]

    def entropy(self, seed: int | None, purpose: str) -> Entropy:
        """For a choice that a rerun must repeat, such as who is sampled. Never for noise."""
        if seed is not None:
            return Entropy(seed, purpose)
        return Entropy(0, f"{self._record['secret']} {purpose}")

    def charge(self, ledger: Ledger | None, loss: Loss, purpose: str) -> str:
        """Gives the privacy statement's sentence, which stays as it was at the first charge."""
        accounting = charge(ledger, loss, purpose, self.token)
        return self.store.keep(f"{self.token}.paid", accounting.encode).decode()

    def draw(self, name: str, make: Callable[[], bytes]) -> bytes:
        """The one draw of this name."""
        mark = _mark(name)

        def first() -> bytes:
            self._require_claim()
            # A rival that has left the mark since we looked has also left its draw.
            if self.store.read(mark) is not None and self.store.read(name) is None:
                raise InputError(
                    f"The draw {self.store.path(name)} has been removed, and another is not paid "
                    "for. Restore it, or begin a new release."
                )
            content = make()
            if self.token and self.store.keep(self._fate, lambda: _DRAWN) != _DRAWN:
                raise InputError(f"The release in {self.store.folder} was cancelled. Run it again.")
            # A refund removes the claim before the fate, so a fate that came too late shows here.
            self._require_claim()
            return content

        content = self.store.keep(name, first)
        self.store.keep(mark, bytes)
        return content

    def holds(self, name: str) -> bool:
        """Whether that draw may be shown as it is, so that nothing need be counted again."""
        return None not in (self.store.read(_mark(name)), self.store.read(name))

    @property
    def is_open(self) -> bool:
        return Journal.found(self.store) == self

    @property
    def has_drawn(self) -> bool:
        return self.store.read(self._fate) == _DRAWN

    @property
    def is_cancelled(self) -> bool:
        return self.store.read(self._fate) == _REFUNDED

    def cancel(self, ledger: Ledger | None) -> bool:
        """Refunds the charge and frees the folder, unless there may be a draw."""
        if not self.token or self.store.keep(self._fate, lambda: _REFUNDED) != _REFUNDED:
            return False
        # A rival may have published and closed, which removes the claim and then the true fate.
        if not self.is_open:
            self.store.forget(self._fate)
            return False
        refund(ledger, self.token)
        self.close()
        return True

    def close(self) -> None:
        """Ends the token. Only then may the draws be removed."""
        if self.is_open:
            self.store.forget(CLAIM)
        self.store.forget(f"{self.token}.paid")
        self.store.forget(self._fate)

    @property
    def _fate(self) -> str:
        return f"{self.token}.fate"

    @property
    def _record(self) -> dict[str, Any]:
        self._require_claim()
        return _parsed(self.store.read(CLAIM) or b"", self.store)

    def _require_claim(self) -> None:
        if not self.is_open:
            raise InputError(
                f"A worker cannot see the journal {self.store.folder}. Put it where every worker "
                "can."
            )


def _mark(name: str) -> str:
    return f"drawn-{name.removesuffix('.json')}"


def _parsed(claim: bytes, store: Store) -> dict[str, Any]:
    if not claim:
        return {"token": "", "facts": {}}
    match _FORMAT.unwrap(claim, store.path(CLAIM)):
        case 2, {"token": str(token), "secret": str(), "facts": dict()} as found if token.isalnum():
            return dict(found)
    raise _FORMAT.damaged(store.path(CLAIM))
