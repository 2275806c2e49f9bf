"""Finding strings: the searches, their test, and the transform round them."""

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.core.arrays import discoveries
from beam_ldp.heavy_hitters import beam_search
from beam_ldp.heavy_hitters.alphabet import BETWEEN, INVALID, Automaton, characters
from beam_ldp.heavy_hitters.evidence import Evidence, p_values
from tests.support.files import read_rows, read_summary
from tests.support.specs import ORACLES, PROTOCOLS, oracle_choice, wrap

RISK = 1e-6
CROWD = {"cat": 9000, "": 7500, "żółw": 6000, "🙂": 4500, "catastrophe": 3000}
SHOWN = ["cat", "", "żółw", "🙂", "catastro…"]


def tally_of(spec, counts, seed=1):
    values = np.repeat(np.array(list(counts), object), list(counts.values()))
    return spec.aggregate(spec.randomise(values, seed=seed))


@pytest.mark.parametrize("search", ["beam", "top-t"])
@pytest.mark.parametrize(
    "sketch", ["count-min", "count-sketch", "bloom", "apple-cms", "apple-hcms"]
)
@pytest.mark.parametrize("name", PROTOCOLS)
def test_every_protocol_over_every_sketch_finds_the_strings(name, sketch, search):
    spec = wrap(name, 6, 16, 1024, sketch=sketch, search=search, max_length=8, start=2, beam=200)
    result = tally_of(spec, {value: 3 * count for value, count in CROWD.items()}).discover(5)
    assert list(result.value) == SHOWN
    assert list(result.truncated) == [False] * 4 + [True]
    assert (abs(result.estimate - 3 * np.array(list(CROWD.values()))) < 6 * result.std_error).all()


@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("name", PROTOCOLS)
def test_every_protocol_over_every_oracle_finds_the_strings(name, oracle):
    choice = oracle_choice(oracle) | ({"k": 200, "g": 16} if oracle == "flh" else {})
    spec = wrap(name, 8, 16, 256, oracle=choice, start=2, beam=300)
    assert list(tally_of(spec, {"cat": 12_000, "émeu": 6000}).discover(2).value) == ["cat", "émeu"]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_short_string_is_found_with_the_defaults(name):
    spec = PROTOCOLS[name](epsilon=3, max_length=10, hash_seed=1)
    counts = {"cat": 4000} | {f"rare {i}": 1 for i in range(2000)}
    assert list(tally_of(spec, counts).discover().value) == ["cat"]


@pytest.mark.parametrize("step", [2, 3])
@pytest.mark.parametrize("search", ["beam", "top-t"])
@pytest.mark.parametrize("name", PROTOCOLS)
def test_longer_steps_with_an_alphabet(name, search, step):
    spec = wrap(name, 6, 16, 1024, step=step, search=search, beam=50, alphabet="a-fż")
    counts = {"faced": 9000, "żab": 6000, "decaded": 4000, "zoo": 20_000}
    assert list(tally_of(spec, counts).discover(20).value[:3]) == ["faced", "żab", "decade…"]


def test_normal_forms_are_one_string_and_a_cut_keeps_whole_characters():
    counts = {"caf\u00e9": 2000, "cafe\u0301": 2000, "a🙂🙂": 3000, "a\0": 2000, "abcdef": 1000}
    tally = tally_of(wrap("pem", 8, 16, 1024), counts)
    result = tally.discover()
    assert list(result.value) == ["café", "a🙂…", "a\0", "abcdef"]
    assert "cut at the limit of 6 bytes" in str(result)
    assert list(tally.estimate(candidates=["a🙂🙂", "a🙂éa", "b"]).value) == ["a🙂…", "b"]


def false_alarms(runs, users):
    found = 0
    for seed in range(runs):
        spec = wrap("pem", 3, 16, 512, hash_seed=seed, start=2, beam=200, false_discovery_rate=0.05)
        strings = np.random.default_rng(seed).choice(36**6, users, replace=False)
        values = [np.base_repr(number, 36) for number in strings]
        found += bool(len(spec.aggregate(spec.randomise(values, seed=seed)).discover()))
    return found


@pytest.mark.parametrize("users", [40, 3000])
def test_strings_that_all_differ_give_nothing(users):
    assert false_alarms(100, users) <= binom.isf(RISK, 100, 0.05)


def test_a_search_that_is_tested_on_its_own_evidence_is_caught(monkeypatch):
    def circular(self, rows):
        everyone = np.ones(len(rows), bool)
        levels = [(level, everyone) for level in self._guides if level]
        return p_values(self._levels.whole_keys(rows), levels) / 50

    monkeypatch.setattr(beam_search._Search, "p_values", circular)
    assert false_alarms(30, 3000) > binom.isf(RISK, 30, 0.05)


