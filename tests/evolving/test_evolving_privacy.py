"""Privacy over the whole horizon, by enumerating the real devices under hostile bulletins."""

import itertools
import math
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.evolving.devices import DEVICES, Thresh, idle_threshold
from beam_ldp.evolving.parameters import ESTIMATE, SAMPLE, VOTE_YES
from tests.support.laws import is_plausible
from tests.support.reference import exp
from tests.support.tiny_horizons import EPOCHS, spec_of

STREAMS = list(itertools.product((0, 0.5, 1), repeat=EPOCHS + 1))
# Each is (epoch, slot, since). Epochs may repeat, go back or run over, and `since` may be anything.
HOSTILE = [
    *(
        [(t, 0, f) for t, f in enumerate(sinces, 1)]
        for sinces in itertools.product(range(5), repeat=4)
        if sinces[0] < 2
    ),
    *(
        [(t, 0, max(t - 1, 1)) for t in epochs]
        for epochs in itertools.product((1, 2, 3, 9), repeat=4)
    ),
    *(
        [(t, s, max(t - 1, 1)) for t, s in enumerate(slots, 1)]
        for slots in itertools.product((0, 1), repeat=4)
    ),
]


class Probe:
    """Stands for entropy. Every draw of a device is the one word given, so its chances show."""

    seeded = True

    def __init__(self, word):
        self.word = word

    def uniform(self, dtype, count):
        return np.full(count, self.word >> 64 - 8 * np.dtype(dtype).itemsize, dtype)

    def coins(self, threshold, count):
        return np.full(count, self.word < threshold)

    def below(self, bound, count):
        return np.zeros(count, np.uint8)


def messages(kind, spec, role, turn, bulletins, word):
    """For each round, the kinds that each stream's device sends. Devices are rows of an array."""
    devices = kind.enrolled(spec, len(STREAMS), Entropy(0))
    for name, value in ("role", role), ("turn", turn):
        devices.state.get(name, np.empty(0))[:] = value
    rounds = []
    for ones, (epoch, slot, since) in zip(np.array(STREAMS).T, bulletins, strict=True):
        bulletin = ldp.Bulletin(spec.fingerprint, epoch, slot, since)
        rounds.append(
            devices.respond(bulletin, np.column_stack([1 - ones, ones]), Probe(word))["kind"]
        )
    return [kinds for kinds in rounds if len(kinds)]


def worst_ratio(kind, spec, role, turn, bulletins):
    """The most that any transcript's chance differs between two streams."""
    q = Fraction(idle_threshold(spec.epsilon), 2**64)
    # A word between q and 1/2 gives a 1 exactly where the device's chance is 1/2.
    rounds = messages(kind, spec, role, turn, bulletins, 2**63 - 1)
    assert all(len(kinds) == len(STREAMS) for kinds in rounds), "Sending depends on the data."
    reports = [kinds for kinds in rounds if kinds[0] in (SAMPLE, ESTIMATE)]
    assert all((kinds == kinds[0]).all() for kinds in reports), "The kind depends on the data."
    votes = [kinds == VOTE_YES for kinds in rounds if kinds[0] not in (SAMPLE, ESTIMATE)]
    patterns = set(zip(*votes, strict=True)) or {()}
    ratio = 1
    for sent in itertools.product((0, 1), repeat=len(votes)):
        chances = [
            math.prod(
                Fraction(1, 2) if yes else q if one else 1 - q
                for yes, one in zip(pattern, sent, strict=True)
            )
            for pattern in patterns
        ]
        ratio = max(ratio, Fraction(max(chances)) / min(chances))
    oracle = spec.inner_oracle.support
    return ratio * (oracle.p / oracle.q) ** len(reports)


@pytest.mark.parametrize(
    ("role", "turn"), [(0, 0), (1, 0), (2, 2)], ids=["voter", "estimator", "auditor"]
)
def test_thresh_spends_epsilon_at_most_whatever_the_bulletins(role, turn):
    worst = max(worst_ratio(Thresh, spec_of(), role, turn, bulletins) for bulletins in HOSTILE)
    assert exp(1) * Fraction(999, 1000) < worst < exp(1)


