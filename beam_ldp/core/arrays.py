"""Array types, and the array routines that several mechanisms need."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Cells = NDArray[np.int64]
Rows = NDArray[np.void]

_SOUGHT_AT_ONCE = 2**12


def unsigned_for(bound: int) -> np.dtype[Any]:
    """The narrowest little-endian unsigned type that holds every integer below `bound`."""
    return np.min_scalar_type(bound - 1).newbyteorder("<")


def slices(count: int, step: int) -> Iterator[slice]:
    """Cuts `count` things into runs of at most `step`."""
    return (slice(start, start + step) for start in range(0, count, step))


def select(condition: Bools, if_true: Ints, if_false: Ints) -> Ints:
    """`np.where` without branches, which a random condition would mispredict."""
    return if_false ^ ((if_true ^ if_false) * condition)


def parity(words: Ints) -> Ints:
    return np.bitwise_count(words) & 1


def walsh_transform(table: Cells) -> Cells:
    """The unnormalised Walsh-Hadamard transform of the last axis, exact in int64."""
    half = table.shape[-1] // 2
    source, target = table.copy(), np.empty_like(table)
    # Every stage has the same shape, so NumPy never runs a short inner loop.
    for _ in range(half.bit_length()):
        np.add(source[..., 0::2], source[..., 1::2], out=target[..., :half])
        np.subtract(source[..., 0::2], source[..., 1::2], out=target[..., half:])
        source, target = target, source
    return source


def onto_simplex(point: Floats, total: float) -> Floats:
    """The nearest point whose parts are non-negative and sum to `total`."""
    falling = np.sort(point)[::-1]
    shifts = (falling.cumsum() - total) / np.arange(1, len(point) + 1)
    return np.maximum(point - shifts[np.flatnonzero(falling > shifts)[-1]], 0)


def discoveries(p_values: Floats, rate: float) -> Bools:
    """Benjamini and Hochberg (1995): at most `rate` of those accepted are false, on average.

    `scipy.stats` has this rule, but is slow to import.
    """
    rising = np.sort(p_values)
    passes = rising * (len(rising) / np.arange(1, len(rising) + 1)) <= rate
    return p_values <= rising[passes].max(initial=-1)


def among(keys: NDArray[Any], rising: NDArray[Any]) -> Bools:
    """Like `np.isin` for a sorted list, but with no copy of either array."""
    found = np.zeros(keys.shape, bool)
    if len(rising):
        for some in slices(len(keys), _SOUGHT_AT_ONCE):
            found[some] = rising.take(rising.searchsorted(keys[some]), mode="clip") == keys[some]
    return found


def distinct(values: Ints) -> Ints:
    """`np.unique` of integers, several times faster, and faster still if they come in runs."""
    return _without_repeats(np.sort(_without_repeats(values)))


def _without_repeats(values: Ints) -> Ints:
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def group_positions(labels: Ints) -> list[tuple[int, Ints]]:
    """Each distinct label, in rising order, with the positions that hold it."""
    order = np.argsort(labels, kind="stable")
    ordered = labels[order]
    groups = np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    return [(int(labels[group[0]]), group) for group in groups if len(group)]
