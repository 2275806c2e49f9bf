"""The accuracy targets, on fewer runs than the benchmark has."""

from functools import cache

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.blender import blending
from beam_ldp.core.entropy import Entropy
from benchmarks.blend_logs import counted, opt_in_alone, run, synthetic

synthetic = cache(synthetic)


def score(log, seed, head, **parameters):
    return ldp.ndcg_of_ndcgs(run(log, 0.05, seed, head=head, **parameters)[0].head, log.truth, head)


@pytest.mark.parametrize(
    ("head", "epsilon", "target"),
    [(10, 1, 0.99), (10, 2, 0.99), (10, 3, 0.99), (10, 4, 0.99), (100, 4, 0.975)],
)
def test_the_synthetic_log(head, epsilon, target):
    asked = {"head": head, "epsilon": epsilon, "delta": 1e-5}
    assert np.mean([score(synthetic(seed), seed, **asked) for seed in range(3)]) >= target
    assert 0.8 < score(synthetic(0), 0, **asked, method="paper") < target


@pytest.mark.parametrize(("head", "target"), [(10, 0.96), (50, 0.94)])
def test_real_clicks(head, target, data):
    log = counted(data / "wikipedia_hr_clicks.csv.gz")
    results = [run(log, 0.05, seed, head=head, epsilon=4, delta=1e-7)[0] for seed in range(3)]
    ours, alone = (
        np.mean([ldp.ndcg_of_ndcgs(rank(result), log.truth, head) for result in results])
        for rank in (lambda result: result.head, opt_in_alone)
    )
    assert ours >= target
    assert ours > alone
    assert not any(result.groups_differ for result in results)


def crowd(seed, distortion=0.0, runs=12):
    """Results on 150,000 users of 1,000 records, and their errors in standard errors."""
    generator = np.random.default_rng(seed)
    records = {"query": np.arange(1000) // 4, "item": np.arange(1000) % 4}
    weights = np.arange(1, 1001) ** -0.9
    for number in range(runs):
        theirs = weights * generator.lognormal(0, distortion, 250).repeat(4)
        opted = generator.multinomial(15_000, theirs / theirs.sum())
        clients = generator.multinomial(135_000, weights / weights.sum())
        asked = ldp.HeadListQuery(head=250, epsilon=4, delta=1e-5)
        head_list = asked.release(records | {"count": opted}, seed=number)
        cells = head_list.to_items(records)
        reports = head_list.report_items(cells.repeat(clients), Entropy(number))
        result = head_list.blend(head_list.aggregate(reports))
        truth = np.bincount(cells, opted + clients, len(head_list.listing))[result.cells]
        yield result, (result.estimate - truth) / result.std_error


def is_calibrated(runs):
    """A normal tolerance of 4.4 standard errors on two figures: a risk of about 2e-5."""
    errors = np.concatenate([errors for _, errors in runs])
    tolerance = 4.4 / np.sqrt(len(errors))
    coverage = (np.abs(errors) < 1.96).mean()
    return (
        abs(coverage - 0.95) < tolerance * np.sqrt(0.95 * 0.05) and abs(errors.mean()) < tolerance
    )


def test_intervals_hold_the_truth_and_like_groups_pass():
    runs = list(crowd(1))
    assert is_calibrated(runs)
    assert not any(result.groups_differ for result, _ in runs)


def test_unlike_groups_are_flagged_and_their_intervals_still_hold():
    runs = list(crowd(2, distortion=0.5))
    assert all(result.groups_differ for result, _ in runs)
    assert is_calibrated(runs)


def test_the_biased_ranking_estimate_would_be_caught(monkeypatch):
    honest = blending.improved

    def biased(*arguments):
        made = honest(*arguments)
        return made._replace(estimate=made.estimate._replace(value=made.ranking))

    monkeypatch.setattr(blending, "improved", biased)
    assert not is_calibrated(crowd(1, runs=3))
