"""The `hhh` command, as a user runs it."""

import json
import re
from pathlib import Path

import fastavro
import pandas as pd
import pytest

import beam_ldp as ldp
from beam_ldp.hierarchies.query import METHODS
from tests.support.files import read_rows, read_summary
from tests.support.hierarchies import HEAVY, PATHS, TIMES, query

OPTIONS = "--epsilon 1 --delta 1e-6 --threshold 4000"


@pytest.fixture
def table(cli):
    rows = PATHS | {"/unreleased-secret": 3}
    Path("t.csv").write_text("value,count\n" + "".join(f"{v},{c}\n" for v, c in rows.items()))
    return f"hhh t.csv --count-column count --hierarchy path:2 {OPTIONS}"


@pytest.mark.parametrize("method", METHODS)
def test_the_command_shows_nothing_exact(method, cli, table, caplog):
    caplog.set_level("INFO")
    # Noise can be 0. Under this seed, that of the total is not.
    shown = cli(f"{table} --method {method} --seed 5 -o out")
    rows = read_rows("out/estimates.csv")
    assert {row["value"] for row in rows} == set(HEAVY)
    assert list(rows[0])[:7] == ["value", "estimate", "std_error", "low", "high", "level", "total"]
    with open("out/estimates.avro", "rb") as file:
        assert [record["value"] for record in fastavro.reader(file)] == [
            row["value"] for row in rows
        ]
    assert (read_summary("out")["reports"] is None) == (method not in ("misra-gries", "ordered"))
    assert sorted(path.name for path in Path().rglob("*")) == [
        *(
            "estimates.avro",
            "estimates.csv",
            "estimates.parquet",
            "out",
            "release.json",
            "report.html",
            "summary.json",
            "t.csv",
        )
    ]
    written = "".join(path.read_text(errors="replace") for path in Path("out").iterdir())
    everything = (shown.out + shown.err + caplog.text + written).replace(",", "")
    assert not re.search(rf"secret|/b/y|(?<![\d.]){sum(PATHS.values()) + 3}(?!\d)", everything)
    assert "this one run" in shown.out


def test_a_ledger_outlives_folders_and_refuses_before_reading(cli, table):
    cli(f"{table} --ledger books --budget 2 -o one")
    assert "no column 'x'" in cli.refuses(f"{table} --ledger books --column x -o two")
    assert "never replaced" in cli.refuses(f"{table} --ledger books -o one")
    assert "spent epsilon 2 " in cli(f"{table} --ledger books -o two").out
    Path("t.csv").write_text("not a table")
    assert "cannot pay" in cli.refuses(f"{table} --ledger books -o three")
    assert ldp.Ledger("books").spent[0] == 2


def test_columns_dates_users_and_hostile_names(cli):
    rows = (
        f"u{i};=cmd;<b>x</b>;{day}\n" for i in range(3000) for day in ("15 Mar 2024", "15/03/2024")
    )
    Path("t.csv").write_text("Report\n\nWho;Group;Name;Day\n" + "".join(rows))
    options = "--hierarchy columns:group,name --hierarchy date --column day --user-column who"
    cli(f"hhh t.csv {options} --epsilon 1 --delta 1e-6 --threshold 500 --seed 1 -o out")
    (row,) = read_rows("out/estimates.csv")
    assert row["value"] == f"'=cmd/<b>x</b>{TIMES}2024-03-15"
    assert abs(float(row["estimate"]) - 3000) < 100
    assert "<b>x" not in Path("out/report.html").read_text(encoding="utf-8")
    assert "one user" in read_summary("out")["privacy"]


def test_malformed_addresses_go_to_the_root_unseen(cli):
    lines = (json.dumps({"value": value, "n": 5000}) for value in ["10.0.0.0/8", "my-secret"])
    Path("t.jsonl").write_text("\n".join(lines))
    shown = cli(f"hhh t.jsonl --count-column n --hierarchy ipv4 {OPTIONS} -o out")
    assert {row["value"] for row in read_rows("out/estimates.csv")} == {"10.0.0.0/8", "0.0.0.0/0"}
    assert "secret" not in shown.out + shown.err


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--threshold 5", "least usable one is"),
        ("--threshold 1%", "number of records"),
        ("--budget 1", "--ledger"),
        ("--ledger books", "no ledger books"),
        ("--ledger books --budget 1,5", "EPSILON,DELTA"),
        ("--ledger out/books --budget 1", "outside that folder"),
        ("--max-contributions 2", "--user-column"),
        ("--user-column who", "which --user-column names"),
        ("--hierarchy ipv4", "take 2 --column"),
        ("--runner flink", "needs Beam"),
    ],
)
def test_the_command_explains_mistakes(more, message, cli, table):
    assert message in cli.refuses(f"{table} {more} -o out")


def test_real_paths(cli, data):
    path = data / "nasa_http_1995_08_01.csv.gz"
    cli(
        "hhh",
        path,
        "--column path --hierarchy path --threshold 200 --epsilon 1 --delta 1e-6 --seed 1 -o out",
    )
    exact = query("path", 200).exact(pd.read_csv(path)["path"])
    assert ldp.f1([row["value"] for row in read_rows("out/estimates.csv")], exact) >= 0.95


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('value\tcode\n"/x\t404\n/a\t200\n/b"\t404\n', "path", "row 2: a quote runs past"),
        ("value\n01/02/2024\n13/02/2024\n", "date", "--time-format"),
        ("secret,/secret,-\nbob,/a,1\ncy,/b,2\n", "path", "has no column 'value'"),
        ("secret,/secret,-\nbob,/a,1\ncy,/b,2\n", "path --column page", "has no column 'page'"),
        ("value\n/a\n", "path --user-column=", "name is empty"),
    ],
)
def test_no_row_decides_how_others_are_read_or_is_shown(content, options, message, cli):
    Path("t.csv").write_text(content)
    refusal = cli.refuses(f"hhh t.csv --hierarchy {options} {OPTIONS} -o out")
    assert message in refusal
    assert "secret" not in refusal


@pytest.mark.parametrize(
    ("text", "layout", "node"),
    [("02.01.2024_09", "%d.%m.%Y_%H", "2024-01-02T09"), ("March-2024", "%B-%Y", "2024-03")],
)
def test_a_time_format_sets_a_dates_depth(text, layout, node, cli):
    Path("t.csv").write_text(f"value,n\n{text},9000\n")
    cli(f"hhh t.csv --count-column n --hierarchy date --time-format {layout} {OPTIONS} -o out")
    assert read_rows("out/estimates.csv")[0]["value"] == node
    assert "never replaced" in cli.refuses("simulate t.csv --epsilon 1 -o out")


def test_binary_user_ids_stay_apart(cli):
    users = [b"\xff" + number.to_bytes(2) for number in range(5000)]
    pd.DataFrame({"value": "/a", "who": users}).to_parquet("t.parquet")
    cli(f"hhh t.parquet --hierarchy path --user-column who {OPTIONS} -o out")
    assert [row["value"] for row in read_rows("out/estimates.csv")] == ["/a"]
    assert len(query(max_contributions=1).release(["/a"] * 5001, users=[*users, None])) == 1
