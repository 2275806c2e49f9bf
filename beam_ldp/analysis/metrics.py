"""Scores of estimates against a known truth."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.errors import InputError, require_integer
from ..core.limits import MAX_DOMAIN


def mse(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared error, in the square of the inputs' unit: counts or shares."""
    return float(_squared_errors(estimate, truth).mean())


def k_mse(estimate: ArrayLike, truth: ArrayLike, k: int = 10) -> float:
    """The mean squared error over the k items that are truly the most frequent."""
    errors = _squared_errors(estimate, truth)
    order = np.argsort(-np.asarray(truth, float), kind="stable")
    return float(errors[order[: require_integer("k", k, 1, MAX_DOMAIN)]].mean())


def precision(returned: Iterable[Hashable], true_top: Iterable[Hashable]) -> float:
    """The share of the returned items that are in the true top; 0 if none was returned."""
    found = set(returned)
    return len(found.intersection(true_top)) / max(len(found), 1)


def recall(returned: Iterable[Hashable], true_top: Iterable[Hashable]) -> float:
    """The share of the true top that was returned."""
    return precision(true_top, returned)


def f1(returned: Iterable[Hashable], true_top: Iterable[Hashable]) -> float:
    """The harmonic mean of precision and recall."""
    found, wanted = set(returned), set(true_top)
    return 2 * len(found & wanted) / max(len(found) + len(wanted), 1)


def ncr(returned: Iterable[Hashable], true_top: Iterable[Hashable]) -> float:
    """Normalised cumulative rank: recall in which rank i of k weighs k + 1 - i.

    `true_top` must run from the most frequent item down.
    """
    found, ranked = set(returned), list(true_top)
    k = len(ranked)
    return sum(k - rank for rank, item in enumerate(ranked) if item in found) / max(
        k * (k + 1) / 2, 1
    )


def _squared_errors(estimate: ArrayLike, truth: ArrayLike) -> Floats:
    estimate, truth = np.asarray(estimate, float), np.asarray(truth, float)
    if estimate.ndim != 1 or estimate.shape != truth.shape or not len(truth):
        raise InputError(
            f"estimate has shape {estimate.shape} and truth {truth.shape}. "
            "Pass one number for each item, in the same order."
        )
    return (estimate - truth) ** 2
