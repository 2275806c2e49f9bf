"""What a hierarchy is, and how its nodes are held in arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Ints
from ..core.errors import require_integer
from ..core.limits import MAX_DEPTH, MAX_NAME_CHARACTERS
from ..core.values import distinct_texts

ROOT = "(all)"

_BEFORE_NAME = b"\xff"  # UTF-8 never contains it.
_SEPARATOR, _NOTHING = (pa.scalar(text, pa.large_binary()) for text in (_BEFORE_NAME, b""))


class Nodes(NamedTuple):
    """A key names a node within its level. The root is at level 0."""

    keys: pa.Array
    levels: Ints

    @classmethod
    def joined(cls, parts: Iterable["Nodes"]) -> "Nodes":
        keys, levels = zip(*parts, strict=True)
        return cls(pa.concat_arrays(keys), np.concatenate(levels))

    def take(self, positions: Ints) -> "Nodes":
        return Nodes(self.keys.take(positions), self.levels[positions])


class Hierarchy(ABC):
    """A tree over values. To make your own, implement `path`, and perhaps `label`.

    The tree and its depth must be fixed without looking at the data.

    Args:
        depth: the most levels under the root, up to 128. A longer path is cut there.
    """

    def __init__(self, depth: int) -> None:
        self.depth = require_integer("depth", depth, 1, MAX_DEPTH)

    @abstractmethod
    def path(self, value: str) -> Sequence[str]:
        """The names of the nodes from under the root down to the value, from the value alone.

        A short path starts at an inner node. An empty one, or any exception, starts at the root.
        """

    def label(self, path: Sequence[str]) -> str:
        """How results show a node."""
        return "/".join(path) if path else ROOT

    def locate(self, values: Iterable[Any]) -> Nodes:
        """Where each value starts."""
        texts, codes = distinct_texts(values)
        return self._nodes(map(self._safe_path, texts)).take(codes)

    def _safe_path(self, text: str | None) -> Sequence[str]:
        try:
            return list(self.path(text)) if text else ()
        except Exception:  # Its message might quote the value, and failing would show it exists.
            return ()

    def _nodes(self, paths: Iterable[Sequence[str]]) -> Nodes:
        keys = pa.array(map(self._key, paths), pa.large_binary())
        return Nodes(keys, pc.count_substring(keys, _BEFORE_NAME).to_numpy().astype(np.uint8))

    def _key(self, path: Sequence[str]) -> bytes:
        names = [
            str(name)[:MAX_NAME_CHARACTERS].encode(errors="replace") for name in path[: self.depth]
        ]
        return _BEFORE_NAME.join([b"", *names])

    def parent_keys(self, keys: pa.Array, level: int) -> pa.Array:
        """The keys of the parents of nodes at `level`."""
        return pc.list_element(pc.split_pattern(keys, _BEFORE_NAME, max_splits=1, reverse=True), 0)

    def sort_keys(self, nodes: Nodes) -> pa.Array:
        """Names nodes across levels, so that in rising order each is followed by its subtree."""
        return pc.binary_join_element_wise(nodes.keys, _NOTHING, _SEPARATOR)

    def levels_of(self, sort_keys: pa.Array) -> Ints:
        return pc.count_substring(sort_keys, _BEFORE_NAME).to_numpy() - 1

    def ancestor_keys(self, sort_keys: pa.Array, levels: Ints) -> pa.Array:
        """The key of each node's ancestor at the level given for it."""
        data, edges = _bytes_of(sort_keys)
        separators = np.flatnonzero(data == ord(_BEFORE_NAME))
        # Each sort key is cut in two, and the first halves are kept.
        cuts = edges.repeat(2)[:-1]
        cuts[1::2] = separators[np.searchsorted(separators, edges[:-1]) + levels]
        buffers = [None, pa.py_buffer(cuts), pa.py_buffer(data)]
        halves = pa.Array.from_buffers(pa.large_binary(), len(cuts) - 1, buffers)
        return halves.take(np.arange(0, len(halves), 2))

    def shared_levels(self, one: pa.Array, other: pa.Array) -> Ints:
        """The level of the deepest common ancestor of each two nodes, given by their sort keys."""
        (data, edges), (other_data, other_edges) = _bytes_of(one), _bytes_of(other)
        facing = np.arange(len(data)) + (other_edges - edges)[:-1].repeat(np.diff(edges))
        differences = np.append(
            np.flatnonzero(data != other_data.take(facing, mode="clip")), len(data)
        )
        starts, lengths = edges[:-1], np.minimum(np.diff(edges), np.diff(other_edges))
        ends = np.minimum(differences[np.searchsorted(differences, starts)], starts + lengths)
        separators = np.flatnonzero(data == ord(_BEFORE_NAME))
        return np.searchsorted(separators, ends) - np.searchsorted(separators, starts) - 1

    def label_of_key(self, key: Any, level: int) -> str:
        return self.label([name.decode() for name in key.split(_BEFORE_NAME)[1:]])


def _bytes_of(keys: pa.Array) -> tuple[Ints, Ints]:
    """The keys' bytes end to end, and the edges between them."""
    _, offsets, data = keys.buffers()
    edges = np.frombuffer(offsets, np.int64)[keys.offset :][: len(keys) + 1]
    return np.frombuffer(data, np.uint8)[edges[0] : edges[-1]], edges - edges[0]
