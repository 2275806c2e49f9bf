"""The exact channels of a mean and a distribution, and that the samplers follow them."""

import json
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.numbers import mean
from tests.support.channels import sampled_chances
from tests.support.files import ROOT
from tests.support.laws import is_plausible
from tests.support.reference import exp
from tests.support.reference_numbers import REFERENCES

DRAWS = 60_000
ALL_ORACLES = [{"name": "wlh", "t": 1}, {"name": "ss", "k": 2}, {"name": "de"}]
SPECS = {
    "mean": ldp.Mean(epsilon=1, low=-3, high=7),
    "optional mean": ldp.Mean(epsilon=3.5, low=-3, high=7, optional=True),
    "distribution": ldp.Distribution(epsilon=1, low=-3, high=7, bins=6),
    "optional distribution": ldp.Distribution(
        epsilon=1.5, low=-3, high=7, bins=18, optional=True, oracles=ALL_ORACLES
    ),
}
every_spec = pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)


def numbers_for(spec):
    inside = [*np.linspace(-3, 7, 23).tolist(), -3 + 1e-9, 7 - 1e-9]
    return [*inside, -math.inf, 1e300, *([None] if spec.optional else [])]


def oracles_of(spec):
    return [spec.level_oracle] if spec.name == "mean" else [it.oracle for it in spec.tree.views]


def law(spec, number):
    return REFERENCES[spec.name].of(spec).law(number, list(map(sampled_chances, oracles_of(spec))))


def follows_its_law(spec, number):
    rows, chances = spec.randomise([number] * DRAWS, seed=1).rows, law(spec, number)
    seen = Counter(map(tuple, rows.view(np.uint8).reshape(DRAWS, -1).tolist()))
    counts = [seen[output] for output in chances]
    return sum(counts) == DRAWS and is_plausible(counts, DRAWS, list(map(float, chances.values())))


@every_spec
def test_the_enumerated_channel_spends_epsilon_and_no_more(spec):
    laws = [law(spec, number) for number in numbers_for(spec)]
    assert {sum(it.values()) for it in laws} == {1}
    worst = max(max(it[sent] for it in laws) / min(it[sent] for it in laws) for sent in laws[0])
    assert exp(spec.epsilon - 1e-9) < worst <= exp(spec.epsilon)


@pytest.mark.parametrize("name", ["mean", "optional mean"])
def test_a_reports_worth_is_unbiased(name):
    spec = SPECS[name]
    for number in numbers_for(spec):
        chances = np.array(list(law(spec, number).values()), float).reshape(16, -1)
        assert chances.sum(axis=1) == pytest.approx(1 / 16)
        expected = [0, 0] if number is None else [(np.clip(number, -3, 7) + 3) / 10, 1]
        assert chances.sum(axis=0) @ spec._worths == pytest.approx(expected, abs=1e-9)


def test_each_views_variance_is_that_of_its_channel():
    spec = SPECS["optional distribution"]
    reference = REFERENCES[spec.name].of(spec)
    for view, own in zip(spec.tree.views, reference.oracles, strict=True):
        weights = np.random.default_rng(0).normal(size=own.d)
        weights -= weights.mean()
        p, q = map(float, view.oracle.support)
        variance = sum(
            chance * (weights @ [own.supports(sent, it) - q for it in range(own.d)] / (p - q)) ** 2
            for sent, chance in own.channel(1, sampled_chances(view.oracle)).items()
        )
        flat, slope = view.noise
        assert variance == pytest.approx(flat * weights @ weights + (slope + 1) * weights[1] ** 2)


@every_spec
def test_the_sampler_follows_the_channel(spec):
    for number in 1.3, None if spec.optional else math.inf:
        assert follows_its_law(spec, number)


def test_a_slot_that_shows_the_level_is_caught(monkeypatch):
    def pack(dtype, slot, level):
        return honest(dtype, slot=slot & 14 | level, level=level)

    honest = mean.pack
    monkeypatch.setattr(mean, "pack", pack)
    assert not follows_its_law(SPECS["mean"], 1.3)


def test_a_distribution_that_overspends_is_caught(monkeypatch):
    draw = ldp.DirectEncoding._draw
    monkeypatch.setattr(
        ldp.DirectEncoding, "_draw", lambda it, items, _, noise: draw(it, items, True, noise)
    )
    assert not follows_its_law(SPECS["optional distribution"], 1.3)


@pytest.mark.parametrize("name", REFERENCES)
def test_the_vectors_follow_the_manual_and_the_library(name, tmp_path):
    vector = json.loads((ROOT / f"avro_schemas/vectors/{name}.json").read_text(encoding="utf-8"))
    (tmp_path / "spec.json").write_text(json.dumps(vector["spec"]))
    spec, reference = ldp.load_spec(tmp_path / "spec.json"), REFERENCES[name](vector["spec"])
    assert reference.canonical_json() == vector["canonical_json"]
    assert reference.canonical_schema() == vector["canonical_schema"]
    thresholds = [Fraction(int(it), 2**64) for it in vector["thresholds"]]
    assert thresholds == list(map(sampled_chances, oracles_of(spec)))
    for case in vector["items"]:
        (item,) = spec.to_items([case["value"]])
        number = None if case["value"] is None else float(case["value"])
        if name == "mean":
            assert item == reference.item(number) == case["item"]
            assert reference.rounded(number, case["dither"]) == (case["slot"], case["level"])
        else:
            assert [view.item_of[item] for view in spec.tree.views] == case["by_slot"]
            assert [reference.item(number, it) for it in range(len(thresholds))] == case["by_slot"]
    messages = [reference.message(case["payload"]).hex() for case in vector["accepted"]]
    assert messages == [case["message"] for case in vector["accepted"]]
    messages += [case["message"] for case in vector["rejected"]]
    tally = spec.aggregate(map(bytes.fromhex, messages))
    assert (tally.n, tally.rejected) == (len(vector["accepted"]), len(vector["rejected"]))
    assert tally.to_bytes().hex() == vector["tally"]
    assert tally.estimate().estimate == pytest.approx(list(vector["estimates"].values()), abs=1e-5)
