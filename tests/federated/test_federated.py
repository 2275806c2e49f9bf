"""Federated sketches: their arithmetic, their noise, their accuracy and the direct sum."""

import math
from itertools import combinations_with_replacement

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.window import FixedWindows, SlidingWindows, TimestampedValue
from scipy import signal, stats

import beam_ldp as ldp
from beam_ldp.beam.central.federated import TableFn
from beam_ldp.federated import sizing
from beam_ldp.federated.count_sketch import (
    ExactSum,
    as_signed,
    decode,
    keys_of,
    places,
    signs,
    sketch,
)
from beam_ldp.federated.parameters import SKETCHES
from beam_ldp.federated.round_sum import RoundSum
from benchmarks import federated as runs
from tests.support.federation import plain_sum, small_spec, without_noise
from tests.support.in_process import pipeline

WORDS = [f"w{number}" for number in range(400)]


@pytest.mark.parametrize(
    ("form", "same_buckets", "same_signs"),
    [("shared", True, True), ("hybrid", True, False), ("fresh", False, False)],
)
def test_what_each_form_keeps_between_rounds(form, same_buckets, same_signs):
    spec = small_spec(sketch=form)
    keys = keys_of(spec, WORDS)
    assert np.array_equal(places(spec, keys, 1), places(spec, keys, 2)) == same_buckets
    assert np.array_equal(signs(spec, keys, 1), signs(spec, keys, 2)) == same_signs


@pytest.mark.parametrize("form", SKETCHES)
@pytest.mark.parametrize("bits", [8, 16, 24, 32])
def test_sparse_rounds_decode_exactly_at_the_edge_of_the_modulus(form, bits):
    spec = small_spec(sketch=form, bits=bits, rows=5, width=4096)
    keys, counts = keys_of(spec, ["a", "b", "nobody"]), np.array([2 ** (bits - 1) - 1, 3, 0])
    sums = {r: as_signed(spec, sketch(spec, keys, counts, r, 0).cells) for r in (0, 7, 2**32 - 1)}
    assert decode(spec, sums, keys).tolist() == (3 * counts).tolist()


@pytest.mark.parametrize(
    "other", [ExactSum.empty(small_spec(), 2), ExactSum.empty(small_spec(hash_seed=6), 1)]
)
def test_tables_of_other_seeds_are_never_added(other):
    with pytest.raises(ldp.InputError, match="cannot be added"):
        TableFn().merge_accumulators([ExactSum.empty(small_spec(), 1), None, other])


def test_combining_leaves_its_inputs_alone():
    table = sketch(small_spec(), keys_of(small_spec(), ["a"]), np.array([2]), 1, 2)
    total = TableFn().merge_accumulators([None, table, table, table])
    assert (total.clients, table.clients) == (6, 2)
    assert np.array_equal(total.cells, table.cells * np.uint32(3))


@pytest.mark.parametrize("neighbours", ["replace", "add-remove"])
@pytest.mark.parametrize("items", [1, 2])
def test_the_noise_follows_the_enumerated_sensitivity(neighbours, items):
    spec = small_spec(width=2, neighbours=neighbours, items_per_client=items, rounds_per_client=4)
    singles = np.unique([plain_sum(spec, [word], 0) for word in WORDS], axis=0)
    assert len(singles) == 4**spec.rows  # Every choice of buckets and signs.
    tables = np.unique(
        [sum(held) for held in combinations_with_replacement(singles, items)], axis=0
    )
    others = tables if neighbours == "replace" else np.zeros((1, spec.cell_count))
    farthest = max(np.linalg.norm(tables - other, axis=1).max() for other in others)
    # 4.531 is the multiplier for zCDP at (1, 1e-6), and four rounds double the distance.
    assert spec.sigma == pytest.approx(4.531 * farthest * 2, rel=1e-3)


def true_delta(sigma, epsilon, shift, cells):
    """The hockey-stick divergence when `cells` discrete Gaussians each move by `shift`."""
    reach = math.ceil(14 * sigma)
    one = np.exp(-(np.arange(-reach, reach + 1) ** 2) / (2 * sigma**2))
    law = np.ones(1)
    for _ in range(cells):
        law = signal.convolve(law, one / one.sum(), method="direct")
    losses = (cells * shift**2 - 2 * shift * (np.arange(len(law)) - cells * reach)) / (2 * sigma**2)
    return (law * np.maximum(0, -np.expm1(epsilon - losses))).sum()


@pytest.mark.parametrize(
    ("changes", "shift"),
    [
        ({}, 2),
        ({"neighbours": "add-remove"}, 1),
        ({"items_per_client": 3, "rounds_per_client": 2}, 6),
    ],
)
def test_the_worst_pair_keeps_the_guarantee_and_less_noise_would_not(changes, shift):
    spec = small_spec(rows=5, **changes)
    cells = spec.rows * spec.rounds_per_client
    assert (
        true_delta(spec.sigma, 1, shift, cells)
        <= 1e-6
        < true_delta(0.9 * spec.sigma, 1, shift, cells)
    )


