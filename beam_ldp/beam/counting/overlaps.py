"""Counting each report once, in Beam's own sliding windows whose period does not divide them.

The windows' totals do not determine that count, so each also counts the reports that are in no
earlier window.
"""

from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import SlidingWindows

from ...core.reports import Reports
from ...core.roles import Summable
from ...counting.tally import Tally
from ...counting.tally_format import COUNTERS
from ...counting.window_sums import WindowSum
from ..elements import split_key, with_key
from .tally_fn import TallyFn


def overlap_unevenly(windowfn: Any) -> bool:
    return isinstance(windowfn, SlidingWindows) and windowfn.size.micros % windowfn.period.micros


def with_new_counts(
    element: Any,
    per_key: bool,
    period_micros: int,
    timestamp: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
) -> Any:
    key, part = split_key(element, per_key)
    counts, left = np.zeros(len(COUNTERS)), window.end.micros - timestamp.micros
    if left <= 1000:  # A grouping has moved it to the window's end, so its own time is lost.
        counts[:] = np.nan
    elif left <= period_micros and isinstance(part, Tally):
        counts[:] = [part.counts[name] for name in COUNTERS]
    elif left <= period_micros and isinstance(part, Reports):
        counts[:2] = len(part), part.rejected
    return with_key(key, (part, counts), per_key)


class TallyWithNewCounts(beam.combiners.TupleCombineFn):
    """Adds the pairs that `with_new_counts` makes."""

    def __init__(self, spec: Summable) -> None:
        self._tallies = TallyFn(spec)
        super().__init__(self._tallies, beam.CombineFn.from_callable(sum))

    def extract_output(self, totals: Any) -> Any:
        tally, counts = super().extract_output(totals)
        if np.isnan(counts).any():
            return tally
        return WindowSum(tally, None, dict(zip(COUNTERS, map(int, counts), strict=True)))

    def get_accumulator_coder(self) -> beam.coders.Coder:
        coders = self._tallies.get_accumulator_coder(), beam.coders.PickleCoder()
        return beam.coders.TupleCoder(coders)
