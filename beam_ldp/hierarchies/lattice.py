"""The part of one or two hierarchies that fits in memory, and the bottom-up sweep over it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Bools, Cells, Ints
from .hierarchy import Hierarchy, Nodes
from .records import Counted, Records


class Forest:
    """Some nodes and all their ancestors, numbered by level and then by key. -1 is no node.

    Attributes:
        counts: each node's given count, or 0 if it is here only as an ancestor.
        given: whether it was given.
    """

    def __init__(self, tree: Hierarchy, by_level: Mapping[int, Counted]) -> None:
        self.tree = tree
        none = Counted(tree.locate([]).keys, np.empty(0, np.int64))
        layers, given, parent_keys, risen = [], [], [], none
        for level in range(tree.depth, -1, -1):
            own = by_level.get(level, none)
            layers.append(Counted.summed(own, risen).in_order())
            given.append(_positions(layers[-1].keys, own.keys) >= 0)
            if level:
                parent_keys.append(tree.parent_keys(layers[-1].keys, level))
                risen = Counted(parent_keys[-1], np.zeros(len(parent_keys[-1]), np.int64))
        self._keys = [layer.keys for layer in layers[::-1]]
        self._edges = np.cumsum([0, *map(len, self._keys)])
        self.counts = np.concatenate([layer.counts for layer in layers[::-1]])
        self.given = np.concatenate(given[::-1])
        self.levels = np.arange(tree.depth + 1).repeat(np.diff(self._edges))
        found = (self._find(keys, level) for level, keys in enumerate(parent_keys[::-1]))
        self.parents = np.concatenate([np.full(self._edges[1], -1), *found])

    def __len__(self) -> int:
        return len(self.counts)

    def at(self, level: int) -> slice:
        return slice(self._edges[level], self._edges[level + 1])

    def ancestors(self, level: int) -> Ints:
        """Each node's ancestor at `level`, or itself; -1 for a node above that level."""
        ancestors = np.where(self.levels == level, np.arange(len(self)), -1)
        for deeper in map(self.at, range(level + 1, self.tree.depth + 1)):
            ancestors[deeper] = ancestors[self.parents[deeper]]
        return ancestors

    def nearest(self, nodes: Nodes) -> Ints:
        """The deepest node of this forest at or above each of `nodes`."""
        found = np.full(len(nodes.keys), -1)
        waiting, keys = np.empty(0, np.intp), nodes.keys[:0]
        for level in range(self.tree.depth, -1, -1):
            starting = np.flatnonzero(nodes.levels == level)
            waiting = np.concatenate([waiting, starting])
            keys = pa.concat_arrays([keys, nodes.keys.take(starting)])
            found[waiting] = self._find(keys, level)
            missing = np.flatnonzero(found[waiting] < 0)
            if level:
                waiting, keys = waiting[missing], self.tree.parent_keys(keys.take(missing), level)
        return found

    def label(self, node: int) -> str:
        level = int(self.levels[node])
        return self.tree.label_of_key(self._keys[level][node - self._edges[level]].as_py(), level)

    def _find(self, keys: pa.Array, level: int) -> Ints:
        positions = _positions(keys, self._keys[level])
        return np.where(positions < 0, -1, self._edges[level] + positions)


class Selection(NamedTuple):
    """A column of `nodes` for each selected node, with a row for each dimension."""

    nodes: Ints
    residuals: Cells


class Lattice:
    """Weights at nodes of one forest, or at pairs of nodes of two. A cell numbers such a pair."""

    def __init__(self, forests: Sequence[Forest], placed: Iterable[Counted] = ()) -> None:
        """With two forests, `placed` is what `place` made of every record."""
        self.forests = forests
        if len(forests) == 1:
            (forest,) = forests
            self._cells, self._weights = np.arange(len(forest)), forest.counts.copy()
            np.subtract.at(self._weights, forest.parents[1:], forest.counts[1:])
        else:
            none = np.empty(0, np.int64)
            keys, self._weights = Counted.summed(Counted(pa.array(none), none), *placed)
            self._cells = keys.to_numpy()

    def sweep(self, choose: Callable[[Cells], Bools]) -> Selection:
        """Offers `choose` the residuals of each level's non-empty nodes, most specific first.

        A chosen node claims its records, so a record meets at most one test on each level and
        none after its node is chosen. The order of levels and of nodes is public.
        """
        nodes = _nodes_of(self.forests, self._cells[self._weights > 0])
        weights, chosen, residuals = self._weights[self._weights > 0], [], []
        for ancestors in _ancestor_cells(self.forests):
            cells = ancestors(nodes)
            under = np.flatnonzero(cells >= 0)
            offered, owners = np.unique(cells[under], return_inverse=True)
            sums = np.zeros(len(offered), np.int64)
            np.add.at(sums, owners, weights[under])
            picks = choose(sums)
            chosen.append(offered[picks])
            residuals.append(sums[picks])
            claimed = under[picks[owners]]
            nodes, weights = np.delete(nodes, claimed, axis=1), np.delete(weights, claimed)
        return Selection(_nodes_of(self.forests, np.concatenate(chosen)), np.concatenate(residuals))


def place(forests: Sequence[Forest], records: Records) -> Counted:
    """Moves records up to the forests' nodes, whose counts stay the same, and sums by cell."""
    cells = _cells_of(forests, np.array(list(map(Forest.nearest, forests, records.nodes))))
    return Counted.summed(Counted(pa.array(cells), records.counts).take(np.flatnonzero(cells >= 0)))


def containments(forests: Sequence[Forest], nodes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Pairs (inner, outer) of positions in `nodes`, where outer is above inner. Nearest first."""
    cells = pa.array(_cells_of(forests, nodes))
    for ancestors in _ancestor_cells(forests):
        outer = _positions(pa.array(ancestors(nodes)), cells)
        inner = np.flatnonzero((outer >= 0) & (outer != np.arange(len(outer))))
        yield inner, outer[inner]


def _ancestor_cells(forests: Sequence[Forest]) -> Iterator[Callable[[Ints], Ints]]:
    """For each level or pair of levels, deepest first: maps nodes to their ancestors' cells."""
    every = itertools.product(*(range(forest.tree.depth + 1) for forest in forests))
    for levels in sorted(every, key=lambda levels: (sum(levels), levels), reverse=True):
        tables = [forest.ancestors(level) for forest, level in zip(forests, levels, strict=True)]

        def ancestors(nodes: Ints, tables: list[Ints] = tables) -> Ints:
            above = [table[own] for table, own in zip(tables, nodes, strict=True)]
            return _cells_of(forests, np.array(above))

        yield ancestors


def _cells_of(forests: Sequence[Forest], nodes: Ints) -> Ints:
    cells = np.ravel_multi_index(tuple(nodes), _shape(forests), mode="clip")
    return np.where((nodes >= 0).all(axis=0), cells, -1)


def _nodes_of(forests: Sequence[Forest], cells: Ints) -> Ints:
    return np.array(np.unravel_index(cells, _shape(forests)))


def _shape(forests: Sequence[Forest]) -> list[int]:
    return [max(len(forest), 1) for forest in forests]


def _positions(keys: pa.Array, among: pa.Array) -> Ints:
    return pc.index_in(keys, among).fill_null(-1).to_numpy().astype(np.intp)
