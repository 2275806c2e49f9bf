"""The `simulate` job: plays a table through a spec in memory, and scores the result."""

from dataclasses import replace
from typing import Any

import numpy as np

from beam_ldp.analysis import metrics
from beam_ldp.core.arrays import Cells
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, require_integer
from beam_ldp.core.estimates import Estimates
from beam_ldp.core.limits import MAX_USERS_PER_RUN
from beam_ldp.core.spec import Mechanism
from beam_ldp.core.tally import Tally

from .devices import play, require_playable
from .tables import Population


def sample(population: Population, users: int, seed: int | None) -> Population:
    """Draws users with replacement. This protects nothing, so NumPy's generator will do."""
    require_integer("--users", users, 1, MAX_USERS_PER_RUN)
    if not population.users:
        raise InputError(f"{population.name} has no users to draw from. Check its counts.")
    generator = np.random.default_rng(Entropy(seed, "sample").uniform("<u4", 4))
    return replace(
        population, counts=generator.multinomial(users, population.counts / population.users)
    )


def tally_users(spec: Mechanism, population: Population, seed: int | None) -> Tally:
    require_playable(population, "Draw a sample with --users.")
    tally = Tally.empty(spec)
    for reports in play(spec, population, Entropy(seed), shuffle=False):
        tally.add(reports)
    tally.simulated = True  # Even with secure noise, the truth is published beside it.
    return tally


def true_counts(spec: Mechanism, population: Population) -> Cells:
    truth = np.zeros(len(spec._values), np.int64)
    np.add.at(truth, population.items(spec), population.counts)
    return truth


def scores(result: Estimates, truth: Cells, top: int) -> dict[str, Any]:
    """Errors are in users squared. `predicted_mse` and `coverage` are about the unbiased counts."""
    true_top = np.argsort(-truth, kind="stable")[:top].tolist()
    returned = result._ranking()[:top].tolist()
    return {
        "mse": metrics.mse(result.estimate, truth),
        "predicted_mse": float(np.mean(result.std_error**2)),
        "coverage": float(np.mean((result.low <= truth) & (truth <= result.high))),
        "top": len(true_top),
        "k_mse": metrics.k_mse(result.estimate, truth, top),
        "precision": metrics.precision(returned, true_top),
        "recall": metrics.recall(returned, true_top),
        "f1": metrics.f1(returned, true_top),
        "ncr": metrics.ncr(returned, true_top),
    }
