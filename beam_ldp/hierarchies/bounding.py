"""Keeps a bounded number of each user's records."""

from dataclasses import replace

from ..core.central.sampling import sample_by_user
from ..core.entropy import Entropy
from .records import Records


def bounded(records: Records, most: int, entropy: Entropy) -> Records:
    """A uniform sample of at most `most` records from each user, who must be wholly in `records`.

    Which are kept depends on that user's records and on fresh randomness alone, so one user more
    or less changes the result by at most `most` records.
    """
    records = records.in_order(by_user=True)  # Also makes a seeded run independent of bundling.
    users = records.users.dictionary_encode().indices.to_numpy()
    kept, counts = sample_by_user(users, records.counts, most, entropy)
    return replace(records.take(kept), counts=counts)
