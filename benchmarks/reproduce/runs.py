"""Seeded collections from Zipf users, repeated along one axis."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import beam_ldp as ldp
from beam_ldp.core.arrays import Floats, Ints

from ..workload import EPSILON, FLH_POOL, cpu_seconds, zipf_strings, zipf_values

LARGE_POOL = 10_000
COLUMNS = 1024
_K = 50

Scores = dict[str, float]
# The scores of each series in one run.
Trial = dict[str, Scores]


class Scale(NamedTuple):
    """The sizes that cost time. The defaults are the full experiments."""

    few_users: int = 100_000
    users: int = 1_000_000
    domain: int = 1024
    large_domains: Sequence[int] = (10_000, 30_000, 100_000)
    small_pool: int = FLH_POOL
    rows: int = 32
    apple_rows: int = 1024
    letters: int = 5
    most_runs: int = 20

    @property
    def row_oracle(self) -> dict[str, Any]:
        return {"name": "flh", "k": self.small_pool}

    def runs(self, wanted: int) -> int:
        return min(wanted, self.most_runs)

    def strings(self) -> "Users":
        return _string_users(self.large_domains[-1], self.users)


class Users(NamedTuple):
    """Each user's value, each item's count, and the items' names if they are strings."""

    values: Any
    truth: Ints
    names: list[str] | None = None

    def tally(self, spec: ldp.Mechanism, seed: int) -> ldp.Tally:
        return spec.aggregate(spec.randomise(self.values, seed=seed))

    def errors(self, estimate: Floats) -> Scores:
        """Divided by the number of users, which makes noise alike at any number of them."""
        n = len(self.values)
        return {
            "MSE": ldp.mse(estimate, self.truth) / n,
            "k-MSE": ldp.k_mse(estimate, self.truth, _K) / n,
        }

    def score(self, tally: ldp.Tally, **settings: Any) -> Scores:
        return self.errors(tally.estimate(candidates=self.names, **settings).estimate)

    def collect(self, spec: ldp.Mechanism, seed: int) -> Scores:
        return self.score(self.tally(spec, seed))

    def timed(self, spec: ldp.Mechanism, seed: int) -> Scores:
        """Also the CPU time to add every report and estimate every item."""
        reports, results = spec.randomise(self.values, seed=seed), []

        def serve() -> None:
            results.append(spec.aggregate(reports).estimate())

        if not seed:  # The first run of each point compiles its kernels, off the clock.
            serve()
        seconds = cpu_seconds(serve, 1)
        return self.errors(results[-1].estimate) | {"server time": seconds}


@cache
def integer_users(size: int, count: int) -> Users:
    values = zipf_values(size, count)
    return Users(values, np.bincount(values, minlength=size))


@cache
def _string_users(size: int, count: int) -> Users:
    (codes, truth, _), (_, names) = integer_users(size, count), zipf_strings(size, 0)
    return Users(pd.Categorical.from_codes(codes, names), truth, names)


def flh(size: int, pool: int, seed: int, epsilon: float = EPSILON) -> ldp.FastLocalHashing:
    return ldp.FastLocalHashing(epsilon=epsilon, domain=size, k=pool, hash_seed=seed)


class Sweep(NamedTuple):
    """`scores[series][metric]` has a row for each point and a column for each run."""

    title: str
    axis: str
    points: Sequence[float]
    scores: dict[str, dict[str, Floats]]

    def only(self, *points: float) -> "Sweep":
        rows = [self.points.index(point) for point in points]
        scores = {
            series: {metric: runs[rows] for metric, runs in metrics.items()}
            for series, metrics in self.scores.items()
        }
        return self._replace(points=points, scores=scores)


def sweep(
    title: str, axis: str, points: Sequence[float], runs: int, trial: Callable[[Any, int], Trial]
) -> Sweep:
    """Calls `trial(point, seed)`. Rivals run side by side, so a busy spell slows them alike."""
    scores: dict[str, dict[str, Floats]] = defaultdict(dict)
    for seed in range(runs):
        for row, point in enumerate(points):
            for series, metrics in trial(point, seed).items():
                for metric, score in metrics.items():
                    empty = np.full((len(points), runs), np.nan)
                    scores[series].setdefault(metric, empty)[row, seed] = score
    return Sweep(title, axis, points, dict(scores))
