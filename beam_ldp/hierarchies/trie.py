"""Exact counts of a whole tree, in memory that follows its distinct values and not its depth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Cells, Ints, slices
from .hierarchy import Hierarchy, Nodes
from .records import Counted

# Splitting a key into its names takes memory for each name.
_KEYS_AT_ONCE = 2**14


class Layer(NamedTuple):
    """The non-empty nodes of one level, numbered in the order of their keys.

    Attributes:
        firsts: for each node, the first entry at or under it.
        owners: for each entry, the node at or above it; -1 for an entry nearer the root.
    """

    firsts: Ints
    owners: Ints


class Trie:
    """Only the nodes at which records start, its *entries*, in the order of their sort keys.

    A node's subtree is a run of entries. Each entry notes how many levels it shares with the one
    before it, which marks the runs of every level, so no ancestor needs to be stored.
    """

    def __init__(self, tree: Hierarchy, entries: Counted) -> None:
        """`entries` has distinct sort keys in rising order, and no count of 0."""
        self.tree, self.entries = tree, entries
        keys = entries.keys
        self._levels = tree.levels_of(keys).astype(np.int16)
        self._shared = np.full(len(keys), -1, np.int16)
        self._shared[1:] = self._shared_levels(keys[:-1], keys[1:])

    @classmethod
    def of(cls, tree: Hierarchy, *parts: Counted) -> "Trie":
        """From counts by sort key, in any order."""
        return cls(tree, Counted.merged(entries_of(tree, tree.locate([]), _NO_COUNTS), *parts))

    def __len__(self) -> int:
        return len(self._levels)

    def width(self, level: int) -> int:
        """How many nodes of that level hold records."""
        return int(np.count_nonzero((self._shared < level) & (self._levels >= level)))

    def layer(self, level: int) -> Layer:
        is_under = self._levels >= level
        is_first = (self._shared < level) & is_under
        firsts, numbers = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        # Sort keys and keys can disagree only on the order of siblings, such as a and ab.
        has_sibling = self._shared[firsts] == level - 1
        has_sibling[:-1] |= has_sibling[1:]
        siblings = np.flatnonzero(has_sibling)
        moved = siblings[pc.sort_indices(self.nodes(firsts[siblings], level).keys).to_numpy()]
        if not np.array_equal(moved, siblings):
            renumbered = np.arange(len(firsts))
            firsts[siblings], renumbered[moved] = firsts[moved], siblings
            numbers = renumbered[numbers]
        numbers[~is_under] = -1
        return Layer(firsts, numbers)

    def nodes(self, entries: Ints, levels: Ints | int) -> Nodes:
        """The ancestors of those entries, at those levels."""
        each = np.full(len(entries), levels, np.uint8)
        return self._in_pieces(lambda some: self.entries.keys.take(entries[some]), each)

    def pruned(self, floor: int, is_part: bool = False) -> "Trie":
        """Moves each record up to the nearest node that has over `floor`, or drops it if none has.

        Those nodes keep their counts. If this `is_part` of a trie, a run of its entries, then the
        nodes above the first and last entries may have more records elsewhere, so they stay too.
        """
        if not floor or not len(self):
            return self
        reach = np.full(len(self), -1, np.int16)
        for level in range(self.tree.depth + 1):
            starts = np.flatnonzero(self._shared < level)
            stays = np.add.reduceat(self.entries.counts, starts) > floor
            stays[[0, -1]] |= is_part
            stays &= self._levels[starts] >= level
            if not stays.any():
                break
            reach += stays.repeat(np.diff(starts, append=len(self)))
        if reach[0] < 0:
            return Trie.of(self.tree)
        # Neighbours that reach the same node need its key only once.
        starts = np.flatnonzero((self._shared < reach) | (np.diff(reach, prepend=-1) != 0))
        keys = self.tree.sort_keys(self.nodes(starts, reach[starts]))
        return Trie.of(self.tree, Counted(keys, np.add.reduceat(self.entries.counts, starts)))

    def holders(self, nodes: Nodes) -> Ints:
        """The entry to which `pruned` moved each of these, which are among its records' nodes."""
        keys, own = self.tree.sort_keys(nodes), self.entries.keys
        after = places_among(own, keys)
        neighbours = (own.take(np.clip(after - step, 0, len(own) - 1)) for step in (0, 1))
        levels = np.maximum(*(self._shared_levels(keys, other) for other in neighbours))
        return places_among(own, self.tree.sort_keys(self._in_pieces(keys.__getitem__, levels)))

    def _shared_levels(self, one: pa.Array, other: pa.Array) -> Ints:
        shared = np.empty(len(one), np.uint8)
        for some in slices(len(one), _KEYS_AT_ONCE):
            shared[some] = self.tree.shared_levels(one[some], other[some])
        return shared

    def _in_pieces(self, keys_at: Callable[[slice], pa.Array], levels: Ints) -> Nodes:
        pieces = slices(max(len(levels), 1), _KEYS_AT_ONCE)
        keys = [self.tree.ancestor_keys(keys_at(some), levels[some]) for some in pieces]
        return Nodes(pa.concat_arrays(keys), levels)


_NO_COUNTS = np.empty(0, np.int64)


def entries_of(tree: Hierarchy, nodes: Nodes, counts: Cells) -> Counted:
    """The records that start at each node, by rising sort key."""
    return Counted.summed(Counted(tree.sort_keys(nodes), counts)).in_order()


def places_among(rising: pa.Array, keys: pa.Array) -> Ints:
    """How many of `rising` are less than each key: `np.searchsorted`, for bytes too."""
    if pa.types.is_integer(keys.type):
        return np.searchsorted(rising.to_numpy(), keys.to_numpy())
    places = np.zeros(len(keys), np.intp)
    for bit in reversed(range(len(rising).bit_length())):
        tried = np.minimum(places + 2**bit, len(rising))
        is_less = pc.less(rising.take(tried - 1), keys).to_numpy(zero_copy_only=False)
        places = np.where(is_less, tried, places)
    return places
