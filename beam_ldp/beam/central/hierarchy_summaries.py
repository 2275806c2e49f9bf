"""The deterministic half of a hierarchy query: blocks of records become one summary a window.

Summaries are exact, so they go only to the release step: never to a file, a log or a metric.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import (
    GlobalWindows,
    IntervalWindow,
    SlidingWindows,
    TimestampedValue,
)
from apache_beam.utils.timestamp import Timestamp

from ...core.arrays import group_positions
from ...core.entropy import Entropy
from ...hierarchies.lattice import Forest, Lattice, place
from ...hierarchies.methods.method import ExactMethod
from ...hierarchies.methods.misra_gries import MisraGries, Sketches, window_key
from ...hierarchies.query import HierarchyQuery
from ...hierarchies.records import Counted, Records, bounded, count_levels, shard_positions

DEFAULT_SHARDS, MOST_SHARDS = 16, 2**16

_LEAST_FOLD = 2**18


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
    for shard, positions in shard_positions(records.users, shards):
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
            return self._count_exactly(records, method)
        if isinstance(method, MisraGries):
            hash_key = self._query.empty_sketches(self._seed).hash_key
            keyed = records | "Hash key" >> beam.Map(_with_hash_key, hash_key)
            return _combined(keyed, "Sketch", MisraGriesFn(method))
        return _combined(
            records, "Gather", beam.combiners.ToListCombineFn()
        ) | "Sketch" >> beam.Map(_in_order, method)

    def _count_exactly(self, records: beam.PCollection, method: ExactMethod) -> beam.PCollection:
        """Counts in shards, and gathers only the nodes that could be selected."""
        heavy = (
            records
            | "Count levels" >> beam.FlatMap(_by_shard, method, self._shards)
            # A combiner would hold a whole bundle's keys in memory; a shuffle can spill.
            | "Group" >> beam.GroupByKey()
            | "Keep heavy" >> beam.Map(_heavy, method.floor)
        )
        forests = _combined(heavy, "Gather", beam.combiners.ToListCombineFn()) | "Grow" >> beam.Map(
            _forests, method
        )
        if len(method.trees) == 1:
            return forests | "Weigh" >> beam.Map(Lattice)
        # Which pair claims a record depends on the record, so they are read a second time.
        shared = beam.pvalue.AsList(forests)
        placed = records | "Place" >> beam.FlatMap(
            lambda block, found: [place(f, block) for f in found], shared
        )
        return _combined(placed, "Sum pairs", _SumFn()) | "Weigh" >> beam.FlatMap(
            lambda sums, found: [Lattice(f, sums) for f in found], shared
        )


class _SumFn(beam.CombineFn):
    """Gives a list of `Counted` whose sum is that of its input."""

    def create_accumulator(self) -> list[Counted]:
        return []

    def add_input(self, parts: list[Counted], counted: Counted) -> list[Counted]:
        parts.append(counted)
        # Folding only when the list has doubled keeps the work linear.
        waiting = sum(len(part.counts) for part in parts[1:])
        return (
            [Counted.summed(*parts)]
            if waiting > max(len(parts[0].counts), _LEAST_FOLD) or len(parts) > 256
            else parts
        )

    def merge_accumulators(self, lists: Iterable[list[Counted]]) -> list[Counted]:
        total: list[Counted] = []
        for parts in lists:
            for counted in parts:
                total = self.add_input(total, counted)
        return total

    def extract_output(self, parts: list[Counted]) -> list[Counted]:
        return parts


def _combined(collection: beam.PCollection, label: str, fn: beam.CombineFn) -> beam.PCollection:
    """Empty bounded input gives a summary too, so that it looks like input with nothing heavy."""
    unwindowed = isinstance(collection.windowing.windowfn, GlobalWindows)
    return collection | label >> beam.CombineGlobally(fn).with_defaults(unwindowed)


def _with_hash_key(
    records: Any, hash_key: bytes, window: Any = beam.DoFn.WindowParam
) -> tuple[bytes, Any]:
    if isinstance(window, IntervalWindow):
        hash_key = window_key(hash_key, f"{window.start.micros}_{window.end.micros}")
    return hash_key, records


def _in_order(blocks: list[Any], method: Any) -> Any:
    """Beam promises no order, so one is made: by time, and within a time by node."""
    return method.summarise([Records.joined(blocks).in_order()] if blocks else [])


def _by_shard(
    records: Any, method: ExactMethod, shards: int
) -> Iterator[tuple[tuple[int, int, int], Any]]:
    for dimension, (tree, nodes) in enumerate(zip(method.trees, records.nodes, strict=True)):
        for level, counted in count_levels(tree, nodes, records.counts):
            for shard, positions in shard_positions(counted.keys, shards):
                yield (dimension, level, shard), counted.take(positions)


def _heavy(group: Any, floor: int) -> tuple[int, int, Any]:
    (dimension, level, _), parts = group
    total = Counted.summed(*_SumFn().merge_accumulators([part] for part in parts))
    return dimension, level, total.above(floor)


def _forests(shards: list[Any], method: ExactMethod) -> list[Any]:
    parts: list[dict[int, list[Counted]]] = [defaultdict(list) for _ in method.trees]
    for dimension, level, counted in shards:
        parts[dimension][level].append(counted)
    return [
        Forest(tree, {level: Counted.summed(*counts) for level, counts in levels.items()})
        for tree, levels in zip(method.trees, parts, strict=True)
    ]
