"""Exact counts: that tries agree with counting every node, and that depth takes no memory."""

import random
import tracemalloc
from fractions import Fraction

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest

from beam_ldp.beam.central.hierarchy_counts import CountExactly
from beam_ldp.core.central.noise import Noise
from beam_ldp.hierarchies.query import METHODS
from beam_ldp.hierarchies.records import Counted, count_levels
from beam_ldp.hierarchies.trie import Trie
from tests.support.hierarchies import query
from tests.support.in_process import pipeline

TREES = ["ipv4", "ipv4-bits", "path:5"]


def tangled(hierarchy, count, seed=0):
    """Values that repeat, start at inner nodes, and have names that begin other names."""
    pick = random.Random(seed).choice
    if hierarchy.startswith("path"):
        names = ["a", "ab", "abc", "b", "é"]
        return ["/".join(pick(names) for _ in range(pick(range(7)))) for _ in range(count)]
    lengths = ["", "", "", "", "/27", "/16", "/9", "/0"]
    return [
        f"{pick([0, 10, 255])}.{pick(range(3))}.0.{pick(range(99))}{pick(lengths)}"
        for _ in range(count)
    ]


@pytest.mark.parametrize("hierarchy", TREES)
@pytest.mark.parametrize("floor", [0, 1, 7, 200, 999, 1000])
def test_a_pruned_trie_has_every_node_over_the_floor_in_the_order_of_keys(hierarchy, floor):
    asked = query(hierarchy)
    records, (tree,) = asked.records_of(tangled(hierarchy, 1000), None, None), asked.trees
    (nodes,) = records.nodes
    trie = Trie.of(tree, Counted(tree.sort_keys(nodes), records.counts)).pruned(floor)
    for level, counted in count_levels(tree, nodes, records.counts):
        keys, counts = counted.above(floor).in_order()
        firsts, owners = trie.layer(level)
        assert trie.width(level) == len(keys)
        assert trie.nodes(firsts, level).keys == keys
        assert np.array_equal(np.bincount(owners + 1, trie.entries.counts)[1:], counts)
    if len(trie):
        assert np.array_equal(np.bincount(trie.holders(nodes)), trie.entries.counts)


@pytest.mark.parametrize(
    ("hierarchy", "method", "shards"),
    [
        ("ipv4-bits", "offline", 7),
        ("path:5", "offline", 1),
        ("path:5", "offline", 1000),
        ("path:5", "laplace", 7),
        (("ipv4", "path:5"), "offline", 7),
        (("path:5", "ipv4"), "tree-counting", 7),
    ],
)
def test_shards_and_blocks_do_not_change_a_release(hierarchy, method, shards, collect):
    asked = query(hierarchy, 30, method=method, epsilon=8, delta=0.01)
    values = (
        tangled(hierarchy, 4000)
        if isinstance(hierarchy, str)
        else list(zip(*map(tangled, hierarchy, [4000] * 2, [1, 2]), strict=True))
    )
    blocks = [asked.records_of(values[at : at + 900], None, None) for at in range(0, 4900, 900)]
    with pipeline() as p:
        counting = CountExactly(asked.algorithm, shards)
        lattices = collect(p | beam.Create(blocks) | counting)
    ((lattice, _),) = lattices()
    whole = asked.summarise(asked.records_of(values, None, None), 1)
    assert [t.entries.keys for t in lattice.tries] == [t.entries.keys for t in whole.tries]
    sharded, expected = (asked.draw(summary, 1, "", "") for summary in (lattice, whole))
    assert len(expected) > 10
    assert sharded.to_json() == expected.to_json()


def addresses(count):
    return np.random.default_rng(0).integers(0, 2**32, count)


def test_shards_of_one_crowded_subtree_are_even_and_hold_each_value_once(monkeypatch):
    asked, values = query("ipv4-bits"), np.unique(addresses(50_000) >> 12)
    blocks = [asked.records_of(part, None, None) for part in np.array_split(values, 3)]
    shards, pruned = [], Trie.pruned

    def watched(trie, floor, is_part=False):
        if is_part:
            shards.append(len(trie))
        return pruned(trie, floor, is_part)

    monkeypatch.setattr(Trie, "pruned", watched)
    with pipeline() as p:
        _ = p | beam.Create(blocks) | CountExactly(asked.algorithm, 8)
    assert (len(shards), sum(shards)) == (8, len(values))
    assert max(shards) < 2 * len(values) / 8


def peak_bytes(asked, values):
    """NumPy's peak and Arrow's, added."""
    usual = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(usual)
    _POOLS.append(pool)
    pa.set_memory_pool(pool)
    tracemalloc.start()
    try:
        asked.release(values, seed=1)
        return tracemalloc.get_traced_memory()[1] + pool.max_memory()
    finally:
        tracemalloc.stop()
        pa.set_memory_pool(usual)


_POOLS = []  # A pool must outlive every buffer that came from it.


@pytest.mark.parametrize(
    ("method", "dimensions"), [*((method, 1) for method in METHODS), ("tree-counting", 2)]
)
def test_eight_times_the_depth_takes_little_more_memory(method, dimensions):
    more = {"counters": 8} if METHODS[method].size_name == "counters" else {}
    values = addresses(50_000)
    if dimensions == 2:
        values = [(value, 0) for value in values.tolist()]
    shallow, deep = (
        query([name, "ipv4:1"][:dimensions], 30_000, method=method, **more)
        for name in ("ipv4", "ipv4-bits")
    )
    for asked in shallow, deep:  # Imports and compiling take memory once.
        asked.release(values[:10], seed=1)
    assert peak_bytes(deep, values) < 1.5 * peak_bytes(shallow, values)


def test_offline_at_its_least_threshold_keeps_only_the_distinct_values():
    least = query("ipv4-bits").algorithm.least_threshold
    asked, values = query("ipv4-bits", least), addresses(5000)
    (trie,) = asked.summarise(asked.records_of(values, None, None), 1).tries
    assert len(trie) == len(set(values))


@pytest.mark.parametrize("scale", [Fraction(1, 2), Fraction(33)])
def test_noise_in_parts_is_the_noise_of_the_whole(scale):
    parts = list(Noise(1).laplace_in_parts(scale, [1, 0, 700, 30]))
    assert list(map(len, parts)) == [1, 0, 700, 30]
    assert np.array_equal(np.concatenate(parts), Noise(1).laplace(scale, 731))


def test_secure_noise_reaches_the_end_of_a_large_part():
    """Each draw is 0 with a chance under 1e-9."""
    (_, draws) = Noise().laplace_in_parts(Fraction(10**9), [1, 2**16 + 50])
    assert np.count_nonzero(draws == 0) < 5


def test_columns_in_a_batch_start_where_their_tuples_do():
    rows = [("a", "x", 1), ("a", None, 2), (" a", "x", 1), ("", "x", 1), ("b", "x", None)] * 2
    (tree,) = query("columns:a,b,c").trees
    batch = pa.StructArray.from_arrays(list(map(pa.array, zip(*rows, strict=True))), tree.names)
    assert tree.locate(batch).keys == tree.locate(rows).keys
    assert tree.locate(batch).levels.tolist() == [3, 1, 3, 0, 2] * 2
