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


class Nodes(NamedTuple):
    """A key names a node within its level. The root is at level 0."""

    keys: pa.Array
    levels: Ints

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
        spelled = [
            [
                str(name)[:MAX_NAME_CHARACTERS].encode(errors="replace")
                for name in path[: self.depth]
            ]
            for path in paths
        ]
        keys = pa.array([_BEFORE_NAME.join([b"", *names]) for names in spelled], pa.large_binary())
        return Nodes(keys, np.fromiter(map(len, spelled), np.uint8, len(spelled)))

    def parent_keys(self, keys: pa.Array, level: int) -> pa.Array:
        """The keys of the parents of nodes at `level`."""
        return pc.list_element(pc.split_pattern(keys, _BEFORE_NAME, max_splits=1, reverse=True), 0)

    def label_of_key(self, key: Any, level: int) -> str:
        return self.label([name.decode() for name in key.split(_BEFORE_NAME)[1:]])
