"""A candidate that is too faint to be selected still gets a count of the right size."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.sketches import regression

COHORTS, BITS, HASHES = 256, 16, 8


@pytest.mark.parametrize("repeats_add", [True, False], ids=["bloom", "rappor"])
def test_without_noise_a_faint_candidate_gets_its_share(repeats_add):
    """What is left is how often each candidate's own hashes meet, which varies by about 2%."""
    places = np.random.default_rng(1).integers(BITS, size=(20, COHORTS, HASHES))
    places = (places + BITS * np.arange(COHORTS)[:, None]).reshape(20, -1)
    ones, found = np.ones(COHORTS * BITS), []
    for candidate, own in enumerate(places):
        held = np.bincount(own, minlength=len(ones)).clip(max=HASHES if repeats_add else 1)
        bits = regression.Bits(1e-4 * held, 0.01 * ones, 100 * ones)
        found.append(regression._select(bits, places, repeats_add, 10).share[candidate])
    assert np.mean(found) == pytest.approx(1e-4, rel=1e-3)


def faint_counts_are_unbiased(runs=6, risk=1e-6):
    """Each run has its own hashes and noise, and its mean over 50 holders' counts is near normal.

    The standard error is the one that the results report.
    """
    held, means, variances = [f"v{number}" for number in range(50)], [], []
    candidates = held + [f"other{number}" for number in range(COHORTS * BITS)]
    for seed in range(runs):
        spec = ldp.BloomFilter(epsilon=1, cohorts=COHORTS, bits=BITS, hashes=HASHES, hash_seed=seed)
        tally = spec.aggregate(spec.randomise(held * 600, seed=seed))
        result = tally.estimate(candidates=candidates)
        assert result.bias == regression.SELECTED
        holders = np.isin(result.value, held)
        means.append(result.estimate[holders].mean())
        variances.append((result.std_error[holders] ** 2).mean())
    error = math.sqrt(np.mean(variances) / (runs * len(held)))
    return abs(np.mean(means) - 600) <= -NormalDist().inv_cdf(risk / 2) * error


def test_faint_bloom_counts_are_unbiased():
    assert faint_counts_are_unbiased()


def test_counts_scaled_as_if_hashes_never_met_are_caught(monkeypatch):
    def overscaling(bits, places, _):
        return bits.weight[places[0]].sum() * (1 - HASHES / BITS)

    monkeypatch.setattr(regression, "_information", overscaling)
    assert not faint_counts_are_unbiased()
