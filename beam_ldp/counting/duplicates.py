"""Counting each report once, by its id, when a source may deliver it again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Ints, among, group_positions, unsigned_for
from ..core.errors import InputError
from ..core.reports import Reports, joined
from ..core.roles import Summable
from .epochs import Addend
from .tally import Tally
from .wire import require_same_spec

Ids = NDArray[Any]

# For input of unknown size. A running stream has stored its ids under these numbers.
FIXED_SHARDS = range(16)
ID_BYTES = 16

_ID = "S16"  # Sorts bytewise, which V16 cannot.
_ID_ALONE = np.dtype([("id", "V16")])
_BYTES_AT_ONCE = 2**27


class DistinctTally:
    """A tally, and the ids in it: 16 bytes for each report. A repeat only adds to a counter."""

    def __init__(self, spec: Summable, seen: Iterable[Ids] = ()) -> None:
        self.tally = Tally.empty(spec)
        # Sorted runs, each at least twice as long as the next, so that adding stays n log n.
        self._runs: list[Ids] = []
        for ids in seen:
            self._remember(ids)

    def add(self, addend: Addend) -> Ids:
        """Gives the ids that were new, sorted."""
        if isinstance(addend, Tally):
            self.tally.merge(addend)
            return np.empty(0, _ID)
        all_ids = _ids(addend)
        ids = all_ids.take(self._count_new(addend, all_ids))
        self._remember(ids)
        return ids

    def finish(self, addends: Iterable[Addend]) -> Tally:
        """Adds all that is left to come. It is quicker than `add`, since it sorts many at once."""
        waiting: list[Reports] = []
        size = 0
        for addend in addends:
            if isinstance(addend, Tally):
                self.tally.merge(addend)
                continue
            if size >= _BYTES_AT_ONCE:
                self.add(joined(waiting))
                waiting, size = [], 0
            waiting.append(ids_and_payloads(self.tally.spec, addend))
            size += waiting[-1].nbytes
        if waiting:
            last = joined(waiting)
            self._count_new(last, _ids(last))
        return self.tally

    def seen_bytes(self) -> list[bytes]:
        return [run.tobytes() for run in self._runs]

    def _count_new(self, reports: Reports, ids: Ids) -> Ints:
        """Gives the positions of the new reports, in the order of their ids."""
        firsts = _first_positions(ids)
        for run in self._runs:
            firsts = firsts[~among(ids.take(firsts), run)]
        if repeats := len(reports) - len(firsts):
            payloads = replace(reports, times=None, records=None)
            reports = replace(payloads[firsts], rejected=reports.rejected)
        self.tally.add(reports)
        self.tally.counts["duplicate"] += repeats
        return firsts

    def _remember(self, ids: Ids) -> None:
        while self._runs and len(self._runs[-1]) < 2 * len(ids):
            ids = np.sort(np.concatenate([self._runs.pop(), ids]), kind="stable")
        if len(ids):
            self._runs.append(ids)


def ids_from_bytes(runs: Iterable[bytes]) -> list[Ids]:
    return [np.frombuffer(run, _ID) for run in runs]


def ids_and_payloads(spec: Summable, reports: Reports) -> Reports:
    """A block without the fields that de-duplication has no use for."""
    records = _ids(reports).view(_ID_ALONE)
    require_same_spec(spec, reports.fingerprint, "This block of reports")
    return Reports(
        spec.fingerprint, reports.rows, reports.simulated, reports.rejected, None, records
    )


def shards(
    spec: Summable, addend: Addend, numbers: range = FIXED_SHARDS
) -> Iterator[tuple[int, Addend]]:
    """Splits a block so that workers can share the ids, and all copies of a report meet."""
    if not isinstance(addend, Tally):
        addend = ids_and_payloads(spec, addend)
    if isinstance(addend, Tally) or len(numbers) == 1:
        yield numbers[0], addend
        return
    labels = _ids(addend).view("<u4")[::4] % np.uint32(len(numbers))
    if addend.rejected:
        yield numbers[0], replace(addend[:0], rejected=addend.rejected)
    for label, positions in group_positions(labels.astype(unsigned_for(len(numbers)))):
        yield numbers[label], addend[positions]


def _ids(reports: Any) -> Ids:
    if not isinstance(reports, Reports) or reports.records is None:
        raise InputError(
            "Only reports that were read from files or decoded from messages have ids. "
            "Turn de-duplication off."
        )
    return np.ascontiguousarray(reports.records["id"]).view(_ID)


def _first_positions(ids: Ids) -> Ints:
    """Where each distinct id first occurs, in the order of the ids.

    NumPy sorts integers many times faster than strings or positions. So it sorts words that hold
    an id's leading bits and then its position, and looks at whole ids only where those bits tie.
    """
    position_mask = np.uint64(2 ** len(ids).bit_length() - 1)
    words = ids.view(">u8")[::2] & ~position_mask
    words |= np.arange(len(ids), dtype=np.uint64)
    words.sort()
    ties = np.flatnonzero(words[1:] ^ words[:-1] <= position_mask)
    words &= position_mask
    order = words.view(np.int64)
    if not len(ties):
        return order
    differ = ids.take(order[ties]) != ids.take(order[ties + 1])
    if differ.any():
        # Different ids have tied, by chance or by design, so their runs are sorted by whole ids.
        runs = np.cumsum(np.diff(ties, prepend=-1) != 1)
        is_mixed = np.isin(runs, runs[differ], kind="table")
        mixed = ties[is_mixed]
        places = np.flatnonzero(np.bincount(np.append(mixed, mixed + 1)))
        order[places] = order[places][np.argsort(ids.take(order[places]), kind="stable")]
        differ[is_mixed] = ids.take(order[mixed]) != ids.take(order[mixed + 1])
    return np.delete(order, ties[~differ] + 1)
