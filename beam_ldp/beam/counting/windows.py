"""Tallying by event time: reports are added into epochs, and epochs are merged into windows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms import trigger
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    SlidingWindows,
    TimestampedValue,
)
from apache_beam.utils.timestamp import Timestamp

from ...core.errors import InputError
from ...core.reports import Reports
from ...core.roles import Summable
from ...core.times import EARLIEST
from ...counting.duplicates import ids_and_payloads
from ...counting.epochs import Addend, GatheredEpochs, split_arrived, split_stored
from ...counting.tally import Tally
from ...counting.window_sums import WindowSum, is_new, stored_epoch
from ...counting.windows import Windows
from ..coders import Under
from ..elements import is_stamped
from ..hints import typed
from .counters import count
from .distinct import TallyParts
from .shard_plan import ShardPlan
from .tally_fn import TallyFn


class SplitByEpoch(beam.PTransform):
    """Cuts (key, reports or tally) pairs at the edges of epochs, as `TallyWindows` takes them."""

    def __init__(self, spec: Summable, windows: Windows, keep_ids: bool, delay: int = 0) -> None:
        super().__init__()
        self._spec, self._windows, self._keep_ids, self._delay = spec, windows, keep_ids, delay

    def expand(self, pairs: beam.PCollection) -> beam.PCollection:
        if not isinstance(pairs.windowing.windowfn, GlobalWindows):
            raise InputError("These reports are in windows already. Drop WindowInto, or windows=.")
        spec, windows, delay = self._spec, self._windows, self._delay
        if pairs.is_bounded:
            split = beam.ParDo(GatherUnsorted(spec, windows, self._keep_ids, delay))
        else:
            split = beam.FlatMap(_split, spec, windows, False, delay)
        parts = pairs | "Split" >> split
        return typed(parts, Under((Reports, Tally), spec), per_key=True)


class TallyWindows(beam.PTransform):
    """Gives (key, `WindowSum`) for each window and pane, from pairs that `in_epoch` has stamped.

    A stream's windows fire early and late, and every pane holds all that came before it. With
    `once`, Beam's windows run `lateness` behind the real ones, so each fires once, complete.
    """

    def __init__(
        self,
        spec: Summable,
        windows: Windows,
        deduplicate: bool,
        once: bool = False,
        plan: ShardPlan | None = None,
    ) -> None:
        super().__init__()
        self._plan = plan
        self._spec, self._windows, self._deduplicate, self._once = spec, windows, deduplicate, once

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        spec, windows, once = self._spec, self._windows, self._once or parts.is_bounded
        delay = windows.lateness if self._once else 0
        epochs = FixedWindows(windows.epoch_seconds, windows.align + delay)
        whole = SlidingWindows(windows.size, windows.every, windows.align + delay)
        mode = trigger.AccumulationMode
        tallies = (
            parts
            # An epoch's panes hold only what is new, so that a window can add them all.
            | "Epochs" >> _window_into(epochs, windows, once, mode.DISCARDING)
            | "Tally epochs" >> TallyParts(spec, self._deduplicate, plan=self._plan)
        )
        if once and self._deduplicate:
            tallies |= "Merge shards" >> beam.CombinePerKey(TallyFn(spec))
        if parts.is_bounded and windows.size == windows.every:  # Each epoch is a window already.
            return tallies | "Sum windows" >> beam.FlatMap(_as_window, windows, delay)
        marked = (
            tallies
            | "Restamp" >> beam.Map(_restamp, delay)
            | "Windows" >> _window_into(whole, windows, once, mode.ACCUMULATING)
            | "Mark new epochs" >> beam.FlatMap(_mark_if_new, windows, delay, once)
        )
        return (
            typed(marked, Under((tuple,), spec), per_key=True)
            | "Merge epochs" >> beam.CombinePerKey(_WindowSumFn(spec, once))
            | "Drop empty panes" >> beam.Filter(lambda pair: pair[1].tally.counts.total())
        )


class GatherUnsorted(beam.DoFn):
    """Splits a batch by epoch, but first joins the blocks whose times are out of order.

    A block that is spread over many epochs would otherwise fall into pieces too small for NumPy.
    """

    _BYTES = 2**25

    def __init__(self, spec: Summable, windows: Windows, keep_ids: bool, delay: int) -> None:
        self._spec, self._windows, self._keep_ids, self._delay = spec, windows, keep_ids, delay

    def start_bundle(self) -> None:
        empty = partial(GatheredEpochs, self._spec, self._windows)
        self._gathered: defaultdict[Any, GatheredEpochs] = defaultdict(empty)
        self._size = 0

    def process(self, pair: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, reports = pair
        times = getattr(reports, "times", None)
        if (
            is_stamped(timestamp)
            or times is None
            or (times[1:] >= times[:-1]).all()
            or int(times.max()) - int(times.min()) < 4 * self._windows.epoch_seconds
        ):
            yield from _split(pair, self._spec, self._windows, True, self._delay, timestamp)
            return
        records = ids_and_payloads(self._spec, reports).records if self._keep_ids else None
        self._size += self._gathered[key].add(replace(reports, records=records), times)
        if self._size >= self._BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        for key, gathered in self._gathered.items():
            for part in _in_epochs(self._windows, self._delay, key, gathered.parts()):
                yield GlobalWindows.windowed_value(part.value, part.timestamp)
        self.start_bundle()


class _WindowSumFn(beam.CombineFn):
    """Adds (tally, list of new epochs) pairs."""

    def __init__(self, spec: Summable, keeps_epochs: bool) -> None:
        self._tallies, self._keeps_epochs = TallyFn(spec), keeps_epochs

    def create_accumulator(self) -> Any:
        return self._tallies.create_accumulator(), []

    def add_input(self, total: Any, element: Any) -> Any:
        total[0].merge(element[0])
        total[1].extend(element[1])
        return total

    def merge_accumulators(self, totals: Iterable[Any]) -> Any:
        return reduce(self.add_input, totals, self.create_accumulator())

    def extract_output(self, total: Any) -> WindowSum:
        return WindowSum(total[0].copy(), total[1] if self._keeps_epochs else None)

    def get_accumulator_coder(self) -> beam.coders.Coder:
        coders = self._tallies.get_accumulator_coder(), beam.coders.PickleCoder()
        return beam.coders.TupleCoder(coders)


def _window_into(windowfn: Any, windows: Windows, once: bool, mode: Any) -> beam.WindowInto:
    if once:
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


def in_epoch(windows: Windows, delay: int, key: Any, epoch: int, part: Addend) -> TimestampedValue:
    """An epoch's last instant is the one least likely to be behind the watermark."""
    return TimestampedValue((key, part), _just_before(epoch + windows.epoch_seconds + delay))


