"""Shares and comparisons. Direct encoding's cells are multinomial, so a run needs no reports."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.collection.versions import Stratum, combined
from beam_ldp.core.arrays import discoveries
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from tests.support.files import ROOT, read_rows, read_summary

RUNS, USERS, EPSILON = 1000, 20_000, 3
SPEC = ldp.DirectEncoding(epsilon=EPSILON, domain=12)
SHARES = 1 / np.arange(1, 13) / (1 / np.arange(1, 13)).sum()


def channel(size):
    return (1 + np.eye(size) * math.expm1(EPSILON)) / (size + math.expm1(EPSILON))


def sampled(rng, shares):
    cells = rng.multinomial(USERS, shares @ channel(len(shares)))
    return ldp.Tally.from_cells(SPEC, cells, USERS).estimate()


def comparisons(shares):
    rng = np.random.default_rng(1)
    return [ldp.compare(sampled(rng, SHARES), sampled(rng, shares)) for _ in range(RUNS)]


def test_chance_is_rarely_flagged_but_would_be_without_the_correction():
    """A true rate of 5% passes 6.5% for about one seed in 70."""
    results = comparisons(SHARES)
    assert np.mean([it.significant.any() for it in results]) <= 0.065
    assert np.mean([(it.p_value <= 0.05).any() for it in results]) > 0.3
    assert np.mean([(it.low <= 0) & (it.high >= 0) for it in results]) >= 0.94


def test_a_change_of_five_standard_errors_is_found():
    """The true rate is near 99%, so missing 90% in 200 runs has a chance under 1e-9."""
    rng, changed = np.random.default_rng(2), SHARES.copy()
    changed[3] += 5 * ldp.compare(sampled(rng, SHARES), sampled(rng, SHARES)).std_error[3]
    changed[np.arange(12) != 3] *= (1 - changed[3]) / (1 - SHARES[3])
    results = [ldp.compare(sampled(rng, SHARES), sampled(rng, changed)) for _ in range(200)]
    assert np.mean([it.significant[3] for it in results]) >= 0.9


def test_shares_are_among_those_with_a_value_and_allow_for_who_was_drawn():
    """Coverage over 1,000 runs has a standard error of 0.7%, and the bounds are four of those."""
    spec = ldp.DirectEncoding(epsilon=EPSILON, domain=2, optional=True)
    rng, holders, covered = np.random.default_rng(3), np.array([3000, 2000, 5000]), []
    for _ in range(RUNS):
        drawn = rng.multivariate_hypergeometric(holders, 2500)
        own = ldp.Tally.from_cells(spec, rng.multinomial(drawn, channel(3)).sum(0), 2500).estimate()
        scaled = combined([Stratum(own.tally, 10_000)], 0.95, 10, None)
        covered.append([it.share_low[0] <= 0.6 <= it.share_high[0] for it in (scaled, own)])
    for_all, for_the_drawn = np.mean(covered, axis=0)
    assert 0.922 < for_all < 0.978
    assert for_the_drawn < 0.8
    assert np.isnan(scaled.share[-1])


def counted(values, **settings):
    spec = ldp.choose(**{"epsilon": 4, "domain": ["a", "b"]} | settings)
    return spec.aggregate(spec.randomise(values, seed=len(values))).estimate()


def measured(kind, centre, high=100):
    spec = kind(epsilon=4, low=0, high=high)
    values = np.random.default_rng(centre).normal(centre, 5, 20_000)
    return spec.aggregate(spec.randomise(values, seed=centre)).estimate()


def test_post_processing_moves_shares_but_not_a_comparison():
    a, b = counted(["a"] * 900 + ["b"] * 100), counted(["a"] * 500)
    cut = ldp.postprocess(a, "norm-sub")
    assert cut.share == pytest.approx(cut.estimate / 1000)
    assert (cut.share_low == a.share_low).all()
    assert ldp.compare(cut, b).estimate == pytest.approx(b.share - a.share)
    assert (ldp.compare(a, b, noise_only=True).std_error <= ldp.compare(a, b).std_error).all()


def test_values_of_one_side_are_named_and_left_out_with_other():
    result = ldp.compare(counted(["a"] * 99), counted(["c"] * 98, domain=["a", "b", "c"]))
    assert result.value.tolist() == ["a", "b"]
    assert "Only one side has c," in str(result)


@pytest.mark.parametrize(("kind", "row"), [(ldp.Mean, "mean"), (ldp.Distribution, "p50")])
def test_numbers_are_compared_in_their_own_unit(kind, row):
    result = ldp.compare(measured(kind, 30), measured(kind, 50))
    assert (result.value[0], result.significant[0]) == (row, True)
    assert result.low[0] < 20 < result.high[0]
    assert "sum" not in result.value


def test_what_cannot_be_compared_is_refused_with_the_cause():
    some, mean = counted(["a"] * 50), measured(ldp.Mean, 30)
    for a, b, cause in [
        (some, mean, "holds counts by value, but B holds a mean"),
        (mean, measured(ldp.Mean, 30, high=90), "has high=100"),
        (some, counted([]), "B has no reports"),
        (some, counted(["x"] * 50, domain=["x"]), "no value in common"),
        (counted(["a"], metric="one"), counted(["a"], metric="two"), "has metric=one"),
        (some, ldp.compare(some, some), "neither shares nor numbers"),
        (some, some.tally, "takes two results"),
    ]:
        with pytest.raises(ldp.InputError, match=cause):
            ldp.compare(a, b)


def written(folder, *sections):
    Path(folder).mkdir()
    with Draft(folder) as draft:
        write_folder(draft.create, sections)


def test_the_command_compares_two_keys_of_a_folder(cli):
    a, b = counted(["a"] * 900 + ["b"] * 100), counted(["a"] * 300 + ["b"] * 300)
    written("keys", Section(a, "FR"), Section(b, "NZ"))
    assert "holds 2 keys: FR, NZ. Choose one with --key-a" in cli.refuses("compare keys -o out")
    assert "no key DE" in cli.refuses("compare keys --key-a DE -o out")
    assert "Both sides" in cli.refuses("compare keys --key-a FR --key-b FR -o out")
    assert "somewhere else" in cli.refuses("compare keys --key-a FR --key-b NZ -o keys")
    cli("compare keys --key-a FR --key-b NZ -o out")
    rows = {row["value"]: row for row in read_rows("out/estimates.csv")}
    assert [rows[it]["significant"] for it in ("a", "b", "(other)")] == ["true", "true", "false"]
    assert float(rows["b"]["estimate"]) == pytest.approx(b.share[1] - a.share[1])
    assert read_summary("out")["b"]["key"] == "NZ"
    assert 'class="bar muted"' in Path("out/report.html").read_text()
    Path("keys/estimates.avro").write_bytes(b"Obj")
    assert "is damaged" in cli.refuses("compare keys --key-a FR --key-b NZ -o again")


def test_a_folder_of_version_1_can_be_compared():
    golden = ROOT / "tests/golden/v1"
    tally = ldp.Tally.load(ldp.load_spec(golden / "spec.json"), golden / "tally.avro")
    assert ldp.compare(golden, tally.estimate()).estimate == pytest.approx(0, abs=1e-9)


def test_collections_are_compared_metric_by_metric(cli):
    Path("metrics.toml").write_text(
        'epsilon = 4\nperiod = "1d"\n[metrics.os]\ndomain = ["a", "b"]\n'
        '[metrics.dark]\ndomain = ["yes"]\n'
    )
    spec = ldp.load_metrics("metrics.toml")
    for seed, system in enumerate("ab"):
        values = {"os": system, "dark": "yes"}
        messages = [
            message
            for name, metric in spec.metrics.items()
            for message in [
                ldp.Client(metric).report(values[name], seed=seed * 999 + n) for n in range(150)
            ]
        ]
        written(system, Section(spec.aggregate(messages).estimate()))
    cli("compare a b -o out")
    found = [it for it in read_rows("out/estimates.csv") if it["significant"] == "true"]
    assert {(it["metric"], it["value"]) for it in found} == {("os", "a"), ("os", "b")}
    assert "Only one of these" in cli.refuses("compare a b/os -o again")


@pytest.mark.parametrize("power", [0.1, 1, 2, 4, 50])
def test_discoveries_are_those_of_scipy(power):
    rng = np.random.default_rng(1)
    for count in range(1, 60):
        p_values = (rng.random(count) ** power).round(3)
        expected = stats.false_discovery_control(p_values) <= 0.05
        assert discoveries(p_values, 0.05).tolist() == expected.tolist()
