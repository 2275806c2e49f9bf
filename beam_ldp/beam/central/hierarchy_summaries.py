"""The deterministic half of a hierarchy query: blocks of records become one summary a window.

Summaries are exact, so they go only to the release step: never to a file, a log or a metric.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import (
    GlobalWindows,
    IntervalWindow,
    SlidingWindows,
    TimestampedValue,
)
from apache_beam.utils.timestamp import Timestamp

from ...core.arrays import group_positions
from ...core.entropy import Entropy
from ...hierarchies.methods.method import ExactMethod
from ...hierarchies.methods.misra_gries import MisraGries, Sketches, window_key
from ...hierarchies.query import HierarchyQuery
from ...hierarchies.records import Records, bounded, hashes_of
from .hierarchy_counts import CountExactly, combined

DEFAULT_SHARDS, MOST_SHARDS = 16, 2**16


class BoundContributions(beam.PTransform):
    """Keeps at most `most` records of each user, over all windows together."""

    def __init__(self, most: int, seed: int | None, shards: int) -> None:
        super().__init__()
        self._most, self._shards = most, shards
        # Drawn once, so that a retry keeps the same sample: two samples would double the bound.
        self._secret = Entropy(seed, "bounding").uniform("u1", 32).tobytes().hex()

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        windowfn = records.windowing.windowfn
        if isinstance(windowfn, SlidingWindows):
            records |= "Once each" >> beam.Filter(_is_in_latest_window, windowfn.period.micros)
        kept = (
            records
            | "Leave windows" >> beam.WindowInto(GlobalWindows())
            | "By user" >> beam.FlatMap(_by_user, self._shards)
            | "Group" >> beam.GroupByKey()
            | "Sample" >> beam.Map(_sample, self._most, self._secret)
        )
        if isinstance(windowfn, GlobalWindows):
            return kept
        return (
            kept
            | "Restamp" >> beam.FlatMap(_restamp)
            | "Rejoin windows" >> beam.WindowInto(windowfn)
        )


def _is_in_latest_window(
    records: Any,
    period: int,
    timestamp: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
) -> bool:
    return timestamp.micros < window.start.micros + period


def _by_user(records: Any, shards: int) -> Iterator[tuple[int, Any]]:
    for shard, positions in group_positions((hashes_of(records.users) % shards).astype(np.uint16)):
        yield shard, records.take(positions)


def _sample(group: tuple[int, Iterable[Any]], most: int, secret: str) -> Any:
    shard, blocks = group
    return bounded(Records.joined(blocks), most, Entropy(shard, secret))


def _restamp(records: Any) -> Iterator[Any]:
    for micros, positions in group_positions(records.times):
        yield TimestampedValue(records.take(positions), Timestamp(micros=micros))


class MisraGriesFn(beam.CombineFn):
    """A Misra-Gries sketch and a Count-Min table for each level. Its size ignores the input's.

    A combiner cannot see its window, so each block of records comes with its window's hash key.
    """

    def __init__(self, method: MisraGries) -> None:
        self._method = method

    def create_accumulator(self) -> Sketches:
        return Sketches(b"", 0, {}, {})

    def add_input(self, sketches: Sketches, keyed: tuple[bytes, Any]) -> Sketches:
        sketches.hash_key, records = keyed
        self._method.add(sketches, records)
        return sketches

    def merge_accumulators(self, parts: Iterable[Sketches]) -> Sketches:
        total = self.create_accumulator()
        for sketches in parts:
            self._method.merge(total, sketches)
        return total

    def extract_output(self, sketches: Sketches) -> Sketches:
        return sketches


class Summarise(beam.PTransform):
    def __init__(self, query: HierarchyQuery, seed: int | None, shards: int) -> None:
        super().__init__()
        self._query, self._seed, self._shards = query, seed, shards

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        method = self._query.algorithm
        if isinstance(method, ExactMethod):
            return records | CountExactly(method, self._shards)
        if isinstance(method, MisraGries):
            hash_key = self._query.empty_sketches(self._seed).hash_key
            keyed = records | "Hash key" >> beam.Map(_with_hash_key, hash_key)
            return combined(keyed, "Sketch", MisraGriesFn(method))
        return combined(records, "Gather", beam.combiners.ToListCombineFn()) | "Sketch" >> beam.Map(
            _in_order, method
        )


def _with_hash_key(
    records: Any, hash_key: bytes, window: Any = beam.DoFn.WindowParam
) -> tuple[bytes, Any]:
    if isinstance(window, IntervalWindow):
        hash_key = window_key(hash_key, f"{window.start.micros}_{window.end.micros}")
    return hash_key, records


def _in_order(blocks: list[Any], method: Any) -> Any:
    """Beam promises no order, so one is made: by time, and within a time by node."""
    return method.summarise([Records.joined(blocks).in_order()] if blocks else [])
