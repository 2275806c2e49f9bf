"""Means and distributions: error and coverage beside baselines, and speed beside `wlh`.

`python -m benchmarks.numbers` gives the speed. With the path of nyc_flights_2013.csv.gz, and
optionally a number of runs, it gives the accuracy on that table's departure delays.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter

from .table import Table, rate
from .workload import EPSILON, zipf_values

_EPSILONS = (1, 3)
_MILLION, _MILLIONS, _REPEATS = 1_000_000, 20, 3


def _results(spec: Any, values: Any, runs: int) -> list[Any]:
    """Each run draws every device's report with the library's own sampler."""
    items = spec.to_items(values)
    reports = (spec.report_items(items, Entropy(seed)) for seed in range(runs))
    return [spec.aggregate(block).estimate() for block in reports]


def _rmse(estimates: Any, truth: Any) -> float:
    return float(np.sqrt(np.mean((np.array(estimates) - truth) ** 2)))


def _covered(results: list[Any], truth: Any) -> Any:
    """For each row, the share of the runs whose interval holds the truth."""
    return np.mean([(it.low <= truth) & (truth <= it.high) for it in results], axis=0)


def _means(delays: Any, runs: int) -> None:
    clipped = delays[~np.isnan(delays)].clip(-30, 300)
    truth, generator = np.array([clipped.mean(), clipped.sum()]), np.random.default_rng(1)
    print(f"\nThe mean delay, from -30 to 300 minutes, over {runs:,} runs.\n")
    table = Table("Epsilon", "Empty delays", "RMSE", "Laplace on the device", "Covered: mean, sum")
    for epsilon in _EPSILONS:
        # A sum of n Laplace draws is exactly the difference of two gamma draws of shape n.
        first, second = generator.gamma(len(clipped), 330 / epsilon, (2, runs))
        laplace = f"{_rmse((first - second) / len(clipped), 0):.3f}"
        for optional in False, True:
            spec = ldp.Mean(epsilon=epsilon, low=-30, high=300, optional=optional)
            results = _results(spec, delays if optional else clipped, runs)
            table.row(
                str(epsilon),
                "sent as no value" if optional else "left out",
                f"{_rmse([it.estimate[0] for it in results], truth[0]):.3f}",
                "" if optional else laplace,
                ", ".join(f"{share:.1%}" for share in _covered(results, truth)),
            )


def _flat_error(spec: Any, delays: Any, truth: Any, runs: int) -> float:
    """One oracle on all the bins, whose counts are shifted to sum to the number of reports."""
    results = _results(ldp.choose(spec.epsilon, spec.bins), spec.to_items(delays), runs)
    shares = np.array([it.estimate for it in results]) / len(delays)
    shares += (1 - shares.sum(axis=1, keepdims=True)) / spec.bins
    return _rmse(shares.cumsum(axis=1)[:, :-1], truth)


def _distributions(delays: Any, runs: int) -> None:
    known = np.sort(delays[~np.isnan(delays)])
    quantiles = np.quantile(known.clip(-60, 1440), [0.5, 0.9, 0.99], method="inverted_cdf")
    print(f"\nIts distribution, from -60 to 1,440 with scale 10, over {runs:,} runs.\n")
    errors = "RMSE in points of the CDF", "A flat histogram"
    table = Table("Epsilon", "Empty delays", *errors, "Covered: CDF", "p50, p90, p99", "p99 lost")
    for epsilon in _EPSILONS:
        for optional in False, True:
            spec = ldp.Distribution(
                epsilon=epsilon, low=-60, high=1440, scale=10, optional=optional
            )
            truth = known.searchsorted(spec.edges[1:-1]) / len(known)
            results = _results(spec, delays if optional else known, runs)
            table.row(
                str(epsilon),
                "sent as no value" if optional else "left out",
                f"{100 * _rmse([it.cdf.estimate for it in results], truth):.3f}",
                "" if optional else f"{100 * _flat_error(spec, known, truth, runs // 4):.3f}",
                f"{_covered([it.cdf for it in results], truth).mean():.1%}",
                ", ".join(f"{share:.1%}" for share in _covered(results, quantiles)),
                f"{np.mean(['p99' in it.out_of_reach for it in results]):.0%}",
            )


def _estimate(folder: str) -> None:
    """Prints the CPU seconds from a file to an output folder, after Beam's imports."""
    import apache_beam as beam

    spec, output = ldp.load_spec(f"{folder}/spec.json"), tempfile.mkdtemp(dir=folder)
    read, estimate, write = ldp.ReadReports, ldp.EstimateFrequencies, ldp.WriteEstimates
    start = time.process_time()
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        _ = pipeline | read(f"{folder}/reports.avro", spec) | estimate(spec) | write(output)
    seconds = time.process_time() - start
    if json.loads(Path(output, "summary.json").read_text())["reports"] != _MILLIONS * _MILLION:
        raise SystemExit("Some reports were not counted.")
    print(seconds)


def _seconds(spec: Any) -> float:
    values = zipf_values(1024, _MILLION)
    with tempfile.TemporaryDirectory() as folder:
        spec.save(f"{folder}/spec.json")
        with open(f"{folder}/reports.avro", "wb") as file:
            writer = ReportWriter(file, spec, Entropy())
            for _ in range(_MILLIONS):
                writer.write(spec.randomise(values))
        command = [sys.executable, "-m", __spec__.name, "--estimate", folder]
        return min(float(subprocess.check_output(command)) for _ in range(_REPEATS))


def _speeds() -> None:
    print(f"\nFrom a file of {_MILLIONS}M reports to a result, at epsilon {EPSILON:g}.\n")
    table = Table("Mechanism", "CPU seconds", "Rate", "Time against wlh")
    seconds = {}
    for spec in (
        ldp.WalshLocalHashing(epsilon=EPSILON, domain=1024),
        ldp.Mean(epsilon=EPSILON, low=0, high=1024),
        ldp.Distribution(epsilon=EPSILON, low=0, high=1024),
    ):
        taken = seconds[spec.name] = _seconds(spec)
        speed = rate(_MILLIONS * _MILLION / taken)
        table.row(spec.name, f"{taken:.2f}", speed, f"{taken / seconds['wlh']:.2f}x")


def _accuracy(path: str, runs: str = "1000") -> None:
    delays = pd.read_csv(path, usecols=["dep_delay"])["dep_delay"].to_numpy(float)
    _means(delays, int(runs))
    _distributions(delays, int(runs))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--estimate"]:
        _estimate(sys.argv[2])
    elif sys.argv[1:]:
        _accuracy(*sys.argv[1:])
    else:
        _speeds()