def _just_before(second: int) -> Timestamp:
    return Timestamp(micros=second * 10**6 - 1000)


def _timeless_epoch(windows: Windows) -> int:
    """What has no time is put here, before any window that a report can be in."""
    return windows.epoch_of(EARLIEST - 2 * windows.size)


def _split(
    pair: Any,
    spec: Summable,
    windows: Windows,
    bounded: bool,
    delay: int,
    timestamp: Any = beam.DoFn.TimestampParam,
) -> Iterator[Any]:
    key, reports = pair
    second, stamped = timestamp.micros // 10**6, is_stamped(timestamp)
    parts: Iterable[tuple[int | None, Addend]]
    if isinstance(reports, Tally) and (stamped or not reports.n):
        parts = [(windows.epoch_of(second) if stamped else None, reports)]
    elif not isinstance(reports, Reports):
        raise InputError(
            "windows= takes blocks of reports, or tallies that have a timestamp. Decode messages "
            "first, and pass per_key=True for (key, reports) pairs."
        )
    elif reports.coarse_timestamp and stamped:  # That is its reports' time, not their arrival.
        parts = [(windows.epoch_of(second), reports)]
    elif not stamped and (bounded or reports.coarse_timestamp):
        parts = split_stored(spec, windows, reports)
    else:
        arrivals, rejected_at = np.full(len(reports), second), np.full(reports.rejected, second)
        parts = split_arrived(spec, windows, reports, arrivals, rejected_at)
    return _in_epochs(windows, delay, key, parts)


def _in_epochs(
    windows: Windows, delay: int, key: Any, parts: Iterable[tuple[int | None, Addend]]
) -> Iterator[TimestampedValue]:
    for epoch, part in parts:
        yield in_epoch(
            windows, delay, key, _timeless_epoch(windows) if epoch is None else epoch, part
        )


def _restamp(pair: Any, delay: int, window: Any = beam.DoFn.WindowParam) -> TimestampedValue:
    """Beam cuts its own stamp to milliseconds, which before 1970 moves it into the next epoch."""
    count(pair[1])
    start, end = window.start.micros // 10**6, window.end.micros // 10**6
    return TimestampedValue((*pair, start - delay), _just_before(end))


def _as_window(
    pair: Any, windows: Windows, delay: int, window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    key, tally = pair
    count(tally)
    if tally.counts.total():
        epoch = stored_epoch(windows, window.start.micros // 10**6 - delay, tally)
        yield key, WindowSum(tally.copy(), [epoch])


def _mark_if_new(
    element: Any, windows: Windows, delay: int, once: bool, window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    key, tally, epoch = element
    if is_new(windows, window.start.micros // 10**6 - delay, epoch):
        yield key, (tally, [stored_epoch(windows, epoch, tally)] if once else [])
    elif epoch != _timeless_epoch(windows):  # What has no time is shown only once.
        yield key, (tally, [])
