"""Scores of estimates against a known truth."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Floats
from ..core.errors import InputError, require_integer
from ..core.limits import MAX_DOMAIN


def mse(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The mean squared error, in the square of the inputs' unit: counts or shares."""
    return float((_errors(estimate, truth) ** 2).mean())


def k_mse(estimate: ArrayLike, truth: ArrayLike, k: int = 10) -> float:
    """The mean squared error over the k items that are truly the most frequent."""
    errors = _errors(estimate, truth) ** 2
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


def l1(estimate: ArrayLike, truth: ArrayLike) -> float:
    """The sum of the absolute errors, in the inputs' unit. 0 if both are empty."""
    is_empty = np.shape(estimate) == np.shape(truth) == (0,)
    return 0.0 if is_empty else float(np.abs(_errors(estimate, truth)).sum())


def ndcg(
    returned: Iterable[Hashable], truth: Mapping[Any, float], depth: int | None = None
) -> float:
    """Normalised discounted cumulative gain of a ranking, from 0 to 1 (Avent et al. 2017).

    The item in place i gains (2**r - 1) / log2(i + 1), where r is its true weight over the total
    of the true top `depth`.

    Args:
        returned: distinct items, best first.
        truth: each item's true count or share. One that is left out has 0.
        depth: how many places are scored; an empty one gains nothing. The default is as many as
            were returned, which flatters a short list.
    """
    ranked = list(returned)
    return _ndcg(ranked, np.ones(len(ranked)), truth, depth)


def ndcg_of_ndcgs(
    returned: Mapping[Any, Iterable[Hashable]],
    truth: Mapping[tuple[Any, Any], float],
    depth: int | None = None,
) -> float:
    """The NDCG of the queries, with each one's gain multiplied by the NDCG of its own items.

    Args:
        returned: each query's items, with both best first, as in `Blended.head`.
        truth: the true count or share of each (query, item).
        depth: how many queries are scored, as in `ndcg`. The head's size gives the strict score.
    """
    totals: dict[Any, float] = defaultdict(float)
    items: dict[Any, dict[Any, float]] = {query: {} for query in returned}
    for (query, item), weight in truth.items():
        totals[query] += weight
        if query in items:
            items[query][item] = weight
    factors = [ndcg(own, items[query]) for query, own in returned.items()]
    return _ndcg(list(returned), np.array(factors), totals, depth)


def _ndcg(
    ranked: list[Any], factors: Floats, truth: Mapping[Any, float], depth: int | None
) -> float:
    if len(set(ranked)) != len(ranked):
        raise InputError("The ranking holds an item twice. List each once.")
    depth = len(ranked) if depth is None else require_integer("depth", depth, 1, MAX_DOMAIN)
    weights = dict(truth)
    best = heapq.nlargest(depth, weights.values())
    if not sum(best) > 0:
        return 0.0

    def gains(listed: list[float]) -> Floats:
        return (2 ** np.divide(listed, sum(best)) - 1) / np.log2(np.arange(len(listed)) + 2)

    found = gains([weights.get(item, 0) for item in ranked[:depth]])
    return float((found * factors[:depth]).sum() / gains(best).sum())


def _errors(estimate: ArrayLike, truth: ArrayLike) -> Floats:
    estimate, truth = np.asarray(estimate, float), np.asarray(truth, float)
    if estimate.ndim != 1 or estimate.shape != truth.shape or not len(truth):
        raise InputError(
            f"estimate has shape {estimate.shape} and truth {truth.shape}. "
            "Pass one number for each item, in the same order."
        )
    return estimate - truth
