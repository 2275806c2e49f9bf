"""The server's half of an evolving collection. The loop closes outside, through the bulletins."""

import math
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.coders import BytesCoder, TupleCoder, VarIntCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.trigger import AccumulationMode, DefaultTrigger
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampedValue

from ...core.arrays import group_positions
from ...core.errors import InputError, require_integer
from ...core.reports import Reports
from ...counting.epochs import count_only
from ...counting.tally import Tally
from ...evolving.bulletin import Bulletin
from ...evolving.coordinator import advance
from ...evolving.spec import EvolvingSpec
from ...storage.files import PathLike
from ..elements import is_stamped, loaded
from ..hints import typed
from ..io import file_systems as storage
from ..io.endless import require_streaming_runner
from ..transform import BLOCKS, Transform
from .combine import TallyFn
from .counters import count
from .distinct import TallyParts

_PREFIX = "bulletin-"
_CLOCK_SKEW = 5


class TrackStatistic(Transform):
    """Gives each round's `Bulletin`, in order, from blocks of decoded reports, and stores it.

    Devices answer for epoch t during epoch t + 1, which is that round's window. A block's timestamp
    must be its arrival; one without a timestamp is taken to be on time. A message that arrives
    outside its round, or after it has closed, is counted as late and never tested. A repeated one
    counts once. A round closes even if it is empty.

    Args:
        spec: the spec that the devices use.
        folder: gets bulletin-00002.json and so on, named by the epoch that they are for. Serve it
            to the devices. A new pipeline resumes after the last one there.
        through: the last round to close. By default, the last whose window has ended.
    """

    is_replay = False

    def __init__(
        self, spec: EvolvingSpec | PathLike, folder: PathLike, *, through: int | None = None
    ) -> None:
        super().__init__(BLOCKS)
        spec = loaded(spec)
        if not isinstance(spec, EvolvingSpec):
            raise InputError(f"Expected an EvolvingSpec, not a {type(spec).__name__}.")
        if not spec.start and not self.is_replay:
            raise InputError("This spec has no start, so its rounds have no times. Give it one.")
        self._spec, self._folder = spec, storage.absolute(os.fspath(folder))
        last = spec.epochs + 1
        self._through = last if through is None else require_integer("through", through, 1, last)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        require_streaming_runner(reports)
        spec, period = self._spec, self._spec.epoch_seconds
        resumed = latest_bulletin(spec, self._folder)
        rounds = beam.WindowInto(
            FixedWindows(period, spec.start % period),
            trigger=DefaultTrigger(),
            accumulation_mode=AccumulationMode.DISCARDING,
            allowed_lateness=(spec.epochs + 2) * period,
        )
        tallies = (
            reports
            | "Sort" >> beam.FlatMap(_in_rounds, spec, resumed.epoch)
            | "Rounds" >> rounds
            | "Key" >> beam.WithKeys("")
            # To compare ids across panes would keep every round's until the last epoch.
            | "Count once" >> TallyParts(spec, deduplicate=True, across_panes=False)
            | "Tally" >> beam.CombinePerKey(TallyFn(spec))
            | "Number" >> beam.Map(_numbered, spec)
            | "Leave rounds" >> beam.WindowInto(GlobalWindows())
        )
        # Sets the first timer, so that rounds close even if no message ever comes.
        first = reports.pipeline | "Start" >> beam.Create([("", (0, b""))])
        skew = 0 if reports.is_bounded else min(_CLOCK_SKEW, period / 10)
        skew = math.inf if self.is_replay else skew
        coordinator = _Coordinator(spec, self._folder, resumed, self._through, skew)
        hint = beam.typehints.Tuple[str, beam.typehints.Tuple[int, bytes]]
        joined = (typed(tallies, hint), typed(first, hint)) | "Join" >> beam.Flatten()
        return typed(typed(joined, hint) | "Coordinate" >> beam.ParDo(coordinator), Bulletin)


class TrackReplay(TrackStatistic):
    """For simulated devices, whose rounds close whatever the clock says."""

    is_replay = True


def _opening(spec: EvolvingSpec, epoch: int) -> int:
    return spec.start + epoch * spec.epoch_seconds


