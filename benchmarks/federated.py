"""Federated sketches: the three forms on real and drifting rounds, sizing, and coverage."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

import beam_ldp as ldp
from beam_ldp.core.arrays import Cells, Floats
from beam_ldp.federated.count_sketch import keys_of, sketch
from beam_ldp.federated.parameters import SKETCHES
from beam_ldp.federated.result import FederatedEstimates
from beam_ldp.federated.round_sum import RoundSum
from beam_ldp.federated.sizing import PILOT_ROWS, PILOT_WIDTH, Target

from .table import Table, verdict

PRIVACY: dict[str, Any] = {"epsilon": 1, "delta": 1e-6}
ITEMS, CLIENTS, PILOT_CLIENTS, TARGET = 20_000, 100_000, 10_000, 0.001

_RUNS, _PLOTTED_RUNS, _SIZING_RUNS = 10, 3, 100


class Data(NamedTuple):
    """counts[r, i] clients hold names[i] in round r."""

    names: list[str]
    counts: Cells

    @property
    def truth(self) -> Cells:
        return self.counts.sum(axis=0)


def baby_names(folder: Path, years: int) -> Data:
    rows = pd.read_csv(folder / "us_baby_names_1968_2017.csv.gz", keep_default_na=False)
    rows = rows[rows["year"] > rows["year"].max() - years]
    wide = rows.pivot(index="year", columns="value", values="count").fillna(0)
    return Data(list(wide.columns), wide.to_numpy(np.int64))


def zipf_rounds(exponent: float, sizes: Sequence[int], seed: int, drift: float = 0) -> Data:
    """In each round, a share `drift` of the mass is ranked afresh."""
    generator, law = np.random.default_rng(seed), np.arange(1, ITEMS + 1) ** -float(exponent)
    law /= law.sum()
    counts = [
        generator.multinomial(size, (1 - drift) * law + drift * generator.permutation(law))
        for size in sizes
    ]
    return Data([f"item {rank}" for rank in range(ITEMS)], np.array(counts))


def collect(spec: ldp.FederatedSpec, data: Data, seed: int) -> FederatedEstimates:
    """What `SumRounds` computes, without a pipeline's start-up."""
    keys = keys_of(spec, data.names)
    tables = [
        sketch(spec, keys[row > 0], row[row > 0], round, int(row.sum()))
        for round, row in enumerate(data.counts)
    ]
    sums = [RoundSum.with_noise(spec, table, seed, accounting="") for table in tables]
    return spec.estimate(sums, data.names)


def scores(data: Data, form: str, width: int, runs: int) -> Floats:
    """For each run, the RMSE and the share of intervals that hold the truth."""
    found = []
    for seed in range(runs):
        spec = ldp.FederatedSpec(**PRIVACY, sketch=form, width=width, hash_seed=seed)
        result = collect(spec, data, seed)
        held = (result.low <= data.truth) & (data.truth <= result.high)
        found.append((ldp.mse(result.estimate, data.truth) ** 0.5, held.mean()))
    return np.array(found)


def zero_guess(data: Data) -> float:
    return ldp.mse(np.zeros(len(data.names)), data.truth) ** 0.5


def two_phases(exponent: float, seed: int, scale: int = 1) -> tuple[int, float]:
    """The width that a pilot of other clients picks, and the largest error as a share."""
    names, counts = zipf_rounds(exponent, (scale * PILOT_CLIENTS, scale * CLIENTS), seed)
    first = ldp.FederatedSpec(**PRIVACY, rows=PILOT_ROWS, width=PILOT_WIDTH, hash_seed=2 * seed)
    sized = collect(first, Data(names, counts[:1]), seed).sized(TARGET, clients=scale * CLIENTS)
    spec = ldp.FederatedSpec(**PRIVACY, rows=sized.rows, width=sized.width, hash_seed=2 * seed + 1)
    errors = collect(spec, Data(names, counts[1:]), seed).estimate - counts[1]
    return spec.width, np.abs(errors).max() / (scale * CLIENTS)


def worst_case_width(scale: int = 1) -> int:
    return Target(ldp.FederatedSpec(**PRIVACY), TARGET, scale * CLIENTS, 1, ITEMS).worst_case_width


