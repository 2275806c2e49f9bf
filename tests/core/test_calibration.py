"""Privacy parameters have known values, and a library that moves one is caught where it is made.

`make test-unlocked` runs this file with nothing but pytest and the newest libraries.
"""

import itertools
import json
import math
from fractions import Fraction

import numpy as np
import opendp.prelude as dp
import pytest
import scipy.optimize

import beam_ldp as ldp
from beam_ldp.analysis.auditing.audit import lower_bound
from beam_ldp.analysis.planning import shuffling
from beam_ldp.core.central import noise
from beam_ldp.core.central.budget import Loss
from beam_ldp.core.central.calibration import CalibrationError
from tests.support.files import ROOT

pytestmark = pytest.mark.known_answers

GOLDEN = ROOT / "tests/golden"


def query(method):
    return ldp.HierarchyQuery(
        hierarchy="ipv4", threshold=5000, epsilon=1, delta=1e-6, method=method
    )


def discrete_gaussian_delta(sigma, epsilon):
    """From the definition, for a count that moves by 1."""
    law = np.exp(-(np.arange(-2000, 2001) ** 2) / (2 * sigma**2))
    return (law[1:] - math.exp(epsilon) * law[:-1]).clip(0).sum() / law.sum()


@pytest.mark.parametrize(("epsilon", "sigma"), [(0.1, 39.47), (1, 4.53), (4, 1.27), (8, 0.69)])
def test_gaussian_sigma(epsilon, sigma):
    spec = ldp.FederatedSpec(epsilon=epsilon, delta=1e-6, rows=1, neighbours="add-remove")
    assert round(spec.sigma, 2) == sigma
    assert discrete_gaussian_delta(spec.sigma, epsilon) <= 1e-6
    assert discrete_gaussian_delta(0.8 * spec.sigma, epsilon) > 1e-6


def test_gaussian_noise_is_calibrated_at_every_corner_of_the_limits():
    for delta in Fraction(1, 10**24), Fraction(1, 10**6), Fraction(1, 2):
        epsilons = Fraction(1, 1000), Fraction(1), Fraction(20)
        found = [noise.gaussian_multiplier(Loss(epsilon, delta)) for epsilon in epsilons]
        assert all(more > less for more, less in itertools.pairwise(found))


@pytest.mark.parametrize(("factor", "words"), [(1.01, "too small"), (0.99, "larger than it need")])
def test_an_accountant_that_disagrees_is_caught(factor, words, monkeypatch):
    honest = noise._accounted_epsilon
    monkeypatch.setattr(noise, "_accounted_epsilon", lambda *given: factor * honest(*given))
    with pytest.raises(CalibrationError, match=words):
        noise.gaussian_multiplier.__wrapped__(Loss.checked(1, 1e-6))


@pytest.mark.parametrize("law", ["laplace", "gaussian"])
def test_a_sampler_that_reads_its_scale_otherwise_is_caught(law, monkeypatch):
    draw, make = getattr(noise.Noise(), law), getattr(dp.m, f"make_{law}")
    assert len(draw(3, 5)) == 5

    def narrower(*space, scale, **more):
        return make(*space, scale=0.999 * scale, **more)

    monkeypatch.setattr(dp.m, f"make_{law}", narrower)
    with pytest.raises(CalibrationError, match="OpenDP"):
        draw(3, 5)


@pytest.mark.parametrize(
    ("method", "scale", "least_threshold", "cutoff"),
    [
        ("offline", 4, 26, None),
        ("misra-gries", 51.36, 434, None),
        ("ordered", 5, 192, 124),
        ("laplace", 5, 1, 76),
        ("tree-counting", 15, 223, None),
    ],
)
def test_a_hierarchy_release_stores_its_scale(method, scale, least_threshold, cutoff, tmp_path):
    asked, path = query(method), tmp_path / "release.json"
    path.write_bytes(asked.release(["1.2.3.4"], seed=1).to_json())
    assert round(ldp.HeavyNodes.load(path).noise_scale, 2) == scale
    assert asked.algorithm.least_threshold == least_threshold
    assert getattr(asked.algorithm, "cutoff", None) == cutoff


@pytest.mark.parametrize(("version", "scale"), [(1, None), (2, 40 / 7)])
def test_each_version_of_a_hierarchy_release_opens_whole(version, scale, tmp_path):
    path = GOLDEN / f"v{version}/release.json"
    result = ldp.HeavyNodes.load(path)
    assert (result.noise_scale, result.to_json()) == (scale, path.read_bytes())
    mislabelled = json.loads(path.read_bytes()) | {"format_version": 3 - version}
    (tmp_path / "release.json").write_text(json.dumps(mislabelled))
    with pytest.raises(ldp.InputError, match="damaged"):
        ldp.HeavyNodes.load(tmp_path / "release.json")


@pytest.mark.parametrize(("epsilon", "scale", "threshold"), [(1, 2, 28), (4, 0.5, 8)])
def test_a_head_list_stores_its_scale(epsilon, scale, threshold, tmp_path):
    asked, path = ldp.HeadListQuery(head=1, epsilon=epsilon, delta=1e-6), tmp_path / "list.json"
    asked.release([("maps", "osm.org")] * 100, seed=1).save(path)
    assert json.loads(path.read_bytes())["noise"] == {"scale": scale, "threshold": threshold}


def test_the_scale_is_all_that_an_older_head_list_gains():
    path = GOLDEN / "v1/head-list-improved.json"
    saved = json.loads(ldp.load_spec(path).to_json())
    del saved["noise"]
    assert saved == json.loads(path.read_bytes())


@pytest.mark.parametrize(
    ("epsilon", "hashes", "f"), [(1, 2, 0.7512939967029417), (0.5, 4, 0.9375203371703765)]
)
def test_rappors_f_is_right_to_the_digit_that_a_fingerprint_covers(epsilon, hashes, f):
    assert ldp.Rappor(epsilon=epsilon, hashes=hashes, p=0.25, q=0.75).f == f
    assert f == pytest.approx(1 - 2 * math.tanh(epsilon / (4 * hashes)))


@pytest.mark.parametrize("f", [0.751, 0.752])
def test_a_root_finder_that_stops_early_is_caught(f, monkeypatch):
    monkeypatch.setattr(scipy.optimize, "brentq", lambda *_, **__: f)
    with pytest.raises(CalibrationError, match="RAPPOR"):
        ldp.Rappor(epsilon=1, hashes=2, p=0.25, q=0.75)


@pytest.mark.parametrize(
    ("epsilon", "users", "delta", "central"),
    [(1, 10**4, 1e-6, 0.0531), (4, 10**6, 1e-6, 0.0494), (8, 10**9, 1e-9, 0.0162)],
)
def test_the_epsilon_of_shuffled_reports(epsilon, users, delta, central):
    assert shuffling.central_epsilon(epsilon, users, delta) == central


def test_binomial_tails_that_are_too_light_are_caught(monkeypatch):
    honest = shuffling.betainc
    monkeypatch.setattr(shuffling, "betainc", lambda *given: 0.999 * honest(*given))
    with pytest.raises(CalibrationError, match="shuffled"):
        shuffling.central_epsilon(1, 10**4, 1e-6)


def test_an_audits_bound_for_a_client_that_hides_nothing():
    chance = 0.025 ** (1 / 1000)  # Clopper-Pearson's limit when every trial is a hit.
    assert lower_bound((1000, 0), 1000, 0.05) == pytest.approx(math.log(chance / (1 - chance)))
