"""Refuses a result of too many rows, as soon as the reports show its keys and windows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import apache_beam as beam
import numpy as np

from beam_ldp.analysis.question import Question
from beam_ldp.beam.elements import split_key
from beam_ldp.collection.spec import DEFAULT_TOP
from beam_ldp.core.arrays import distinct
from beam_ldp.core.errors import InputError
from beam_ldp.core.limits import MAX_RESULT_ROWS
from beam_ldp.core.times import EARLIEST
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally

from .grouping import Grouping

# Each is a key, and the start of a window. Either may be None.
Groups = set[tuple[str | None, int | None]]


@dataclass(frozen=True)
class RowLimit:
    """Workers check the groups that they read, and then the job checks them all together."""

    grouping: Grouping
    rows_of_a_group: int
    most_rows: int

    @classmethod
    def of(cls, spec: Mechanism, question: Question, grouping: Grouping) -> Self | None:
        """None if there is only one group, which the limits on a spec keep small enough."""
        if not (grouping.per_key or grouping.windows):
            return None
        empty = question(Tally(spec))
        # A search of no reports finds nothing, so it is given all the rows that it could fill.
        most_found = min(question.top or DEFAULT_TOP, question.kept or MAX_RESULT_ROWS)
        results = getattr(empty, "metrics", {None: empty}).values()
        rows = sum(most_found if result.searched else len(result) for result in results)
        return cls(grouping, rows, MAX_RESULT_ROWS)

    def groups_of(self, places: Iterable[KeyEpoch]) -> Groups:
        if not (windows := self.grouping.windows):
            return {(key, None) for key, _ in places}
        timed = ((key, epoch) for key, epoch in places if epoch is not None)
        return {(key, start) for key, epoch in timed for start in windows.starts_over(epoch)}

    def admit(self, groups: Groups, more: Groups) -> Groups:
        """Adds to `groups` in place."""
        groups |= more
        if len(groups) * self.rows_of_a_group > self.most_rows:
            raise InputError(
                f"At least {len(groups):,} keys and windows, with {self.rows_of_a_group:,} values "
                f"each, pass the limit of {self.most_rows:,} rows. Keep fewer values of each "
                "with --top, or use longer windows or fewer keys."
            )
        return groups


class LimitRows(beam.PTransform):
    """Gives the number of groups in the whole job, for which decoding must wait, or fails."""

    def __init__(self, limit: RowLimit) -> None:
        super().__init__()
        self._limit = limit

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        groups = reports | "Groups" >> beam.ParDo(_NewGroups(self._limit))
        return groups | "Admit" >> beam.CombineGlobally(_AdmitFn(self._limit)).without_defaults()


class _NewGroups(beam.DoFn):
    """Gives each group about once in a bundle, though every block may have reports in all."""

    def __init__(self, limit: RowLimit) -> None:
        self._limit = limit

    def start_bundle(self) -> None:
        self._seen: defaultdict[Any, set[int | None]] = defaultdict(set)

    def process(self, element: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, part = split_key(element, self._limit.grouping.per_key)
        epochs: set[int | None] = {None}
        if windows := self._limit.grouping.windows:
            stamped = np.array([stamp.micros // 10**6])
            times = stamped if isinstance(part, Tally) else part.times
            times = stamped[:0] if times is None else distinct(times)
            epochs = set(distinct(windows.epoch_of(times[times >= EARLIEST])).tolist())
        if new := epochs - self._seen[key]:
            self._seen[key] |= new
            yield self._limit.groups_of(KeyEpoch(key, epoch) for epoch in new)


class _AdmitFn(beam.CombineFn):
    """Runners add a worker's own groups while it reads, so a job far over the limit ends early."""

    def __init__(self, limit: RowLimit) -> None:
        self._limit = limit

    def create_accumulator(self) -> Any:
        return set()

    def add_input(self, groups: Any, more: Any) -> Any:
        return self._limit.admit(groups, more)

    def merge_accumulators(self, parts: Iterable[Any]) -> Any:
        return reduce(self._limit.admit, parts, self.create_accumulator())

    def extract_output(self, groups: Any) -> int:
        return len(groups)
