"""The data that a plan assumes: how users spread over the values, and how long those are."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Floats
from ...core.errors import InputError, require_between
from ...oracles.forecast import Crowd
from .round_numbers import percent

_ZIPF, _MOST_ZIPF = 1.1, 10
_GROUPS = 2048


def assume(
    values: int | tuple[str, ...],
    zipf: float | None,
    counts: ArrayLike | None,
    value_bytes: int | None,
) -> tuple[Crowd, str]:
    """A crowd of one user, and how it is spread, in words."""
    size = values if isinstance(values, int) else len(values)
    if counts is None:
        exponent = _ZIPF if zipf is None else require_between("zipf", zipf, 0, _MOST_ZIPF)
        (shares, repeats), law = _zipf_shares(size, exponent), f"Zipf {exponent:g}"
    elif zipf is None:
        (shares, repeats), law = _given_shares(size, counts), "the counts given"
    else:
        raise InputError("The counts and zipf both say how users are spread. Give only one.")
    lengths = {value_bytes: 1.0} if value_bytes else _lengths(values)
    words = f"{law}, with {percent(shares.max())} of users on the top value"
    return Crowd(1, size, shares, repeats, lengths), words


def _zipf_shares(size: int, exponent: float) -> tuple[Floats, Floats]:
    """Shares, and how many values have each. Far ranks are grouped, so any size is quick."""
    edges = np.unique(np.geomspace(1, size + 1, _GROUPS).round())
    repeats = np.diff(edges)
    weights = (edges[:-1] + (repeats - 1) / 2) ** -exponent
    return weights / (weights @ repeats), repeats


def _given_shares(size: int, counts: ArrayLike) -> tuple[Floats, Floats]:
    try:
        weights = np.asarray(counts, float)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (size,) or not 0 < weights.sum() < np.inf or weights.min() < 0:
        raise InputError(
            f"The counts must be {size:,} numbers, one for each value, with none negative and "
            "not all 0."
        )
    shares, repeats = np.unique(weights / weights.sum(), return_counts=True)
    return shares, repeats.astype(float)


def _lengths(values: int | tuple[str, ...]) -> dict[int, float]:
    """The share of the values at each length in bytes. Integers are written in decimal."""
    counts: Mapping[int, int]
    if isinstance(values, int):
        ends = [min(10**digits, values) for digits in range(1, len(str(values - 1)) + 1)]
        counts = dict(enumerate(np.diff(ends, prepend=0).tolist(), 1))
    else:
        counts = Counter(len(value.encode()) for value in values)
    total = sum(counts.values())
    return {length: count / total for length, count in counts.items()}
