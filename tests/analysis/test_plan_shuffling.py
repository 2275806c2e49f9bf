"""The shuffler's bound against divergences summed outcome by outcome, and the closed form."""

import math

import numpy as np
import pytest
from scipy import stats

from beam_ldp.analysis.planning import shuffling
from beam_ldp.analysis.planning.shuffling import central_epsilon

SMALL = [(0.5, 2, 0.05), (1, 30, 1e-2), (1, 200, 1e-6), (3, 600, 1e-4), (0.3, 900, 1e-9)]


def hockey_stick(p, q, epsilon):
    return max(np.maximum(a - math.exp(epsilon) * b, 0).sum() for a, b in ((p, q), (q, p)))


def clone_delta(local, users, central):
    """Theorem 3.2 of Feldman, McMillan and Talwar, with a cell for every outcome."""
    clones, heads = np.ogrid[:users, : users + 1]
    joint = stats.binom.pmf(clones, users - 1, math.exp(-local)) * stats.binom.pmf(
        heads, clones, 0.5
    )
    kept, moved = 1 / (1 + math.exp(-local)), np.roll(joint, 1, axis=1)
    return hockey_stick(
        kept * moved + (1 - kept) * joint, kept * joint + (1 - kept) * moved, central
    )


def closed_form(local, users, delta):
    """Their Theorem 3.1."""
    assert local <= math.log(users / (16 * math.log(4 / delta)))
    odds = math.exp(local)
    spread = 8 * math.sqrt(odds * math.log(4 / delta) / users) + 8 * odds / users
    return math.log1p(math.tanh(local / 2) * spread)


@pytest.mark.parametrize(("local", "users", "delta"), SMALL)
def test_the_bound_holds_and_is_within_two_percent_of_the_least(local, users, delta):
    central = central_epsilon(local, users, delta)
    assert clone_delta(local, users, central) <= delta < clone_delta(local, users, 0.98 * central)


def test_coarse_bins_only_loosen_the_bound(monkeypatch):
    fine = central_epsilon(1, 200, 1e-6)
    monkeypatch.setattr(shuffling, "_BINS", 5)
    monkeypatch.setattr(shuffling, "_DEVIATIONS", 1)
    assert central_epsilon(1, 200, 1e-6) > fine


@pytest.mark.parametrize(("local", "users", "delta"), SMALL[:4])
def test_shuffled_randomised_response_keeps_the_bound(local, users, delta):
    """The shuffled bits are their sum. Every data set of the other users is tried."""
    central, kept = central_epsilon(local, users, delta), 1 / (1 + math.exp(-local))
    ones = stats.binom.pmf(np.arange(users + 1), np.arange(users + 1)[:, None], kept)
    sums = [
        np.convolve(ones[held, : held + 1], ones[users - held, : users - held + 1][::-1])
        for held in range(users + 1)
    ]

    def worst(epsilon):
        return max(hockey_stick(sums[held], sums[held + 1], epsilon) for held in range(users))

    assert worst(central) <= delta < worst(central / 4)


@pytest.mark.parametrize("users", [10**5, 10**7, 8 * 10**9])
@pytest.mark.parametrize(("local", "delta"), [(0.1, 1e-6), (1, 1e-12), (4, 1e-8)])
def test_the_bound_is_under_the_closed_form(local, users, delta):
    assert 0 < central_epsilon(local, users, delta) < closed_form(local, users, delta)


def test_for_billions_the_bound_is_that_of_the_normal_limit():
    local, users, delta = 3, 5 * 10**9, 1e-10
    central = central_epsilon(local, users, delta)
    shift = 2 * math.tanh(local / 2) / math.sqrt(users * math.exp(-local))

    def normal_delta(epsilon):
        low, high = stats.norm.sf(epsilon / shift + np.array([shift, -shift]) / 2)
        return high - math.exp(epsilon) * low

    assert normal_delta(central) <= delta < normal_delta(0.98 * central)


@pytest.mark.parametrize("local", [0.01, 1.2345, 20])
def test_the_bound_falls_with_the_users_from_the_local_epsilon(local):
    bounds = [central_epsilon(local, 10**power, 1e-12) for power in range(0, 16, 3)]
    assert bounds[0] == local
    assert bounds == sorted(bounds, reverse=True)
    assert 0 < bounds[-1] < local
