"""Exact counts of a hierarchy in a pipeline. Each distinct value is shuffled once, at any depth.

Like every summary, they go only to the release step: never to a file, a log or a metric.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import GlobalWindows

from ...hierarchies.hierarchy import Hierarchy
from ...hierarchies.lattice import Lattice, place
from ...hierarchies.methods.method import ExactMethod
from ...hierarchies.records import Counted, hashes_of
from ...hierarchies.trie import Trie, entries_of, places_among

_LEAST_FOLD = 2**18
_SAMPLE_FOR_EACH_SHARD = 32


class CountExactly(beam.PTransform):
    """Gives each window's `Lattice`, without the nodes that are too light to be selected.

    A shard is a range of sort keys, so it has the whole of every subtree but those at its two ends,
    and can prune them alone. Where the ranges are cut makes no difference to the result.
    """

    def __init__(self, method: ExactMethod, shards: int) -> None:
        super().__init__()
        self._method, self._shards = method, shards

    def expand(self, records: beam.PCollection) -> beam.PCollection:
        method = self._method
        entries = records | "Count values" >> beam.FlatMap(_entries, method.trees)
        parts = (
            entries
            | "By range" >> beam.FlatMap(_by_range, self._cuts_of(entries))
            # A combiner would hold a whole bundle's keys in memory; a shuffle can spill.
            | "Group" >> beam.GroupByKey()
            | "Prune" >> beam.Map(_pruned_part, method)
        )
        gathered = combined(parts, "Gather", beam.combiners.ToListCombineFn())
        tries = gathered | "Join" >> beam.Map(_tries, method)
        if len(method.trees) == 1:
            return tries | "Weigh" >> beam.Map(Lattice)
        # Which pair claims a record depends on the record, so they are read a second time.
        shared = beam.pvalue.AsList(tries)
        placed = records | "Place" >> beam.FlatMap(
            lambda block, found: [place(both, block) for both in found], shared
        )
        return combined(placed, "Sum pairs", _SumFn()) | "Weigh" >> beam.FlatMap(
            lambda sums, found: [Lattice(both, sums) for both in found], shared
        )

    def _cuts_of(self, entries: beam.PCollection) -> Any:
        """For each dimension, the keys at which shards begin. A stream's window is one shard."""
        # A late record could wait for ever for its window's side input, and stall the stream.
        if not entries.is_bounded:
            return {}
        size = self._shards * _SAMPLE_FOR_EACH_SHARD
        return beam.pvalue.AsDict(
            entries
            | "Sample" >> beam.Map(_sample_block, size)
            | "Join samples" >> beam.CombinePerKey(_sample, size)
            | "Cut" >> beam.Map(_cuts)
        )


def combined(collection: beam.PCollection, label: str, fn: beam.CombineFn) -> beam.PCollection:
    """Empty bounded input gives a summary too, so that it looks like input with nothing heavy."""
    unwindowed = isinstance(collection.windowing.windowfn, GlobalWindows)
    return collection | label >> beam.CombineGlobally(fn).with_defaults(unwindowed)


class _SumFn(beam.CombineFn):
    """Gives a list of `Counted` whose sum is that of its input."""

    def create_accumulator(self) -> list[Counted]:
        return []

    def add_input(self, parts: list[Counted], counted: Counted) -> list[Counted]:
        parts.append(counted)
        # Folding only when the list has doubled keeps the work linear.
        waiting = sum(len(part.counts) for part in parts[1:])
        return (
            [Counted.merged(*parts)]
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


def _packed(counted: Counted) -> bytes:
    """Sorted keys compress well, and the in-process runner keeps every shuffle in memory."""
    batch, sink = pa.record_batch(counted._asdict()), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(sink, batch.schema, options=options) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _unpacked(packed: bytes) -> Counted:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    keys, counts = pa.ipc.open_stream(packed, options=options).read_next_batch().columns
    return Counted(keys, counts.to_numpy())


def _entries(records: Any, trees: Sequence[Hierarchy]) -> Iterator[tuple[int, bytes]]:
    for dimension, (tree, nodes) in enumerate(zip(trees, records.nodes, strict=True)):
        yield dimension, _packed(entries_of(tree, nodes, records.counts))


def _sample_block(block: tuple[int, bytes], size: int) -> tuple[int, Any]:
    dimension, packed = block
    return dimension, _sample([_unpacked(packed).keys], size)


def _sample(parts: Iterable[Any], size: int) -> Any:
    """The distinct keys of least hash.

    They ignore order and bundling, so a runner that computes the cuts again gets the same ones.
    """
    keys = pc.unique(pa.concat_arrays(list(parts))).sort()
    return keys.take(np.argsort(hashes_of(keys), kind="stable")[:size])


def _cuts(sampled: tuple[int, Any]) -> tuple[int, Any]:
    dimension, sample = sampled
    step = _SAMPLE_FOR_EACH_SHARD
    return dimension, sample.sort().take(np.arange(step, len(sample), step))


def _by_range(
    block: tuple[int, bytes], cuts: Mapping[int, Any]
) -> Iterator[tuple[tuple[int, int], bytes]]:
    dimension, (keys, counts) = block[0], _unpacked(block[1])
    edges = [0, *places_among(keys, cuts.get(dimension, keys[:0])).tolist(), len(keys)]
    for shard, (start, end) in enumerate(itertools.pairwise(edges)):
        if start < end:
            yield (dimension, shard), _packed(Counted(keys[start:end], counts[start:end]))


def _pruned_part(group: Any, method: ExactMethod) -> tuple[int, bytes]:
    (dimension, _), blocks = group
    sums = _SumFn().merge_accumulators([_unpacked(block)] for block in blocks)
    trie = Trie.of(method.trees[dimension], *sums)
    return dimension, _packed(trie.pruned(method.floor, is_part=True).entries)


def _tries(parts: list[Any], method: ExactMethod) -> list[Any]:
    return [
        Trie.of(tree, *(_unpacked(part) for own, part in parts if own == dimension)).pruned(
            method.floor
        )
        for dimension, tree in enumerate(method.trees)
    ]
