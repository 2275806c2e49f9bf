"""Blocks of private records, and their exact counts by node. None may be shown or stored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Cells, Ints
from ..core.central.sampling import sample_by_user
from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.hashing import hash_strings, splitmix64
from ..core.limits import MAX_USERS_PER_TABLE
from ..core.values import distinct_ids
from .hierarchy import Hierarchy, Nodes


@dataclass(frozen=True, repr=False)
class Records:
    """counts[i] records start at one node in each dimension. No count is 0."""

    nodes: tuple[Nodes, ...]
    counts: Cells
    users: pa.Array
    times: Cells

    @classmethod
    def of(
        cls,
        hierarchies: Sequence[Hierarchy],
        columns: Sequence[Iterable[Any]],
        counts: Any = None,
        users: Any = None,
        time: int = 0,
    ) -> "Records":
        nodes = tuple(
            tree.locate(column) for tree, column in zip(hierarchies, columns, strict=True)
        )
        size = len(nodes[0].keys)
        weights = np.ones(size, np.int64) if counts is None else _checked_counts(counts)
        owners = pa.nulls(size)
        if users is not None:  # Missing users are one user: that can only add privacy.
            names, codes = distinct_ids(users, "users")
            owners = pa.array(names, pa.large_binary()).take(codes)
        if len(weights) != size or len(owners) != size:
            raise InputError("There must be one count and one user for each value.")
        records = cls(nodes, weights, owners, np.full(size, time))
        return records if weights.all() else records.take(np.flatnonzero(weights))

    @classmethod
    def joined(cls, parts: Iterable["Records"]) -> "Records":
        blocks = list(parts)
        nodes = tuple(map(Nodes.joined, zip(*(block.nodes for block in blocks), strict=True)))
        return cls(
            nodes,
            np.concatenate([block.counts for block in blocks]),
            pa.concat_arrays([block.users for block in blocks]),
            np.concatenate([block.times for block in blocks]),
        )

    def take(self, positions: Ints) -> "Records":
        nodes = tuple(nodes.take(positions) for nodes in self.nodes)
        return Records(
            nodes, self.counts[positions], self.users.take(positions), self.times[positions]
        )

    def in_order(self, by_user: bool = False) -> "Records":
        """By time and then by node: an order that one more record does not disturb."""
        columns = [self.times, *(part for nodes in self.nodes for part in nodes), self.counts]
        if by_user:
            columns.insert(0, self.users)
        table = pa.table({str(number): column for number, column in enumerate(columns)})
        order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
        return self.take(order.to_numpy())


def bounded(records: Records, most: int, entropy: Entropy) -> Records:
    """A uniform sample of at most `most` records from each user, who must be wholly in `records`.

    Which are kept depends on that user's records and on fresh randomness alone, so one user more
    or less changes the result by at most `most` records.
    """
    records = records.in_order(by_user=True)  # Also makes a seeded run independent of bundling.
    users = records.users.dictionary_encode().indices.to_numpy()
    kept, counts = sample_by_user(users, records.counts, most, entropy)
    return replace(records.take(kept), counts=counts)


class Counted(NamedTuple):
    """Keys, and a number of records for each."""

    keys: pa.Array
    counts: Cells

    @classmethod
    def summed(cls, *parts: "Counted") -> "Counted":
        numbered = pa.concat_arrays([part.keys for part in parts]).dictionary_encode()
        counts = np.zeros(len(numbered.dictionary), np.int64)
        np.add.at(
            counts, numbered.indices.to_numpy(), np.concatenate([part.counts for part in parts])
        )
        return cls(numbered.dictionary, counts)

    @classmethod
    def merged(cls, *parts: "Counted") -> "Counted":
        """Like `summed(...).in_order()`, in far less memory if most keys are distinct."""
        keys, counts = cls(
            pa.concat_arrays([part.keys for part in parts]),
            np.concatenate([part.counts for part in parts]),
        ).in_order()
        is_first = np.ones(len(keys), bool)
        is_first[1:] = pc.not_equal(keys[1:], keys[:-1]).to_numpy(zero_copy_only=False)
        if is_first.all():
            return cls(keys, counts)
        return cls(keys.filter(is_first), np.add.reduceat(counts, np.flatnonzero(is_first)))

    def take(self, positions: Ints) -> "Counted":
        return Counted(self.keys.take(positions), self.counts[positions])

    def above(self, floor: int) -> "Counted":
        return self.take(np.flatnonzero(self.counts > floor))

    def in_order(self) -> "Counted":
        return self.take(pc.sort_indices(self.keys).to_numpy())

    def __repr__(self) -> str:
        return "<private counts>"


def count_levels(tree: Hierarchy, nodes: Nodes, counts: Cells) -> Iterator[tuple[int, Counted]]:
    """Every level's non-empty nodes, from the deepest level up."""
    own = Counted(nodes.keys, counts)
    risen = own.take(np.empty(0, np.intp))
    for level in range(tree.depth, -1, -1):
        counted = Counted.summed(risen, own.take(np.flatnonzero(nodes.levels == level)))
        yield level, counted
        if level:
            risen = Counted(tree.parent_keys(counted.keys, level), counted.counts)


def hashes_of(keys: pa.Array) -> Ints:
    """The same on every worker."""
    if pa.types.is_integer(keys.type):
        return splitmix64(keys.to_numpy().astype(np.uint64), 0)
    return hash_strings(keys.to_pylist(), 0)


def _checked_counts(counts: Any) -> Cells:
    array = np.asarray(counts)
    with np.errstate(invalid="ignore"):
        if (
            array.ndim != 1
            or array.dtype.kind not in "iuf"
            or not ((array >= 0) & (array % 1 == 0)).all()
            or array.sum(dtype=float) > MAX_USERS_PER_TABLE
        ):
            raise InputError(
                f"Counts must be whole numbers from 0, and sum to at most {MAX_USERS_PER_TABLE:,}."
            )
    return array.astype(np.int64)
