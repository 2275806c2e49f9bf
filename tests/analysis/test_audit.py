"""The audit's power, its honesty and its faults to catch. Every run is seeded."""

import itertools
import math
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.analysis.auditing.audit import lower_bound
from beam_ldp.analysis.auditing.clients import client_of
from beam_ldp.catalogue import MECHANISMS
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire
from beam_ldp.oracles.by_name import KINDS
from tests.support.specs import PRESETS, PROTOCOLS, SKETCHES, WRAPPERS, make, wrap

HEAD = {"queries": ["q", "r"], "items": [["a"], ["a", "b", "c"]]}
LOCAL = {
    **{kind.name: make(kind.name, epsilon=2, domain=12) for kind in KINDS},
    **{name: wrap(name, epsilon=2, rows=2) for name in PRESETS},
    **{name: wrap(name, epsilon=2, rows=2, oracle="hr") for name in SKETCHES | PROTOCOLS},
    "head-list": ldp.HeadList(epsilon=2, **HEAD),
    "head-list-paper": ldp.HeadList(epsilon=2, method="paper", **HEAD),
    "thresh": ldp.EvolvingSpec(epsilon=2, epochs=4, method="thresh", changes=0),
    "per-epoch": ldp.EvolvingSpec(epsilon=4, epochs=2, method="per-epoch", domain=["a", "b"]),
}


def coin(epsilon, seed=0):
    """Randomised response on one bit."""
    draw, truthful = random.Random(seed).random, 1 / (1 + math.exp(-epsilon))
    return lambda value: bytes([value if draw() < truthful else 1 - value])


def audit_bits(client, claim=1, **more):
    return ldp.audit(client, claim=claim, values=[0, 1], seed=1, **more)


def test_the_short_form_covers_every_mechanism():
    assert set(MECHANISMS) <= set(LOCAL)


@pytest.mark.parametrize("name", LOCAL)
def test_short_form(name):
    """Close enough that a client at twice the epsilon would fail."""
    result = ldp.audit(LOCAL[name], trials=30_000 if name in WRAPPERS else 10_000, seed=1)
    assert result.claimed == pytest.approx(2)
    assert 1.2 < result.lower_bound <= result.claimed
    assert result.passed
    assert {evidence.through for evidence in result.evidence} & {"Client.report", "EvolvingClient"}


@pytest.mark.parametrize(("name", "epsilon"), [("de", 3), ("olh", 1)])
def test_the_defaults_reach_nine_tenths(name, epsilon):
    result = ldp.audit(make(name, epsilon, domain=1024), seed=1)
    assert 0.9 * epsilon <= result.lower_bound <= epsilon


def test_an_output_too_rare_for_the_search_is_still_counted():
    assert ldp.audit(make("de", 3, domain=2**16), trials=1_000_000, seed=1).lower_bound > 1


def test_the_bound_is_clopper_and_pearsons():
    low = stats.binomtest(700, 1000).proportion_ci(0.99).low
    high = stats.binomtest(20, 1000).proportion_ci(0.99).high
    assert lower_bound((700, 20), 1000, 0.01) == pytest.approx(math.log(low / high))
    assert lower_bound((0, 0), 1000, 0.01) == lower_bound((1000, 1000), 1000, 0.01) == 0


def test_the_truth_is_exceeded_no_more_often_than_allowed():
    """A valid bound fails this with chance 1e-6. The plain ratio of the counts does fail it."""
    runs, risk = 70, 0.1
    results = [audit_bits(coin(1, seed), trials=2000, confidence=1 - risk) for seed in range(runs)]
    allowed = stats.binom.isf(1e-6, runs, risk)
    assert sum(not result.passed for result in results) <= allowed
    hits = np.array([result.evidence[0].hits for result in results if result.evidence])
    assert np.sum(hits[:, 0] > math.e * hits[:, 1]) > allowed


class NeverCleared(ldp.OptimisedUnaryEncoding):
    """Sets the own bit on top of the background."""

    def draw_payloads(self, items, entropy):
        rows = super().draw_payloads(items, entropy)
        background = entropy.coins(int(self.support.q * 2**64), len(items))
        own = (1 << (items & 7)).astype(np.uint8)
        rows["bits"][np.arange(len(items)), items >> 3] |= own * background
        return rows


class Spendthrift(ldp.OptimisedLocalHashing):
    def draw_payloads(self, items, entropy):
        honest = ldp.OptimisedLocalHashing(epsilon=1.2 * self.epsilon, domain=self.domain, g=self.g)
        return honest.draw_payloads(items, entropy)


@pytest.mark.parametrize("kind", [NeverCleared, Spendthrift])
def test_a_faulty_randomiser_is_caught(kind):
    result = ldp.audit(kind(epsilon=1, domain=2), seed=1)
    assert not result.passed
    assert str(result).startswith("FAILED")


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda sent, value: sent + bytes(value > 1), "its length is"),
        (lambda sent, value: sent[:20] + bytes([value]) + sent[21:], "byte 20 (in the id)"),
    ],
    ids=["length", "id"],
)
def test_a_leak_in_the_public_client_alone_is_caught(monkeypatch, fault, named):
    report = ldp.Client.report
    monkeypatch.setattr(
        ldp.Client, "report", lambda self, value, **more: fault(report(self, value, **more), value)
    )
    result = ldp.audit(make("de", 3, domain=4), seed=1)
    assert not result.passed
    assert result.evidence[0].through == "Client.report"
    assert named in result.evidence[0].event


