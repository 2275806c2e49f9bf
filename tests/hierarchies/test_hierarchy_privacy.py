"""The hierarchy methods' exact output laws on small trees, and their real draws against those."""

import itertools
import math
import random
from collections import Counter
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.beam.central.hierarchy_summaries import MisraGriesFn
from beam_ldp.core.central.budget import Loss
from beam_ldp.core.central.noise import Noise, gaussian_multiplier
from beam_ldp.core.entropy import Entropy
from beam_ldp.hierarchies.methods.misra_gries import trimmed
from beam_ldp.hierarchies.methods.offline import selection_table
from beam_ldp.hierarchies.records import Counted, bounded, count_levels
from tests.support.laws import is_plausible
from tests.support.specs import zipf

DELTA = 0.02
SUPPORT = np.arange(-400, 401)
SHAPES = {
    "tree": ("path:2", ["/a/x", "/a/y", "/b/x", "/a"]),
    "lattice": (("path:1", "path:1"), [("a", "x"), ("a", "y"), ("b", "x"), ("a", "")]),
}


def query(hierarchy="path:2", threshold=None, **more):
    """By default, at the least usable threshold."""
    given = {"hierarchy": hierarchy, "epsilon": 1, "delta": DELTA} | more
    least = ldp.HierarchyQuery(threshold=10**9, **given).algorithm.least_threshold
    return ldp.HierarchyQuery(threshold=threshold or least, **given)


def summary(asked, values, counts=None):
    return asked.summarise(asked.records_of(values, counts, None), 1)


def excess(one, other, epsilon):
    """The least delta for which two laws, as arrays or mappings, are (epsilon, delta)-close."""
    if isinstance(one, dict):
        keys = list({*one, *other})
        one, other = (np.array([law.get(key, 0) for key in keys]) for law in (one, other))
    return max(
        np.maximum(a - math.exp(epsilon) * b, 0).sum() for a, b in [(one, other), (other, one)]
    )


@cache
def laplace(scale):
    return stats.dlaplace(1 / float(scale))


def covers(node, value):
    def names(path):
        return [name for name in path.split("/") if name]

    return all(
        names(own)[: len(above)] == list(above) for above, own in zip(node, value, strict=True)
    )


def selection_law(depths, values, counts, chance):
    """Each selection's chance and residuals, by a plain sweep that shares no code with ours."""
    values = [(value,) if isinstance(value, str) else value for value in values]
    prefixes = [
        {
            tuple(filter(None, value[side].split("/")))[:cut]
            for value in values
            for cut in range(depth + 1)
        }
        for side, depth in enumerate(depths)
    ]
    order = sorted(
        itertools.product(*prefixes), key=lambda node: (sum(map(len, node)), [*map(len, node)])
    )
    states = [({}, tuple(counts), 1.0)]
    for node in reversed(order):
        under, following = [covers(node, value) for value in values], []
        for chosen, left, weight in states:
            residual = sum(itertools.compress(left, under))
            p = chance(residual) if residual else 0
            rest = tuple(count * (not inside) for count, inside in zip(left, under, strict=True))
            following += [(chosen | {node: residual}, rest, weight * p)] * (p > 0)
            following += [(chosen, left, weight * (1 - p))] * (p < 1)
        states = following
    return {frozenset(chosen): (weight, chosen) for chosen, _, weight in states}


def table_chance(method):
    return lambda residual: (
        method.table[min(max(residual - method.floor, 0), len(method.table) - 1)] / 2**64
    )


