"""Sorting reports into epochs, and summing epochs into windows.

Whether a report is late depends only on its own time and its arrival, never on how far an engine
has read. So every engine, and every retry, gives the same tallies.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints, group_positions, unsigned_for
from ..core.reports import Reports, joined
from ..core.roles import Summable
from ..core.times import ABSENT
from .tally import Tally
from .windows import Windows
from .wire import require_same_spec

# How many seconds a device's clock may run ahead of the collector's.
CLOCK_SKEW = 600

# Reports to be added, or a tally to be merged, which may hold nothing but a count.
Addend = Reports | Tally


class KeyEpoch(NamedTuple):
    """Where a tally belongs. `epoch` is its first second, or None if it belongs to no window."""

    key: str | None
    epoch: int | None


class _Runs(NamedTuple):
    """Reports in the order of their epochs, those epochs, and the edges of each one's run."""

    reports: Reports
    epochs: Ints
    edges: Ints


class GatheredEpochs:
    """Does what `split_stored` does for many blocks together, with one part for each epoch.

    Each block is sorted as it comes, while it is still in the processor's cache.
    """

    def __init__(self, spec: Summable, windows: Windows) -> None:
        self._spec, self._windows = spec, windows
        self._blocks: list[_Runs] = []
        self._rejected = 0

    def add(self, reports: Reports, times: Ints) -> int:
        """Gives the number of bytes that it keeps of the block."""
        require_same_spec(self._spec, reports.fingerprint, "This block of reports")
        timed = _present(reports, times)
        self._rejected += reports.rejected + len(reports) - len(timed)
        if timed.times is None or not len(timed):
            return 0
        self._blocks.append(_sorted_by_epoch(self._windows, timed, timed.times))
        return sum(part.nbytes for part in self._blocks[-1])

    def parts(self) -> Iterator[tuple[int | None, Addend]]:
        if self._rejected:
            yield None, count_only(self._spec, "rejected", self._rejected)
        if not self._blocks:
            return
        whole = joined([block.reports for block in self._blocks])
        sizes = np.concatenate([np.diff(block.edges) for block in self._blocks])
        stops = sizes.cumsum()
        for epoch, runs in group_positions(np.concatenate([it.epochs for it in self._blocks])):
            ends = sizes[runs].cumsum()
            yield epoch, whole[np.repeat(stops[runs] - ends, sizes[runs]) + np.arange(ends[-1])]


def count_only(spec: Summable, counter: str, count: int) -> Tally:
    tally = Tally.empty(spec)
    tally.counts[counter] = count
    return tally


def split_stored(
    spec: Summable, windows: Windows, reports: Reports
) -> Iterator[tuple[int | None, Addend]]:
    """Splits reports whose arrival is unknown. None is late; one without a time is rejected."""
    timed = reports[:0] if reports.times is None else _present(reports, reports.times)
    if rejected := reports.rejected + len(reports) - len(timed):
        yield None, count_only(spec, "rejected", rejected)
    if timed.times is not None:
        yield from _split(windows, timed, timed.times)


def split_arrived(
    spec: Summable, windows: Windows, reports: Reports, arrivals: Ints, rejected_at: Ints
) -> Iterator[tuple[int, Addend]]:
    """Splits reports that arrived at known seconds. One without a time takes its arrival's.

    Those that are late, from the future or malformed are counted in the epoch of their arrival.
    """
    times = arrivals
    if reports.times is not None:
        times = np.where(reports.times == ABSENT, arrivals, reports.times)
    late = arrivals >= windows.epoch_of(times) + windows.epoch_seconds + windows.lateness
    future = times > arrivals + CLOCK_SKEW
    for counter, moments in (
        ("late", arrivals[late]),
        ("rejected", np.concatenate([rejected_at, arrivals[future]])),
    ):
        epochs, counts = np.unique(windows.epoch_of(moments), return_counts=True)
        for epoch, count in zip(epochs.tolist(), counts.tolist(), strict=True):
            yield epoch, count_only(spec, counter, count)
    kept = np.flatnonzero(~(late | future))
    yield from _split(windows, reports[kept], times[kept])


def epochs_by_window(windows: Windows, groups: Iterable[KeyEpoch]) -> dict[int, list[KeyEpoch]]:
    """The start of each window that holds any of the groups, in rising order, with those groups."""
    found = defaultdict(list)
    for group in groups:
        if group.epoch is not None:
            for start in windows.starts_over(group.epoch):
                found[start].append(group)
    return dict(sorted(found.items()))


def sum_by_key(
    spec: Summable, tallies: Mapping[KeyEpoch, Tally], groups: Iterable[KeyEpoch]
) -> list[tuple[str | None, Tally]]:
    sums: defaultdict[str | None, Tally] = defaultdict(lambda: Tally.empty(spec))
    for group in groups:
        sums[group.key].merge(tallies[group])
    return sorted(sums.items(), key=lambda pair: pair[0] or "")


def _present(reports: Reports, times: Ints) -> Reports:
    present = times != ABSENT
    return reports[:] if present.all() else reports[np.flatnonzero(present)]


def _split(windows: Windows, reports: Reports, times: Ints) -> Iterator[tuple[int, Reports]]:
    if not len(reports):
        return
    ordered, epochs, edges = _sorted_by_epoch(windows, reports, times)
    for epoch, (start, stop) in zip(epochs.tolist(), pairwise(edges.tolist()), strict=True):
        yield epoch, ordered[start:stop]


def _sorted_by_epoch(windows: Windows, reports: Reports, times: Ints) -> _Runs:
    reports, seconds = replace(reports, times=None), windows.epoch_seconds
    first, last = windows.epoch_of(int(times.min())), windows.epoch_of(int(times.max()))
    if first == last:
        return _Runs(reports, np.array([first]), np.array([0, len(reports)]))
    # NumPy sorts narrow integers by radix, several times faster.
    numbers = ((times - first) // seconds).astype(unsigned_for((last - first) // seconds + 1))
    if (numbers[1:] < numbers[:-1]).any():
        order = np.argsort(numbers, kind="stable")
        reports, numbers = reports[order], numbers.take(order)
    edges = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1], [True]]))
    return _Runs(reports, first + numbers[edges[:-1]].astype(np.int64) * seconds, edges)
