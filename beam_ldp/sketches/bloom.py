"""Bloom filters with cohorts, over any oracle."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from ..core.spec import BEST
from ..counting.estimates import Counts
from ..oracles.forecast import Crowd, Forecast
from .decoded import DecodedSketch
from .sketch import MAX_ROWS, Sketch

MAX_HASHES = 8


@dataclass(frozen=True, kw_only=True)
class BloomFilter(Sketch):
    """Draws a cohort, and reports one of the bits that the value sets in that cohort's filter.

    Candidates are decoded together, by regression. To randomise the whole filter bit by bit,
    which is less accurate, use `Rappor`.

    Guarantee: epsilon-local DP, for any two strings.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `Sketch`, which also describes `oracle`, `hash_seed` and `users`. Which of
    the hashes is used is drawn without looking at the value, as the cohort is.

    Args:
        cohorts: the number of filters, each with hashes of its own.
        bits: the size of a filter.
        hashes: how many bits a value sets. The oracle's noise grows in proportion.
    """

    name = "bloom"
    title = "Bloom filters"
    shape_names = ("cohorts", "bits")
    _fewest_columns = 1

    cohorts: int = BEST
    bits: int = BEST
    hashes: int = BEST

    def _settle(self) -> None:
        self._settle_integer("hashes", 1, MAX_HASHES, 2)
        # Regression undoes heavy collisions, so a few large filters will do.
        self._settle_integer("cohorts", 1, MAX_ROWS, 32)
        super()._settle()

    @property
    def probes(self) -> int:
        return self.hashes

    def _domain_for(self, columns: int) -> int:
        return max(columns, 2)

    def terms(self, counts: Floats, noise: Floats, senders: Floats) -> tuple[Floats, Floats]:
        if self.bits == 1:  # Every value sets the only bit, so there is nothing to take out.
            return counts[:, :1], noise[:, :1]
        return super().terms(counts, noise, senders)

    def forecast(self, crowd: Crowd) -> Forecast:
        from .regression import outlook

        oracle, hashes, bits = self.inner_oracle, self.hashes, self.bits
        each_bit = crowd.users * oracle.mean_variance + crowd.others / bits
        alone = hashes * each_bit * bits / (bits - 1) + crowd.holders * oracle.holder_variance
        fit = outlook(crowd, alone, self.cohorts, bits, hashes, repeats_add=True)
        # A forger supports all the value's bits. What a report adds through the stray weights is
        # near normal: the best of N reports gains under sqrt(2 ln N) deviations, and never over
        # sqrt(bits). The weakest value and cohort give some more.
        least, most = oracle.contribution_range
        deviations = math.sqrt(min(2 * oracle.payload_dtype.itemsize * math.log(256), bits))
        deviations += math.sqrt(math.log(crowd.size * self.cohorts))
        sway = hashes * most * bits / (bits - hashes)
        sway += fit.stray * math.sqrt(-least * most) * deviations
        lookup = super().forecast(crowd)
        return Forecast(fit.variance, sway, lookup.updates, lookup.decoding + fit.steps)

    def _estimate(self, table: DecodedSketch, texts: list[str]) -> Counts:
        from .regression import Bits, regress, require_room

        require_room(len(texts), table.salts.size)
        keys, senders = self._keys(texts), table.senders[:, None].astype(float)
        places = np.empty((len(keys), table.salts.size), np.int32)
        for part, found in table.places_in_parts(keys):
            places[part] = found.reshape(table.salts.size, -1).T
        # `terms` stretched the counts and shifted them. The fit's constant takes up the shift.
        shrink = (self.bits - 1) / self.bits or 1
        counts = table.terms * shrink
        noise = table.noise * shrink**2
        # Which hash a user draws adds to the oracle's own variance.
        held = (counts + senders / self.bits).clip(0)
        variance = noise + (table.slope + 1 - 1 / self.hashes) * held
        scale = self.hashes / senders
        information = senders / self.inner_oracle.mean_variance / self.hashes**2
        weight = np.broadcast_to(information, noise.shape)
        bits = Bits((counts * scale).ravel(), (variance * scale**2).ravel(), weight.ravel())
        return regress(bits, places, True, texts, table.n)
