"""Post-processing, metrics, and results as users see them."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.analysis.postprocessing import RULES
from beam_ldp.counting.estimates import Debiased
from tests.support.specs import ORACLES, make, zipf


def estimated(spec, values, seed=1):
    return spec.aggregate(spec.randomise(values, seed=seed)).estimate()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("non-negative", [70, 0, 28, 10, 2, 0, 0, 0]),
        ("base-cut", [70, 0, 28, 10, 0, 0, 0, 0]),  # Under 10 * 0.674.
        ("norm", [72, -8, 30, 12, 4, -12, 2, 0]),
        ("norm-mul", np.array([70, 0, 28, 10, 2, 0, 0, 0]) / 1.1),
        ("norm-sub", np.array([202, 0, 76, 22, 0, 0, 0, 0]) / 3),
        ("norm-cut", [70, 0, 28, 0, 0, 0, 0, 0]),
    ],
)
def test_rules_on_a_worked_example(rule, expected):
    raw = Debiased(np.array([70.0, -10, 28, 10, 2, -14, 0, -2]), noise=100.0, slope=0.0)
    assert RULES[rule](raw, 100) == pytest.approx(expected)


def test_power_law_is_the_posterior_mean_on_the_integers():
    from scipy.optimize import brentq

    result = estimated(make("oue", 3, 200), zipf(200, 20_000))
    counts = np.arange(1.0, 20_001)
    s = brentq(lambda s: np.average(counts, weights=counts**-s) - 100, 0, 5)
    variance = 20_000 * 4 * np.e**3 / (np.e**3 - 1) ** 2 + counts
    weights = (
        counts**-s
        * np.exp(-((result.raw[:, None] - counts) ** 2) / (2 * variance))
        / np.sqrt(variance)
    )
    exact = weights @ counts / weights.sum(axis=1)
    assert np.abs(ldp.postprocess(result, "power-law").estimate - exact).max() < 0.1 * np.sqrt(
        variance[0]
    )


@pytest.mark.parametrize(
    ("rule", "most"),
    [
        ("non-negative", 0.7),
        ("base-cut", 0.4),
        ("norm-sub", 0.4),
        ("norm-cut", 0.6),
        ("power-law", 0.3),
        ("empirical-bayes", 0.3),
    ],
)
def test_rules_lower_the_error_of_a_long_tail(rule, most):
    """Each bound is over ten standard deviations of a five-run mean above the usual ratio."""
    values = zipf(1024, 100_000)
    truth = np.bincount(values, minlength=1024)
    results = [estimated(make("oue", 3, 1024), values, seed) for seed in range(5)]
    assert (
        np.mean(
            [
                ldp.mse(ldp.postprocess(r, rule).estimate, truth) / ldp.mse(r.estimate, truth)
                for r in results
            ]
        )
        < most
    )


@pytest.mark.parametrize(
    "values", [[], [3], [3] * 5000, zipf(37, 5000)], ids=["nobody", "one", "all alike", "zipf"]
)
@pytest.mark.parametrize("epsilon", [0.01, 3, 20])
@pytest.mark.parametrize("rule", RULES)
def test_rules_are_finite_and_keep_the_unbiased_figures(rule, epsilon, values):
    for name in ("de", "hr", "oue", "flh"):
        result = estimated(make(name, epsilon), values)
        before = result.estimate.copy()
        changed = ldp.postprocess(result, rule)
        assert np.isfinite(changed.estimate).all()
        assert rule == "norm" or changed.estimate.min() >= 0
        assert np.array_equal(changed.raw, before)
        assert np.array_equal(changed.low, result.low)
        if rule in ("norm", "norm-mul", "norm-sub"):
            assert changed.estimate.sum() == pytest.approx(len(values), abs=1e-6)
        if epsilon == 20 and name == "de":
            assert changed.estimate == pytest.approx(before, abs=1.01)  # A power law starts at 1.


def test_an_unknown_rule_lists_the_known_ones():
    with pytest.raises(ldp.InputError, match="norm-sub"):
        ldp.postprocess(estimated(make("de"), [1]), "simplex")


def test_metrics():
    assert ldp.mse([1, 5, 2], [2, 9, 0]) == 7
    assert ldp.k_mse([1, 5, 2], [2, 9, 0], k=2) == 8.5
    returned, top = ["b", "x", "d"], ["a", "b", "c", "d"]
    assert ldp.precision(returned, top) == pytest.approx(2 / 3)
    assert ldp.recall(returned, top) == 0.5
    assert ldp.f1(returned, top) == pytest.approx(4 / 7)
    assert ldp.ncr(returned, top) == (3 + 1) / 10
    assert ldp.precision([], top) == ldp.f1([], top) == ldp.ncr([], top) == 0
    with pytest.raises(ldp.InputError, match="shape"):
        ldp.mse([1, 2], [1])


@pytest.mark.parametrize("name", ORACLES)
def test_the_interval_follows_the_confidence(name):
    result = estimated(make(name), zipf(37, 500)).tally.estimate(confidence=0.99)
    assert result.high - result.low == pytest.approx(
        2 * NormalDist().inv_cdf(0.995) * result.std_error
    )


def test_results_print_convert_and_plot():
    import matplotlib

    matplotlib.use("agg")
    result = estimated(make("de", 20, ["rare", "\x1b[2J$x^$"]), ["\x1b[2J$x^$"] * 1200 + ["rare"])
    header, first, *_, footer = str(result).splitlines()
    assert header.split() == ["value", "estimate", "std_error", "low", "high", "share"]
    assert first.split()[:2] == ["\\x1b[2J$x^$", "1,200"]
    assert "simulation" in footer
    assert result.to_pandas().set_index("value").estimate["rare"] == pytest.approx(1, abs=0.01)
    figure = replace(result, postprocessed="norm").plot(top=2)
    figure.canvas.draw()
    assert [round(bar.get_width()) for bar in figure.axes[0].patches] == [1200, 1]
