"""The error that `plan` predicts beside that of simulated collections, for every mechanism."""

import math
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np

import beam_ldp as ldp
from beam_ldp.analysis.planning.plan import plan
from beam_ldp.analysis.planning.result import Plan
from beam_ldp.catalogue import MECHANISMS

from .table import Table, verdict

_TOLERANCE = 0.1


class Scenario(NamedTuple):
    users: int
    size: int
    epsilon: float
    runs: int
    zipf: float = 1.1

    def __str__(self) -> str:
        return f"n {self.users:,}, d {self.size:,}, ε {self.epsilon:g}, Zipf {self.zipf:g}"

    def plan(self) -> Plan:
        return plan(users=self.users, domain=self.size, epsilon=self.epsilon, zipf=self.zipf)


def simulated_error(spec: Any, scenario: Scenario) -> float:
    """The root mean squared error over all values and runs. Each run has new users and hashes."""
    weights = np.arange(1.0, scenario.size + 1) ** -scenario.zipf
    parameters = {field.name for field in fields(spec)}
    candidates = None if "domain" in parameters else range(scenario.size)
    errors = []
    for seed in range(scenario.runs):
        generator = np.random.default_rng(seed)
        truth = generator.permutation(
            generator.multinomial(scenario.users, weights / weights.sum())
        )
        fresh = replace(spec, hash_seed=seed) if "hash_seed" in parameters else spec
        reports = fresh.randomise(np.arange(scenario.size).repeat(truth), seed=seed)
        errors.append(ldp.mse(fresh.aggregate(reports).estimate(candidates=candidates).raw, truth))
    return math.sqrt(np.mean(errors))


def main() -> None:
    scenarios = [
        Scenario(1_000_000, 1024, 3, runs=4),
        Scenario(100_000, 1024, 1, runs=4),
        Scenario(100_000, 16, 3, runs=100),
        Scenario(100_000, 1024, 8, runs=20),
        Scenario(100_000, 20_000, 3, runs=1),
        Scenario(100_000, 3000, 2, runs=2, zipf=0),
    ]
    plans = [scenario.plan() for scenario in scenarios]
    table, worst = Table("Mechanism", *map(str, scenarios)), 0.0
    for name in MECHANISMS:
        cells = []
        for scenario, planned in zip(scenarios, plans, strict=True):
            predicted = planned[name].std_error
            gap = predicted / simulated_error(planned[name].spec, scenario) - 1
            cells.append(f"{predicted:,.0f} ({gap:+.1%})")
            worst = max(worst, abs(gap))
        table.row(f"`{name}`", *cells)
    print("\n-", verdict(f"Every prediction within 10% (worst {worst:.1%})", worst <= _TOLERANCE))


if __name__ == "__main__":
    main()
