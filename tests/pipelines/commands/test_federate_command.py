"""`federate`, as a user runs it."""

import json
from pathlib import Path

import numpy as np
import pytest
from beam_ldp_pipelines.jobs.inputs import TableSource
from beam_ldp_pipelines.jobs.inputs.rounds import read_rounds, with_round_columns

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.federated.count_sketch import as_signed
from beam_ldp.federated.round_sum import load_sums
from tests.support.files import read_rows, read_summary

TABLE = "week,value,count\n9,a,700\n9,=b,200\n10,a,500\n10,<i>c,400\n11,a,300\n11,unlisted,77\n"
TRUTH = {"a": 1500, "<i>c": 400, "'=b": 200, "nobody": 0}
RUN = (
    "federate rounds.csv --round-column week --count-column count --candidates list.csv "
    "--epsilon 2 --delta 1e-6"
)


@pytest.fixture
def federate(cli):
    Path("rounds.csv").write_text(TABLE)
    Path("list.csv").write_text("value\nnobody\na\n=b\n<i>c\n")
    return cli


def rounds_of(text, user_column=None, **options):
    Path("t.csv").write_text(text)
    return read_rounds(with_round_columns(TableSource("t.csv"), "round", user_column), **options)


@pytest.mark.parametrize("way", ["--sketch fresh", "--secure", "--target-error 1.7%"])
def test_a_simulation_shows_error_and_bytes(federate, way):
    federate(RUN, way, "--width 64" * ("target" not in way), "--seed 1 -o out")
    rows, summary = read_rows("out/estimates.csv"), read_summary("out")
    assert {row["value"]: int(row["truth"]) for row in rows} == TRUTH
    assert [row["value"] for row in rows] == list(TRUTH)
    # The noise has a deviation of at most 15, so 100 is over six of them.
    assert (
        summary["max_error"] == max(abs(float(r["estimate"]) - int(r["truth"])) for r in rows) < 100
    )
    assert (summary["reports"], summary["rounds"], summary["epsilon"]) == (2177, 3, 2)
    assert (summary["simulated"], summary["secure"]) == (True, way == "--secure")
    assert summary["bytes_per_client"] == summary["rows"] * summary["width"] * 2 + 222
    page = Path("out/report.html").read_text()
    assert "Bytes per client" in page
    assert "<i>" not in page
    if summary["pilot"]:
        main = ldp.FederatedSpec.load("out/federated-spec.json")
        assert (main.epsilon, main.budget_share) == (2, 0.9)
        assert summary["width"] <= summary["pilot"]["worst_case_width"]


def test_a_real_release_has_no_truth_is_charged_and_can_be_decoded_again(federate):
    shown = federate(RUN, "--width 64 --ledger books --budget 3 -o out").out
    assert list(read_rows("out/estimates.csv")[0]) == [
        "value",
        "estimate",
        "std_error",
        "low",
        "high",
        *("share", "share_low", "share_high"),
    ]
    assert not {"rmse", "coverage"} & set(read_summary("out"))
    assert not read_summary("out")["simulated"]
    assert "has spent epsilon 2" in shown
    assert not any(b"unlisted" in path.read_bytes() for path in Path("out").iterdir())
    assert "already holds a release" in federate.refuses(RUN, "-o out")
    assert "cannot pay" in federate.refuses(RUN, "--ledger books -o second")
    federate(
        "secure-sum collect out/federated-spec.json out/release.json --candidates list.csv -o again"
    )
    assert read_rows("again/estimates.csv") == read_rows("out/estimates.csv")


@pytest.mark.parametrize("header", ["value", "airport", "Codes\n\ncode,value"])
def test_the_candidates_need_not_have_the_tables_column(federate, header):
    Path("rounds.csv").write_text(TABLE.replace("value", "dest"))
    Path("list.csv").write_text(f"{header}\n{'1,' * (',' in header)}a\n")
    federate(RUN, "--column dest --width 8 --seed 1 -o out")
    assert [row["truth"] for row in read_rows("out/estimates.csv")] == ["1500"]


def test_candidates_from_the_private_table_are_called_out(federate):
    shown = federate(RUN.replace("list.csv", "rounds.csv"), "--width 8 --last 1 -o out").out
    assert "list of values is not protected" in shown
    assert (read_summary("out")["reports"], read_summary("out")["round_labels"]) == (377, ["11"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--bits 8",
            "900 clients could overflow a modulus of 8 bits, which has room for 41. Use 16 bits",
        ),
        ("--secure --min-batch 400", "Round 11 has 377 usable reports"),
        (
            "--target-error 0.001",
            "below the noise floor, which no width lowers. Use at least 0.017",
        ),
        ("--target-error 0.01 --width 9", "Remove one side"),
        ("--target-error soon", "0.1% or 0.001"),
        ("--target-error 3,000", "more than all 2,177"),
        ("--min-batch 5", "Add --secure"),
        ("--round-column VALUE", "--column and --round-column name the same column"),
        ("--rows 4", "Use 5"),
        ("--user-column who", "no column 'who', which --user-column names"),
        ("--runner flink", "needs Beam"),
        ("--budget 1", "--ledger"),
    ],
)
def test_refusals(federate, flags, message):
    assert message in federate.refuses(RUN, flags, "-o out")


