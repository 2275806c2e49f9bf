"""The `evolve` command, as a user runs it."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from beam_ldp.evolving.parameters import METHODS
from tests.support.files import read_rows, read_summary


@pytest.fixture
def table(cli):
    rows = (
        f"u{user},2024-01-0{day},{value},{count}\n"
        for user in range(2000)
        for day in (1, 2, 3, 5)
        for value, count in [("TRUE", 900 if day > 2 else 100), ("0", 100 if day > 2 else 900)]
    )
    Path("t.csv").write_text("who,day,value,n\n,2024-01-01,NA,1\nu1,,1,1\n" + "".join(rows))
    return (
        "evolve t.csv --user-column who --time-column day --count-column n --window 1d --epsilon 6"
    )


@pytest.mark.parametrize("method", METHODS)
def test_the_command(method, cli, table):
    assert "1 with no user, 1 with no time" in cli(f"{table} --method {method} --seed 1 -o out").err
    rows, summary = read_rows("out/estimates.csv"), read_summary("out")
    assert [round(float(row["truth"]), 6) for row in rows] == [0.1, 0.1, 0.9, 0, 0.9]
    assert all(
        abs(float(row["estimate"]) - float(row["truth"])) < 5 * float(row["std_error"])
        for row in rows
    )
    assert (rows[2]["window_start"], rows[2]["value"]) == ("2024-01-03T00:00:00Z", "1")
    assert (summary["rejected"], summary["users"], summary["simulated"]) == (2, 2000, True)
    assert [row["row"] for row in read_rows("out/rejected.csv")] == ["2", "3"]
    assert "truth" in Path("out/report.html").read_text(encoding="utf-8")


def test_the_command_with_a_domain(cli):
    rows = (
        {"u": i, "t": 86_400 * day + 10**9, "value": value}
        for i in range(600)
        for day, value in enumerate(["=a", "<b>", "c"])
    )
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("d.csv").write_text("value\n=a\n<b>\n")
    cli(
        "evolve t.jsonl --user-column u --time-column t --window 1d --epsilon 5",
        "--domain d.csv --seed 1 -o out",
    )
    assert [row["value"] for row in read_rows("out/estimates.csv")[::3]] == [
        "'=a",
        "<b>",
        "(other)",
    ]
    assert "<b>" not in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--column who", "row 4: the value is not 0 or 1"),
        ("--above 1", "row 4: the value is not a number"),
        ("--window 1s", "the limit is 65,534"),
        ("--set epochs=3", "no setting 'epochs'"),
        ("--method magic", "method must be one of"),
    ],
)
def test_the_command_explains_mistakes(more, message, cli, table):
    assert message in cli.refuses(f"{table} {more} -o out")


def test_flight_delays(cli, data):
    options = "--user-column tailnum --time-column time --column dep_delay --above 15"
    cli(
        "evolve",
        data / "nyc_flights_2013.csv.gz",
        options,
        "--window 30d --epsilon 3 --seed 1 -o out",
    )
    summary, full = read_summary("out"), read_rows("out/estimates.csv")[1:-1]
    low, truth, high = (
        np.array([float(row[name]) for row in full]) for name in ("low", "truth", "high")
    )
    assert (summary["method"], Counter(summary["rows_left_out"])["no user"]) == ("split", 2512)
    assert np.mean((low <= truth) & (truth <= high)) >= 0.9
    assert (high - low).max() < 0.2


@pytest.mark.parametrize(("method", "year"), [("thresh", 2999), ("split", 1970)])
def test_a_beam_runner_gives_the_same_results_whatever_the_clock_says(method, year, cli):
    rows = (f"u{user},{year}-01-0{day},{day - 1}\n" for user in range(300) for day in (1, 2))
    Path("t.csv").write_text("who,day,value\n" + "".join(rows))
    command = "evolve t.csv --user-column who --time-column day --window 1d --epsilon 6 --seed 1"
    cli(command, f"--method {method} -o here")
    cli(command, f"--method {method} -o beam[1] --runner DirectRunner")
    here, beam = (
        {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        for folder in ("here", "beam[1]")
    )
    assert here == beam
    assert "no runner 'Nowhere'" in cli.refuses(command, "-o out --runner Nowhere")
