"""The client's channel and the discovery threshold, by enumerating every draw that they make."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.blender import discovery, query, two_stage
from beam_ldp.blender.opt_in import threshold
from beam_ldp.core.central.budget import Loss
from beam_ldp.core.entropy import Entropy

LIST = {"queries": ["a", "b", "*"], "items": [["x", "y", "z"], ["x"], ["*", "y"]]}
OWNERS = [0, 0, 0, 0, 1, 1, 2, 2, 2, 3]


class Script:
    """Stands in for `Entropy` and `Noise`, and takes one path through their single draws."""

    def __init__(self, path, waiting):
        self.path, self.waiting, self.depth, self.chance, self.entropy = path, waiting, 0, 1.0, self

    def choose(self, values, chances, count):
        if not count:
            return np.array(values)[:0]
        if self.depth == len(self.path):
            self.waiting += [[*self.path, other] for other in range(1, len(values))]
            self.path.append(0)
        taken, self.depth = self.path[self.depth], self.depth + 1
        self.chance *= chances[taken]
        return np.array([values[taken]])

    def coins(self, threshold, count):
        return self.choose([True, False], [threshold / 2**64, 1 - threshold / 2**64], count)

    def below(self, bound, count):
        return self.choose(range(bound), [1 / bound] * bound, count)

    def laplace(self, scale, count):
        rho, reach = math.exp(-1 / scale), int(40 * scale)
        values = np.arange(-reach, reach + 1)
        return self.choose(values, (1 - rho) / (1 + rho) * rho ** np.abs(values), count)


def law_of(program):
    law, waiting = defaultdict(float), [[]]
    while waiting:
        script = Script(waiting.pop(), waiting)
        outcome = program(script)
        law[outcome] += script.chance
    assert sum(law.values()) == pytest.approx(1)
    return law


def channel(spec):
    """Row i is the law of the report of cell i."""
    laws = [
        law_of(lambda script, cell=cell: spec.draw_payloads(np.array([cell]), script)[0].item()[0])
        for cell in range(len(OWNERS))
    ]
    return np.array([[law[cell] for cell in range(len(OWNERS))] for law in laws])


def loss_of(table):
    return np.log(table.max(axis=0) / table.min(axis=0)).max()


@pytest.mark.parametrize("epsilon", [0.1, 1, 4])
def test_the_two_stage_channel_is_the_papers_and_is_private(epsilon):
    table = channel(ldp.HeadList(epsilon=epsilon, method="paper", **LIST))
    t = 1 / (1 + 3 * math.exp(-0.85 * epsilon))
    for true, sent in product(range(len(OWNERS)), repeat=2):
        size = OWNERS.count(OWNERS[sent])
        t_q = 1 / (1 + (size - 1) * math.exp(-0.15 * epsilon))
        if OWNERS[true] != OWNERS[sent]:
            expected = (1 - t) / 3 / size
        else:
            expected = t * t_q if true == sent else t * (1 - t_q) / (size - 1)
        assert table[true, sent] == pytest.approx(expected)
    assert 0.85 * epsilon < loss_of(table) <= epsilon


def test_a_channel_that_gives_each_stage_the_whole_budget_is_caught(monkeypatch):
    honest = two_stage._threshold
    monkeypatch.setattr(two_stage, "_threshold", lambda odds, size: honest(math.e, size))
    assert loss_of(channel(ldp.HeadList(epsilon=1, method="paper", **LIST))) > 1.5


def test_the_default_channel_spends_its_epsilon():
    assert loss_of(channel(ldp.HeadList(epsilon=3, **LIST))) == pytest.approx(3, abs=1e-9)


def test_denoising_is_unbiased_and_its_variances_are_exact():
    spec = ldp.HeadList(epsilon=2, method="paper", **LIST)
    shares, n = np.arange(1, 11) / 55, 1000
    sent = shares @ channel(spec)
    estimates = spec.channel.denoise(sent * n, n)
    singles = [spec.channel.denoise(report, 1) for report in np.eye(10)]
    for level, truth in enumerate([shares, np.bincount(OWNERS, shares)]):
        errors = np.array([single[level].value for single in singles]) - truth
        assert estimates[level].value == pytest.approx(truth)
        assert estimates[level].variance == pytest.approx(sent @ errors**2 / (n - 1))


def worst_delta(epsilon, delta):
    """The hockey-stick divergence, over every way to move one user between two records."""
    loss = Loss.checked(epsilon, delta)
    laws = [{(): 1.0}] + [
        law_of(lambda script, c=count: tuple(discovery.passing(np.array([c]), loss, script)[1]))
        for count in range(1, threshold(loss) + 3)
    ]
    outcomes = sorted(set().union(*laws))
    table = np.array([[law.get(outcome, 0) for outcome in outcomes] for law in laws])
    return max(
        np.maximum(
            np.outer(table[left + 1], table[joined])
            - math.exp(epsilon) * np.outer(table[left], table[joined + 1]),
            0,
        ).sum()
        for left, joined in product(range(len(laws) - 1), repeat=2)
    )


@pytest.mark.parametrize(("epsilon", "delta"), [(0.7, 0.05), (2, 1e-5), (4, 1e-7), (20, 1e-9)])
def test_the_threshold_is_private_and_one_lower_is_not(epsilon, delta, monkeypatch):
    assert worst_delta(epsilon, delta) <= delta
    monkeypatch.setattr(discovery, "threshold", lambda loss: threshold(loss) - 1)
    assert worst_delta(epsilon, delta) > delta


def test_the_thresholds_are_those_of_the_integer_laplace_law():
    found = [[threshold(Loss.checked(e, d)) for e in (1, 2, 3, 4)] for d in (1e-5, 1e-7)]
    assert found == [[24, 13, 9, 7], [33, 17, 12, 9]]
    assert threshold(Loss.checked(0.01, 0.5)) == 2


def test_the_coins_leave_the_law_of_a_noisy_count_as_it_is():
    loss, rho = Loss.checked(4, 1e-5), math.exp(-2)
    law = law_of(lambda script: tuple(discovery.passing(np.array([3]), loss, script)[1]))
    assert min(filter(None, law)) == (7,)
    for count in 7, 8, 12:
        assert law[count,] == pytest.approx((1 - rho) / (1 + rho) * rho ** (count - 3))


def test_every_user_is_in_one_opt_in_group():
    """At this epsilon the noise is 0, but with chance 1e-4 for each count."""
    records = {
        "query": ["a", "a", "b", "c"],
        "item": ["x", "y", "x", ""],
        "count": [700, 200, 60, 40],
    }
    opt_in = ldp.HeadListQuery(head=5, epsilon=20, delta=1e-6).release(records, seed=1).opt_in_group
    assert (opt_in.discovery_users, opt_in.estimation_users) == (950, 50)
    assert sum(opt_in.estimation_counts) == 50
    assert np.add(opt_in.discovery_counts, opt_in.estimation_counts)[:5].tolist() == [
        700,
        200,
        0,
        60,
        0,
    ]


def test_the_estimation_group_is_a_uniform_sample():
    """Hoeffding, without replacement: a fair sample fails with chance under 1e-9."""
    counts, size = np.array([10_000, 0, 30_000, 60_000]), 50_000
    sample = discovery.sample_users(counts, size, Entropy(1))
    assert sample.sum() == size
    assert (sample <= counts).all()
    assert np.abs(sample / size - counts / counts.sum()).max() < math.sqrt(math.log(8e9) / 2 / size)


def empty_cells_follow_the_law(seed, risk=1e-9):
    """Nobody holds a wildcard, so its count is noise alone. Hoeffding's bound, for 7 values."""
    size = 4000
    records = {"query": range(size), "item": ["x"] * size, "count": [60] * size}
    head_list = ldp.HeadListQuery(head=size, epsilon=2, delta=1e-5).release(records, seed=seed)
    noise, rho = np.array(head_list.opt_in_group.estimation_counts)[1:-1:2], math.exp(-1)
    gaps = [(noise == z).mean() - (1 - rho) / (1 + rho) * rho ** abs(z) for z in range(-3, 4)]
    return np.abs(gaps).max() <= math.sqrt(math.log(14 / risk) / (2 * size))


def test_every_cell_of_the_estimation_group_gets_noise(monkeypatch):
    assert empty_cells_follow_the_law(seed=1)
    monkeypatch.setattr(query, "noise_scale", lambda loss: 1 / loss.epsilon)
    assert not empty_cells_follow_the_law(seed=1)
