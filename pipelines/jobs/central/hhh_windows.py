"""`hhh --window`: the heavy nodes of every window, published as one release.

The windows' draws are gathered before the journal keeps them, so it holds all of them or none. A
rerun therefore never adds windows to an earlier run's, which would need the same sample of each
user's records. A draw that the journal does not keep has been seen only by the trusted workers.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import (
    FixedWindows,
    GlobalWindows,
    SlidingWindows,
    TimestampedValue,
)

from beam_ldp.beam.central.release import PaidRelease
from beam_ldp.beam.elements import window_bounds
from beam_ldp.core.arrays import group_positions
from beam_ldp.core.central.budget import Loss
from beam_ldp.counting.windows import Windows
from beam_ldp.results.grouped_release import dump_groups
from beam_ldp.results.result import Section
from beam_ldp.storage.journal import Journal
from beam_ldp.tables.reading import TIME, Reading

ENTRY = "windows.json"


def overlap(windows: Windows) -> int:
    """The most windows that hold one record."""
    return math.ceil(windows.size / windows.every)


def window_accounting(windows: Windows, loss: Loss) -> str:
    """The privacy statement's sentence on what the windows cost together."""
    if overlap(windows) == 1:
        return f"That is for all the {windows} together, since a record is in only one."
    return (
        f"That is for each of the {windows}. A record is in at most {overlap(windows)} of them, "
        f"so it loses {loss.times(overlap(windows))} in all."
    )


def into_windows(batches: beam.PCollection, windows: Windows, reading: Reading) -> beam.PCollection:
    size, every = windows.size, windows.every
    windowfn = FixedWindows(size) if size == every else SlidingWindows(size, every)
    return (
        batches
        | "Stamp" >> beam.FlatMap(_by_epoch, windows, reading)
        | "Windows" >> beam.WindowInto(windowfn)
    )


def _by_epoch(batch: pa.RecordBatch, windows: Windows, reading: Reading) -> Iterator[Any]:
    timed = batch.filter(batch[TIME].is_valid())
    if len(timed) < len(batch) and reading.attended:
        reading.note("some rows have no time, so they are in no window and were left out.")
    if len(timed):
        seconds = np.asarray(timed[TIME].cast(pa.int64()))
        for epoch, positions in group_positions(windows.epoch_of(seconds)):
            yield TimestampedValue(timed.take(positions), int(epoch))


class ReleaseOfAllWindows(PaidRelease):
    """Keeps the draws of all the windows as the journal's one `ENTRY`."""

    def publish(
        self, summaries: beam.PCollection, draw: Callable[..., Any], load: Any
    ) -> beam.PCollection:
        return (
            summaries
            | "Draw" >> beam.FlatMap(_draw_window, draw, self.accounting)
            | "Leave windows" >> beam.WindowInto(GlobalWindows())
            | "Gather" >> beam.combiners.ToList()
            | "Release" >> beam.Map(_keep, self.journal)
        )


def _draw_window(
    summary: Any, draw: Callable[..., Any], accounting: str, window: Any = beam.DoFn.WindowParam
) -> Iterator[Any]:
    result = draw(summary, f"{window.start.micros}_{window.end.micros}", accounting)
    # A window without records gives nothing, so one with nothing to show must give nothing too.
    if len(result):
        labels = Section(result, window=window_bounds(window)).labels
        yield window.start.micros, (labels, result.to_json())


def _keep(drawn: list[Any], journal: Journal) -> None:
    by_start = dict(drawn)
    journal.draw(ENTRY, lambda: dump_groups(by_start[start] for start in sorted(by_start)))
