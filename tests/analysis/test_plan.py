"""A plan's predictions against simulations, and its limits and targets."""

import math
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.analysis.planning.crowds import assume
from beam_ldp.catalogue import MECHANISMS
from benchmarks.planning import Scenario, simulated_error

# The root mean square of 2,048 near-normal errors strays by 10% with chance under 1e-8.
SKEWED = Scenario(users=50_000, size=1024, epsilon=3, runs=2)


@pytest.fixture(scope="module")
def planned():
    return SKEWED.plan()


def agrees(choice, scenario):
    return choice.std_error == pytest.approx(simulated_error(choice.spec, scenario), rel=0.1)


@pytest.mark.parametrize("name", MECHANISMS)
def test_the_predicted_error_is_within_a_tenth_of_a_simulation(name, planned):
    assert agrees(planned[name], SKEWED)


def test_a_prediction_that_ignores_collisions_is_caught():
    assert not agrees(SKEWED._replace(zipf=0).plan()["count-min"], SKEWED)


def test_the_prediction_holds_with_more_candidates_than_a_regression_fits():
    scenario = Scenario(users=200_000, size=5000, epsilon=5, runs=1)
    assert agrees(scenario.plan()["rappor"], scenario)


def test_longer_strings_reach_fewer_levels_of_pem():
    names = [f"{number:020}" for number in range(2048)]
    listed, sized, short = (
        ldp.plan(users=100_352, epsilon=3, zipf=0, mechanisms="pem", **more)[0]
        for more in ({"domain": names}, {"domain": 2048, "value_bytes": 20}, {"domain": 2048})
    )
    spec = replace(listed.spec, hash_seed=1)
    result = spec.aggregate(spec.randomise(names * 49, seed=1)).estimate(candidates=names)
    assert listed.std_error == pytest.approx(np.sqrt(np.mean((result.raw - 49) ** 2)), rel=0.1)
    assert listed.std_error == sized.std_error > 1.5 * short.std_error


def test_the_detectable_share_is_found_four_times_in_five():
    """400 values hold that share. A right one is outside the interval with chance 1e-6."""
    users, size, held = 3_000_000, 4096, 400
    choice = ldp.plan(users=users, domain=size, epsilon=3, mechanisms=["wlh"])[0]
    values = np.minimum(np.arange(users) // round(choice.detectable_share * users), held)
    result = choice.spec.aggregate(choice.spec.randomise(values, seed=1)).estimate()
    found = np.sum(result.raw[:held] > stats.norm.isf(0.05 / size) * choice.std_error)
    fewest, most = stats.binom.interval(1 - 1e-6, held, 0.8)
    assert fewest <= found <= most


@pytest.mark.parametrize("zipf", [0, 0.7, 1.1, 3])
def test_grouped_ranks_keep_zipfs_law(zipf):
    crowd, _ = assume(10**6, zipf, None, None)
    weights = np.arange(1.0, 10**6 + 1) ** -zipf
    assert crowd.repeats.sum() == 10**6
    assert crowd.repeats @ crowd.shares**2 == pytest.approx(
        np.sum(weights**2) / weights.sum() ** 2, rel=1e-4
    )


def test_a_plan_reads_as_a_sequence_a_table_and_a_frame(planned):
    frame = planned.to_pandas()
    assert sorted(frame["mechanism"]) == sorted(MECHANISMS)
    assert frame["std_error"].round(6).is_monotonic_increasing
    assert planned.spec is planned[0].spec is planned["ss"].spec
    assert [line.split()[0] for line in repr(planned).splitlines()[1:20]] == list(
        frame["mechanism"]
    )
    assert "Zipf 1.1" in repr(planned)


def test_sizes_are_those_of_real_messages_and_tallies(planned, tmp_path):
    for choice in planned:
        state = tmp_path / "state" if choice.mechanism == "rappor" else None
        assert len(ldp.Client(choice.spec, state=state).report(1)) == choice.message_bytes
        assert choice.spec.randomise([1]).rows.nbytes == choice.payload_bytes
        assert choice.message_bytes - choice.payload_bytes == 43
        assert ldp.Tally.empty(choice.spec).dense_cells().nbytes == choice.tally_bytes


def test_limits_leave_mechanisms_out_and_say_why():
    plan = ldp.plan(users=10**6, domain=1024, epsilon=3, max_bytes=11, max_updates=512)
    assert sorted([*plan.left_out, *(choice.mechanism for choice in plan)]) == sorted(MECHANISMS)
    assert plan.spec == ldp.choose(3, 1024, max_bytes=11)
    assert plan["pem"].payload_bytes == 11
    assert "olh: A report takes 1,024 updates; the limit is 512." in repr(plan)
    assert "costly" not in repr(plan)
    with pytest.raises(ldp.InputError, match="98 bytes; the limit is 11"):
        plan["ss"]


def test_an_oracle_that_could_be_shrunk_to_fit_is_mentioned():
    plan = ldp.plan(users=10**6, domain=1024, epsilon=3, max_bytes=8)
    words = " ".join(repr(plan).split())
    tuned = ldp.choose(3, 1024, max_bytes=7, max_updates=7)
    assert f"wlh has a standard error of {math.sqrt(1e6 * tuned.mean_variance):.0f}" in words
    assert "max_bytes 7 and max_updates 7" in words


def test_huge_domains_allocate_no_tables():
    ldp.plan(users=10**9, domain=2, epsilon=3)
    tracemalloc.start()
    largest, past = (ldp.plan(users=10**9, domain=size, epsilon=3) for size in (2**24, 10**15))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
    assert set(largest.left_out) == {"ss", "bloom", "rappor"}
    assert "Consider mechanism wlh" in " ".join(repr(largest).split())
    assert "at most 16,777,216 values" in past.left_out["wlh"]
    assert len(past) == 7


@pytest.mark.parametrize("names", [None, ["count-min"]])
def test_the_users_solved_for_are_the_least(names):
    question = {"domain": 1024, "epsilon": 3, "mechanisms": names}
    plan = ldp.plan(target_error=0.001, **question)
    fewer = ldp.plan(users=int(0.99 * plan.users), **question)
    assert plan[0].std_error / plan.users <= 0.001 < fewer[0].std_error / fewer.users


@pytest.mark.parametrize("target", [500, 0.0005])
def test_the_epsilon_solved_for_is_the_least(target):
    question = {"domain": 1024, "users": 10**6, "mechanisms": ["de", "hr", "wlh"]}
    plan = ldp.plan(target_error=target, **question)
    less = ldp.plan(epsilon=plan.epsilon - 0.01, **question)
    assert plan[0].std_error <= 500 < less[0].std_error
    assert plan.spec.epsilon == plan.epsilon


@pytest.mark.parametrize("counts", [[1], [0, 0], [2, -1], [1, np.nan], ["a", "b"]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ldp.InputError, match="2 numbers, one for each value"):
        ldp.plan(users=10, domain=2, epsilon=1, counts=counts)
