"""The shift that a plan predicts from forged reports, against reports that are really forged."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.analysis.planning.crowds import assume
from beam_ldp.catalogue import MECHANISMS
from tests.support.specs import ORACLES, make, oracle_choice, wrap

USERS, SIZE = 20_000, 100
REGRESSIONS = ("bloom", "rappor")


def well_formed(spec):
    """Every payload that the server accepts."""
    ranges = [
        range(bound) if count is None else itertools.product(range(bound), repeat=count)
        for _, bound, count in spec.payload_fields
    ]
    rows = np.array(list(itertools.product(*ranges)), spec.payload_dtype)
    return rows[~spec.malformed(rows)]


def forger(spec, size, users=USERS):
    """Gives how each count moves when one payload is sent once for every 100 honest users."""
    candidates = None if hasattr(spec, "domain") else range(size)
    honest = spec.aggregate(spec.randomise(np.arange(users) % size, seed=1))
    before = honest.estimate(candidates=candidates).raw

    def shifts(row):
        forged = spec.aggregate(ldp.Reports(spec.fingerprint, np.repeat(row, users // 100)))
        assert forged.n == users // 100
        return (honest + forged).estimate(candidates=candidates).raw - before

    return shifts


def predicted_and_worst(spec, size):
    shifts = forger(spec, size, users=1000)
    crowd, _ = assume(size, 0, None, None)
    worst = max(np.abs(shifts(row)).max() for row in well_formed(spec))
    return 10 * spec.forecast(crowd.of(1000)).sway, worst


@pytest.mark.parametrize("name", ORACLES)
def test_no_report_beats_an_oracles_worst_and_one_reaches_it(name):
    predicted, worst = predicted_and_worst(make(name, 1.2, 6), 6)
    assert worst == pytest.approx(predicted)


@pytest.mark.parametrize("oracle", ["de", "oue", "hm1", "hr", "ss"])
@pytest.mark.parametrize("name", ["count-min", "count-sketch"])
def test_no_report_beats_a_sketchs_worst_and_one_reaches_it(name, oracle):
    predicted, worst = predicted_and_worst(wrap(name, 1, 2, 3, oracle=oracle_choice(oracle)), 20)
    assert worst == pytest.approx(predicted)


@pytest.fixture(scope="module")
def planned():
    return ldp.plan(users=USERS, domain=SIZE, epsilon=3, zipf=0)


def with_fixed_hashes(spec):
    return replace(spec, hash_seed=3) if hasattr(spec, "hash_seed") else spec


@pytest.mark.parametrize("name", [name for name in MECHANISMS if name not in REGRESSIONS])
def test_a_plans_shift_is_reached_by_repeating_the_best_of_some_reports(name, planned):
    """Under PEM the forgers also swell the sample that they join, which costs them about 1%."""
    spec, target = with_fixed_hashes(planned[name].spec), SIZE - 1
    shifts = forger(spec, SIZE)
    tries = 4 if spec.finds_strings else 24
    worst = max(shifts(row)[target] for row in spec.randomise([target] * tries, seed=2).rows)
    assert worst == pytest.approx(planned[name].forged_shift, rel=0.02)


def test_rappors_shift_allows_for_bits_that_the_value_does_not_set(planned):
    spec = with_fixed_hashes(planned["rappor"].spec)
    shifts = forger(spec, SIZE)

    def report(bits):
        return np.array((0, np.packbits(bits, bitorder="little")), spec.payload_dtype)

    blank = shifts(report(np.zeros(spec.bits, bool)))
    gains = np.array([shifts(report(bit)) for bit in np.eye(spec.bits, dtype=bool)]) - blank
    target = np.argmax(gains.clip(0).sum(axis=0))
    worst = shifts(report(gains[:, target] > 0))[target]
    own_bits_alone = shifts(report(gains[:, target] > gains.max() / 2))[target]
    assert 1.05 * own_bits_alone < worst
    assert 0.6 < worst / planned["rappor"].forged_shift <= 1


def test_a_bloom_filters_shift_is_a_little_over_the_worst_report():
    predicted, worst = predicted_and_worst(wrap("bloom", 1, 8, 16, oracle=oracle_choice("hm1")), 8)
    assert 0.6 < worst / predicted <= 1
