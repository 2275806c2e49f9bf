"""A decoded sketch, in which a key's count is the sum of a few look-ups."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Cells, Floats, Ints, slices
from ..core.hashing import splitmix64
from ..counting.estimates import Debiased

ESTIMATORS = {
    "mean": None,
    "median": "The median of a sketch's rows is biased low when a row holds few reports, and its "
    "standard errors are approximate.",
    "min": "The minimum of a sketch's rows picks the most negative noise. It is biased far too "
    "low, and its intervals do not allow for that.",
}

_LOOKUPS_AT_ONCE = 2**16


def columns_of(keys: Ints, salts: Ints, width: int) -> Ints:
    """Hash number `salt` of each 64-bit key.

    A key's low byte is added after mixing, so the 256 keys that share the rest lie side by side.
    A search over strings uses that to score every next byte in one pass.
    """
    mixed = splitmix64(keys >> 8, salts)
    mixed >>= 8
    mixed += keys & 0xFF
    mixed -= mixed // width * width
    return mixed.view(np.int64)


@dataclass(frozen=True)
class DecodedSketch:
    """A table of unbiased terms, with one row for each row of a sketch that holds reports.

    Attributes:
        terms: for each row and column, what it adds to the count of a key that lands there.
        noise: each term's variance from the oracle, if nobody landed there.
        slope: the further variance for each user who holds the key.
        senders: the number of reports in each row, which is never 0.
        salts: for each row, the numbers of its hashes.
        columns: two keys share a column, with either sign, with chance 1/columns.
    """

    terms: Floats
    noise: Floats
    slope: float
    senders: Cells
    salts: Ints
    columns: int

    @property
    def n(self) -> int:
        return int(self.senders.sum())

    def rows(self, which: slice) -> "DecodedSketch":
        """The table of some rows' users alone."""
        names = "terms", "noise", "senders", "salts"
        return replace(self, **{name: getattr(self, name)[which] for name in names})

    def places(self, keys: Ints) -> Ints:
        """Where the keys land in the flattened terms, by row, hash and key."""
        depth, width = self.terms.shape
        places = columns_of(keys, self.salts[:, :, None], width)
        places += width * np.arange(depth)[:, None, None]
        return places

    def places_in_parts(self, keys: Ints) -> Iterator[tuple[slice, Ints]]:
        step = max(64, _LOOKUPS_AT_ONCE // self.salts.size)
        for part in slices(len(keys), step):
            yield part, self.places(keys[part])

    def count(self, keys: Ints, estimator: str) -> Debiased:
        """How many of this table's users hold each key. The variance includes collisions."""
        estimate, mean = np.empty(len(keys)), np.empty(len(keys))
        typical_noise = self.salts.shape[1] * self.noise.mean(axis=1).sum()
        noise = np.full(len(keys), typical_noise)
        noise_varies = (self.noise != self.noise[:, :1]).any()
        for part, places in self.places_in_parts(keys):
            by_row = self.terms.take(places).sum(axis=1)
            mean[part] = by_row.sum(axis=0)
            estimate[part] = mean[part] if estimator == "mean" else self._robust(by_row, estimator)
            if noise_varies:
                noise[part] = self.noise.take(places).sum(axis=(0, 1))
        # A key lands on random columns, so the terms' spread is its error: the oracle's noise,
        # and collisions with every other value, listed or not. Its own share is taken out.
        spread = self.salts.shape[1] * np.mean(self.terms**2, axis=1).sum()
        own = mean**2 * np.sum((self.senders / self.n) ** 2) / (self.columns - 1)
        noise += np.maximum(spread - typical_noise - own, 0)
        widening = 1 if estimator == "mean" else math.pi / 2
        return Debiased(estimate, widening * noise, widening * self.slope)

    def _robust(self, by_row: Floats, estimator: str) -> Floats:
        scaled = np.multiply(by_row.T, self.n / self.senders, order="C")
        if estimator == "min":
            return scaled.min(axis=1)
        scaled.sort(axis=1)  # Quicker than np.median on many short rows.
        return (scaled[:, (len(by_row) - 1) // 2] + scaled[:, len(by_row) // 2]) / 2
