"""Turns what a method released into rows with error bars. All of it is post-processing."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from ..core.central.noise import laplace_deviation, laplace_margin
from .forest import Forest, Selection, containments

# The chance that any of a sketch's bounds fails.
MISS = 0.05

_TIMES = " \N{MULTIPLICATION SIGN} "


class Findings(NamedTuple):
    """The columns of `HeavyNodes`, what a reader must know of them, and any noisy count."""

    columns: dict[str, Any]
    caveats: tuple[str, ...] = ()
    records: int | None = None


class Totals(NamedTuple):
    """For each node of a forest, the noisy number of records under it."""

    estimate: Floats
    low: Floats
    high: Floats
    deviation: Floats | float


def from_residuals(noisy: Selection, scale: Fraction) -> dict[str, Any]:
    """For a method that releases each selected node's residual, with Laplace noise."""
    estimate, margin = noisy.residuals.astype(float), laplace_margin(scale)
    total, terms = estimate.copy(), np.ones(len(estimate))
    for inner, outer in containments(noisy.forests, noisy.nodes):
        np.add.at(total, outer, estimate[inner])
        np.add.at(terms, outer, 1)
    return _described(noisy.forests, noisy.nodes) | {
        "estimate": estimate,
        "std_error": np.full(len(estimate), laplace_deviation(scale)),
        "low": estimate - margin,
        "high": estimate + margin,
        "total": total,
        "total_low": total - np.ceil(margin * terms**0.5),
        "total_high": total + np.ceil(margin * terms**0.5),
    }


def extract(forest: Forest, low: Floats, high: Floats, threshold: int) -> Bools:
    """Selects every given node whose residual could reach the threshold, if the bounds hold."""
    selected, covered = np.zeros(len(forest), bool), np.zeros(len(forest))
    for level in range(forest.tree.depth, -1, -1):
        here = forest.at(level)
        selected[here] = forest.given[here] & (high[here] - covered[here] >= threshold)
        if level:
            taken = np.maximum(covered[here], low[here] * selected[here])
            np.add.at(covered, forest.parents[here], taken)
    return selected


def from_totals(forest: Forest, selected: Bools, totals: Totals) -> dict[str, Any]:
    """For a method that releases totals. A residual is one less those of the nearest below."""
    columns = _described([forest], np.flatnonzero(selected)[None])
    estimate, low, high = (np.rint(column[selected]) for column in totals[:3])
    variance = np.broadcast_to(totals.deviation, len(forest))[selected] ** 2
    inner = columns["parent"] >= 0

    def below(column: Floats) -> Floats:
        return np.bincount(columns["parent"][inner], column[inner], len(column)).astype(float)

    return columns | {
        "estimate": estimate - below(estimate),
        "std_error": np.sqrt(variance + below(variance)),
        "low": np.maximum(low - below(high), 0),
        "high": high - below(low),
        "total": estimate,
        "total_low": low,
        "total_high": high,
    }


def labels(forests: Sequence[Forest], nodes: Ints) -> list[str]:
    return [_TIMES.join(map(Forest.label, forests, node)) for node in nodes.T.tolist()]


def _described(forests: Sequence[Forest], nodes: Ints) -> dict[str, Any]:
    parent = np.full(nodes.shape[1], -1)
    for inner, outer in containments(forests, nodes):
        parent[inner] = np.where(parent[inner] < 0, outer, parent[inner])
    level = sum(forest.levels[own] for forest, own in zip(forests, nodes, strict=True))
    return {"value": np.array(labels(forests, nodes), object), "level": level, "parent": parent}