def _compare(data: Data) -> None:
    table = Table("Width", *SKETCHES, "Hybrid over shared", "Hybrid over zero", "Coverage")
    ratios, covered = {}, []
    for width in (200, 2000):
        runs = {form: scores(data, form, width, _RUNS) for form in SKETCHES}
        rmse = {form: found[:, 0].mean() for form, found in runs.items()}
        ratios[width] = rmse["hybrid"] / rmse["shared"], rmse["hybrid"] / zero_guess(data)
        covered += [found[:, 1] for found in runs.values()]
        table.row(
            f"{width:,}",
            *(f"{error:,.0f}" for error in rmse.values()),
            *(f"{ratio:.3f}" for ratio in ratios[width]),
            f"{np.min(covered[-3:]):.1%} to {np.max(covered[-3:]):.1%}",
        )
    print(f"\n- {len(data.names):,} names; always guessing zero: {zero_guess(data):,.0f}")
    print("-", verdict("A third of shared's", max(ratio for ratio, _ in ratios.values()) <= 1 / 3))
    print("-", verdict("A third of the zero guess's at 2,000", ratios[2000][1] <= 1 / 3))
    print("-", verdict("94-96% in every run", 0.94 <= np.min(covered) <= np.max(covered) <= 0.96))


def _size(scale: int) -> None:
    print(f"\nSizing, for {scale * CLIENTS:,} clients:\n")
    table = Table("Zipf exponent", "Median width", "Widest", "Within target")
    widest, met = {}, []
    for exponent in (0.6, 0.8, 1.1, 1.5, 2):
        widths, errors = np.array([two_phases(exponent, s, scale) for s in range(_SIZING_RUNS)]).T
        widest[exponent] = widths.max()
        met.append(np.count_nonzero(errors <= TARGET))
        sizes = f"{np.median(widths):,.0f}", f"{widths.max():,.0f}"
        table.row(str(exponent), *sizes, f"{met[-1]} of {_SIZING_RUNS}")
    worst = worst_case_width(scale)
    print("\n-", verdict("95 runs in 100", min(met) >= 0.95 * _SIZING_RUNS))
    print("-", verdict(f"At 1.5, a tenth of the worst case's {worst:,}", widest[1.5] <= worst / 10))


def _plot(folder: Path, path: Path) -> None:
    ten = baby_names(folder, 10)
    sweeps: dict[str, dict[float, tuple[Data, int]]] = {
        "width (names, 10 rounds)": {w: (ten, w) for w in (50, 200, 500, 2000, 5000, 20000)},
        "rounds (names, width 2,000)": {
            m: (baby_names(folder, m), 2000) for m in (1, 2, 5, 10, 20, 50)
        },
        "drift (Zipf 1.1, 10 rounds, width 200)": {
            drift: (zipf_rounds(1.1, [CLIENTS] * 10, 1, drift), 200)
            for drift in (0, 0.1, 0.25, 0.5, 0.75, 1)
        },
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    for panel, (name, sweep) in zip(figure.subplots(1, 3), sweeps.items(), strict=True):
        for form, marker in zip(SKETCHES, "os^", strict=True):
            errors = [
                scores(data, form, w, _PLOTTED_RUNS)[:, 0].mean() for data, w in sweep.values()
            ]
            panel.semilogy(list(sweep), errors, marker=marker, label=form)
            print(f"- {name}, {form}: {', '.join(f'{error:,.0f}' for error in errors)}")
        guesses = [zero_guess(data) for data, _ in sweep.values()]
        panel.plot(list(sweep), guesses, "--", color="grey", label="always zero")
        panel.set_xscale("log" if min(sweep) else "linear")
        panel.set_xticks(list(sweep), [f"{x / 1000:g}k" if x >= 1000 else f"{x:g}" for x in sweep])
        panel.set_xticks([], minor=True)
        panel.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
        panel.yaxis.set_major_formatter("{x:,.0f}")
        panel.set_yticks([], minor=True)
        panel.set_xlabel(name)
        panel.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("root mean squared error, in clients")
    figure.axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with us_baby_names_1968_2017.csv.gz")
    parser.add_argument("pictures", type=Path, help="the folder for the plot")
    arguments = parser.parse_args()
    arguments.pictures.mkdir(parents=True, exist_ok=True)
    _compare(baby_names(arguments.data, 10))
    _size(1)
    _size(100)
    _plot(arguments.data, arguments.pictures / "federated-error.png")
