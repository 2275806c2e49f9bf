"""The parameters of a federated collection, and the noise and the modulus that they need."""

import math
from dataclasses import InitVar, asdict, dataclass
from typing import Any, Self

from ..core.central.noise import gaussian_multiplier
from ..core.errors import (
    InputError,
    counted,
    require_between,
    require_integer,
    require_metric_name,
    require_one_of,
)
from ..core.hashing import MAX_HASH_SEED, fresh_hash_seed
from ..core.limits import (
    MAX_CONTRIBUTIONS,
    MAX_SHARES_PER_ROUND,
    MAX_SKETCH_CELLS,
    MAX_USERS_PER_TABLE,
)
from ..core.roles import Query
from ..core.spec import BEST, Spec
from ..storage.documents import Envelope, short_digest
from ..storage.files import PathLike, write_atomically
from .keys import require_public_keys

SKETCHES = ("hybrid", "shared", "fresh")
NEIGHBOURS = ("replace", "add-remove")
BINDINGS = ("fingerprint", "sha256")
BITS = (8, 16, 24, 32)
MAX_ROWS = 63

_FORMAT = Envelope("federated spec", checksum=short_digest)
# Noise passes this many deviations in about one cell of 10**15.
_NOISE_REACH = 8


@dataclass(frozen=True, kw_only=True)
class FederatedParameters(Spec, Query):
    """All of `FederatedSpec` that the code beneath it needs. That class documents the fields."""

    name = "federated"
    usage = "This is a federated spec. Use it with `beam-ldp secure-sum`, or FederatedClient."

    epsilon: float
    delta: float
    sketch: str = "hybrid"
    rows: int = 5
    width: int = 2000
    neighbours: str = "replace"
    items_per_client: int = 1
    rounds_per_client: int = 1
    budget_share: float = 1.0
    bits: int = BEST
    max_clients: InitVar[int | None] = None
    min_batch: int = 100
    hash_seed: int = BEST
    leader_key: str | None = None
    helper_key: str | None = None
    binding: str = "fingerprint"
    metric: str | None = None

    def __post_init__(self, max_clients: int | None) -> None:
        settled = vars(self)
        if self.metric is not None:
            require_metric_name(self.metric)
        settled["epsilon"], settled["delta"] = map(float, self.privacy_loss)
        settled["budget_share"] = require_between("budget_share", self.budget_share, 0.01, 1)
        settled["sketch"] = require_one_of("sketch", self.sketch, SKETCHES)
        settled["neighbours"] = require_one_of("neighbours", self.neighbours, NEIGHBOURS)
        settled["binding"] = require_one_of("binding", self.binding, BINDINGS)
        if self.hash_seed is BEST:
            settled["hash_seed"] = fresh_hash_seed()
        for name, low, high in (
            ("rows", 1, MAX_ROWS),
            ("items_per_client", 1, MAX_CONTRIBUTIONS),
            ("rounds_per_client", 1, MAX_CONTRIBUTIONS),
            ("min_batch", 2, MAX_SHARES_PER_ROUND),
            ("hash_seed", 0, MAX_HASH_SEED),
        ):
            settled[name] = require_integer(name, settled[name], low, high)
        if self.rows % 2 == 0:
            raise InputError(f"rows must be odd, to have a median. Use {self.rows + 1}.")
        settled["width"] = require_integer("width", self.width, 2, MAX_SKETCH_CELLS // self.rows)
        settled["leader_key"], settled["helper_key"] = require_public_keys(
            self.leader_key, self.helper_key
        )
        self._settle_bits(max_clients)

    @classmethod
    def load(cls, path: PathLike, *, sha256: str | None = None) -> Self:
        """Reads a saved spec. With `sha256`, it refuses any but the spec of that digest."""

        def parse(fingerprint: str, parameters: dict[str, Any]) -> "FederatedParameters":
            spec = cls(**parameters)
            if spec.fingerprint != fingerprint:
                raise ValueError
            return spec

        spec: Any = _FORMAT.load(path, parse)
        spec.require_pinned(path, sha256)
        return spec

    def save(self, path: PathLike) -> None:
        """Writes the JSON file that every role reads."""
        with write_atomically(path) as file:
            file.write(self.to_json())

    @property
    def sigma(self) -> float:
        """The scale of the noise that a curator, or each aggregator, adds to every cell."""
        distance = self.items_per_client * math.sqrt(self.rows * self.rounds_per_client)
        distance *= 2 if self.neighbours == "replace" else 1
        return gaussian_multiplier(self.privacy_loss) * distance / math.sqrt(self.budget_share)

    @property
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""
        return self.statement_for(self._is_secure)

    def statement_for(self, two_aggregators: bool) -> str:
        instead = "other items" if self.neighbours == "replace" else "no items"
        trust = (
            "Each of two aggregators sees only a random share, and adds all the noise needed: the "
            "guarantee holds if either is honest, and fails if they collude."
            if two_aggregators
            else "Whoever ran the sum saw the raw items, and is trusted."
        )
        items = counted(self.items_per_client, "item")
        return (
            f"All rounds together have central differential privacy with {self.privacy_loss}: "
            f"they would look much the same if any one client had held {instead}. "
            "The unit is one client, "
            f"with at most {items} in a round and in at most "
            f"{counted(self.rounds_per_client, 'round')}. {trust} The rounds, and who took part in "
            "each, are not hidden."
        )

    def stored_parameters(self, role: str | None = None) -> dict[str, Any]:
        if role:
            return {}
        parameters = asdict(self)  # Unlike the other specs, this one writes 3.0 as 3.0.
        if not self.is_bound:
            del parameters["binding"]  # Specs that were saved without it keep their fingerprint.
        if self.metric is None:
            del parameters["metric"]
        return parameters

    @property
    def is_bound(self) -> bool:
        return self.binding == "sha256"

    @property
    def storage_name(self) -> str:
        """What its journal, its charge and a device's state are kept under."""
        return self.sha256 if self.is_bound else self.fingerprint

    @property
    def purpose(self) -> str:
        return f"federated sums under spec {self.storage_name}"

    @property
    def cell_count(self) -> int:
        return self.rows * self.width

    @property
    def _is_secure(self) -> bool:
        return self.leader_key is not None

    @property
    def noise_deviation(self) -> float:
        """Of all the noise in a cell."""
        return self.sigma * math.sqrt(1 + self._is_secure)

    def require_secure(self) -> None:
        if not self._is_secure:
            raise InputError("This spec names no aggregators. Give it leader_key and helper_key.")

    def capacity(self, bits: int) -> int:
        """The most clients whose sum, with its noise, is sure to fit."""
        room = 2 ** (bits - 1) - 1 - math.ceil(_NOISE_REACH * self.noise_deviation)
        return max(0, room // self.items_per_client)

    def require_room(self, clients: int, where: str = "A round") -> None:
        if clients <= self.capacity(self.bits):
            return
        enough = [bits for bits in BITS if clients <= self.capacity(bits)]
        raise InputError(
            f"{where} of {counted(clients, 'client')} could overflow a modulus of {self.bits} "
            f"bits, which has room for {self.capacity(self.bits):,}. "
            + (f"Use {enough[0]} bits." if enough else "Split it into smaller rounds.")
        )

    def _settle_bits(self, max_clients: int | None) -> None:
        if max_clients is not None:
            max_clients = require_integer("max_clients", max_clients, 1, MAX_USERS_PER_TABLE)
        if self.bits is BEST:
            enough = (bits for bits in BITS if max_clients and max_clients <= self.capacity(bits))
            vars(self)["bits"] = next(enough, BITS[-1])
        vars(self)["bits"] = require_integer("bits", self.bits, BITS[0], BITS[-1])
        if self.bits not in BITS:
            raise InputError(f"bits must fill whole bytes. Use {-(-self.bits // 8) * 8}.")
        if max_clients:
            self.require_room(max_clients)

    def to_json(self) -> bytes:
        return _FORMAT.dump(
            {"fingerprint": self.fingerprint, "parameters": self.stored_parameters()}
        )
