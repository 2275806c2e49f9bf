"""The `simulate` job: plays a table through a spec in memory, and scores the result."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from beam_ldp.analysis import metrics
from beam_ldp.analysis.question import Question
from beam_ldp.core.arrays import Cells, Floats
from beam_ldp.core.domain import DomainLike
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, require_integer
from beam_ldp.core.limits import MAX_USERS_PER_RUN
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally
from beam_ldp.numbers.measures import Measures

from ..inputs import Population
from ..inputs.compound import CrossPopulation
from .devices import play, require_playable
from .spec import Recipe


def plan_simulation(
    recipe: Recipe,
    population: Population,
    domain: "DomainLike | None",
    candidates: list[str] | None,
    rule: str | None,
    top: int,
) -> tuple[Mechanism, Question]:
    """The table's own values stand in for a domain or for candidates that were not given."""
    if recipe.needs_domain and domain is None:
        domain = population.domain()
    spec = recipe.build(domain, population.users)
    if candidates is None and spec.gives_counts and not (recipe.needs_domain or spec.finds_strings):
        candidates = population.values
    return spec, Question.suiting(spec, candidates, rule, top)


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


def true_counts(spec: Mechanism, population: Population) -> Counter[Any]:
    """How many users a perfect result would give each value."""
    holders = np.zeros(len(population.values), np.int64)
    np.add.at(holders, population.codes, population.counts)
    truth: Counter[Any] = Counter()
    values: Any = (
        population.tuples if isinstance(population, CrossPopulation) else population.values
    )
    for value, count in zip(spec.shown_as(values), holders.tolist(), strict=True):
        truth[value] += count
    return +truth


def true_figures(result: Measures, population: Population) -> tuple[Floats, Floats]:
    """What a perfect result would give for each row, after clipping and without it."""
    spec = result.spec
    numbers = population.numbers(spec)[population.codes]
    present = np.flatnonzero(~np.isnan(numbers) & (population.counts > 0))
    if not len(present):
        raise InputError(f"{population.name} has no numbers. Name another column with --column.")
    rising = present[np.argsort(numbers[present])]
    numbers, holders = numbers[rising], population.counts[rising]
    with np.errstate(invalid="ignore", over="ignore"):  # Infinities need not have a mean.
        unclipped = result.exact(numbers, holders)
    return result.exact(numbers.clip(spec.low, spec.high), holders), unclipped


def scores(result: Estimates, truth: Cells, true_top: list[Any], top: int) -> dict[str, Any]:
    """Errors are in users squared, over the result's rows, whose true counts are `truth`."""
    returned = result.value[result.row_order()[:top]].tolist()
    scored = {
        "top": len(true_top),
        "precision": metrics.precision(returned, true_top),
        "recall": metrics.recall(returned, true_top),
        "f1": metrics.f1(returned, true_top),
        "ncr": metrics.ncr(returned, true_top),
        "held_by_nobody": int(np.sum(truth[result.row_order()[:top]] == 0)),
    }
    if not len(result):
        return scored
    return scored | {
        "mse": metrics.mse(result.estimate, truth),
        "k_mse": metrics.k_mse(result.estimate, truth, top),
        "predicted_mse": float(np.mean(result.std_error**2)),
        "coverage": float(np.mean((result.low <= truth) & (truth <= result.high))),
    }
