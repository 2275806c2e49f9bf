"""Keeps a bounded number of each user's records."""

from dataclasses import replace

import numpy as np

from ..core.entropy import Entropy
from .records import Records


def bounded(records: Records, most: int, entropy: Entropy) -> Records:
    """A uniform sample of at most `most` records from each user, who must be wholly in `records`.

    Which are kept depends on that user's records and on fresh randomness alone, so one user more
    or less changes the result by at most `most` records.
    """
    records = records.in_order(by_user=True)  # Also makes a seeded run independent of bundling.
    users = records.users.dictionary_encode().indices.to_numpy()
    # Every record gets an exponential clock, and a user's earliest are kept. Of a row's c records,
    # the one after j others rings an exponential time of rate c - j later.
    copies = np.minimum(records.counts, most)
    rows = np.arange(len(copies)).repeat(copies)
    firsts = copies.cumsum() - copies
    uniform = (entropy.uniform("<u8", len(rows)) >> 11).astype(float) + 1
    clocks = -np.log(uniform / 2**53) / (
        records.counts[rows] - (np.arange(len(rows)) - firsts[rows])
    )
    longer, later = np.flatnonzero(copies > 1), 1
    while len(longer):
        clocks[firsts[longer] + later] += clocks[firsts[longer] + later - 1]
        later += 1
        longer = longer[copies[longer] > later]
    rows = rows[np.lexsort((clocks, users[rows]))]
    ranks = np.arange(len(rows)) - users[rows].searchsorted(users[rows])
    kept, counts = np.unique(rows[ranks < most], return_counts=True)
    return replace(records.take(kept), counts=counts)
