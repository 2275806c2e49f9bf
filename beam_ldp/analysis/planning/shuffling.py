"""The central epsilon of shuffled reports (Feldman, McMillan and Talwar 2021).

Guarantee: (central epsilon, delta)-DP for the shuffled batch, when one user's value is replaced.
Unit: one report, among `users` honest ones under one spec, with one key and one floored time.
Trusts: the shuffler, to hide who sent which report; and the other devices, to randomise.

Argument: with local epsilon e0, each other report is, with chance exp(-e0), a clone: as likely to
be drawn from the changed user's old value as from the new. The paper shows that the batch is then a
post-processing of the number of clones C ~ Binomial(users - 1, exp(-e0)) and of A + B, where
A ~ Binomial(C, 1/2), and B is a coin of chance a = 1/(1 + exp(-e0)) under one value and 1 - a under
the other. So delta is at most the mean over C of the hockey-stick divergence between those two
laws, which by symmetry is the same both ways. A further clone is post-processing too, so rounding
C down only raises the bound.
"""

import math

import numpy as np
from scipy.special import betainc, betaincc

from ...core.arrays import Floats
from ...core.central.calibration import require_agreement
from .round_numbers import least_that

# Beyond these, floats would blur the divergence. Stopping at them keeps the bound valid.
_MOST_USERS, _LEAST_EPSILON = 10**11, 1e-6
_BINS, _DEVIATIONS = 256, 9
# The part of delta that is kept back for the error in the binomial tails.
_RESERVE = 1e-4


def central_epsilon(epsilon: float, users: int, delta: float) -> float:
    """An upper bound, rounded up to three digits, and never over the local `epsilon`."""
    clones, chances = _clones(min(users, _MOST_USERS) - 1, math.exp(-epsilon))

    def holds(central: float) -> bool:
        return bool(chances @ _divergences(clones, epsilon, central) <= delta * (1 - _RESERVE))

    central = least_that(holds, _LEAST_EPSILON, epsilon)
    likeliest = clones[[chances.argmax()]]
    require_agreement(
        "The delta of shuffled reports",
        _divergences(likeliest, epsilon, central)[0],
        _summed_divergence(int(likeliest[0]), epsilon, central),
        delta * _RESERVE,
    )
    return central


def _clones(others: int, chance: float) -> tuple[Floats, Floats]:
    """Bins that cover every number of clones: each one's least number, and its chance."""
    mean = others * chance
    reach = _DEVIATIONS * (math.sqrt(mean * (1 - chance)) + 1)
    edges = np.linspace(mean - reach, mean + reach, _BINS).round().clip(0, others)
    edges = np.union1d(0, edges)
    fewer = betaincc(edges[1:], others + 1 - edges[1:], chance)
    return edges, np.diff(fewer, prepend=0, append=1)


def _divergences(clones: Floats, local: float, central: float) -> Floats:
    """P(x) - exp(central) Q(x) is `gain` Pr[A = x - 1] - `loss` Pr[A = x]: positive in a tail."""
    gain = (math.exp(local) - math.exp(central)) / (math.exp(local) + 1)
    loss = gain + math.expm1(central)
    first = np.floor((clones + 1) * loss / (gain + loss)) + 1
    return gain * _heads_from(first - 1, clones) - loss * _heads_from(first, clones)


def _summed_divergence(clones: int, local: float, central: float) -> float:
    """One of `_divergences` from its definition, term by term and without SciPy."""
    reach = math.ceil((_DEVIATIONS + 2) * (math.sqrt(clones) / 2 + 1))
    heads = np.arange(max(0, clones // 2 - reach), min(clones, clones // 2 + reach))
    law = np.cumprod(np.r_[1, (clones - heads) / (heads + 1)])
    stays, moves = np.r_[law, 0] / law.sum(), np.r_[0, law] / law.sum()
    odds = math.exp(local)
    excess = (odds * moves + stays) - math.exp(central) * (odds * stays + moves)
    return float(excess.clip(0).sum() / (odds + 1))


def _heads_from(least: Floats, coins: Floats) -> Floats:
    """The chance that fair coins show at least so many heads."""
    chance = betainc(np.maximum(least, 1), np.maximum(coins + 1 - least, 1), 0.5)
    return np.select([least <= 0, least > coins], [1.0, 0.0], chance)
