"""How strongly a table says that somebody holds a key, in a way that collisions cannot fake."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import gammaincc

from ..core.arrays import Bools, Floats, Ints
from ..sketches.decoded import DecodedSketch, columns_of

_SAMPLED_TERMS = 2**14
_FEWEST_USERS_KEPT = 4


class Evidence:
    """A table with its largest terms clipped, so that sharing a cell with a heavy key is no proof.

    A key that nobody holds lands on random columns. Its score is therefore a sum of random draws
    from these very rows, whose moments are known whatever the oracle and the data.
    """

    def __init__(self, table: DecodedSketch, strength: float) -> None:
        """`strength` is the z-score that the rarest key sought would have in this table."""
        self.table, self.strength = table, strength
        probes = table.salts.shape[1]
        sample = table.terms.ravel()[:: max(1, table.terms.size // _SAMPLED_TERMS)]
        deviation = np.quantile(np.abs(sample), 0.98) / 2.33  # The heavy cells do not move it.
        ceiling = deviation * max(4, 2 * strength / table.salts.size**0.5)
        ceiling = max(ceiling, _FEWEST_USERS_KEPT)
        terms = table.terms.clip(-ceiling, ceiling)
        terms -= terms.mean(axis=1, keepdims=True)
        squares = terms * terms
        self.variance = max(probes * squares.mean(axis=1).sum(), 1e-12)
        self.third_moment = probes * (squares * terms).mean(axis=1).sum()
        self._terms = terms.astype(np.float32)

    def scores(self, keys: Ints) -> Floats:
        scores = np.empty(len(keys))
        for part, places in self.table.places_in_parts(keys):
            scores[part] = self._terms.take(places).sum(axis=(0, 1))
        return scores

    def ratios(self, keys: Ints) -> Floats:
        """The log-likelihood ratio of `strength` against nobody."""
        return self.strength * (self.scores(keys) / self.variance**0.5 - self.strength / 2)

    def ratios_by_last_symbol(self, stems: Ints) -> Floats:
        """The `ratios` of each stem's 256 keys, which are one slice of each row."""
        from .kernels import add_windows

        depth, width = self._wrapped.shape
        starts = columns_of(stems, self.table.salts[:, :, None], self._terms.shape[1])
        starts += width * np.arange(depth)[:, None, None]
        ratios = np.full((len(stems), 256), -(self.strength**2) / 2, np.float32)
        add_windows(ratios, self._wrapped.ravel(), starts.reshape(-1, len(stems)))
        return ratios

    @cached_property
    def _wrapped(self) -> Floats:
        scaled = self._terms * np.float32(self.strength / self.variance**0.5)
        return np.pad(scaled, ((0, 0), (0, 255)), mode="wrap")


def p_values(keys: Ints, witnesses: Sequence[tuple[Evidence, Bools]]) -> Floats:
    """The chance of so high a score if nobody held the key. Each witness speaks for some keys."""
    score, variance, third_moment = np.zeros((3, len(keys)))
    for evidence, which in witnesses:
        weight = evidence.table.n / evidence.variance
        score[which] += weight * evidence.scores(keys[which])
        variance[which] += weight**2 * evidence.variance
        third_moment[which] += weight**3 * evidence.third_moment
    tested = variance > 0
    z, skew = (
        score[tested] / variance[tested] ** 0.5,
        third_moment[tested] / variance[tested] ** 1.5,
    )
    # With few reports the score is skewed. A gamma law of that skew has the heavier tail.
    shape = 4 / np.maximum(skew, 1e-2) ** 2
    chances = np.ones(len(keys))
    chances[tested] = gammaincc(shape, np.maximum(shape + z * shape**0.5, 0))
    return chances