@pytest.mark.parametrize("counts", [{"a": 30}, {"a": 200_000, "b": 50_000}], ids=["thin", "skewed"])
@pytest.mark.parametrize("oracle", ["wlh", "de", "hm1"])
def test_p_values_of_absent_keys_are_valid(oracle, counts):
    spec = wrap("count-min", 3, 32, 1024, oracle=oracle_choice(oracle))
    (table,) = spec._stack.decode(tally_of(spec, counts).dense_cells())
    keys = spec.to_items(np.arange(200_000))
    chances = p_values(keys, [(Evidence(table, 3), np.ones(len(keys), bool))])
    assert np.sum(chances < 1e-4) <= binom.isf(RISK, len(keys), 1e-4)


def test_benjamini_hochberg():
    chances = np.array([0.039, 0.001, 0.5, 0.029, 0.028])
    assert discoveries(chances, 0.05).tolist() == [True, True, False, True, True]
    assert discoveries(chances, 0.01).tolist() == [False, True, False, False, False]


@settings(derandomize=True, database=None, max_examples=500)
@given(
    st.lists(
        st.sampled_from(b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xe1\xed\xf0\xf4\xf5"),
        max_size=4,
    )
)
def test_the_automaton_accepts_exactly_utf8(symbols):
    state, moves = BETWEEN, Automaton.of(None, 32).moves()
    for symbol in symbols:
        state = INVALID if state == INVALID else moves[state, symbol]
    assert (state == BETWEEN) == (bytes(symbols).decode(errors="ignore").encode() == bytes(symbols))


def test_alphabets():
    assert characters("a-c0-2.-_") == set("abc012.-_")
    assert characters("xyz-019") == set("xyz-019")
    assert characters("α-γ") == set("αβγ")  # noqa: RUF001


@pytest.mark.parametrize("search", ["beam", "top-t"])
def test_a_first_level_too_large_to_try_is_refused(search):
    with pytest.raises(ldp.InputError, match="Give an alphabet"):
        tally_of(wrap("pem", start=5), {"a": 500}).discover(search=search)


def test_the_learned_prior_finds_what_one_pass_cannot(monkeypatch):
    """A faint string that is spelled like the heavy ones, in a script that nothing presupposes."""
    parts = "მთა", "ზღვა", "ტბა"
    heavy = {f"{a}.{b}": 20_000 for a in parts[:2] for b in parts}
    counts = heavy | {"ტბა.ზღვა": 4500} | {str(i): 1 for i in range(175_000)}
    tally = tally_of(ldp.PrefixExtending(epsilon=3, hash_seed=2, beam=100), counts)
    assert "ტბა.ზღვა" in tally.discover().value
    monkeypatch.setattr(beam_search, "_PASSES", 1)
    assert "ტბა.ზღვა" not in tally.discover().value


def test_the_transform_by_key_and_window(tmp_path):
    spec = wrap("pem", 8, 8, 512, beam=100)
    events = [
        ("NZ", "kiwi", 5, 900),
        ("NZ", "kea", 15, 900),
        ("FR", "coq", 5, 900),
        ("XX", "x", 5, 1),
    ]
    with beam.Pipeline("FnApiRunner") as p:
        _ = (
            p
            | beam.Create(events)
            | beam.MapTuple(lambda key, value, time, n: TimestampedValue((key, [value] * n), time))
            | ldp.Randomise(spec, per_key=True, seed=1)
            | beam.WindowInto(FixedWindows(10))
            | ldp.FindHeavyHitters(spec, top=3, per_key=True, alphabet="a-z")
            | ldp.WriteEstimates(tmp_path)
        )
    rows = read_rows(tmp_path / "estimates.csv")
    assert {(row["key"], row["value"], row["window_start"][-3:]) for row in rows} == {
        ("NZ", "kiwi", "00Z"),
        ("NZ", "kea", "10Z"),
        ("FR", "coq", "00Z"),
    }
    assert read_summary(tmp_path)["reports"] == 2701


def test_candidates_in_a_pipeline(tmp_path):
    spec = wrap("count-min", 8)
    with beam.Pipeline("FnApiRunner") as p:
        reports = p | beam.Create(["a"] * 500) | ldp.Randomise(spec, seed=1)
        _ = (
            reports
            | ldp.EstimateFrequencies(spec, candidates={"a", "b"})
            | ldp.WriteEstimates(tmp_path)
        )
    assert [row["value"] for row in read_rows(tmp_path / "estimates.csv")] == ["a", "b"]
    with pytest.raises(ldp.InputError, match="candidates"):
        ldp.EstimateFrequencies(spec)
    with pytest.raises(ldp.InputError, match="collect under pem"):
        ldp.FindHeavyHitters(spec)


def test_a_wide_step_finds_every_heavy_string_or_is_refused():
    counts = {f"{letter * 3}tube": 3000 for letter in "abcdefgh"}
    found = tally_of(wrap("pem", 8, 4, 1024, max_length=7, step=3, beam=50), counts).discover()
    assert set(found.value) == set(counts)
    with pytest.raises(ldp.InputError, match="smaller start and step"):
        tally_of(wrap("pem", 8, 4, 1024, max_length=12, step=5, start=3), counts).discover()


def test_power_law_with_one_candidate():
    result = tally_of(wrap("count-min"), {"a": 5000}).estimate(candidates=["a"])
    assert abs(ldp.postprocess(result, "power-law").estimate[0] - 5000) < 6 * result.std_error[0]
