"""A plan's predictions against simulations, its limits and targets, and the command."""

import json
import math
import re
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.analysis.planning.crowds import assume
from beam_ldp.catalogue import MECHANISMS
from benchmarks.planning import Scenario, simulated_error
from tests.conftest import read_summary

# The root mean square of 2,048 near-normal errors strays by 10% with chance under 1e-8.
SKEWED = Scenario(users=50_000, size=1024, epsilon=3, runs=2)
QUESTION = "--users 1e6 --domain-size 1024 --epsilon 3"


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


@pytest.mark.parametrize(
    "question",
    [
        "--users 1e6 --mechanism blh --target-error 10",
        "--users 1e6 --mechanism hm --target-error 0.001%",
        "--epsilon 3 --mechanism flh --target-error 0.001%",
    ],
)
def test_an_unreachable_target_is_refused_with_one_that_works(cli, question):
    message = cli.refuses("plan --domain-size 1024 -o spec.json", question)
    reachable = re.search(r"Raise the target to ([\d.,%]+)", message)[1]
    assert "takes" in cli("plan --domain-size 1024", question.rpartition(" ")[0], reachable).out


def test_json_is_all_of_the_output_and_the_spec_is_its_first_row(cli):
    run = cli("plan", QUESTION, "--max-bytes 64 --delta 1e-6 --json -o spec.json")
    rows = json.loads(run.out)
    assert rows[0]["mechanism"] == ldp.load_spec("spec.json").name == "olh"
    assert rows[0]["std_error"] == pytest.approx(1000 * math.sqrt(0.2207 + 1 / 1024), rel=1e-3)
    assert rows[0]["central_epsilon"] < 0.03
    assert "Left out ss: A payload has 98 bytes" in run.err
    assert "1,024 updates for each report" in run.err


@pytest.mark.parametrize("name", ["flh", "count-min"])
def test_simulate_builds_the_same_spec_and_sees_the_same_error(cli, name):
    counts = np.append(100_000, np.full(2047, 50))
    Path("t.csv").write_text("value,n\n" + "".join(f"v{i},{n}\n" for i, n in enumerate(counts)))
    common = f"--count-column n --mechanism {name} --epsilon 3"
    run = cli(f"plan --domain t.csv --users {counts.sum()} --json -o spec.json", common)
    cli("simulate t.csv --seed 1 -o out", common)
    simulated = ldp.load_spec("out/simulated-spec.json")
    assert replace(ldp.load_spec("spec.json"), hash_seed=simulated.hash_seed) == simulated
    (row,) = json.loads(run.out)
    assert row["std_error"] == pytest.approx(read_summary("out")["mse"] ** 0.5, rel=0.1)


def test_numbers_are_read_as_people_type_them(cli):
    outputs = {
        cli(f"plan --mechanism WLH --epsilon 3 --users {users} --domain-size {size}").out
        for users, size in [("1000000", "1024"), ("1,000,000", "1,024"), ("1e6", "2^10")]
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--users 1e6 --domain-size 10", "Give two of"),
        (f"{QUESTION} --target-error 1%", "Give two of"),
        ("--users 1e6 --epsilon 3", "--domain TABLE or --domain-size D"),
        ("--users many --domain-size 10 --epsilon 3", "--users many is not a number"),
        ("--users 0 --domain-size 10 --epsilon 3", "users must be a whole number from 1"),
        ("--users 10 --domain-size 2^64 --epsilon 3", "domain's size must be"),
        ("--users 10 --domain-size 10 --epsilon nan", "epsilon must be"),
        ("--domain-size 10 --epsilon 3 --target-error 500", "as a share of them"),
        ("--domain-size 10 --epsilon 3 --target-error 100%", "under 100%"),
        ("--domain-size 10 --users 10 --target-error -0,001", "such as 0.1% or 0.001"),
        (f"{QUESTION} --max-bytes 1", "de, hr: A payload has 2 bytes"),
        ("--users 9 --domain-size 999 --target-error 1% --max-bytes 1 --mechanism de", "2 bytes"),
        (f"{QUESTION} --mechanism walsh", "must be one of de, sue"),
        (f"{QUESTION} --delta 0", "delta must be"),
        (f"{QUESTION} --count-column n", "--domain TABLE"),
        ("--users 9 --epsilon 3 --domain t.csv --count-column n --zipf 1", "only one"),
        ("--users 9 --epsilon 3 --domain t.csv -o t.csv", "also an input"),
    ],
)
def test_bad_input_is_refused_with_its_cause(cli, arguments, cause):
    Path("t.csv").write_text("value,n\na,1\nb,2\n")
    assert cause in cli.refuses("plan -o spec.json", arguments)


@pytest.mark.parametrize("counts", [[1], [0, 0], [2, -1], [1, np.nan], ["a", "b"]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(ldp.InputError, match="2 numbers, one for each value"):
        ldp.plan(users=10, domain=2, epsilon=1, counts=counts)
