"""A mean and a distribution in a collection, whose versions have different bounds."""

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from tests.support.laws import RISK

RUNS = 60
METRICS = """
epsilon = 4
period = "1d"
metrics.length = {{mechanism = "mean", low = 0, high = {0}}}
metrics.latency = {{mechanism = "distribution", low = 0, high = {0}, bins = 32}}
"""


def in_collection(collection, spec, reports):
    rows, size = np.zeros(len(reports), collection.payload_dtype), reports.rows.itemsize
    rows["member"] = collection.members.index(spec)
    rows["payload"][:, :size] = reports.rows.view(np.uint8).reshape(-1, size)
    return ldp.Reports(collection.fingerprint, rows)


@pytest.mark.parametrize("old_devices", [0, 3000])
def test_figures_are_for_all_devices(tmp_path, old_devices):
    collection, crowds, generator = None, [], np.random.default_rng(0)
    for high, size, present in (100, old_devices, 0.9), (400, 6000, 0.4):
        (tmp_path / "metrics.toml").write_text(METRICS.format(high))
        collection = ldp.load_metrics(tmp_path / "metrics.toml", previous=collection)
        values = np.where(generator.random(size) < present, generator.random(size) * high, np.nan)
        crowds.append((collection.metrics, values))
    known = np.concatenate([values[~np.isnan(values)] for _, values in crowds])
    truth = np.r_[known.mean(), known.sum(), np.quantile(known, [0.5, 0.9])]
    figures = []
    for _ in range(RUNS):
        tally = ldp.Tally(collection)
        for metrics, values in crowds:
            drawn = generator.integers(2, size=len(values))
            for number, spec in enumerate(metrics.values()):
                reports = spec.randomise(
                    values[drawn == number], seed=int(generator.integers(2**60))
                )
                tally.add(in_collection(collection, spec, reports))
        results = tally.estimate().metrics
        figures.append(np.hstack([results["length"].figures, results["latency"].figures[:, :2]]))
    estimate, _, low, high = np.swapaxes(figures, 0, 1)
    assert estimate.mean(axis=0) == pytest.approx(truth, rel=0.05)
    assert ((low <= truth) & (truth <= high)).sum(axis=0).min() >= stats.binom.ppf(RISK, RUNS, 0.94)
    assert (high - low).mean(axis=0)[:2] / truth[:2] == pytest.approx([0.2, 0.2], abs=0.15)
