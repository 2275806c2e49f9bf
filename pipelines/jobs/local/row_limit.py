"""Refuses a result of too many rows, as soon as the reports show its keys and windows."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_ldp.analysis.question import Question
from beam_ldp.beam.elements import split_key
from beam_ldp.core.errors import InputError
from beam_ldp.core.limits import MAX_RESULT_ROWS
from beam_ldp.core.times import EARLIEST
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally

from ...engines.grouping import Grouping


class LimitRows(beam.DoFn):
    """Counts the groups that one worker reads, so it stops a job before any is decoded."""

    def __init__(self, spec: Mechanism, question: Question, grouping: Grouping) -> None:
        empty = question(Tally(spec))
        rows = sum(map(len, getattr(empty, "metrics", {None: empty}).values()))
        self._rows, self._grouping = max(rows, question.top or 0), grouping
        self._groups: set[tuple[Any, int | None]] = set()

    def process(self, element: Any, stamp: Any = beam.DoFn.TimestampParam) -> None:
        key, part = split_key(element, self._grouping.per_key)
        self._groups.update((key, start) for start in self._starts(part, stamp))
        if len(self._groups) * self._rows > MAX_RESULT_ROWS:
            raise InputError(
                f"At least {len(self._groups):,} keys and windows, with {self._rows:,} values "
                f"each, pass the limit of {MAX_RESULT_ROWS:,} rows. Keep fewer values of each "
                "with --top, or use longer windows or fewer keys."
            )

    def _starts(self, part: Any, stamp: Any) -> Iterator[int | None]:
        if not (windows := self._grouping.windows):
            yield None
            return
        times = [stamp.micros // 10**6] if isinstance(part, Tally) else part.times
        distinct = pa.array([] if times is None else times, pa.int64()).unique().to_numpy()
        for epoch in np.unique(windows.epoch_of(distinct[distinct >= EARLIEST])).tolist():
            yield from windows.starts_over(epoch)