def test_a_run_that_fails_is_refunded(federate):
    ledger = ldp.Ledger("books", 2)
    assert "no option --typo" in federate.refuses(RUN, "--ledger books -o out -- --typo=1")
    assert ledger.spent == (0, 0)


def test_too_many_shares_are_refused_and_a_sample_is_not(federate):
    Path("rounds.csv").write_text("week,value,count\n1,a,3000000\n")
    assert "--users N" in federate.refuses(RUN, "--secure -o out")
    federate(RUN, "--secure --width 8 --users 400 --seed 1 -o out")
    assert "of a sample" in read_summary("out")["caveats"][0]
    federate(
        "secure-sum collect out/federated-spec.json out/release.json --candidates list.csv -o again"
    )
    assert read_summary("again")["privacy"] == read_summary("out")["privacy"]
    assert "saw the raw items" in read_summary("again")["privacy"]
    assert 280 < read_summary("out")["reports"] < 520  # Six deviations.


@pytest.mark.parametrize(
    "labels",
    [
        ("9", "10", "10.0", "1 000"),
        ("2024-01-20", "2024-02-13", "13 Feb 2024", "14.02.2024"),
        ("2023-12", "Jan 2024", "January 2024", "02/2024"),
        ("marketing 1 of 2", "marketing 2 of 2", "Marketing 2 of 2", "sales"),
        ("Autumn", "spring", "SPRING ", "winter"),
    ],
)
def test_spellings_of_a_round_are_one_round(cli, labels):
    rows = [f"{label},{value}" for label, value in zip(labels, "abbc", strict=True)]
    rounds = rounds_of("\n".join(["round,value", *rows[::-1]]))
    assert (rounds.sizes, rounds.rounds.tolist(), [rounds.values[c] for c in rounds.codes]) == (
        [1, 2, 1],
        [0, 1, 2],
        ["a", "b", "c"],
    )


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("1,a\n,secret", {}, "row 3: the round is empty"),
        ("01/02/2024,secret", {}, "row 2: the date could have its day or its month first"),
        ("spring,a\nwinter,b", {"last": 1}, "numbers or dates"),
        ("\n".join(f"{n},a" for n in range(1001)), {}, "row 1002: a table may hold 1,000 rounds"),
        ("", {}, "no rows"),
        ("1,\n2,", {}, "only empty values"),
    ],
    ids=range(6),
)
def test_bad_rounds(cli, rows, options, message):
    with pytest.raises(ldp.InputError, match=message) as error:
        rounds_of(f"round,value\n{rows}", **options)
    assert "secret" not in str(error.value)


def test_a_user_is_held_to_its_items_and_rounds(cli):
    rows = [f"{r},{v},u{u}" for u in range(50) for r in range(4) for v in "aabc"] + ["0,d,once"]
    kept = rounds_of("\n".join(["round,value,user", *rows]), "user").bounded(3, 2, Entropy(1))
    items = np.zeros((51, 4), int)
    np.add.at(items, (kept.users, kept.rounds), kept.counts)
    assert np.sort(items).tolist() == [[0, 0, 0, 1]] + [[0, 0, 3, 3]] * 50
    assert kept.sizes == np.count_nonzero(items, axis=0).tolist()
    assert kept.pooled().sizes == [101]


@pytest.mark.parametrize("way", ["", "--secure"])
def test_a_client_with_an_empty_value_takes_part_and_adds_nothing(federate, way):
    Path("rounds.csv").write_text("week,value,count\n1,,400\n1,a,100\n")
    assert (
        "row 2: the value is empty"
        in federate(RUN, way, "--epsilon 20 --width 8 --seed 1 -o out").err
    )
    (whole,) = load_sums("out/release.json")
    cells = as_signed(ldp.FederatedSpec.load("out/federated-spec.json"), whole.cells)
    assert whole.clients == 500
    assert sorted(np.abs(np.round(cells, -2)))[-6:] == [0] + [100] * 5  # The noise is about 2.


def test_both_ways_sum_the_same_users(federate):
    rows = [f"{r},{v},u{u},2" for u in range(300) for r in range(2) for v in ("a", "=b")]
    Path("rounds.csv").write_text("\n".join(["week,value,user,count", *rows]))
    flags = "--user-column user --items-per-client 3 --rounds-per-client 2 --epsilon 20 --width 64"
    truths = []
    for way in ("", "--secure"):
        federate(RUN, flags, way, "--seed 1 -o", f"out{way}")
        summary = json.loads(Path(f"out{way}/summary.json").read_text())
        assert summary["reports"] == 600
        assert summary["max_error"] < 6 * summary["std_error"]
        assert "at most 3 items in a round and in at most 2 rounds" in summary["privacy"]
        truths.append(
            {row["value"]: int(row["truth"]) for row in read_rows(f"out{way}/estimates.csv")}
        )
    assert truths[0] == truths[1]
    assert sum(truths[0].values()) == 1800
