"""Thresh beside the methods that need no feedback: a table of scenarios, and plots of the error."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import beam_ldp as ldp
from beam_ldp.core.arrays import Floats
from beam_ldp.core.entropy import Entropy
from beam_ldp.evolving.simulation import closed_loop, final_readings

from .table import Table, verdict

_METHODS = ("thresh", "split", "pooled")
_RUNS, _PLOTTED_RUNS = 10, 3


class Scenario(NamedTuple):
    users: int = 100_000
    epochs: int = 1024
    observations: int = 3600
    epsilon: float = 1
    jumps: int = 4
    jump: float = 0.3
    planned: int = 4
    drifts: bool = False

    def truth(self, generator: np.random.Generator) -> Floats:
        if self.drifts:
            return np.linspace(0.35, 0.65, self.epochs).round(2)
        moments = generator.choice(np.arange(1, self.epochs), self.jumps, replace=False)
        return 0.35 + self.jump * ((np.arange(self.epochs)[:, None] >= moments).sum(axis=1) % 2)


def run(scenario: Scenario, method: str, seed: int) -> tuple[float, float, float, bool]:
    """The root mean squared error, the worst error, the coverage, and whether it was exhausted."""
    generator, users = np.random.default_rng(seed), scenario.users
    truth, pools = scenario.truth(generator), {}
    for share in np.unique(truth):  # An epoch is a random stretch of a pool, which is far quicker.
        ones = generator.binomial(scenario.observations, share, 2 * users) / scenario.observations
        pools[share] = np.column_stack([1 - ones, ones])
    spec = ldp.EvolvingSpec(
        epsilon=scenario.epsilon,
        epochs=scenario.epochs,
        observations=scenario.observations,
        changes=scenario.planned,
        method=method,
    )
    rounds = closed_loop(
        spec,
        lambda epoch: pools[truth[epoch - 1]][generator.integers(users) :][:users],
        Entropy(seed),
    )
    readings = final_readings(bulletin for _, bulletin in rounds)
    estimate, low, high = np.array([(r.estimate[1], r.low[1], r.high[1]) for r in readings]).T
    errors, held = np.abs(estimate - truth), (low <= truth) & (truth <= high)
    return (
        np.sqrt(np.mean(errors**2)),
        errors.max(),
        held.mean(),
        readings[-1].status == "exhausted",
    )


def _means(scenario: Scenario, method: str, runs: int = _RUNS) -> Floats:
    return np.mean([run(scenario, method, seed) for seed in range(runs)], axis=0)


def _tabulate() -> None:
    scenarios = {
        "base": Scenario(),
        "10,000 users": Scenario(users=10_000),
        "jumps of 0.05": Scenario(jump=0.05),
        "100 observations": Scenario(observations=100),
        "1 observation": Scenario(observations=1),
        "16 epochs": Scenario(epochs=16),
        "drift from 0.35 to 0.65": Scenario(drifts=True),
        "12 jumps, 4 planned": Scenario(jumps=12),
    }
    table, thresh = Table("Scenario", *_METHODS, "Thresh: coverage", "Thresh: runs exhausted"), {}
    for name, scenario in scenarios.items():
        scores = [_means(scenario, method) for method in _METHODS]
        thresh[name] = scores[0]
        errors = (f"{rmse:.3f} / {worst:.3f}" for rmse, worst, *_ in scores)
        table.row(name, *errors, f"{scores[0][2]:.1%}", f"{scores[0][3] * _RUNS:.0f} of {_RUNS}")
    rmse, worst, *_ = _means(Scenario(), "per-epoch")
    print(f"\n- per-epoch, in the base case: {rmse:.3f} / {worst:.3f}")
    print(
        "-",
        verdict("Thresh in the base case, 0.015 / 0.03", all(thresh["base"][:2] <= (0.015, 0.03))),
    )
    print("-", verdict("With 12 jumps, every run flagged", thresh["12 jumps, 4 planned"][3] == 1))


def _plot(path: Path) -> None:
    sweeps: dict[str, dict[float, Any]] = {
        "epochs": {epochs: Scenario(epochs=epochs) for epochs in (16, 64, 256, 1024, 4096)},
        "changes, all planned for": {k: Scenario(jumps=k, planned=k) for k in (1, 2, 4, 8, 16, 32)},
        "epsilon": {epsilon: Scenario(epsilon=epsilon) for epsilon in (0.25, 0.5, 1, 2, 4)},
    }
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for panel, (name, sweep) in zip(panels, sweeps.items(), strict=True):
        for method in _METHODS:
            errors = [_means(scenario, method, _PLOTTED_RUNS)[0] for scenario in sweep.values()]
            panel.loglog(list(sweep), errors, "o-", label=method)
        panel.set_xticks(list(sweep), list(map(str, sweep)))
        panel.set_xticks([], minor=True)
        panel.set_xlabel(name)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("root mean squared error")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="the folder for the plot")
    pictures = parser.parse_args().pictures
    pictures.mkdir(parents=True, exist_ok=True)
    _tabulate()
    _plot(pictures / "tracking-error.png")
