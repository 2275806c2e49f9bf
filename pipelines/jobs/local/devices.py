"""Plays a table's users as devices."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.limits import MAX_USERS_PER_RUN
from beam_ldp.core.reports import Reports
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.tables.counts import repeated_indices

from ...console import progress
from ..inputs import Population

_BLOCK_USERS = 2**18
_BLOCK_BYTES = 2**24


def require_playable(population: Population, mend: str) -> None:
    if population.users > MAX_USERS_PER_RUN:
        raise InputError(
            f"{population.name} stands for {population.users:,} users; "
            f"the limit for one run is {MAX_USERS_PER_RUN:,}. {mend}"
        )


def require_disk(file: IO[bytes], needed: int, what: str, mend: str) -> None:
    free = shutil.disk_usage(os.path.dirname(file.name)).free
    if needed > free:
        raise InputError(
            f"{what} would take {needed / 1e9:,.1f} GB, and the disk has {free / 1e9:,.1f} GB "
            f"free. {mend}, or another disk."
        )


def play(
    spec: Mechanism, population: Population, entropy: Entropy, shuffle: bool
) -> Iterator[Reports]:
    """One report for each user, in order of time.

    Reports that leave the process must be shuffled: in the table's order, a report's position
    would give its value away.
    """
    items = population.items(spec)
    most = max(1, min(_BLOCK_USERS, _BLOCK_BYTES // spec.payload_dtype.itemsize))
    counts, times = population.counts, population.times
    blocks = (
        _shuffled(np.arange(len(counts)), counts, times, entropy) if shuffle else in_order(counts)
    )
    with progress("Randomising", population.users) as advance:
        for block in blocks:
            for start in range(0, len(block), most):
                entries = block[start : start + most]
                yield replace(spec.report_items(items[entries], entropy), times=times[entries])
                advance(len(entries))


def in_order(counts: Cells) -> Iterator[Ints]:
    return repeated_indices(counts, _BLOCK_USERS)


def _shuffled(entries: Ints, counts: Cells, times: Cells, entropy: Entropy) -> Iterator[Ints]:
    """Like `in_order`, but in uniform order within each time, and without holding every user.

    A crowd that is too large is split by a fair coin for each user (the Rao-Sandelius shuffle).
    """
    entries, counts = entries[counts > 0], counts[counts > 0]
    if counts.sum() <= _BLOCK_USERS:
        users = entries.repeat(counts)
        users = users[np.argsort(entropy.uniform("<u8", len(users)))]
        yield users[np.argsort(times[users], kind="stable")]
        return
    moments = np.unique(times[entries])
    first = (
        _heads(counts, entropy)
        if len(moments) == 1
        else counts * (times[entries] < moments[len(moments) // 2])
    )
    yield from _shuffled(entries, first, times, entropy)
    yield from _shuffled(entries, counts - first, times, entropy)


def _heads(tosses: Cells, entropy: Entropy) -> Cells:
    """For each entry, the number of heads in that many fair tosses."""
    lengths = -(-tosses // 64)
    ends = lengths.cumsum()
    words = entropy.uniform("<u8", ends[-1])
    words[ends - 1] >>= (-tosses % 64).astype(np.uint64)
    return np.add.reduceat(np.bitwise_count(words), ends - lengths, dtype=np.int64)
