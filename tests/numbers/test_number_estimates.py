"""Means and quantiles against the truth, and the rules for what is not a number."""

import math
import pickle
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import optimize, stats

import beam_ldp as ldp
from beam_ldp.counting import ratios
from beam_ldp.numbers import quantiles
from tests.support.laws import RISK

RUNS = 100
VALUES = np.random.default_rng(0).lognormal(3, 1, 4000)
both_kinds = pytest.mark.parametrize("kind", [ldp.Mean, ldp.Distribution])


def estimate(spec, values, seed=1, **settings):
    return spec.aggregate(spec.randomise(values, seed=seed)).estimate(**settings)


def covers(spec, values):
    """Intervals that hold 94 times in 100 fail this with a chance of at most RISK for each row."""
    known = np.sort(values[~np.isnan(values)].clip(spec.low, spec.high))
    hits = 0
    for seed in range(RUNS):
        result = estimate(spec, values, seed)
        parts = [result, result.cdf] if spec.name == "distribution" else [result]
        truth = np.concatenate([it.exact(known, np.ones(len(known), int)) for it in parts])
        low, high = np.hstack([[it.low, it.high] for it in parts])
        hits += (low <= truth) & (truth <= high)
    return hits.min() >= stats.binom.ppf(RISK, RUNS, 0.94)


@both_kinds
@pytest.mark.parametrize(
    ("epsilon", "users", "missing"), [(1, 4000, 0), (2, 4000, 0.6), (8, 40, 0), (8, 40, 0.5)]
)
def test_intervals_hold_the_truth_after_clipping(kind, epsilon, users, missing):
    values = np.where(np.arange(users) < missing * users, np.nan, VALUES[:users])
    assert covers(kind(epsilon=epsilon, low=5, high=200, optional=missing > 0), values)


@both_kinds
def test_narrow_intervals_are_caught(kind, monkeypatch):
    monkeypatch.setattr(ratios, "deviations", lambda confidence: 0.7)
    assert not covers(kind(epsilon=1, low=5, high=200), VALUES)


@both_kinds
def test_many_reports_give_the_truth(kind):
    values = np.r_[np.tile(VALUES, 50), [np.nan] * 50_000]
    result = estimate(kind(epsilon=8, low=0, high=1000, optional=True), values)
    truth = np.quantile(VALUES, [0.5, 0.9, 0.99])
    if kind is ldp.Mean:
        truth = [VALUES.mean(), 50 * VALUES.sum()]
    assert result.estimate == pytest.approx(truth, rel=0.06)
    assert result.share_with_value == pytest.approx(0.8, abs=0.01)
    assert pickle.loads(pickle.dumps(result)).to_pandas().equals(result.to_pandas())


@both_kinds
def test_a_plan_predicts_the_standard_error(kind):
    settings = {"low": 0, "high": 64} | ({} if kind is ldp.Mean else {"scale": 1e9})
    plan = ldp.plan(mechanisms=kind.name, settings=settings, users=64_000, epsilon=2)
    if kind is ldp.Mean:
        error = estimate(plan.spec, [0, 64] * 32_000).std_error[0]
    else:
        error = np.mean(estimate(plan.spec, np.arange(64_000) % 64).cdf.std_error ** 2) ** 0.5
    assert plan[0].std_error == pytest.approx(error, rel=0.03)


def test_the_rising_curve_is_the_isotonic_regression():
    shares = np.random.default_rng(1).normal(np.linspace(0, 1, 63), 0.2)
    assert quantiles._isotonic(shares) == pytest.approx(optimize.isotonic_regression(shares).x)


def test_a_result_says_what_clipping_and_noise_hide():
    mean = ldp.Mean(epsilon=4, low=-1000, high=1000)
    assert "were clipped" in estimate(mean, VALUES).bias
    assert "near" not in estimate(mean, VALUES).bias
    assert "near high" in estimate(mean, VALUES * 30).bias
    assert "near low" in estimate(mean, VALUES * -30).bias
    spec = ldp.Distribution(epsilon=4, low=0, high=1000)
    result = estimate(spec, VALUES, quantiles=[0.5, 0.999])
    assert (result.value.tolist(), result.out_of_reach) == (["p50", "p99.9"], ["p99.9"])
    assert estimate(spec, VALUES, quantiles=0.5).caveats == []
    assert "Clipping may bias p90, p99" in str(estimate(spec, VALUES * 30))


@both_kinds
@pytest.mark.parametrize("values", [[], [None] * 500])
def test_no_values_give_no_figure(kind, values):
    result = estimate(kind(epsilon=2, low=5, high=9, optional=True), values)
    assert math.isnan(result.estimate[0])
    assert (result.low[0], result.high[0]) == (5, 9)
    assert "Too few devices" in str(result)


@both_kinds
@pytest.mark.parametrize("optional", [False, True])
def test_a_lenient_device_sends_the_bytes_of_a_stated_value(kind, optional):
    spec = kind(epsilon=8, low=2, high=90, optional=optional)
    strict, lenient = ldp.Client(spec), ldp.Client(spec, strict=False)
    nothing = None if optional else 2
    missing, refused = [None, math.nan, "", " NaN ", pd.NA], ["12 ms", "1,5", True, [3], b"\xff"]
    rules = [(math.inf, 90), ("-Infinity", 2), (10**400, 90), (" 1.25e1", 12.5), (Decimal(7), 7)]
    for value, meant in rules + [(value, nothing) for value in missing + refused]:
        assert lenient.report(value, seed=3) == strict.report(meant, seed=3)
    for value in refused[:-1] + ([] if optional else missing):
        with pytest.raises(ldp.InputError) as error:
            strict.report(value)
        assert "12 ms" not in str(error.value)


@both_kinds
@pytest.mark.parametrize("column", [pa.array, pd.Series, lambda it: pd.array(it, "Float64"), iter])
def test_any_container_gives_the_same_items(kind, column):
    spec, values = kind(epsilon=1, low=0, high=9, optional=True), [1.5, None, 20]
    assert spec.to_items(column(values)).tolist() == spec.to_items(["1.5", "", "9"]).tolist()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"low": None}, "needs public bounds"),
        ({"high": 0}, "above low"),
        ({"high": math.inf}, "high must be a number"),
        ({"optional": "perhaps"}, "true, false"),
        ({"bins": 5000}, "bins must be"),
        ({"edges": [0, 5, 4, 9]}, "must rise"),
        ({"oracles": [{"name": "hr"}]}, "oracles must"),
        ({"quantiles": "50,95"}, "from 0 to 1"),
        ({"quantiles": [1]}, "below 1"),
    ],
)
def test_bad_parameters_are_refused(change, cause):
    with pytest.raises(ldp.InputError, match=cause):
        ldp.Distribution(**{"epsilon": 1, "low": 0, "high": 9} | change)


def test_quantiles_are_no_part_of_the_fingerprint():
    spec = ldp.Distribution(epsilon=1, low=0, high=9)
    assert replace(spec, quantiles=[0.25]).fingerprint == spec.fingerprint
    with pytest.raises(ldp.InputError, match="for counts"):
        ldp.postprocess(estimate(spec, VALUES), "norm")
