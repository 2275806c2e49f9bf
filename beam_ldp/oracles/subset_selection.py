"""Subset selection, the oracle of least mean squared error."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..core.arrays import Bools, Ints, Rows, among, select, unsigned_for
from ..core.entropy import Entropy
from ..core.payload import Field, pack
from ..core.spec import BEST
from .oracle import CountingOracle, best_near


@dataclass(frozen=True, kw_only=True)
class SubsetSelection(CountingOracle):
    """Sends k of the d items, more likely with the true one among them (Ye and Barg 2018).

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `MixtureOracle`. An item owns the subsets that hold it, so R = d/k. The
    subset is sent in rising order, so the order says nothing more.

    Args:
        k: the subset's size. By default, that of least variance, near d / (e**epsilon + 1).
    """

    name = "ss"
    title = "subset selection"

    k: int = BEST

    def _settle(self) -> None:
        gain, size = math.expm1(self.epsilon), self.item_count
        half = size // 2  # A larger subset is never more accurate, and is slow to draw.
        best = best_near(
            size / (gain + 2), 1, half, lambda k: (k * gain + size) ** 2 / (k * (size - k))
        )
        self._settle_integer("k", 1, half, best)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return (Field("items", self.item_count, self.k),)

    @property
    def _spread(self) -> Fraction:
        return Fraction(self.item_count, self.k)

    @property
    def _overlap(self) -> Fraction:
        return Fraction(self.k - 1, self.item_count - 1)

    @property
    def updates_per_report(self) -> int:
        return self.k

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        return self.draw_subsets(items, truthful, entropy)

    def draw_subsets(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        """Draws items until k differ, starting from the true one if `truthful`.

        Nothing in that favours one of the other items, so the subset is uniform.
        """
        size, k = self.item_count, self.k
        draws = entropy.below(size, len(items) * k).reshape(-1, k)
        draws[:, 0] = select(truthful, items, draws[:, 0])
        # Report r's item x becomes the key r * size + x, so one sorted array holds every subset.
        key_type = unsigned_for(max(2**32, len(items) * size))  # NumPy sorts narrower types slowly.
        bases = (np.arange(len(items)) * size).astype(key_type)[:, None]
        keys = draws + bases
        keys.sort(axis=1)
        keys = keys.ravel()
        repeats = _repeats(keys)
        extra = np.empty(0, key_type)
        wanted = keys[repeats]
        while len(wanted):
            fresh = np.sort(wanted // size * size + entropy.below(size, len(wanted)))
            useless = _repeats(fresh) | among(fresh, keys) | among(fresh, extra)
            extra, wanted = _merged(extra, fresh[~useless]), fresh[useless]
        return pack(self.payload_dtype, items=_merged(keys[~repeats], extra).reshape(-1, k) - bases)

    def malformed(self, rows: Rows) -> Bools:
        flat = rows["items"].ravel()
        falls = flat[1:] <= flat[:-1]
        falls[self.k - 1 :: self.k] = False
        bad = rows["items"][:, -1] >= self.item_count
        bad[np.flatnonzero(falls) // self.k] = True
        return bad

    def _named_cells(self, rows: Rows) -> Ints:
        return rows["items"]


def _repeats(ordered: Ints) -> Bools:
    repeats = np.zeros(len(ordered), bool)
    np.equal(ordered[1:], ordered[:-1], out=repeats[1:])
    return repeats


def _merged(first: Ints, second: Ints) -> Ints:
    both = np.concatenate([first, second])
    both.sort(kind="stable")  # Timsort merges two sorted runs in one pass.
    return both
