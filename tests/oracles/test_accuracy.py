"""Estimates against the formulas of Wang et al. (2017), Cormode et al. (2021) and others."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from tests.support.reference import Reference
from tests.support.specs import ORACLES, make, zipf

RISK = 1e-6
EXACT = [name for name in ORACLES if name != "flh"]


def formula(spec, truth):
    """Each item's variance, from the papers and not from the library."""
    E, d, n, name = math.exp(spec.epsilon), len(truth), truth.sum(), spec.name
    if name == "hr":
        a = (E - 1) / (E - 1 + 2 * spec.blocks)
        block = np.arange(d) % spec.blocks
        return (2 * n / (E - 1) + np.bincount(block, truth)[block]) / a - truth
    if name == "hm":
        t, a = spec.t, (E - 1) / (E + 2**spec.t - 1)
        return n / (t * a * a) + truth * ((t - 1) / (t * a) - 1)
    if name == "de":
        p, q = E / (E + d - 1), 1 / (E + d - 1)
    elif name == "sue":
        p, q = E**0.5 / (E**0.5 + 1), 1 / (E**0.5 + 1)
    elif name == "oue":
        p, q = 0.5, 1 / (E + 1)
    elif name == "ss":
        p = spec.k * E / (spec.k * E + d - spec.k)
        q = (spec.k - p) / (d - 1)
    else:
        p, q = E / (E + spec.g - 1), 1 / spec.g
    variance = (n * q * (1 - q)) / (p - q) ** 2 + truth * (1 - p - q) / (p - q)
    if name == "flh":
        pairs = truth * (truth - 1.0)
        variance += (pairs.sum() - pairs) / (spec.k * (spec.g - 1))
    return variance


def judge(results, truth):
    """Whether the bias, the MSE, the standard errors and the coverage are as they should be.

    Errors are near normal and near independent, so each check fails with chance about RISK.
    """
    variance = np.concatenate([formula(result.tally.spec, truth) for result in results])
    z = np.concatenate([result.estimate - truth for result in results]) / np.sqrt(variance)
    claimed = np.concatenate([result.std_error**2 for result in results])
    held = sum(np.sum((result.low <= truth) & (truth <= result.high)) for result in results)
    low, high = stats.chi2.interval(1 - RISK, len(z))
    fewest, most = stats.binom.interval(1 - RISK, len(z), 0.95)
    return {
        "unbiased": abs(z.sum()) <= stats.norm.isf(RISK / 2) * math.sqrt(len(z)),
        "mse": low <= np.sum(z**2) <= high,
        "std_error": low <= np.sum(claimed / variance) <= high,
        "coverage": fewest <= held <= most,
    }


def collect(specs, values):
    return [
        spec.aggregate(spec.randomise(values, seed=seed)).estimate()
        for seed, spec in enumerate(specs)
    ]


@pytest.mark.parametrize(("epsilon", "d"), [(0.5, 5), (3, 3)])
@pytest.mark.parametrize("name", EXACT)
def test_mean_and_variance_by_enumeration(name, epsilon, d):
    spec = make(
        name, epsilon, d, **({"t": 2} if name == "wlh" else {"g": 6} if name == "olh" else {})
    )
    reference = Reference.of(spec)
    estimates = np.array(
        [spec.aggregate([reference.message(o)]).estimate().estimate for o in reference.outputs()]
    )
    total = 0
    for x, truth in enumerate(np.eye(d)):
        law = np.array(list(reference.channel(x, reference.ideal_chances(epsilon)).values()), float)
        assert law @ estimates == pytest.approx(truth, abs=1e-10)
        assert law @ (estimates - truth) ** 2 == pytest.approx(formula(spec, truth), rel=1e-10)
        total += formula(spec, truth).mean()
    assert spec.mean_variance == pytest.approx(total / d)


@pytest.mark.parametrize("epsilon", [1, 3])
@pytest.mark.parametrize("name", EXACT)
def test_errors_follow_the_formula(name, epsilon):
    # A DE report supports one item, so it takes more of them for every count to be near normal.
    values = zipf(1000, 2_000_000 if name == "de" else 50_000)
    checks = judge(
        collect([make(name, epsilon, 1000)] * 10, values), np.bincount(values, minlength=1000)
    )
    assert all(checks.values()), checks


@pytest.fixture(scope="module")
def pooled():
    """Runs in which the pool's collisions are most of the variance."""
    values = zipf(1000, 100_000)
    specs = [make("flh", 3, 1000, k=500, hash_seed=seed) for seed in range(10)]
    return collect(specs, values), np.bincount(values, minlength=1000)


def test_flh_error_bars_include_the_pool(pooled):
    checks = judge(*pooled)
    assert all(checks.values()), checks


