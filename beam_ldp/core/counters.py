"""A long vector of integers that takes little memory while most of it is zero."""

import numpy as np

from .arrays import Cells, Ints


class Counters:
    """Starts as sorted (index, value) pairs, and turns dense when those would save little.

    A pipeline may hold thousands of these at once, one for each key and window.
    """

    def __init__(self, size: int, indices: Ints | None, values: Cells) -> None:
        """Takes ownership of `values`, which is the whole vector if `indices` is None."""
        self.size = size
        self.indices = indices
        self.values = values

    @classmethod
    def zeros(cls, size: int) -> "Counters":
        return cls(size, np.empty(0, np.int64), np.empty(0, np.int64))

    @classmethod
    def smallest(cls, cells: Cells) -> "Counters":
        """The same vector in whichever form is smaller."""
        filled = cells != 0
        if _is_crowded(np.count_nonzero(filled), len(cells)):
            return cls(len(cells), None, cells)
        indices = np.flatnonzero(filled)
        return cls(len(cells), indices, cells[indices])

    def canonical(self) -> "Counters":
        """What `smallest` gives for this vector, without making a sparse one dense."""
        if self.indices is None or _is_crowded(len(self.values), self.size):
            return self.smallest(self.dense())
        filled = self.values != 0
        return Counters(self.size, self.indices[filled], self.values[filled])

    @property
    def is_dense(self) -> bool:
        return self.indices is None

    def dense(self) -> Cells:
        """The whole vector: the stored array itself if this is dense, else a new one."""
        if self.indices is None:
            return self.values
        cells = np.zeros(self.size, np.int64)
        cells[self.indices] = self.values
        return cells

    def make_dense(self) -> Cells:
        self.values, self.indices = self.dense(), None
        return self.values

    def add(self, other: "Counters") -> None:
        if other.indices is None:
            self.make_dense()[:] += other.values
        elif self.indices is None or _is_crowded(len(self.values) + len(other.values), self.size):
            self.make_dense()[other.indices] += other.values
        else:
            self.indices, places = np.unique(
                np.concatenate([self.indices, other.indices]), return_inverse=True
            )
            addends = np.concatenate([self.values, other.values])
            self.values = np.zeros(len(self.indices), np.int64)
            np.add.at(self.values, places, addends)


def _is_crowded(filled: int | np.integer, size: int) -> bool:
    return bool(8 * filled > size)