def has_noise_of(cells, sigma, risk=1e-9):
    low, high = stats.chi2.ppf([risk / 2, 1 - risk / 2], len(cells))
    return low < (cells**2).sum() / sigma**2 < high


@pytest.mark.parametrize("seed", [None, 1])
def test_every_empty_cell_gets_the_calibrated_noise(seed):
    spec = small_spec(width=3000, bits=16)
    drawn = RoundSum.with_noise(spec, ExactSum.empty(spec, 1), seed, accounting="")
    assert drawn.simulated == (seed is not None)
    assert drawn.cells.max() < 2**16
    assert has_noise_of(as_signed(spec, drawn.cells), spec.sigma)
    assert not has_noise_of(as_signed(spec, drawn.cells), 1.15 * spec.sigma)


def test_hybrid_beats_shared_and_the_zero_guess_on_names(data):
    names = runs.baby_names(data, 10)
    for width in (200, 2000):
        hybrid, shared = (runs.scores(names, form, width, 2) for form in ("hybrid", "shared"))
        assert hybrid[:, 0].mean() <= shared[:, 0].mean() / 3
    assert hybrid[:, 0].mean() <= runs.zero_guess(names) / 3


def test_fresh_wins_under_drift_and_hybrid_without():
    for drift, order in ((0, ["hybrid", "fresh", "shared"]), (0.5, ["fresh", "hybrid", "shared"])):
        rounds = runs.zipf_rounds(1.1, [100_000] * 10, 1, drift)
        assert sorted(SKETCHES, key=lambda form: runs.scores(rounds, form, 200, 1)[0, 0]) == order


@pytest.mark.parametrize("form", SKETCHES)
@pytest.mark.parametrize("width", [200, 20_000])
def test_intervals_hold_the_truth_where_noise_alone_would_not(form, width):
    # Given the tables, 20,000 values and 32,768 decoys are independent draws. Their shares differ
    # with a deviation of 0.002, so by over 0.01 with a chance under 1e-6.
    rounds = runs.zipf_rounds(1.1, [20_000] * 4, 2)
    spec = ldp.FederatedSpec(**runs.PRIVACY, sketch=form, width=width, hash_seed=3)
    result = runs.collect(spec, rounds, 3)
    assert 0.94 <= np.mean((result.low <= rounds.truth) & (rounds.truth <= result.high)) <= 0.96
    assert result.std_error[0] == pytest.approx(
        ldp.mse(result.estimate, rounds.truth) ** 0.5, rel=0.15
    )
    if width == 200:
        noise_only = 1.96 * 1.2 * spec.sigma * math.sqrt(4 / spec.rows)
        assert np.mean(np.abs(result.estimate - rounds.truth) <= noise_only) < 0.9


def test_the_zipf_fit():
    assert sizing.fit_zipf(0.3 * np.arange(50, 0, -1) ** -1.5) == pytest.approx((0.3, 1.5))
    assert sizing.fit_zipf(np.array([0.5, 0.1, 0, -0.1])) is None


def misses(exponents):
    return sum(runs.two_phases(a, seed)[1] > runs.TARGET for a in exponents for seed in range(4))


def test_two_phases_meet_the_target():
    # At the promised 5 in 100, over 6 misses in 20 have a chance under 1e-4.
    assert misses((0.6, 0.8, 1.1, 1.5, 2)) <= stats.binom.isf(1e-4, 20, 0.05)
    assert runs.two_phases(1.5, 0)[0] <= runs.worst_case_width() / 10


def test_the_bare_formula_would_miss_it(monkeypatch):
    monkeypatch.setattr(sizing, "_BUCKETS", 1)
    assert misses((1.1, 1.5)) > stats.binom.isf(1e-4, 20, 0.05)


@pytest.mark.parametrize("listed", [slice(None, None, 50), slice(100, 110), slice(3, None)])
def test_a_pilot_that_misses_heavy_values_gives_the_worst_case(listed):
    rounds = runs.zipf_rounds(1.1, [runs.CLIENTS], 0)
    whole = runs.collect(small_spec(rows=15, width=100), rounds, 0)
    part = whole.spec.estimate(whole.sums, rounds.names[listed])
    assert whole.sized(0.001, clients=10**7).width < 2000
    assert part.sized(0.001, clients=10**7).width >= 7000


def test_two_shares_of_a_budget_add_up_to_it():
    pilot = runs.collect(small_spec(rows=15, budget_share=0.1), runs.zipf_rounds(1.5, [5000], 0), 0)
    main = pilot.sized(0.01, clients=10**6)
    assert pilot.spec.sigma**-2 + main.sigma**-2 == pytest.approx(small_spec(rows=15).sigma ** -2)