def test_error_bars_without_the_pool_are_caught(pooled):
    results, truth = pooled
    sd = np.sqrt(formula(make("olh", 3, 1000), truth))
    narrow = [
        replace(r, std_error=sd, low=r.estimate - 1.96 * sd, high=r.estimate + 1.96 * sd)
        for r in results
    ]
    assert judge(narrow, truth) == {
        "unbiased": True,
        "mse": True,
        "std_error": False,
        "coverage": False,
    }


def test_clipped_estimates_are_caught():
    values = zipf(1000, 50_000)
    clipped = [
        ldp.postprocess(result, "non-negative")
        for result in collect([make("oue", 3, 1000)] * 10, values)
    ]
    checks = judge(clipped, np.bincount(values, minlength=1000))
    assert not checks["unbiased"]
    assert not checks["mse"]


@pytest.mark.parametrize("d", [2, 1000, 1024])
@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1, 1.01, 8, 20])
@pytest.mark.parametrize("name", ORACLES)
def test_odd_parameters_work(name, epsilon, d):
    spec, n = make(name, epsilon, d), 3000
    result = spec.aggregate(spec.randomise(np.full(n, d - 1), seed=1)).estimate()
    truth = np.bincount([d - 1]) * n
    # Six standard deviations, and a few users for counts too small to be normal.
    assert abs(result.estimate[-1] - n) <= 6 * math.sqrt(max(formula(spec, truth)[-1], 0)) + 3
    assert (result.n, result.rejected) == (n, 0)


@pytest.mark.parametrize("values", [[], [3], [3] * 2000], ids=["nobody", "one", "all alike"])
@pytest.mark.parametrize("name", ORACLES)
def test_degenerate_data_gives_finite_results(name, values):
    spec = make(name)
    result = spec.aggregate(spec.randomise(values, seed=2)).estimate()
    assert result.n == len(values)
    assert np.isfinite([result.estimate, result.std_error, result.low, result.high]).all()
    assert (result.std_error > 0).all() == bool(values)


@pytest.mark.parametrize("name", ["sue", "oue", "blh", "olh", "flh", "wlh", "ss"])
@pytest.mark.parametrize(("epsilon", "d"), [(2, 700), (6, 300), (12, 9)])
def test_compiled_servers_count_the_supporters_exactly(name, epsilon, d):
    spec = make(name, epsilon, d)
    reference, reports = Reference.of(spec), spec.randomise(zipf(d, 300), seed=4)
    outputs = list(reference.layout.iter_unpack(reports.rows.tobytes()))
    items = sorted({0, 1, d // 2, d - 2, d - 1, *range(0, d, 37)})
    supporters = np.array([sum(reference.supports(output, x) for output in outputs) for x in items])
    p, q = map(float, spec.support)
    assert spec.aggregate(reports).estimate().estimate[items] == pytest.approx(
        (supporters - 300 * q) / (p - q)
    )


@pytest.mark.parametrize(
    ("epsilon", "d", "expected"),
    [
        (3, 2, "de"),
        (3, 20, "de"),
        (3, 106, "ss"),
        (3, 1024, "wlh"),
        (3, 65536, "wlh"),
        (12, 2**20, "ss"),
        (9, 2**24, "hr"),
    ],
)
def test_choose(epsilon, d, expected):
    assert ldp.choose(epsilon=epsilon, domain=d).name == expected


@pytest.mark.parametrize("d", [2, 7, 64, 1000])
@pytest.mark.parametrize("epsilon", [0.1, 1, 3, 6])
def test_without_limits_choose_has_the_least_variance_of_all(epsilon, d):
    even = np.ones(d)
    chosen = ldp.choose(epsilon, d, max_bytes=2**20, max_updates=2**20)
    assert formula(chosen, even).mean() <= min(
        formula(make(n, epsilon, d), even).mean() for n in ORACLES
    ) * (1 + 1e-9)


def test_choose_keeps_to_a_byte_limit():
    assert ldp.choose(3, 1024, max_bytes=2).name == "hr"
    with pytest.raises(ldp.InputError, match="Raise max_bytes"):
        ldp.choose(3, 1024, max_bytes=1)


@pytest.mark.parametrize("seed", [0, 2**31, 2**32 - 1, np.int64(7), np.uint32(2**32 - 1)])
def test_any_hash_seed_gives_uniform_buckets(seed):
    spec = make("flh", 3, 1024, k=5000, hash_seed=seed)
    assert stats.chisquare(np.bincount(spec._pool.ravel())).pvalue > RISK
    assert spec.fingerprint == make("flh", 3, 1024, k=5000, hash_seed=int(seed)).fingerprint
