"""Each oracle's channel by enumeration, and its real sampler against that channel."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from tests.support.channels import RISK, sampled_chances
from tests.support.reference import Reference, exp
from tests.support.specs import ORACLES, make


def worst_ratio(spec, chances):
    reference = Reference.of(spec)
    channels = [reference.channel(x, chances) for x in range(reference.d)]
    assert all(sum(channel.values()) == 1 for channel in channels)
    columns = zip(*(channel.values() for channel in channels), strict=True)
    return max(max(column) / min(column) for column in columns)


def follows_channel(spec, epsilon, n=300_000):
    """Binomial tails and a union bound: a correct sampler fails with chance at most RISK.

    Tests each output's count, and each item's supporters, which is sharper when outputs are many.
    """
    reference = Reference.of(spec)
    seen, expected = [], []
    for x in range(reference.d):
        law = reference.channel(x, reference.ideal_chances(epsilon))
        rows = spec.randomise(np.full(n, x), seed=x).rows
        padded = np.zeros((n, 8), np.uint8)
        padded[:, : rows.itemsize] = rows.view(np.uint8).reshape(n, -1)
        words, counts = np.unique(padded.view("<u8"), return_counts=True)
        outputs = (reference.layout.unpack_from(word.tobytes()) for word in words)
        drawn = dict(zip(outputs, counts.tolist(), strict=True))
        if not drawn.keys() <= law.keys():
            return False
        events = [[output] for output in law]
        events += [
            [output for output in law if reference.supports(output, y)] for y in range(reference.d)
        ]
        seen += [sum(drawn.get(output, 0) for output in event) for event in events]
        expected += [sum(float(law[output]) for output in event) for event in events]
    seen = np.array(seen)
    tails = np.minimum(binom.cdf(seen, n, expected), binom.sf(seen - 1, n, expected))
    return tails.min() > RISK / (2 * len(seen))


@pytest.mark.parametrize(("epsilon", "d"), [(0.25, 4), (1, 4), (3, 4), (0.5, 9), (1.01, 2)])
@pytest.mark.parametrize("name", ORACLES)
def test_the_privacy_ratio_is_just_under_e_to_the_epsilon(name, epsilon, d):
    spec = make(name, epsilon, d)
    assert (
        exp(epsilon) * (1 - Fraction(1, 10**15))
        < worst_ratio(spec, sampled_chances(spec))
        < exp(epsilon)
    )


def test_a_threshold_rounded_up_is_caught():
    spec = make("de", 1, 4)
    assert worst_ratio(spec, sampled_chances(spec) + Fraction(1, 2**64)) > exp(1)


@pytest.mark.parametrize(("epsilon", "d"), [(0.25, 4), (1, 4), (3, 4), (0.5, 9)])
@pytest.mark.parametrize("name", ORACLES)
def test_the_sampler_follows_the_channel(name, epsilon, d):
    assert follows_channel(make(name, epsilon, d), epsilon)


@pytest.mark.parametrize("name", ORACLES)
def test_a_tenth_more_epsilon_is_caught(name):
    assert not follows_channel(make(name, 1.1, 4), epsilon=1)


def test_a_modulo_bias_is_caught(monkeypatch):
    def biased(self, bound, count):
        return (self.uniform("u1", count) & 15) % np.uint8(bound)

    monkeypatch.setattr(Entropy, "below", biased)
    assert not follows_channel(make("de", 1, 9), epsilon=1)


def test_an_own_bit_drawn_on_top_of_the_background_is_caught():
    class Broken(ldp.OptimisedUnaryEncoding):
        def draw_payloads(self, items, entropy):
            rows = super().draw_payloads(items, entropy)
            rows["bits"][:, 0] |= entropy.coins(int(self.support.q * 2**64), len(items)) << items
            return rows

    assert not follows_channel(Broken(epsilon=3, domain=4), epsilon=3)


def test_randomised_response_at_ln_3_is_truthful_three_times_in_four():
    n = 1_000_000
    reports = ldp.DirectEncoding(epsilon=math.log(3), domain=2).randomise(np.ones(n, int), seed=1)
    low, high = binom.interval(1 - RISK, n, 0.75)
    assert low <= reports.rows["item"].sum() <= high
