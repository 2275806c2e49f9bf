"""Local hashing with a fresh hash in every report.

A hash is one coefficient for each bit of the item: h(x) is the sum, modulo g, of those whose bit
is set. Two items differ by +1 or -1 in some bit, so they collide with chance exactly 1/g for any g,
prime or not, and one item's collisions with two others are independent.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, select, unsigned_for
from ..core.entropy import Entropy
from ..core.payload import Field, pack
from ..core.spec import BEST
from .oracle import MixtureOracle, best_near

_MAX_BUCKETS = 2**30


def hashing_noise(epsilon: float, g: int) -> float:
    """The variance that a report adds to each estimate when it hashes into g buckets."""
    gain = math.expm1(epsilon)
    return (gain + g) ** 2 / ((g - 1) * gain**2)


def best_buckets(epsilon: float, most: int) -> int:
    return best_near(math.exp(epsilon) + 1, 2, most, lambda g: hashing_noise(epsilon, g))


def hash_items(coefficients: Ints, items: Ints, g: int) -> Ints:
    """Hashes item j with column j of `coefficients`, which has a row for each bit."""
    total = np.zeros(len(items), unsigned_for(len(coefficients) * g + 1))
    for bit, row in enumerate(coefficients):
        total += row * ((items & (1 << bit)) != 0)
    return (total - total // g * g).astype(coefficients.dtype)


class LocalHashing(MixtureOracle):
    """Sends a hash into g buckets, and the item's bucket or a uniform one.

    Argument: that of `MixtureOracle`. The hash is drawn without looking at the item. Given any
    hash, an item owns one of the g buckets, so R = g.
    """

    if TYPE_CHECKING:

        @property
        def g(self) -> int: ...

    @property
    def _spread(self) -> int:
        return self.g

    @property
    def _overlap(self) -> Fraction:
        return Fraction(1, self.g)

    def _bucket(self, hashed: Ints, truthful: Bools, entropy: Entropy) -> Ints:
        return select(truthful, hashed, entropy.below(self.g, len(hashed)))


class FreshLocalHashing(LocalHashing):
    """Local hashing whose report carries the hash. The server tests it against every item."""

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return Field("coefficients", self.g, self.item_bits), Field("bucket", self.g)

    @property
    def updates_per_report(self) -> int:
        return self.item_count

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        coefficients = entropy.below(self.g, self.item_bits * len(items)).reshape(-1, len(items))
        bucket = self._bucket(hash_items(coefficients, items, self.g), truthful, entropy)
        return pack(self.payload_dtype, coefficients=coefficients.T, bucket=bucket)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        from .kernels import add_hash_matches

        add_hash_matches(cells, rows["coefficients"], rows["bucket"], self.g)


class BinaryLocalHashing(FreshLocalHashing):
    """Local hashing into two buckets (Bassily and Smith 2015).

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `LocalHashing`, with g = 2.
    """

    name = "blh"
    title = "binary local hashing"
    g = 2


@dataclass(frozen=True, kw_only=True)
class OptimisedLocalHashing(FreshLocalHashing):
    """Local hashing into about e**epsilon + 1 buckets (Wang, Blocki, Li and Jha 2017).

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `LocalHashing`.

    Args:
        g: the number of buckets. By default, that of least variance.
    """

    name = "olh"
    title = "optimised local hashing"

    g: int = BEST

    def _settle(self) -> None:
        self._settle_integer("g", 2, _MAX_BUCKETS, best_buckets(self.epsilon, _MAX_BUCKETS))