def test_a_batch_sends_what_the_client_sends():
    for name in "wlh", "pem":
        spec = LOCAL[name]
        batch = client_of(spec).messages(1, 1, Entropy(7))
        assert batch.table.tobytes() == ldp.Client(spec).report(1, seed=7)


def test_a_teams_client_is_decoded_with_the_spec():
    """Its hashes are in no single byte, so only what the spec's server knows can catch it."""
    spec = wrap("count-min", epsilon=1, rows=2, oracle={"name": "wlh", "t": 2})
    loose, values = replace(spec, epsilon=2), ["x", "y"]
    header = ldp.Client(spec).report("")[: -spec.payload_dtype.itemsize]
    sent = {
        value: iter(wire.opaque(loose.randomise([value] * 5000, seed=seed).rows).tolist())
        for seed, value in enumerate(values)
    }
    result = ldp.audit(
        spec, client=lambda value: header + next(sent[value]), values=values, trials=3000, seed=1
    )
    assert 1 < result.lower_bound <= 2


def test_any_function_is_audited_without_a_spec():
    assert 0.9 < audit_bits(coin(1)).lower_bound <= 1
    assert not audit_bits(coin(1.2)).passed


def test_a_value_hidden_in_a_pair_of_bits_is_caught():
    draw = random.Random(0).getrandbits

    def client(value):
        noise = draw(160)
        return (noise & ~(1 << 150) | ((noise >> 3 ^ value) & 1) << 150).to_bytes(20, "little")

    result = audit_bits(client, trials=3000)
    assert not result.passed
    assert "bit 3 of byte 0 XOR bit 6 of byte 18" in str(result.evidence[0].event)


def test_noise_and_counters_are_no_leak():
    counter, draw = itertools.count(), random.Random(0).randbytes
    result = audit_bits(lambda value: next(counter).to_bytes(4) + draw(30), claim=0, trials=2000)
    assert result.passed
    assert "No event told the values apart" in str(result)
    assert audit_bits(lambda value: b"", claim=0, trials=100).passed


def test_the_verdict_says_what_it_is_worth():
    spec = make("de", domain=2)
    seeded = ldp.audit(spec, trials=1000, seed=1)
    assert seeded == ldp.audit(spec, trials=1000, seed=1) == pickle.loads(pickle.dumps(seeded))
    words = " ".join(str(seeded).split())
    for said in "Passed", "(in the payload's item)", "Passing proves nothing", "simulation":
        assert said in words
    real = ldp.audit(lambda value: bytes([value]), claim=1, values=[0, 1], trials=100)
    assert not real.simulated
    assert "simulation" not in str(real)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({}, "takes a spec"),
        ({"spec": "spec.json"}, "load_spec"),
        ({"client": coin(1), "claim": 1}, "both the claim and the values"),
        ({"client": str, "claim": 1, "values": [0, 1]}, "returned str"),
        ({"client": coin(1), "claim": 1, "values": "ab"}, "list of 2"),
        ({"client": int, "claim": 1, "values": [[0], [1]]}, "raised TypeError"),
        ({"spec": make("de"), "values": itertools.count()}, "list of 2"),
        ({"spec": make("de"), "values": [0, 37]}, "outside the domain"),
        ({"spec": make("de", domain=["a"]), "values": ["b", "c"]}, "all those values are one"),
        ({"spec": make("de"), "claim": math.nan}, "claim must"),
        ({"spec": make("de"), "confidence": 95}, "confidence must"),
        ({"spec": make("de"), "trials": 0}, "trials must"),
        ({"spec": make("oue", domain=2**22)}, "smaller domain"),
    ],
)
def test_bad_input(arguments, said):
    with pytest.raises(ldp.InputError, match=said):
        ldp.audit(**arguments)


def test_one_rejected_message_fails_a_teams_client():
    spec, other = (ldp.DirectEncoding(epsilon=epsilon, domain=2) for epsilon in (1, 0.5))

    def audited(stray):
        calls = itertools.count()

        def client(value):
            call = next(calls)
            return ldp.Client(other if call == stray else spec).report(value, seed=call)

        return ldp.audit(spec, client=client, trials=100, seed=1)

    assert audited(stray=None).passed
    result = audited(stray=300)
    assert (result.passed, result.rejected) == (False, (("another spec", 1),))


def test_an_evolving_client_may_be_silent_but_not_malformed():
    spec = ldp.EvolvingSpec(epsilon=1, epochs=4, method="per-epoch")
    assert ldp.audit(spec, client=lambda _: b"", trials=100, seed=1).passed
    assert not ldp.audit(spec, client=lambda _: b"hello", trials=100, seed=1).passed
