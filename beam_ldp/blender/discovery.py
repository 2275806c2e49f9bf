"""The release step's draws: the two opt-in groups, and the records that discovery lists."""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ..core.arrays import Cells, Ints
from ..core.central.budget import Loss, exp
from ..core.central.noise import Noise
from ..core.entropy import CERTAIN, Entropy
from .listing import Listing
from .opt_in import noise_scale, threshold
from .records import has_click


def sample_users(counts: Cells, size: int, entropy: Entropy) -> Cells:
    """How many of each record's users are in a uniform sample of `size` users."""
    chosen = np.empty(0, np.int64)
    while len(chosen) < size:
        fresh = entropy.below(int(counts.sum()), size - len(chosen))
        chosen = np.union1d(chosen, fresh.astype(np.int64))
    return np.diff(chosen.searchsorted(counts.cumsum()), prepend=0)


def discover(block: pa.Table, counts: Cells, loss: Loss, noise: Noise) -> tuple[Listing, Cells]:
    """The records whose noisy count reaches the threshold, and those counts by cell.

    Their order follows from the noisy counts and the texts, so it says nothing more.
    """
    present = np.flatnonzero((counts > 0) & has_click(block))
    positions, noisy = passing(counts[present], loss, noise)
    found = block.take(present[positions])
    rows = zip(
        (-noisy).tolist(), found["query"].to_pylist(), found["item"].to_pylist(), strict=True
    )
    by_query: dict[str, dict[str, int]] = defaultdict(dict)
    for negated, query, item in sorted(rows):
        by_query[query][item] = -negated
    listing = Listing(list(by_query), [list(items) for items in by_query.values()])
    by_cell = np.zeros(len(listing), np.int64)
    by_cell[listing.named] = [count for items in by_query.values() for count in items.values()]
    return listing, by_cell


def passing(counts: Cells, loss: Loss, noise: Noise) -> tuple[Ints, Cells]:
    """Which counts reach the threshold once Laplace noise is added, and those noisy counts.

    Secure draws are slow, and nearly every record is far too rare. The noise's tail forgets:
    P(Z = s + j) = rho**s P(Z = j) for s and j from 0. So a count that is s short first tosses s
    coins of chance rho, and only if all land does it draw, as if it stood at the threshold. Rho is
    rounded up, so that neighbouring counts' chances differ by no more than exp(epsilon / 2).
    """
    least = threshold(loss)
    rho = math.ceil(CERTAIN * Fraction(exp(-loss.epsilon / 2))) + 1
    climbed = counts.copy()
    climbing = np.flatnonzero(climbed < least)
    while len(climbing):
        climbing = climbing[noise.entropy.coins(rho, len(climbing))]
        climbed[climbing] += 1
        climbing = climbing[climbed[climbing] < least]
    drawing = np.flatnonzero(climbed >= least)
    noisy = climbed[drawing] + noise.laplace(noise_scale(loss), len(drawing))
    return drawing[noisy >= least], noisy[noisy >= least]