def _round_at(spec: EvolvingSpec, timestamp: Any) -> int:
    return (timestamp.micros // 10**6 - spec.start) // spec.epoch_seconds


def _in_rounds(
    reports: Any, spec: EvolvingSpec, first: int, timestamp: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    if not isinstance(reports, Reports):
        raise InputError("TrackStatistic takes blocks of reports. Apply DecodeReports first.")
    if not is_stamped(timestamp):
        for epoch, positions in group_positions(reports.rows["epoch"]):
            yield TimestampedValue(reports[positions], _opening(spec, epoch))
        yield TimestampedValue(
            count_only(spec, "rejected", reports.rejected), _opening(spec, first)
        )
        return
    own = reports[np.flatnonzero(reports.rows["epoch"] == _round_at(spec, timestamp))]
    yield replace(own, rejected=reports.rejected)
    yield count_only(spec, "late", len(reports) - len(own))


def _numbered(
    keyed: Any, spec: EvolvingSpec, window: Any = beam.DoFn.WindowParam
) -> tuple[str, Any]:
    return "", (_round_at(spec, window.start), keyed[1].to_bytes())


class _Coordinator(beam.DoFn):
    """Keeps tallies until their round's timer fires, so the order in which they come is free."""

    _TALLIES = beam.DoFn.StateParam(
        BagStateSpec("tallies", TupleCoder([VarIntCoder(), BytesCoder()]))
    )
    _BULLETIN = beam.DoFn.StateParam(ReadModifyWriteStateSpec("bulletin", BytesCoder()))
    _CLOSE = TimerSpec("close", TimeDomain.WATERMARK)
    _TIMER = beam.DoFn.TimerParam(_CLOSE)

    def __init__(
        self, spec: EvolvingSpec, folder: str, resumed: Bulletin, through: int, skew: float
    ) -> None:
        self._spec, self._folder, self._resumed, self._through = spec, folder, resumed, through
        self._skew = skew

    def process(
        self, element: Any, tallies: Any = _TALLIES, current: Any = _BULLETIN, timer: Any = _TIMER
    ) -> None:
        epoch, tally = element[1]
        # After a restart a source may replay the rounds that are already published.
        if tally and not 0 < epoch < self._resumed.epoch:
            tallies.add((epoch, tally))
        self._await(self._read(current), timer)

    @on_timer(_CLOSE)
    def close(
        self,
        now: Any = beam.DoFn.TimestampParam,
        tallies: Any = _TALLIES,
        current: Any = _BULLETIN,
        timer: Any = _TIMER,
    ) -> Iterator[Any]:
        spec, bulletin = self._spec, self._read(current)
        end = _opening(spec, bulletin.epoch + 1)
        # Bounded input, or a drained stream, moves the watermark to the end of time. That must not
        # close a round that is still open.
        if end > time.time() + self._skew:
            return
        if now >= end:  # A runner may fire an old timer again.
            total, waiting = Tally.empty(spec), list(tallies.read())
            tallies.clear()
            for epoch, stored in waiting:
                if epoch > bulletin.epoch:
                    tallies.add((epoch, stored))
                else:
                    tally = Tally.from_bytes(spec, stored)
                    total.merge(tally if epoch == bulletin.epoch else _as_late(tally))
            count(total)
            bulletin = _published(self._folder, advance(spec, bulletin, total))
            current.write(bulletin.to_bytes())
            yield bulletin.with_spec(spec)
        self._await(bulletin, timer)

    def _read(self, current: Any) -> Bulletin:
        stored = current.read()
        return Bulletin.from_bytes(stored) if stored else self._resumed

    def _await(self, bulletin: Bulletin, timer: Any) -> None:
        if bulletin.epoch <= self._through:
            timer.set(_opening(self._spec, bulletin.epoch + 1))


def _as_late(tally: Tally) -> Tally:
    late = count_only(tally.spec, "late", tally.n + tally.late)
    return (
        late
        + count_only(tally.spec, "rejected", tally.rejected)
        + count_only(tally.spec, "duplicate", tally.duplicate)
    )


def _read_bulletin(path: str) -> Bulletin:
    with storage.open_file(path) as file:
        try:
            return Bulletin.from_bytes(file.read())
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def latest_bulletin(spec: EvolvingSpec, folder: str) -> Bulletin:
    paths = storage.files_in(folder, _PREFIX)
    bulletin = _read_bulletin(paths[-1]) if paths else spec.first_bulletin()
    spec.require_own(bulletin)
    return bulletin


def _published(folder: str, bulletin: Bulletin) -> Bulletin:
    """Devices may have acted on a stored bulletin, so a retry takes it and never replaces it."""
    name = f"{_PREFIX}{bulletin.epoch:05}.json"
    storage.public_store(folder).keep(name, bulletin.to_bytes)
    return _read_bulletin(storage.join(folder, name))
