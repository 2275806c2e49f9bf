"""The paper's experiments at a tiny scale, and the rules that turn measurements into verdicts."""

import math

import numpy as np
import pytest

import beam_ldp as ldp
from benchmarks.reproduce.__main__ import EXPERIMENTS, main, reproduce
from benchmarks.reproduce.postprocessing import normalised
from benchmarks.reproduce.runs import Scale
from benchmarks.reproduce.verdicts import Check, Conclusion, Outcome, compare

TINY = Scale(
    few_users=300,
    users=2000,
    domain=16,
    large_domains=(50, 100),
    small_pool=2,
    rows=8,
    apple_rows=2,
    letters=3,
    most_runs=2,
)
# Each conclusion's experiment, and the series that it says have the lowest scores.
LOWEST = {
    "OLH has the least error": ("oracles", ["OLH"]),
    "FLH nearly matches OLH at a tenth of the server time": ("pool", ["FLH"]),
    "On large domains HR is about as accurate, and far faster": ("large-domains", ["HR"]),
    "Count-Min with the mean is the best sketch": ("sketches", ["Count-Min, mean"]),
    "It can be much smaller than Apple's sketch": ("sketches", ["Count-Min, mean"]),
    "Count-Min with the mean beats Bloom filters": ("bloom", ["Count-Min, mean"]),
    "(F)LH rows beat Apple's CMS": ("apple", ["OLH rows", "FLH rows"]),
    "More Hadamard coefficients beat HCMS": ("apple", ["HM rows"]),
    "Clipping always lowers MSE": ("postprocessing", ["non-negative"]),
    "Normalising balances MSE and k-MSE best": ("postprocessing", ["normalised"]),
    "PEM beats SFP and TreeHistogram": ("heavy-hitters", ["SFP", "TreeHistogram"]),
}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return tmp_path_factory.mktemp("pictures")


@pytest.fixture(scope="module")
def measured(pictures):
    return {name: reproduce(name, TINY, pictures) for name in EXPERIMENTS}


def rigged(sweep, chosen, factor):
    """The same sweep, in which the chosen series score `factor` times what the others do."""
    scores = {
        series: {
            metric: np.full_like(runs, factor if series in chosen else 1)
            for metric, runs in metrics.items()
        }
        for series, metrics in sweep.scores.items()
    }
    return sweep._replace(scores=scores)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_an_experiment_fills_every_point_and_draws_its_figure(name, measured, pictures):
    for sweep in measured[name]:
        for metrics in sweep.scores.values():
            for runs in metrics.values():
                assert runs.shape == (len(sweep.points), 2)
                assert np.isfinite(runs).all()
    assert (pictures / f"paper-{name}.png").read_bytes().startswith(b"\x89PNG")


def test_runs_repeat_and_differ_from_each_other(measured):
    again, _ = EXPERIMENTS["postprocessing"].measure(TINY)
    for series, metrics in measured["postprocessing"][0].scores.items():
        assert np.array_equal(metrics["MSE"], again.scores[series]["MSE"])
        assert (metrics["MSE"][:, 0] != metrics["MSE"][:, 1]).all()


def test_strings_are_scored_against_their_own_counts():
    """At this epsilon and size there is next to no noise and no collision."""
    users = TINY.strings()
    spec = ldp.CountMin(epsilon=20, oracle="de", rows=1, columns=2**16, hash_seed=0)
    assert users.collect(spec, 0)["MSE"] < 0.01
    assert users._replace(truth=users.truth[::-1]).collect(spec, 0)["MSE"] > 1


def test_every_conclusion_is_tested_below(measured):
    judged = (EXPERIMENTS[name].judge(*sweeps) for name, sweeps in measured.items())
    assert [conclusion.claim for conclusions in judged for conclusion in conclusions] == [*LOWEST]


@pytest.mark.parametrize(("factor", "verdict"), [(0.01, "seen"), (100, "not seen")])
@pytest.mark.parametrize("claim", LOWEST)
def test_a_verdict_follows_the_measurements(claim, factor, verdict, measured):
    name, chosen = LOWEST[claim]
    conclusions = EXPERIMENTS[name].judge(*(rigged(s, chosen, factor) for s in measured[name]))
    assert {each.claim: each.verdict for each in conclusions}[claim] == verdict


@pytest.mark.parametrize("other", [Outcome.FAILS, Outcome.UNCLEAR])
def test_one_comparison_that_does_not_hold_makes_it_partly_seen(other, capsys):
    Conclusion("A claim", [Check("a rule", [(Outcome.HOLDS, "here"), (other, "there")])]).show()
    printed = capsys.readouterr().out
    assert "A claim: partly seen" in printed
    assert ("| here | there |  |" in printed) == (other is Outcome.FAILS)


def test_noise_alone_seldom_decides_a_comparison():
    """Hoeffding: at a true rate of 1%, the bound is passed with chance under 1e-6."""
    trials = 2000
    pairs = np.random.default_rng(0).normal(1, 0.1, (trials, 2, 5))
    bound = 0.01 + math.sqrt(math.log(1e6) / (2 * trials))

    def decided(some, shift):
        return np.mean([compare(a - shift, b, 1)[0] is not Outcome.UNCLEAR for a, b in some])

    assert decided(pairs, 0) < bound
    assert decided(pairs[:100], 0.5) > 0.9


def test_nothing_is_under_a_rival_that_always_scores_0():
    assert compare(np.zeros(3), np.zeros(3), 1)[0] is Outcome.UNCLEAR
    assert compare(np.ones(3), np.zeros(3), 1)[0] is Outcome.FAILS


def test_normalising_clips_and_shifts_once():
    assert normalised(np.array([12.0, 1, -4, 5]), 12).tolist() == [10, -1, 0, 3]


def test_an_unknown_experiment_is_refused_before_any_work(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["", "pool", "oracle", "--pictures", str(tmp_path / "out")])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "no experiment 'oracle'. Use any of: oracles, " in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
