"""A bounded, uniform sample of each user's records."""

import numpy as np

from ..arrays import Cells, Ints
from ..entropy import Entropy


def sample_by_user(users: Ints, counts: Ints, most: int, entropy: Entropy) -> tuple[Ints, Cells]:
    """(rows, how many of each row's records are kept), where row i has counts[i] of users[i]."""
    # Every record gets an exponential clock, and a user's earliest are kept. Of a row's c records,
    # the one after j others rings an exponential time of rate c - j later.
    copies = np.minimum(counts, most)
    rows = np.arange(len(copies)).repeat(copies)
    firsts = copies.cumsum() - copies
    uniform = (entropy.uniform("<u8", len(rows)) >> 11).astype(float) + 1
    clocks = -np.log(uniform / 2**53) / (counts[rows] - (np.arange(len(rows)) - firsts[rows]))
    longer, later = np.flatnonzero(copies > 1), 1
    while len(longer):
        clocks[firsts[longer] + later] += clocks[firsts[longer] + later - 1]
        later += 1
        longer = longer[copies[longer] > later]
    rows = rows[np.lexsort((clocks, users[rows]))]
    ranks = np.arange(len(rows)) - users[rows].searchsorted(users[rows])
    return np.unique(rows[ranks < most], return_counts=True)
