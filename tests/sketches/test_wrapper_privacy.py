"""The channels of sketches, RAPPOR and string protocols by enumeration, and their real samplers."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.heavy_hitters.strings import lengths_of
from tests.support.channels import RISK, sampled_chances
from tests.support.reference import exp
from tests.support.reference_strings import StringReference
from tests.support.specs import ORACLES, PROTOCOLS, SKETCHES, WRAPPERS, oracle_choice, wrap

VALUES = ["", "a", "café", "🙂🙂", "x" * 10_000]


def worst_ratio(channels):
    assert all(sum(channel.values()) == 1 for channel in channels)
    columns = ([channel[output] for channel in channels] for output in channels[0])
    return max(max(column) / min(column) for column in columns)


def agrees(outputs, law):
    """Binomial tails and a union bound: a correct sampler fails with chance at most RISK.

    Tests each output, each slot, and all the likelier outputs together, which is sharpest.
    """
    drawn, n = Counter(outputs), len(outputs)
    if not drawn.keys() <= law.keys():
        return False
    law = {output: float(chance) for output, chance in law.items()}
    events = [[output] for output in law]
    slots = [[output for output in law if output[0] == slot] for slot in {o[0] for o in law}]
    likelier = []
    for slot in slots:
        most = max(law[output] for output in slot)
        likelier += [output for output in slot if law[output] > most * 0.999]
    events += [*slots, likelier]
    seen = np.array([sum(drawn[output] for output in event) for event in events])
    expected = [min(sum(law[output] for output in event), 1) for event in events]
    tails = np.minimum(binom.cdf(seen, n, expected), binom.sf(seen - 1, n, expected))
    return tails.min() > RISK / (2 * len(events))


def sample(spec, value, n):
    rows = spec.randomise([value] * n, seed=len(value)).rows
    return list(StringReference.of(spec).layout.iter_unpack(rows.tobytes()))


def follows_channel(spec, epsilon, values=VALUES[1:3], n=100_000):
    reference = StringReference.of(spec)
    parts = len(reference.slots)
    chances = reference.oracle.ideal_chances(epsilon / parts)
    for value in values:
        outputs = sample(spec, value, n)
        size = len(outputs[0]) // parts
        for part in range(parts):
            own = [output[part * size : (part + 1) * size] for output in outputs]
            if not agrees(own, reference.part_channel(value, part, chances)):
                return False
    return True


def tiny(sketch, oracle, epsilon):
    columns = 2 if sketch == "count-sketch" else 4
    return wrap(sketch, epsilon, 2, columns, oracle=oracle_choice(oracle))


@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("sketch", SKETCHES)
def test_every_sketch_over_every_oracle_keeps_epsilon(sketch, oracle):
    spec = tiny(sketch, oracle, 1)
    reference, chances = StringReference.of(spec), sampled_chances(spec.inner_oracle)
    channels = [reference.part_channel(value, 0, chances) for value in VALUES]
    assert 1 < worst_ratio(channels) < exp(1)
    assert follows_channel(spec, 1)


@pytest.mark.parametrize("epsilon", [0.25, 3])
@pytest.mark.parametrize("name", ["apple-cms", "apple-hcms"])
def test_apples_samplers_follow_their_channels(name, epsilon):
    assert follows_channel(wrap(name, epsilon, 2, 4), epsilon)


@pytest.mark.parametrize("sketch", SKETCHES)
def test_a_sketch_with_a_fifth_more_epsilon_is_caught(sketch):
    assert not follows_channel(tiny(sketch, "de", 1.2), 1)


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_protocols_parts_together_keep_epsilon(name):
    spec = wrap(name, 6, 2, oracle="de", step=2)
    reference, chances = StringReference.of(spec), sampled_chances(spec._sketch.inner_oracle)
    ratio = math.prod(
        worst_ratio([reference.part_channel(value, part, chances) for value in VALUES])
        for part in range(len(reference.slots))
    )
    assert exp(6) * Fraction(999, 1000) < ratio < exp(6)
    assert follows_channel(spec, 6, VALUES, 30_000)


def test_a_protocol_that_gives_each_part_all_of_epsilon_is_caught():
    assert not follows_channel(wrap("sfp", 12, 2, oracle="de"), 6, n=30_000)


def test_a_level_that_depends_on_the_length_is_caught():
    class Broken(ldp.PrefixExtending):
        def _report_level(self, rows, entropy):
            levels = self._level_of_ticket[entropy.below(sum(self.weights), len(rows))]
            levels = np.minimum(levels, lengths_of(rows)).astype(np.uint8)
            return self._stack.randomise(self.levels.level_keys(rows, levels, 0), levels, entropy)

    spec = Broken(epsilon=6, rows=2, columns=256, oracle="de", max_length=6)
    assert not follows_channel(spec, 6, n=30_000)


def overall(f, p, q):
    """p* and q* of Erlingsson et al. (2014)."""
    f, p, q = map(Fraction, (f, p, q))
    return f * (p + q) / 2 + (1 - f) * p, f * (p + q) / 2 + (1 - f) * q


@pytest.mark.parametrize(
    "parameters",
    [
        {"epsilon": 0.25},
        {"epsilon": 3, "hashes": 1},
        {"epsilon": 1, "p": 0, "q": 1},
        {"epsilon": 1, "f": 0.25, "hashing": "md5"},
        {"epsilon": 2, "f": 0.5, "p": 0.5, "q": 0.75},
    ],
    ids=str,
)
def test_rappor_keeps_both_epsilons(parameters):
    spec = wrap("rappor", rows=2, columns=7, **parameters)
    reference, chances = StringReference.of(spec), overall(spec.f, spec.p, spec.q)
    values = [str(number) for number in range(12)]
    for epsilon, stage in (spec.epsilon, chances), (spec.lifetime_epsilon, overall(spec.f, 0, 1)):
        ratio = worst_ratio([reference.rappor_channel(value, *stage) for value in values])
        assert exp(epsilon - 1e-5) < ratio < exp(epsilon)
    assert agrees(sample(spec, "a", 100_000), reference.rappor_channel("a", *chances))


def test_rappor_without_its_permanent_stage_is_caught():
    honest, broken = (wrap("rappor", 3, 2, 7, f=f, p=0.5, q=0.75) for f in (0.5, 0))
    law = StringReference.of(honest).rappor_channel("a", *overall(0.5, 0.5, 0.75))
    assert not agrees(sample(broken, "a", 100_000), law)


@pytest.mark.parametrize("name", WRAPPERS)
def test_messages_have_one_length_and_nothing_raw(name, tmp_path):
    spec = wrap(name)
    client = ldp.Client(spec, state=tmp_path / "state" if name == "rappor" else None)
    messages = [client.report(value) for value in [*VALUES, None, 7, "\ud800", "secret"]]
    assert len(set(map(len, messages))) == 1
    assert b"secret" not in messages[-1]
    assert spec.aggregate(messages).n == len(messages)