def worst_selection(shape, chance, epsilon, largest):
    """The worst delta, and the most that the released residuals move, over many neighbours."""
    values = SHAPES[shape][1]
    depths, worst, moved = [2] if shape == "tree" else [1, 1], 0, 0
    for counts in itertools.product(range(largest), (0, 1, largest // 2), (0, 2), (0, 3)):
        one = selection_law(depths, values, counts, chance)
        other = selection_law(depths, values, (counts[0] + 1, *counts[1:]), chance)
        worst = max(worst, excess(*({s: law[s][0] for s in law} for law in (one, other)), epsilon))
        for chosen in one.keys() & other.keys():
            moved = max(moved, sum(abs(one[chosen][1][v] - other[chosen][1][v]) for v in chosen))
    return worst, moved


@pytest.mark.parametrize("shape", SHAPES)
def test_offline_keeps_epsilon_and_delta(shape):
    method = query(SHAPES[shape][0]).algorithm
    for_counts = 1 / method.scale
    worst, moved = worst_selection(shape, table_chance(method), 1 - for_counts, len(method.table))
    assert 0.3 * DELTA < worst <= DELTA
    assert moved == 1


def test_comparing_a_noisy_residual_with_the_threshold_is_caught():
    worst, _ = worst_selection(
        "tree", lambda residual: float(laplace(4 / 3).sf(7 - residual)), 0.75, 12
    )
    assert worst > 2 * DELTA


def test_the_selection_table_of_a_tall_tree():
    table = selection_table(Loss(Fraction(3, 4), Fraction(1, 10**6)), 33)
    assert (len(table) - 1, table[0], table[-1]) == (132, 0, 2**64)
    assert (table[10] / 2**64, table[61] / 2**64) == pytest.approx((4.9023e-5, 0.51455), rel=1e-4)


def offline_follows_its_law(asked, shape, claimed, trials=700):
    values, counts = SHAPES[shape][1], (5, 3, 7, 2)
    law = selection_law([2] if shape == "tree" else [1, 1], values, counts, table_chance(claimed))
    lattice, sizes, errors = summary(asked, values, counts), Counter(), []
    for seed in range(trials):
        result = asked.draw(lattice, seed, "", "")
        sizes[tuple(sorted(result.level.tolist()))] += 1
        leaf = np.flatnonzero(
            [value in ("/b/x", "/b \N{MULTIPLICATION SIGN} /x") for value in result.value]
        )
        errors += (result.estimate[leaf] - 7).tolist()
    expected = Counter()
    for chosen, (weight, _) in law.items():
        expected[tuple(sorted(sum(map(len, node)) for node in chosen))] += weight
    near = laplace(4).cdf(2) - laplace(4).cdf(-3)
    return is_plausible(
        [sizes[key] for key in expected], trials, list(expected.values())
    ) and is_plausible([np.sum(np.abs(errors) <= 2)], len(errors), [near])


@pytest.mark.parametrize("shape", SHAPES)
def test_offline_draws_follow_that_law(shape):
    asked = query(SHAPES[shape][0])
    assert offline_follows_its_law(asked, shape, asked.algorithm)


def test_offline_with_twice_the_epsilon_is_caught():
    honest = query()
    assert not offline_follows_its_law(
        query(threshold=honest.threshold, epsilon=2), "tree", honest.algorithm
    )


@cache
def shown(count, scale, cutoff, shift=0):
    """The law of a noisy count: each value from the cutoff up, and then "not shown"."""
    law = laplace(scale).pmf(cutoff + np.arange(200) - count - shift) * (count > 0)
    return np.append(law, 1 - law.sum())


def test_per_level_laplace_keeps_epsilon_and_delta():
    method = query("path:1", method="laplace").algorithm

    def law(leaf, root, scale=method.scale):
        return np.outer(shown(leaf, scale, method.cutoff), shown(root, scale, method.cutoff))

    pairs = [(leaf, leaf + more) for leaf in range(25) for more in (0, 1, 20)]
    assert max(excess(law(a, b), law(a + 1, b + 1), 1) for a, b in pairs) <= DELTA
    assert excess(law(20, 20, 1), law(21, 21, 1), 1) > DELTA  # Without the factor h.


def test_tree_counting_keeps_epsilon_and_delta():
    asked = query("path:1", method="tree-counting", rounds=1)
    noise, threshold = laplace(3), asked.threshold

    def law(leaf, root):
        """A value for the leaf, a value for the root, or nothing."""
        fires = [noise.sf(threshold + SUPPORT - count - 1) for count in (leaf, root)]
        first, second = (
            noise.pmf(SUPPORT) @ fires[0],
            noise.pmf(SUPPORT) @ ((1 - fires[0]) * fires[1]),
        )
        return np.r_[
            first * shown(leaf, 3, threshold),
            second * shown(root, 3, threshold),
            1 - first - second,
        ]

    pairs = [(leaf, leaf + more) for leaf in range(30) for more in (0, 1, 5, 20)]
    assert max(excess(law(a, b), law(a + 1, b + 1), 1) for a, b in pairs) <= DELTA
    lattice = summary(asked, ["/a", "/"], [threshold - 2, 6])
    drawn = Counter(tuple(asked.draw(lattice, seed, "", "").value) for seed in range(700))
    expected = law(threshold - 2, threshold + 4)
    assert is_plausible(
        [drawn["/a",], drawn["/",]], 700, [expected[:200].sum(), expected[201:401].sum()]
    )


def leaf_counters(asked, stream):
    keys, counts = summary(asked, list(stream))[1]
    return {
        key[1:].decode(): count
        for key, count in zip(keys.to_pylist(), counts.tolist(), strict=True)
    }


def test_one_more_record_raises_one_ordered_counter_or_lowers_all():
    asked = query("path:1", method="ordered", counters=2)
    sketches = {
        s: leaf_counters(asked, s)
        for size in (4, 5)
        for s in itertools.product("abcd", repeat=size)
    }
    for stream in itertools.product("abcd", repeat=5):
        for place in range(5):
            more, fewer = (
                Counter(sketches[stream]),
                Counter(sketches[stream[:place] + stream[place + 1 :]]),
            )
            more.subtract(fewer)
            assert sorted(filter(None, more.values())) in ([1], [-1, -1])


def test_ordered_keeps_epsilon_and_delta_on_each_level():
    method = query("path:1", method="ordered", counters=2).algorithm
    shifts = np.arange(-60, 61)

    def law(a, b, shared=shifts):
        weights = laplace(method.scale).pmf(shared)
        first, second = (
            np.array([shown(c, method.scale, method.cutoff, z) for z in shared]) for c in (a, b)
        )
        return (first.T * weights / weights.sum()) @ second

    for a, b in itertools.product((0, 1, 5, method.cutoff, 40), repeat=2):
        assert excess(law(a, b), law(a + 1, b), 1 / 2) <= DELTA / 2
        assert excess(law(a, b), law(a + 1, b + 1), 1 / 2) <= DELTA / 2
    assert (
        excess(law(40, 40, shifts[60:61]), law(41, 41, shifts[60:61]), 1 / 2) > DELTA
    )  # Unshared.


@pytest.mark.parametrize(("method", "draws"), [("laplace", 1), ("ordered", 2)])
def test_totals_have_their_stated_noise(method, draws):
    asked = query("path:1", 100, method=method)
    counted = summary(asked, ["/a"], [10_000])
    totals = np.array([asked.draw(counted, seed, "", "").total[0] for seed in range(1000)])
    law = laplace(2).pmf(SUPPORT)
    law = np.convolve(law, law, "same") if draws == 2 else law
    assert is_plausible([np.sum(abs(totals - 10_000) <= 1)], 1000, [law[abs(SUPPORT) <= 1].sum()])


def test_ordered_ignores_where_blocks_are_cut_and_how_runs_are_written():
    asked, counts = query("ipv4", method="ordered", counters=5), np.arange(600) % 4
    values = zipf(50, 600) * 9_999_991
    blocks = [
        asked.records_of(values[a : a + 37], counts[a : a + 37], None) for a in range(0, 600, 37)
    ]
    whole, cut = summary(asked, values.repeat(counts)), asked.algorithm.summarise(blocks)
    assert asked.draw(whole, 1, "", "").to_json() == asked.draw(cut, 1, "", "").to_json()
    assert all(np.array_equal(whole[i].in_order().counts, cut[i].in_order().counts) for i in whole)


COUNTER_EXAMPLE = list("33401402") * 1500


def test_one_record_moves_a_merged_misra_gries_counter_by_thousands():
    """So no noise of a size fit for one record can be added to a merged sketch."""
    asked = query("path:1", method="ordered", counters=3)

    def merged(stream):
        batches = (tuple(stream[start : start + 4]) for start in range(0, len(stream), 4))
        sketches, total = {}, None
        for batch in batches:
            sketch = sketches.get(batch) or sketches.setdefault(
                batch, summary(asked, list(batch))[1]
            )
            total = trimmed(Counted.summed(total, sketch), 3) if total else sketch
        return dict(zip(total.keys.to_pylist(), total.counts.tolist(), strict=True)).get(
            b"\xff3", 0
        )

    assert (merged(COUNTER_EXAMPLE), merged(COUNTER_EXAMPLE[1:])) == (3000, 0)


@pytest.mark.parametrize("hierarchy", ["ipv4", "path:2"])
def test_misra_gries_releases_the_same_under_any_split_and_merge_order(hierarchy):
    asked = query(hierarchy, 5000, method="misra-gries", counters=40, delta=1e-6)
    method, numbers = asked.algorithm, zipf(5000, 60_000) * 700_001
    values = numbers.tolist() if hierarchy == "ipv4" else [f"/{v % 7}/{v}" for v in numbers]
    fn, key = MisraGriesFn(method), asked.empty_sketches(1).hash_key
    releases, kept = set(), set()
    for seed in range(6):
        generator = random.Random(seed)
        values = sorted(values) if seed == 5 else generator.sample(values, len(values))
        edges = itertools.pairwise([0, *sorted(generator.sample(range(60_000), 20)), 60_000])
        parts = [
            fn.add_input(fn.create_accumulator(), (key, asked.records_of(values[a:b], None, None)))
            for a, b in edges
        ]
        while len(parts) > 1:
            generator.shuffle(parts)
            parts = [*parts[2:], fn.merge_accumulators(parts[:2])]
        kept.add(frozenset(parts[0].counters[2].keys.to_pylist()))
        releases.add(asked.draw(parts[0], 7, "", "").to_json())
    # The ideal mechanism of the argument tests every node, not only those that were kept.
    records = asked.records_of(values, None, None)
    parts[0].counters = dict(count_levels(asked.trees[0], records.nodes[0], records.counts))
    ideal = asked.draw(parts[0], 7, "", "")
    assert len(kept) > 1
    assert len(ideal) > 1
    assert releases == {ideal.to_json()}


def test_misra_gries_noise_covers_what_one_record_moves():
    asked = query("ipv4", method="misra-gries", delta=1e-6)
    method, sketches = asked.algorithm, summary(asked, ["1.2.3.4"])
    moved = math.sqrt(sketches.records + sum(np.sum(t**2) for t in sketches.tables.values()))

    def delta_at(sigma):
        """Exact for the Gaussian (Balle and Wang 2018)."""
        ratio = sigma / moved
        return stats.norm.cdf(0.5 / ratio - ratio) - math.e * stats.norm.cdf(-0.5 / ratio - ratio)

    assert delta_at(method.scale) <= 5e-7 < delta_at(0.9 * method.scale)
    assert (method.rows, round(method.scale, 1)) == (24, 51.4)
    assert gaussian_multiplier(Loss.checked(1, 1e-6)) == pytest.approx(4.531, abs=1e-3)


@pytest.mark.parametrize("seed", [None, 1], ids=["OpenDP", "seeded"])
def test_samplers_follow_their_laws(seed):
    """OpenDP takes no seed, so its half fails by chance, once in 1/RISK runs."""
    noise, values, trials = Noise(seed), np.arange(-12, 13), 20_000
    gaussian = stats.norm.pdf(SUPPORT / 2.5)
    for draws, wrong, law in (
        (
            noise.laplace(Fraction(5, 2), trials),
            noise.laplace(Fraction(9, 5), trials),
            laplace(2.5).pmf(values),
        ),
        (
            noise.gaussian(2.5, trials),
            noise.gaussian(2.0, trials),
            gaussian[values + 400] / gaussian.sum(),
        ),
    ):
        assert is_plausible((draws == values[:, None]).sum(axis=1), trials, law)
        assert not is_plausible((wrong == values[:, None]).sum(axis=1), trials, law)


def test_a_cells_noise_is_drawn_once():
    look_up = Noise().gaussian_table(1e6, 100)
    first = look_up(np.array([3, 3, 9]))
    assert first[0] == first[1]
    assert np.array_equal(look_up(np.array([[9, 3]])), [[first[2], first[0]]])
    assert look_up(np.arange(100)).std() > 1e5


def test_a_users_records_are_sampled_evenly_and_within_the_bound():
    asked, users = query(max_contributions=3), np.arange(6000).repeat(2)
    records = asked.records_of(["/a", "/b"] * 6000, [5, 2] * 6000, users)
    kept = bounded(records, 3, Entropy(1))
    assert (np.bincount(kept.users.dictionary_encode().indices, kept.counts) == 3).all()
    of_b = np.bincount(
        kept.counts[np.array(kept.nodes[0].keys.to_pylist()) == b"\xff" + b"b"], minlength=3
    )
    assert is_plausible(of_b[1:], 6000, stats.hypergeom(7, 2, 3).pmf([1, 2]))


def test_a_bound_divides_the_budget_by_group_privacy():
    loss = query(max_contributions=4, delta=1e-6).algorithm.loss
    assert loss.epsilon == Fraction(1, 4)
    assert 0.999e-6 < sum(float(loss.delta) * math.exp(step / 4) for step in range(4)) < 1.000001e-6
