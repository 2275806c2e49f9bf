"""The `plan` command, as a user runs it."""

import json
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import beam_ldp as ldp
from tests.support.files import read_summary

QUESTION = "--users 1e6 --domain-size 1024 --epsilon 3"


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