@pytest.mark.parametrize("method", ["per-epoch", "split"])
def test_the_plain_methods_do_too(method):
    worst = max(
        worst_ratio(DEVICES[method], spec_of(method), 0, 2, bulletins)
        for bulletins in HOSTILE[250:]
    )
    assert exp(1) * Fraction(999, 1000) < worst < exp(1)


@pytest.mark.parametrize("role", [0, 1], ids=["voter", "estimator"])
def test_a_device_that_forgets_what_it_spent_is_caught(role):
    class Forgetful(Thresh):
        def _respond(self, *arguments):
            self.state["spent"][:] = False
            return super()._respond(*arguments)

    assert max(
        worst_ratio(Forgetful, spec_of(), role, 0, bulletins) for bulletins in HOSTILE[:250]
    ) > exp(1.2)


def play(spec, values, count, seed=1, kind=None):
    """Each epoch's payloads, from `count` devices that all hold `values` in turn."""
    entropy = Entropy(seed)
    devices = (kind or DEVICES[spec.method]).enrolled(spec, count, entropy)
    return [
        devices.respond(
            ldp.Bulletin(spec.fingerprint, epoch), np.eye(spec.item_count)[[value] * count], entropy
        )
        for epoch, value in enumerate(values, 1)
    ]


def test_votes_have_their_chances():
    first, moved, spent = play(spec_of(changes=0), [0, 1, 1], 200_000)
    votes = [rows["kind"][rows["kind"] > ESTIMATE] == VOTE_YES for rows in (moved, spent)]
    assert is_plausible([ones.sum() for ones in votes], len(votes[0]), [1 / 2, 1 / (math.e + 1)])
    truthful = first["item"][first["kind"] == ESTIMATE] == 0
    assert is_plausible([truthful.sum()], len(truthful), [math.e / (math.e + 1)])
    assert not is_plausible([votes[1].sum()], len(votes[1]), [1 / (math.exp(1.1) + 1)])


def supports(rows, item):
    if "bits" in rows.dtype.names:
        return rows["bits"][:, 0] >> item & 1
    return rows["bucket"] == rows["coefficients"][:, 0] * item


def chances(method, epsilon):
    """That a report supports its own value and the other, from the papers."""
    if method == "rappor":
        return 1 / (1 + math.exp(-epsilon / 2)), 1 / (1 + math.exp(epsilon / 2))
    return (
        (1 / 2, 1 / (1 + math.exp(epsilon)))
        if method == "l-osue"
        else (1 / (1 + math.exp(-epsilon)), 1 / 2)
    )


def has_both_stages(method, kind=None, count=20_000):
    """One report follows report_epsilon, and the majority of very many follows epsilon."""
    spec = spec_of(method, epsilon=2, report_epsilon=1.5, epochs=101)
    rounds, seen = play(spec, [1] * 101, count, kind=kind), defaultdict(list)
    for item in 1, 0:
        supported = np.array([supports(rows, item) for rows in rounds], int)
        seen[1.5].append(supported[0].sum())
        seen[2].append(np.sum(supported.sum(axis=0) > 50))
    return all(
        is_plausible(counts, count, chances(method, epsilon)) for epsilon, counts in seen.items()
    )


@pytest.mark.parametrize("method", ["rappor", "l-osue", "loloha"])
def test_memoised_methods_have_both_epsilons_and_say_what_they_lack(method):
    assert has_both_stages(method)
    assert (
        "NOT local differential privacy over the whole horizon" in spec_of(method).privacy_statement
    )


@pytest.mark.parametrize("method", ["rappor", "loloha"])
def test_a_forgotten_memo_is_caught(method):
    class Forgetful(DEVICES[method]):
        def _respond(self, bulletin, shares, entropy):
            self.state["secret"] = entropy.uniform("u1", 32)
            return super()._respond(bulletin, shares, entropy)

    assert not has_both_stages(method, Forgetful)
