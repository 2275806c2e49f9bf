"""The parameters of a head list, and how clients report against it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, unsigned_for
from ..core.central.budget import Loss
from ..core.entropy import Entropy
from ..core.errors import InputError, require_between, require_one_of
from ..core.payload import Field
from ..core.spec import BEST, decoding
from ..counting.estimates import Counts, Debiased
from ..counting.mechanism import Mechanism
from ..oracles.by_name import ORACLES
from ..oracles.oracle import Oracle
from ..sketches.sketch import OracleChoice
from .listing import Listing, checked_texts
from .opt_in import OptIn, noise_scale, threshold
from .two_stage import TwoStage

METHODS = ("improved", "paper")

_PAPERS_QUERY_SHARE = 0.85
_SHARED = ("epsilon", "domain", "time_resolution")


@dataclass(frozen=True, kw_only=True, repr=False)
class HeadListParameters(Mechanism):
    """All of `HeadList` that the code beneath it needs. That class documents the fields."""

    name = "head-list"
    title = "the clients alone of a head list"

    queries: Sequence[str]
    items: Sequence[Sequence[str]]
    method: str = "improved"
    oracle: str | Mapping[str, Any] = BEST
    query_share: float = BEST
    release: Any = decoding(None)  # noqa: RUF009 - a field, not a default

    def __len__(self) -> int:
        """The number of queries listed."""
        return len(self.queries)

    def __bool__(self) -> bool:
        return True  # An empty list is still a spec.

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def __repr__(self) -> str:
        records = sum(map(len, self.items))
        return f"<HeadList {self.fingerprint}: {len(self):,} queries, {records:,} records>"

    def _settle(self) -> None:
        self._set("method", require_one_of("method", self.method, METHODS))
        self._set("queries", checked_texts(self.queries, "queries"))
        self._set("items", tuple(checked_texts(own, "items") for own in self.items))
        if len(self.items) != len(self.queries) or not all(self.items):
            raise InputError("Each query needs one list of items, with at least one in it.")
        unused = "oracle" if self.method == "paper" else "query_share"
        if getattr(self, unused) is not BEST:
            raise InputError(f"The method {self.method} has no {unused}. Leave it out.")
        if self.method == "paper":
            share = _PAPERS_QUERY_SHARE if self.query_share is BEST else self.query_share
            self._set("query_share", require_between("query_share", share, 0.01, 0.99))
        elif isinstance(oracle := self.channel, Oracle):
            own = {
                key: value
                for key, value in oracle.stored_parameters().items()
                if key not in _SHARED
            }
            self._set("oracle", OracleChoice(name=oracle.name, **own))
        if self.release is not None:
            self._set("release", vars(self.opt_in_group))

    def _document(self) -> dict[str, Any]:
        """The noise has a key of its own, since older devices refuse a new one in `release`."""
        document = super()._document()
        if self.release is not None:
            scale = float(noise_scale(self.privacy_loss))
            document["noise"] = {"scale": scale, "threshold": threshold(self.privacy_loss)}
        return document

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.queries, self.items)

    @cached_property
    def channel(self) -> Oracle | TwoStage:
        if self.method == "paper":
            return TwoStage(self.listing, self.epsilon, self.query_share)
        given = self.oracle or {}
        own = {"name": given} if isinstance(given, str) else dict(given)
        shared = {"epsilon": self.epsilon, "domain": max(2, len(self.listing))}
        return ORACLES.build(own.pop("name", "auto"), own | shared)

    @cached_property
    def opt_in_group(self) -> OptIn:
        if self.release is None:
            raise InputError(
                "This head list lacks the opt-in users' counts. Use the one that was published."
            )
        return OptIn.checked(self.release, len(self.listing))

    @property
    def privacy_loss(self) -> Loss:
        return Loss.checked(self.epsilon, self.opt_in_group.delta)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return self.channel.payload_fields

    @property
    def cell_count(self) -> int:
        return self.channel.cell_count

    def to_items(self, values: Iterable[Any]) -> Ints:
        return self.narrowed(self.listing.encode(values))

    @property
    def stand_in(self) -> Any:
        return None, None

    def narrowed(self, cells: Ints) -> Ints:
        """As the oracles take them."""
        return cells.astype(unsigned_for(max(2, len(self.listing))))

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self.channel.draw_payloads(items, entropy)

    def malformed(self, rows: Rows) -> Bools:
        return self.channel.malformed(rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self.channel.add_payloads(cells, rows)

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError("A head list counts its own records. Remove the candidates.")

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        """The clients alone. A value is (query, item), with None for a wildcard."""
        size = len(self.listing)
        estimate, noise, slope = self.channel.debias(cells, n)
        noise = np.broadcast_to(noise, estimate.shape)
        labels = np.fromiter(self.listing.labels(), object, size)
        return Counts(labels, Debiased(estimate[:size], noise[:size], slope))
