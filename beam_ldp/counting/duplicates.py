"""Counting each report once, by its id, when a source may deliver it again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import group_positions
from ..core.errors import InputError
from ..core.reports import Reports
from ..core.roles import Summable
from .epochs import Addend, count_only
from .tally import Tally

Ids = NDArray[Any]

_SHARDS = 16
_ID = "S16"  # Sorts bytewise, which V16 cannot.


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
        ids, firsts = np.unique(_ids(addend), return_index=True)
        for run in self._runs:
            new = run[run.searchsorted(ids).clip(max=len(run) - 1)] != ids
            ids, firsts = ids[new], firsts[new]
        self.tally.add(replace(addend[firsts], rejected=addend.rejected))
        self.tally.merge(count_only(self.tally.spec, "duplicate", len(addend) - len(ids)))
        self._remember(ids)
        return ids

    def seen_bytes(self) -> list[bytes]:
        return [run.tobytes() for run in self._runs]

    def _remember(self, ids: Ids) -> None:
        while self._runs and len(self._runs[-1]) < 2 * len(ids):
            ids = np.sort(np.concatenate([self._runs.pop(), ids]), kind="stable")
        if len(ids):
            self._runs.append(ids)


def ids_from_bytes(runs: Iterable[bytes]) -> list[Ids]:
    return [np.frombuffer(run, _ID) for run in runs]


def shards(addend: Addend) -> Iterator[tuple[int, Addend]]:
    """Splits a block so that workers can share the ids, and all copies of a report meet."""
    if isinstance(addend, Tally):
        yield 0, addend
        return
    labels = _ids(addend).view(np.uint8)[::16] % _SHARDS
    if addend.rejected:
        yield 0, replace(addend[:0], rejected=addend.rejected)
    for shard, positions in group_positions(labels):
        yield shard, addend[positions]


def _ids(reports: Any) -> Ids:
    if not isinstance(reports, Reports) or reports.records is None:
        raise InputError(
            "Only reports that were read from files or decoded from messages have ids. "
            "Turn de-duplication off."
        )
    return reports.records["id"].copy().view(_ID)
