"""Posterior means of counts, under a power-law prior or one fitted to the estimates."""

from collections.abc import Callable

import numpy as np

from ..core.arrays import Floats, Ints
from ..counting.estimates import Debiased

_GRID_POINTS = 1000
_POINTS_PER_SD = 3
_EM_ROUNDS = 200


def power_law(raw: Debiased, n: int) -> Floats:
    """The prior is proportional to v**-s on v >= 1, with s set so that its mean is n/d."""
    from scipy.optimize import brentq

    mean = n / len(raw.estimate)
    # With fewer than two users to a value no such prior has that mean, so it starts lower.
    least = min(1.0, mean / 2)

    def prior(counts: Floats, exponent: float) -> Floats:
        log_mass = np.log(np.gradient(counts)) - exponent * np.log(counts)
        mass = np.exp(log_mass - log_mass.max())
        return mass / mass.sum()

    support = _counts_from(least, max(n, 2), np.geomspace(1, max(n, 2), _GRID_POINTS))

    def excess(exponent: float) -> float:
        return float(prior(support, exponent) @ support - mean)

    # With one candidate the mean is n, which no exponent reaches.
    exponent = brentq(excess, -50, 50) if excess(-50) > 0 else -50
    return _posterior_mean(raw, n, least, lambda grid, likelihood, weights: prior(grid, exponent))


def empirical_bayes(raw: Debiased, n: int) -> Floats:
    """The prior is fitted by EM: each round sets it to the mean posterior."""

    def fit(grid: Floats, likelihood: Floats, weights: Ints) -> Floats:
        prior = np.full(len(grid), 1 / len(grid))
        for _ in range(_EM_ROUNDS):
            prior *= (weights / (likelihood @ prior)) @ likelihood / weights.sum()
        return prior

    return _posterior_mean(raw, n, 0.0, fit)


def _posterior_mean(
    raw: Debiased, n: int, least: float, fit_prior: Callable[[Floats, Floats, Ints], Floats]
) -> Floats:
    """Shrinks the estimates that the grid reaches. Those far above the noise need no prior."""
    noise = np.maximum(np.broadcast_to(raw.noise, raw.estimate.shape), 1 / 12)
    step = max(1.0, np.sqrt(np.median(noise)) / _POINTS_PER_SD)
    reach = raw.estimate + 6 * np.sqrt(noise + max(raw.slope, 0) * np.abs(raw.estimate))
    near = np.minimum(reach, n) <= step * _GRID_POINTS
    result = np.clip(raw.estimate, 0, n)
    if not near.any():
        return result
    top = float(np.clip(reach[near].max(), 1, n))
    # Heavy tails put most of their mass under one standard error, so small counts get more points.
    points = np.concatenate([np.geomspace(1, 3 * step, 40), np.arange(0, top, step)])
    grid = _counts_from(least, top, points)

    # Items with nearly the same estimate and variance share one row of the likelihood.
    quantum = step / 8
    levels = np.rint(raw.estimate[near] / quantum) + 1j * np.rint(10 * np.log(noise[near]))
    kinds, kind_of, weights = np.unique(levels, return_inverse=True, return_counts=True)
    variance = np.maximum(np.exp(kinds.imag / 10)[:, None] + raw.slope * grid, step**2 / 12)
    log_likelihood = -0.5 * (
        (quantum * kinds.real[:, None] - grid) ** 2 / variance + np.log(variance)
    )
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))

    posterior = likelihood * np.maximum(fit_prior(grid, likelihood, weights), 1e-300)
    result[near] = (posterior @ grid / posterior.sum(axis=1))[kind_of]
    return result


def _counts_from(least: float, most: float, points: Floats) -> Floats:
    """Rising distinct counts: both ends, and `points` rounded to whole numbers between them."""
    return np.unique(np.clip(np.concatenate([[least, most], np.rint(points)]), least, most))
