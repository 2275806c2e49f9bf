"""The errors of `set` and `crosstab` on the flights of 2013, each beside a simpler way."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beam_ldp as ldp
from beam_ldp.core.arrays import Floats
from beam_ldp.core.entropy import Entropy

from .table import Table

_EPSILONS, _MAX_ITEMS = (1, 3), 10

Baseline = Callable[[Entropy], Floats]


def _estimates(spec: Any, items: Any, entropy: Entropy) -> ldp.Estimates:
    return spec.aggregate(spec.report_items(items, entropy)).estimate()


def _sets(flights: pd.DataFrame, epsilon: float) -> tuple[Any, Any, Floats, Any, Baseline]:
    """A user is an aircraft in a month. The baseline sends one of its padded set's cells."""
    sets = flights.groupby(["tailnum", flights["time"].str[:7]])["dest"].unique()
    spec = ldp.ValueSet(epsilon=epsilon, domain=set(flights["dest"]), max_items=_MAX_ITEMS)
    items, oracle = spec.to_items(sets), ldp.choose(epsilon, spec.cell_count)

    def sample_one(entropy: Entropy) -> Floats:
        sampled = spec.padded(items, entropy)[
            range(len(items)), entropy.below(_MAX_ITEMS, len(items))
        ]
        counts = _estimates(oracle, oracle.to_items(sampled), entropy).estimate
        return _MAX_ITEMS * counts[: spec.domain.size]

    truth = spec.holders(items, np.ones(len(items), np.int64))[0]
    return spec, items, truth, spec.values != "(other)", sample_one


def _table(flights: pd.DataFrame, epsilon: float) -> tuple[Any, Any, Floats, Any, Baseline]:
    """The baseline sends each attribute by subset selection at half of epsilon."""
    names = "origin", "carrier"
    spec = ldp.CrossTab(epsilon=epsilon, domains={name: set(flights[name]) for name in names})
    items = spec.to_items(flights)
    codes = [pd.factorize(flights[name], sort=True)[0] for name in names]
    oracles = [ldp.SubsetSelection(epsilon=epsilon / 2, domain=own.max() + 1) for own in codes]
    rows, columns = (oracle.item_count for oracle in oracles)

    def inverse(oracle: Any) -> Floats:
        p, q = map(float, oracle.support)
        return (np.eye(oracle.item_count) - q / oracle.k) / (p - q)

    def split(entropy: Entropy) -> Floats:
        row, column = (
            oracle.report_items(oracle.to_items(own), entropy).rows["items"].astype(int)
            for oracle, own in zip(oracles, codes, strict=True)
        )
        sent = np.bincount((row[:, :, None] * columns + column[:, None]).ravel()).reshape(rows, -1)
        return np.pad(inverse(oracles[0]) @ sent @ inverse(oracles[1]), (0, 1)).ravel()

    truth = np.bincount(items, minlength=len(spec.values)).astype(float)
    return spec, items, truth, np.array(["(other)" not in it for it in spec.values]), split


def _scores(task: Any, flights: pd.DataFrame, epsilon: int, runs: int) -> list[str]:
    """Over the listed values. A set's truth is the average count after the cut."""
    spec, items, truth, listed, baseline = task(flights, epsilon)
    entropy = Entropy(epsilon)
    results = [_estimates(spec, items, entropy) for _ in range(runs)]
    ours = np.array([result.estimate - truth for result in results])[:, listed]
    theirs = np.array([baseline(entropy) - truth for _ in range(runs)])[:, listed]
    held = np.array([(it.low <= truth) & (truth <= it.high) for it in results])[:, listed]
    return [*(f"{np.sqrt(np.mean(it**2)):,.0f}" for it in (ours, theirs)), f"{held.mean():.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables that docs/benchmarks.md names")
    parser.add_argument("--runs", type=int, default=100)
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.folder / "nyc_flights_2013.csv.gz")
    scores = Table("Task", "Epsilon", "RMSE", "Baseline's RMSE", "Intervals that hold the truth")
    for name, task in (
        ("Destinations of an aircraft in a month", _sets),
        ("Origin by carrier", _table),
    ):
        for epsilon in _EPSILONS:
            scores.row(name, str(epsilon), *_scores(task, table, epsilon, arguments.runs))
