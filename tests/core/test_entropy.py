import os
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy, exp_lower_bound
from tests.support.reference import exp
from tests.support.specs import ORACLES, make

RISK = 1e-9
VALUES = np.zeros(500, int)


def noise(spec):
    return spec.randomise(VALUES).rows.tobytes()


@pytest.mark.parametrize("name", ORACLES)
def test_pickled_copies_draw_different_noise(name):
    spec = make(name)
    first = noise(spec)
    copy = pickle.dumps(spec)
    assert len({first, noise(spec), noise(pickle.loads(copy)), noise(pickle.loads(copy))}) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_processes_draw_different_noise():
    script = """
import os, beam_ldp as ldp
client = ldp.Client(ldp.OptimisedUnaryEncoding(epsilon=0.1, domain=256))
client.report(0)
for _ in range(3):
    if not os.fork():
        break
    os.wait()
os.write(1, client.report(0)[-32:].hex().encode() + b" ")
"""
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert len(set(out.split())) == 4


def test_only_a_seed_repeats_and_it_marks_a_simulation():
    spec = make("olh")
    one, again, other = (spec.randomise(VALUES, seed=seed) for seed in (0, 0, 1))
    assert one.rows.tobytes() == again.rows.tobytes() != other.rows.tobytes()
    secure = spec.aggregate(spec.randomise(VALUES))
    assert not secure.estimate().simulated
    mixed = (secure + spec.aggregate(one)).estimate()
    assert mixed.simulated
    assert "protects nobody" in mixed.privacy_statement


def test_the_key_comes_from_the_operating_system(monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)
    # The first block of AES-256 under an all-zero key.
    assert Entropy().uniform("u1", 16).tobytes().hex() == "dc95c078a2408989ad48a21492842087"


def test_entropy_cannot_be_pickled():
    with pytest.raises(TypeError):
        pickle.dumps(Entropy())


@pytest.mark.parametrize("seed", [-1, 1.5, "7", 2**64, True])
def test_bad_seeds_are_refused(seed):
    with pytest.raises(ldp.InputError, match="seed must be a whole number"):
        make("de").randomise([1], seed=seed)


@pytest.mark.parametrize("bound", [1, 3, 15, 16, 21, 255, 256, 4095, 4097])
def test_below_gives_every_result_the_same_number_of_words(bound):
    class EveryWord(Entropy):
        """Gives each word of a type once; those drawn again come out as 0."""

        used = False

        def uniform(self, dtype, count):
            self.used, first = True, not self.used
            return (np.arange(count) * first).astype(dtype)

    if bound > 4096 and bound & (bound - 1):  # Too many words to list.
        assert stats.chisquare(np.bincount(Entropy(1).below(bound, 10**6))).pvalue > RISK
    else:
        counts = np.bincount(EveryWord().below(bound, 2**16))
        assert len(counts) == bound
        assert len(set(counts[1:])) <= 1


@pytest.mark.parametrize("chance", [0.5, 1 / 3, 0.047, 2**-7 + 2**-9, 2**-15, 1 - 2**-15, 0])
def test_biased_bits_have_their_chance_in_every_position(chance):
    n = 400_000
    bits = np.unpackbits(Entropy(3).biased_bits(int(chance * 2**64), n).view("u1")).reshape(n, 64)
    for count, trials in [*((column, n) for column in bits.sum(axis=0)), (bits.sum(), 64 * n)]:
        low, high = stats.binom.interval(1 - RISK / 65, trials, chance)
        assert low <= count <= high


@pytest.mark.parametrize("epsilon", [0.01, 0.1, 1.0, 3.0, 20.0])
def test_the_bound_on_e_is_below_and_close(epsilon):
    assert 0 < 1 - exp_lower_bound(epsilon) / exp(epsilon) < Fraction(1, 10**49)
