"""CountSketch modulo 2**32, which is also CountSketch modulo any smaller power of two."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Cells, Ints, slices
from ..core.errors import InputError, require_integer
from ..core.hashing import Words, hash_strings, splitmix64
from ..core.values import distinct_strings
from .parameters import MAX_ROWS, FederatedParameters

MAX_ROUND = 2**32 - 1

Residues = NDArray[np.uint32]

_KEYS_AT_ONCE = 2**13


@dataclass
class ExactSum:
    """One round's wrapping sum, or one aggregator's share of it. Exact, so never published."""

    fingerprint: str
    round: int
    cells: Residues
    clients: int = 0

    @classmethod
    def empty(cls, spec: FederatedParameters, round: int) -> "ExactSum":
        return cls(spec.fingerprint, round, np.zeros(spec.cell_count, np.uint32))

    def merge(self, other: "ExactSum") -> None:
        """The spec and the round fix the hashes, and a sum under two sets of them is garbage."""
        if (self.fingerprint, self.round) != (other.fingerprint, other.round):
            raise InputError(
                f"The table of round {other.round} under spec {other.fingerprint} cannot be added "
                f"to that of round {self.round} under spec {self.fingerprint}. Keep them apart."
            )
        self.cells += other.cells
        self.clients += other.clients


Table = ExactSum  # Earlier releases pickled it under this name.


def require_round(round: Any) -> int:
    return require_integer("round", round, 0, MAX_ROUND)


def keys_of(spec: FederatedParameters, values: Iterable[Any]) -> Words:
    strings, codes = distinct_strings(values)
    return hash_strings(strings, spec.hash_seed)[codes]


def places(spec: FederatedParameters, keys: Words, round: int) -> Ints:
    """Each key's cell in each row, as an array of (keys, rows)."""
    words = _words(spec, keys, 2 * round * (spec.sketch == "fresh"))
    return (((words >> 32) * spec.width) >> 32).astype(np.intp) + spec.width * np.arange(spec.rows)


def signs(spec: FederatedParameters, keys: Words, round: int) -> Cells:
    words = _words(spec, keys, 2 * round * (spec.sketch != "shared") + 1)
    return 1 - 2 * (words >> 63).astype(np.int64)


def sketch(
    spec: FederatedParameters, keys: Words, counts: Ints, round: int, clients: int
) -> ExactSum:
    """The table of a round in which counts[i] items have keys[i]."""
    total = np.zeros(spec.cell_count, np.int64)
    for part in slices(len(keys), _KEYS_AT_ONCE):
        signed = signs(spec, keys[part], round) * counts[part, None]
        np.add.at(total, places(spec, keys[part], round).ravel(), signed.ravel())
    return ExactSum(spec.fingerprint, round, total.astype(np.uint32), clients)


def as_signed(spec: FederatedParameters, cells: Residues) -> Cells:
    spare = 32 - spec.bits
    return ((cells << spare).view(np.int32) >> spare).astype(np.int64)


def decode(spec: FederatedParameters, sums: Mapping[int, Cells], keys: Words) -> Cells:
    """Each key's count over all the rounds.

    With one set of buckets, a row's readings are summed before the median, so that fresh signs
    can cancel collisions. With fresh buckets, a collision lasts one round, whose median drops it.
    """
    estimates = np.empty(len(keys), np.int64)
    for part in slices(len(keys), _KEYS_AT_ONCE):
        some = keys[part]
        if spec.sketch == "fresh":
            estimates[part] = sum(
                _median(signs(spec, some, round) * cells[places(spec, some, round)])
                for round, cells in sums.items()
            )
        else:
            at = places(spec, some, 0)
            estimates[part] = _median(
                sum(signs(spec, some, round) * cells[at] for round, cells in sums.items())
            )
    return estimates


def _words(spec: FederatedParameters, keys: Words, stream: int) -> Words:
    return splitmix64(keys[:, None], (MAX_ROWS + 1) * stream + np.arange(spec.rows))


def _median(readings: Any) -> Cells:
    return np.sort(readings, axis=1)[:, readings.shape[1] // 2]
