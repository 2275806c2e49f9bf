"""Tallying by event time: reports are added into epochs, and epochs are merged into windows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms import trigger
from apache_beam.transforms.userstate import BagStateSpec
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    SlidingWindows,
    TimestampedValue,
)
from apache_beam.utils.timestamp import MIN_TIMESTAMP, Timestamp

from ...core.errors import InputError
from ...core.reports import Reports, joined
from ...core.times import EARLIEST
from ...counting.duplicates import DistinctTally, ids_from_bytes, shards
from ...counting.epochs import Addend, split_arrived, split_stored
from ...counting.mechanism import Mechanism
from ...counting.windows import Windows
from ..elements import split_key
from .tally_fn import TallyFn


class TallyWindows(beam.PTransform):
    """Gives a tally for each key, window and pane. Every pane holds all that came before it."""

    def __init__(self, spec: Mechanism, windows: Windows, per_key: bool, deduplicate: bool) -> None:
        super().__init__()
        self._spec, self._windows = spec, windows
        self._per_key, self._deduplicate = per_key, deduplicate

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        if not isinstance(reports.windowing.windowfn, GlobalWindows):
            raise InputError("These reports are in windows already. Drop WindowInto, or windows=.")
        spec, windows, bounded = self._spec, self._windows, reports.is_bounded
        epochs = FixedWindows(windows.epoch_seconds)
        whole = SlidingWindows(windows.size, windows.every)
        mode = trigger.AccumulationMode
        pairs = reports | "Check" >> beam.Map(_as_pair, self._per_key)
        if bounded:
            pairs |= "Gather" >> beam.ParDo(GatherUnsorted(spec, windows, self._deduplicate))
        tallies = (
            pairs
            | "Split by epoch" >> beam.FlatMap(_stamp_epochs, spec, windows, bounded)
            # An epoch's panes hold only what is new, so that a window can add them all.
            | "Epochs" >> _window_into(epochs, windows, bounded, mode.DISCARDING)
            | "Tally epochs" >> TallyParts(spec, self._deduplicate)
            | "Restamp" >> beam.Map(_restamp)
            | "Windows" >> _window_into(whole, windows, bounded, mode.ACCUMULATING)
            | "Merge epochs" >> beam.CombinePerKey(TallyFn(spec))
            | "Tidy" >> beam.Filter(_is_worth_showing, windows)
        )
        return tallies if self._per_key else tallies | beam.Values()


class GatherUnsorted(beam.DoFn):
    """Regroups (key, block) pairs whose times are out of order into blocks of one epoch.

    A block that is spread over many epochs would otherwise fall into pieces too small for NumPy.
    """

    _BYTES = 2**25

    def __init__(self, spec: Mechanism, windows: Windows, keep_ids: bool) -> None:
        self._spec, self._windows, self._keep_ids = spec, windows, keep_ids

    def start_bundle(self) -> None:
        self._blocks: defaultdict[Any, list[Reports]] = defaultdict(list)
        self._size = 0

    def process(self, pair: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, reports = pair
        times = reports.times
        if (
            timestamp != MIN_TIMESTAMP
            or times is None
            or (times[1:] >= times[:-1]).all()
            or int(times.max()) - int(times.min()) < 4 * self._windows.epoch_seconds
        ):
            yield pair
            return
        if not self._keep_ids:
            reports = replace(reports, records=None)
        self._blocks[key].append(reports)
        self._size += sum(
            it.nbytes for it in (reports.rows, times, reports.records) if it is not None
        )
        if self._size >= self._BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        for key, blocks in self._blocks.items():
            whole = joined(blocks)
            # Cut here, since Beam would pickle the whole just to learn its size.
            for _, part in split_stored(self._spec, self._windows, whole):
                if not isinstance(part, Reports):
                    part = replace(whole[:0], rejected=part.rejected)
                yield GlobalWindows.windowed_value((key, part))
        self.start_bundle()


class TallyParts(beam.PTransform):
    """Sums (key, reports or tally) pairs. With `deduplicate`, a key may get several tallies."""

    def __init__(self, spec: Mechanism, deduplicate: bool, across_panes: bool = True) -> None:
        super().__init__()
        self._spec, self._deduplicate, self._across_panes = spec, deduplicate, across_panes

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        if not self._deduplicate:
            return parts | "Add" >> beam.CombinePerKey(TallyFn(self._spec))
        groups = parts | "Shard by id" >> beam.FlatMap(_shard) | beam.GroupByKey()
        windowing = parts.windowing
        fires_once = (
            windowing.triggerfn == trigger.DefaultTrigger()
            and not windowing.allowed_lateness.micros
        )
        if parts.is_bounded or fires_once or not self._across_panes:
            return groups | "Add distinct" >> beam.Map(_add_distinct, self._spec)
        return groups | "Add distinct" >> beam.ParDo(_AddDistinctPanes(self._spec))


def _window_into(windowfn: Any, windows: Windows, bounded: bool, mode: Any) -> beam.WindowInto:
    if bounded:
        return beam.WindowInto(windowfn)
    at_once = trigger.AfterCount(1)
    early = None
    if windows.early:  # Epochs set the pace, and windows pass on whatever they get.
        paced = mode == trigger.AccumulationMode.DISCARDING
        early = trigger.AfterProcessingTime(windows.early) if paced else at_once
    return beam.WindowInto(
        windowfn,
        trigger=trigger.AfterWatermark(early=early, late=at_once),
        accumulation_mode=mode,
        # Late reports were counted and left out already. Beam drops without counting, so it gets
        # a margin for those that were just in time, and are still on their way.
        allowed_lateness=windows.lateness + max(windows.epoch_seconds, 60),
    )


def _nowhen(windows: Windows) -> int:
    """The timestamp of what belongs to no window: before any window that a report can be in."""
    return EARLIEST - 2 * windows.size


def _as_pair(element: Any, per_key: bool) -> Any:
    key, reports = split_key(element, per_key)
    if not isinstance(reports, Reports):
        raise InputError(
            "windows= takes blocks of reports. Decode messages first, and pass per_key=True for "
            "(key, reports) pairs."
        )
    return key, reports


def _stamp_epochs(
    pair: Any,
    spec: Mechanism,
    windows: Windows,
    bounded: bool,
    timestamp: Any = beam.DoFn.TimestampParam,
) -> Iterator[Any]:
    key, reports = pair
    second = timestamp.micros // 10**6
    parts: Iterable[tuple[int | None, Addend]]
    if reports.coarse_timestamp:  # It is stamped with its reports' time, not their arrival.
        parts = [(windows.epoch_of(second), reports)]
    elif bounded and timestamp == MIN_TIMESTAMP:
        parts = split_stored(spec, windows, reports)
    else:
        arrivals, rejected_at = np.full(len(reports), second), np.full(reports.rejected, second)
        parts = split_arrived(spec, windows, reports, arrivals, rejected_at)
    for epoch, part in parts:
        # The epoch's last instant is the one least likely to be behind the watermark.
        end = _nowhen(windows) + 1 if epoch is None else epoch + windows.epoch_seconds
        yield TimestampedValue((key, part), just_before(end))


def just_before(second: int) -> Timestamp:
    return Timestamp(micros=second * 10**6 - 1000)


def _restamp(pair: Any, window: Any = beam.DoFn.WindowParam) -> TimestampedValue:
    """Beam cuts its own stamp to milliseconds, which before 1970 moves it into the next epoch."""
    return TimestampedValue(pair, just_before(window.end.micros // 10**6))


def _is_worth_showing(pair: Any, windows: Windows, window: Any = beam.DoFn.WindowParam) -> bool:
    """Drops empty panes, and all but one of the sliding windows that hold reports with no time."""
    start, nowhen = window.start.micros // 10**6, _nowhen(windows)
    return any(pair[1].counts.values()) and start + windows.every > nowhen


def _shard(pair: Any) -> Iterator[Any]:
    key, part = pair
    for shard, piece in shards(part):
        yield (key, shard), piece


def _add_distinct(group: Any, spec: Mechanism) -> Any:
    (key, _), parts = group
    distinct = DistinctTally(spec)
    for part in parts:
        distinct.add(part)
    return key, distinct.tally


class _AddDistinctPanes(beam.DoFn):
    """Remembers the ids of a window's earlier panes until Beam lets the window go."""

    _SEEN = beam.DoFn.StateParam(BagStateSpec("seen", beam.coders.BytesCoder()))

    def __init__(self, spec: Mechanism) -> None:
        self._spec = spec

    def process(self, group: Any, seen: Any = _SEEN) -> Iterator[Any]:
        (key, _), parts = group
        distinct = DistinctTally(self._spec, ids_from_bytes(seen.read()))
        for part in parts:
            seen.add(distinct.add(part).tobytes())
        yield key, distinct.tally
