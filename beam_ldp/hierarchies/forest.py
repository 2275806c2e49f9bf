"""The few nodes that a method has picked, with their ancestors, and which contains which."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Cells, Ints, group_positions
from .hierarchy import Hierarchy, Nodes
from .records import Counted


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

    def numbers(self, nodes: Nodes) -> Ints:
        found = np.empty(len(nodes.keys), np.intp)
        for level, positions in group_positions(nodes.levels):
            found[positions] = self._find(nodes.keys.take(positions), level)
        return found

    def label(self, node: int) -> str:
        level = int(self.levels[node])
        return self.tree.label_of_key(self._keys[level][node - self._edges[level]].as_py(), level)

    def _find(self, keys: pa.Array, level: int) -> Ints:
        positions = _positions(keys, self._keys[level])
        return np.where(positions < 0, -1, self._edges[level] + positions)


class Selection(NamedTuple):
    """A column of `nodes` for each selected node, with a row for each dimension's forest."""

    forests: Sequence[Forest]
    nodes: Ints
    residuals: Cells

    @classmethod
    def of(
        cls, trees: Sequence[Hierarchy], nodes: Sequence[Nodes], residuals: Cells
    ) -> "Selection":
        forests = []
        for tree, (keys, levels) in zip(trees, nodes, strict=True):
            counted = Counted(keys, np.zeros_like(residuals))
            by_level = {level: counted.take(some) for level, some in group_positions(levels)}
            forests.append(Forest(tree, by_level))
        return cls(forests, np.array(list(map(Forest.numbers, forests, nodes))), residuals)


def deepest_first(trees: Sequence[Hierarchy]) -> list[tuple[int, ...]]:
    """Every level, or every pair of levels."""
    every = itertools.product(*(range(tree.depth + 1) for tree in trees))
    return sorted(every, key=lambda levels: (sum(levels), levels), reverse=True)


def containments(forests: Sequence[Forest], nodes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Pairs (inner, outer) of positions in `nodes`, where outer is above inner. Nearest first."""
    cells = _cells_of(forests, nodes)
    for levels in deepest_first([forest.tree for forest in forests]):
        tables = map(Forest.ancestors, forests, levels)
        above = np.array([table[own] for table, own in zip(tables, nodes, strict=True)])
        outer = _positions(_cells_of(forests, above), cells)
        inner = np.flatnonzero((outer >= 0) & (outer != np.arange(len(outer))))
        yield inner, outer[inner]


def _cells_of(forests: Sequence[Forest], nodes: Ints) -> pa.Array:
    """One number for each node or pair of nodes."""
    shape = [max(len(forest), 1) for forest in forests]
    cells = np.ravel_multi_index(tuple(nodes), shape, mode="clip")
    return pa.array(np.where((nodes >= 0).all(axis=0), cells, -1))


def _positions(keys: pa.Array, among: pa.Array) -> Ints:
    return pc.index_in(keys, among).fill_null(-1).to_numpy().astype(np.intp)