def test_a_target_under_the_floor_names_one_that_works():
    pilot = runs.collect(small_spec(), runs.zipf_rounds(1.5, [5000], 0), 0)
    with pytest.raises(ldp.InputError, match=r"noise floor.*at least 0\.0013,"):
        pilot.sized(0.001, clients=100_000, rounds=4)
    sized = pilot.sized(0.0013, clients=100_000, rounds=4)
    assert sized.rows == 15
    assert sized.hash_seed != small_spec().hash_seed


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bits": 16, "max_clients": 32_700}, "could overflow.*room for 32,641. Use 24 bits"),
        ({"max_clients": 2**31}, "Split it"),
        ({"bits": 20}, "Use 24"),
        ({"rows": 4}, "Use 5"),
        ({"width": 10**9}, "width must be"),
        ({"sketch": "stale"}, "hybrid, shared, fresh"),
        ({"leader_key": "09" * 32}, "helper_key is not a public key"),
        ({"leader_key": "00" * 32, "helper_key": "09" * 32}, "leader_key is not a public key"),
        ({"leader_key": "09" * 32, "helper_key": "09" * 32}, "would open both"),
    ],
)
def test_bad_specs(changes, message):
    with pytest.raises(ldp.InputError, match=message):
        small_spec(**changes)


def test_the_modulus_is_the_least_that_fits():
    assert [small_spec(max_clients=n).bits for n in (None, 32_641, 32_642, 10**7)] == [
        32,
        16,
        24,
        32,
    ]


def timed(p, elements, windows):
    stamped = p | beam.Create(elements) | beam.MapTuple(lambda t, e: TimestampedValue(e, t))
    return stamped | beam.WindowInto(windows)


def test_each_window_is_a_round(collect, tmp_path):
    spec, ledger = small_spec(items_per_client=2), ldp.Ledger(tmp_path / "ledger", 1, 1e-6)
    elements = [
        *((60, "a"), (61, ("a", 7)), (62, ()), (119, np.array(["b", "c"]))),
        *((180, {"value": ["a", "b"], "count": [3, 2]}), (181, {"value": "c", "count": 2})),
    ]
    with pipeline() as p:
        summed = ldp.SumRounds(spec, tmp_path / "journal", ledger=ledger, seed=4)
        found = collect(timed(p, elements, FixedWindows(60)) | summed)
    sums = {one.round: one for one, _ in found()}
    for round, clients, items in ((1, 5, "aa7bc"), (3, 7, "aaabbcc")):
        assert sums[round].clients == clients
        assert np.array_equal(
            without_noise(spec, [sums[round]], 4), plain_sum(spec, list(items), round)
        )
    assert ledger.spent == ledger.budget
    result = spec.estimate([*sums.values(), sums[1]], ["a", "b"])
    assert (result.n, result.simulated, list(result.to_pandas()["value"])) == (12, True, ["a", "b"])
    assert "is trusted" in result.privacy_statement
    assert "12 reports in 2 rounds" in repr(result)


def test_a_replayed_bundle_publishes_one_draw(collect, tmp_path):
    with pipeline("--direct_runner_bundle_repeat=1") as p:
        clients = timed(p, [(0, "a")], FixedWindows(1))
        found = collect(clients | ldp.SumRounds(small_spec(), tmp_path / "journal"))
    assert len(found()) == 2
    assert len({one.cells.tobytes() for one, _ in found()}) == 1


@pytest.mark.parametrize(
    ("element", "windows", "message"),
    [
        ("secret", SlidingWindows(2, 1), "fixed window"),
        (["secret", "secret"], FixedWindows(1), "more than the spec's 1 item"),
        ({"value": "secret", "count": -1}, FixedWindows(1), "whole number"),
        ({"value": "secret", "user": 1}, FixedWindows(1), "no other"),
        ({"value": "secret", "count": 40_000}, FixedWindows(1), "Round 0 of 40,000.*Use 24 bits"),
    ],
)
def test_bad_clients(element, windows, message, tmp_path):
    with pytest.raises(Exception, match=message) as error, pipeline() as p:
        _ = timed(p, [(0, element)], windows) | ldp.SumRounds(small_spec(bits=16), tmp_path / "j")
    assert "secret" not in str(error.value)


def test_two_draws_of_a_round_or_another_specs_sum_are_refused():
    spec = small_spec()
    draws = [
        RoundSum.with_noise(spec, ExactSum.empty(spec, 1), seed, accounting="") for seed in (1, 2)
    ]
    with pytest.raises(ldp.InputError, match="second draw"):
        spec.estimate(draws, ["a"])
    with pytest.raises(ldp.InputError, match="was made under spec"):
        small_spec(hash_seed=6).estimate(draws[:1], ["a"])
