"""The fixed-width layout of a mechanism's report."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .arrays import Bools, Ints, Rows, unsigned_for

_LANES = 256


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


def opaque(rows: Rows) -> Rows:
    """A view without fields, which NumPy copies many times faster."""
    return rows.view(f"V{rows.itemsize}")


def pack(dtype: np.dtype[np.void], **columns: Ints) -> Rows:
    """Payloads from one array for each field."""
    rows = np.empty(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        rows[name] = column
    return rows


def joined(dtype: np.dtype[np.void], *parts: NDArray[Any]) -> Rows:
    """Payloads whose bytes are those of each part in turn."""
    rows = np.empty(len(parts[0]), _opaque_fields(part.dtype for part in parts))
    for number, part in enumerate(parts):
        rows[f"f{number}"] = opaque(part)
    return rows.view(dtype)


def separated(rows: Rows, *dtypes: np.dtype[Any]) -> list[NDArray[Any]]:
    """The contiguous parts that `joined` took."""
    parts = rows.view(_opaque_fields(dtypes))
    return [parts[f"f{number}"].copy().view(dtype) for number, dtype in enumerate(dtypes)]


def _opaque_fields(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[np.void]:
    """NumPy copies plain bytes many times faster than records."""
    return np.dtype([("", f"V{dtype.itemsize}") for dtype in dtypes])


def out_of_range(fields: Iterable[Field], rows: Rows) -> Bools:
    """Which payloads have a field at or over its bound."""
    bad = np.zeros(len(rows), bool)
    ceiling = _ceiling(rows)
    for name, bound, _ in fields:
        if int(ceiling[name].max(initial=0)) >= bound:
            bad |= (rows[name] >= bound).reshape(len(rows), -1).any(axis=1)
    return bad


def _ceiling(rows: Rows) -> Rows:
    """A few payloads that bound all the others, byte by byte: one quick pass over the memory."""
    whole = len(rows) - len(rows) % _LANES
    raw = np.ascontiguousarray(rows).view(np.uint8)
    lanes = raw[: whole * rows.itemsize].reshape(-1, _LANES * rows.itemsize)
    parts = [lanes.max(axis=0)] if whole else []
    return np.concatenate([*parts, raw[whole * rows.itemsize :]]).view(rows.dtype)
