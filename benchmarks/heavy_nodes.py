"""The hierarchy methods' accuracy against exact heavy hitters: a table and two plots."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import beam_ldp as ldp

from .table import Table, verdict

_RUNS = 20
_HEIGHTS = (5, 9, 17, 33, 65, 129)
_COUNTERS = (16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
# The file, the hierarchy, the values' column, the threshold or its share, and the target.
_TASKS = [
    ("geonames_cities", "columns:continent,country,admin1,city", None, 0.005, 1.0),
    ("nasa_http_1995_08_01", "path", "path", 200, 0.98),
    ("ipv4_prefixes", "ipv4-bits", "value", 1000, 0.88),
    ("ipv4_prefixes", "ipv4-bits", "value", 300, 0.72),
]


class _Bits(ldp.Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        return value


def _runs(
    values: Any, counts: Any, **parameters: Any
) -> tuple[dict[str, int], list[ldp.HeavyNodes]]:
    """The exact answer and some private ones. Only the noise differs, so one summary serves."""
    query = ldp.HierarchyQuery(epsilon=1, delta=1e-6, **parameters)
    summary = query.summarise(query.records_of(values, counts, None), 0)
    return query.exact(values, counts=counts), [
        query.draw(summary, seed, "", "") for seed in range(_RUNS)
    ]


def _mean_f1(exact: dict[str, int], results: list[ldp.HeavyNodes]) -> float:
    return float(np.mean([ldp.f1(result.value, exact) for result in results]))


def _read(folder: Path, name: str) -> Any:
    return pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)


def _score(folder: Path) -> None:
    table = Table("Data", "Threshold", "offline", "Target", "laplace", "tree-counting")
    for name, hierarchy, column, level, target in _TASKS:
        data = _read(folder, name)
        threshold = int(level if level > 1 else level * data["count"].sum())
        ours, *baselines = (
            _mean_f1(
                *_runs(
                    data[column] if column else data,
                    data.get("count"),
                    hierarchy=hierarchy,
                    threshold=threshold,
                    method=method,
                )
            )
            for method in ("offline", "laplace", "tree-counting")
        )
        outcome = verdict(f"{target:.2f}", ours >= target)
        table.row(
            name, f"{threshold:,}", f"{ours:.3f}", outcome, *(f"{f1:.3f}" for f1 in baselines)
        )


def _plot_heights(path: Path) -> None:
    """Eight leaves of 10,000 records, which every method finds, so only the counts' error shows."""
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    ax = figure.subplots()
    for method in "offline", "laplace", "tree-counting":
        errors = []
        for height in _HEIGHTS:
            leaves = [f"{leaf:03b}".ljust(height - 1, "0") for leaf in range(8)]
            exact, results = _runs(
                leaves, [10_000] * 8, hierarchy=_Bits(height - 1), threshold=5000, method=method
            )
            found = [
                count - 10_000
                for r in results
                for node, count in zip(r.value, r.estimate, strict=True)
                if node in exact
            ]
            errors.append(np.sqrt(np.mean(np.square(found))))
        ax.loglog(_HEIGHTS, errors, "o-", label=method)
        print(f"- {method}: count error {errors[0]:.1f} at height 5, {errors[-1]:.1f} at 129")
    _finish(ax, _HEIGHTS, "height of the hierarchy", "count error (records, root mean square)")
    figure.savefig(path, dpi=110)


def _plot_counters(folder: Path, path: Path) -> None:
    data = _read(folder, "ipv4_prefixes").sample(frac=1, random_state=0)
    counts = 100 * data["count"]
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    given = {"hierarchy": "ipv4", "threshold": int(counts.sum()) // 200}
    totals = (counts.groupby(data["value"].str.partition(".")[0] + ".0.0.0/8").sum()).to_dict()
    for method in "misra-gries", "ordered":
        runs = [_runs(data["value"], counts, method=method, counters=k, **given) for k in _COUNTERS]
        left.semilogx(_COUNTERS, [_mean_f1(*run) for run in runs], "o-", label=method)
        errors = [
            [
                total - totals[node]
                for r in results
                for node, total in zip(r.value, r.total, strict=True)
                if node in totals
            ]
            for _, results in runs
        ]
        rms = [np.sqrt(np.mean(np.square(error))) if error else np.nan for error in errors]
        right.loglog(_COUNTERS, rms, "o-", label=method)
    _finish(left, _COUNTERS, "counters on each level (k)", "F1 against exact")
    _finish(
        right, _COUNTERS, "counters on each level (k)", "error of the /8 totals (root mean square)"
    )
    figure.savefig(path, dpi=110)


def _finish(ax: Any, ticks: Sequence[int], across: str, up: str) -> None:
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.set_xticks([], minor=True)
    ax.set(xlabel=across, ylabel=up)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables that docs/benchmarks.md names")
    parser.add_argument("pictures", type=Path, help="the folder for the plots")
    arguments = parser.parse_args()
    arguments.pictures.mkdir(parents=True, exist_ok=True)
    _score(arguments.folder)
    print()
    _plot_heights(arguments.pictures / "error-by-height.png")
    _plot_counters(arguments.folder, arguments.pictures / "error-by-counters.png")
