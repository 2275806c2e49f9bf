"""The fixed-width layout of a mechanism's report."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .arrays import Bools, Ints, Rows, unsigned_for


class Field(NamedTuple):
    """One integer under `bound`, or `count` of them, each in the narrowest type that fits."""

    name: str
    bound: int
    count_: int | None = None


def payload_dtype(fields: Iterable[Field]) -> np.dtype[np.void]:
    return np.dtype(
        [
            (name, unsigned_for(bound), () if count is None else (count,))
            for name, bound, count in fields
        ]
    )


def pack(dtype: np.dtype[np.void], **columns: Ints) -> Rows:
    """Payloads from one array for each field."""
    rows = np.empty(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        rows[name] = column
    return rows


def out_of_range(fields: Iterable[Field], rows: Rows) -> Bools:
    """Which payloads have a field at or over its bound."""
    bad = np.zeros(len(rows), bool)
    for name, bound, _ in fields:
        column = rows[name]
        if len(rows) and bound < 256**column.itemsize and _largest(column) >= bound:
            bad |= (column >= bound).reshape(len(rows), -1).any(axis=1)
    return bad


def _largest(column: Ints) -> int:
    if column.ndim == 2 and column.shape[1] <= 8 and not column.flags.c_contiguous:
        return max(part.max() for part in column.T)  # NumPy is slow along a short last axis.
    return column.max()
