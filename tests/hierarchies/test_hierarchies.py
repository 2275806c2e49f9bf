"""Where values start, what exact and private methods select, and the `hhh` command."""

import json
import re
from pathlib import Path

import fastavro
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import binom

import beam_ldp as ldp
from beam_ldp.hierarchies.query import METHODS
from tests.conftest import read_rows, read_summary

RISK = 1e-9
TIMES = " \N{MULTIPLICATION SIGN} "
# Heavy children, a parent that is heavy without them, one that is not, and a remainder.
PATHS = {"/a/x": 9000, "/a/y": 6000, "/b/x": 7001, "/b/y": 900, "/c": 2900, "/d": 1300} | {
    f"/a/{i}": 50 for i in range(100)
}
HEAVY = {"/a/x": 9000, "/b/x": 7001, "/a/y": 6000, "/": 5100, "/a": 5000}
OPTIONS = "--epsilon 1 --delta 1e-6 --threshold 4000"


def query(hierarchy="path:2", threshold=4000, **more):
    return ldp.HierarchyQuery(
        hierarchy=hierarchy, threshold=threshold, **{"epsilon": 1, "delta": 1e-6} | more
    )


def node_of(hierarchy, values):
    (node,) = query(hierarchy).exact(values, counts=[4000])
    return node


@pytest.mark.parametrize(
    ("hierarchy", "value", "node"),
    [
        ("ipv4", " 10.1.2.3 ", "10.1.2.3/32"),
        ("ipv4", "10.1.2.0/24", "10.1.2.0/24"),
        ("ipv4", "10.1.255.9/20", "10.1.0.0/16"),
        ("ipv4-bits", "10.1.255.9/20", "10.1.240.0/20"),
        ("ipv4-bits:9", "255.255.255.255", "255.128.0.0/9"),
        ("ipv4", "::FFFF:10.1.2.3", "10.1.2.3/32"),
        ("ipv4", 167838211, "10.1.2.3/32"),
        ("ipv4", "167838211", "10.1.2.3/32"),
        *(
            ("ipv4", bad, "0.0.0.0/0")
            for bad in [
                "10.1.2",
                "256.1.1.1",
                "010.1.1.1",
                "1.1.1.1/33",
                "é",
                "",
                None,
                -1,
                2**32,
                2**70,
                "\ud800",
            ]
        ),
        ("ipv6", "2001:DB8:1:2:3::4", "2001:db8:1:2::/64"),
        ("ipv6", "2001:db8::/33", "2001:db8::/32"),
        ("ipv6", "::ffff:10.1.2.3", "10.1.2.3/32"),
        ("ipv6", "10.1.0.0/16", "10.1.0.0/16"),
        ("ipv6", "2001:db8::g", "::/0"),
        ("path", "/a//b/?token=1#c", "/a/b"),
        ("path", "https://example.org/a/b", "/a/b"),
        ("path:2", "/a/b/c/d", "/a/b"),
        ("path", "/x" * 500, "/x" * 8),
        ("url", "HTTPS://user:secret@Example.org:8080/A/b?q=1", "example.org/A/b"),
        ("url", "example.org/a", "example.org/a"),
        ("url", "http://[broken", "(all)"),
        ("domain", "WWW.Bücher.example.", "www.xn--bcher-kva.example"),
        ("domain:2", "a.b.example.org", "example.org"),
        ("domain", "not a host", "(all)"),
        ("date", "2024-03-01T01:30:00+02:00", "2024-02-29T23"),
        ("date", pd.Timestamp("2024-03-01 09:00"), "2024-03-01T09"),
        ("date", "2024-03-01", "2024-03-01"),
        ("date", "2024-03", "2024-03"),
        ("date", 1709283600, "2024-03-01T09"),
        ("date", "2024-02-30", "(all)"),
        ("geohash", "U4PRUYDQQVJ", "u4pruydq"),
        ("geohash", "u4a", "(all)"),
        ("columns:a,b,c", ("NA", "US", 7), "NA/US/7"),
        ("columns:a,b,c", ("EU", None, "x"), "EU"),
        (("ipv4:1", "path:1"), ("10.1.2.3", "/a/b"), f"10.0.0.0/8{TIMES}/a"),
    ],
    ids=ascii,
)
def test_where_a_value_starts(hierarchy, value, node):
    assert node_of(hierarchy, [value]) == node


@pytest.mark.parametrize("container", [np.array, pd.Series, pa.array, iter, pd.Categorical])
@pytest.mark.parametrize("value", ["10.1.2.3", 167838211])
def test_addresses_in_any_container(container, value):
    assert node_of("ipv4", container([value])) == "10.1.2.3/32"


def test_a_users_own_hierarchy():
    class Digits(ldp.Hierarchy):
        def path(self, value):
            return str(int(value))

        def label(self, path):
            return "".join(path) + "*"

    values, counts = ["1234", "1299", "1300", "secret"], [3000, 3000, 1000, 3500]
    assert query(Digits(3)).exact(values, counts=counts) == {"12*": 6000, "*": 4500}
    assert list(query(Digits(3)).release(values, counts=counts, seed=1).value) == ["12*", "*"]


def test_exact_heavy_hitters():
    assert query().exact(list(PATHS), counts=list(PATHS.values())) == HEAVY


def test_a_selected_pair_claims_its_records():
    pairs = {
        ("a", "x"): 5000,
        ("a", "y"): 3000,
        ("a", "z"): 1500,
        ("b", "y"): 3000,
        ("c", "w"): 1200,
    }
    asked = query(("path:1", "path:1"))
    expected = {f"/a{TIMES}/x": 5000, f"/a{TIMES}/": 4500, f"/{TIMES}/": 4200}
    assert asked.exact(list(pairs), counts=list(pairs.values())) == expected
    result = asked.release(list(pairs), counts=list(pairs.values()), seed=1)
    assert (list(result.value), list(result.level), list(result.parent)) == (
        list(expected),
        [2, 1, 0],
        [1, 2, -1],
    )
    assert result.total[2] == result.estimate.sum()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_nodes_with_honest_intervals(method):
    asked, runs, held = query(method=method), 10 if method == "misra-gries" else 60, 0
    for seed in range(runs):
        result = asked.release(list(PATHS), counts=list(PATHS.values()), seed=seed)
        assert set(result.value) == set(HEAVY)
        truth = np.array([HEAVY[value] for value in result.value])
        held += np.sum((result.low <= truth) & (truth <= result.high))
        assert (abs(result.estimate - truth) < 12 * result.std_error).all()
    assert held >= binom.ppf(RISK, 5 * runs, 0.95)
    frame = result.to_pandas().set_index("value")
    assert frame.total["/a"] == frame.estimate[["/a", "/a/x", "/a/y"]].sum()
    assert result.simulated
    assert "protects nobody" in result.privacy_statement


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("values", [[], ["/a"], ["/a"] * 9000], ids=["nobody", "one", "all alike"])
def test_degenerate_data_with_secure_noise(method, values):
    """Unseeded, but wrong only with a chance far under RISK."""
    result = query(method=method).release(values)
    assert list(result.value) == ["/a"] * (len(values) > 1)
    assert not result.simulated
    assert str(result)
    assert result.plot().axes


def test_one_user_cannot_move_a_count_past_the_bound():
    asked, users = query(max_contributions=2), [*range(9000), *["spammer"] * 1000]
    crowd, spammed = (
        asked.release(["/a"] * size, users=users[:size], seed=1) for size in (9000, 10_000)
    )
    assert spammed.estimate[0] - crowd.estimate[0] == 2
    assert "one user" in spammed.privacy_statement
    assert "one row" in query().release([], seed=1).privacy_statement


def test_too_few_counters_are_pointed_out():
    result = query(method="misra-gries", counters=8).release(
        list(PATHS), counts=list(PATHS.values()), seed=1
    )
    assert "Use more counters" in str(result)


@pytest.mark.parametrize("method", ["offline", "misra-gries", "ordered", "tree-counting"])
def test_a_low_threshold_is_refused_naming_the_least(method):
    with pytest.raises(ldp.InputError, match="least usable") as error:
        query(threshold=2, method=method)
    least = int(re.search(r"one is (\d+)", str(error.value))[1])
    query(threshold=least, method=method)
    with pytest.raises(ldp.InputError, match="least usable"):
        query(threshold=least - 1, method=method)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: query("ipv5"), "no hierarchy"),
        (lambda: query("path:129"), "from 1 to 128"),
        (lambda: query(["path"] * 3), "one hierarchy or two"),
        (lambda: query(["path"] * 2, method="ordered"), "takes one hierarchy"),
        (lambda: query(method="exact"), "No method turns the noise off"),
        (lambda: query(counters=5), "has no counters"),
        (lambda: query(delta=0), "delta must be"),
        (lambda: query(epsilon=0.01, delta=0.4), "outside the usable"),
        (lambda: query(method="misra-gries", counters=2**20), "at most .* counters"),
        (lambda: query().release(["a"], counts=[-1]), "whole numbers"),
        (lambda: query().release(["a"], counts=[1, 2]), "one count"),
        (lambda: query().release(["a"], users=["u"]), "go together"),
        (lambda: query("columns:a,b").release(["a"]), "tuple of a, b"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ldp.InputError, match=message):
        attempt()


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


def test_a_data_frames_columns_go_by_name_and_a_missing_tuple_to_the_root():
    frame = pd.DataFrame({"user": ["u1"], "City": ["Lyon"], "Country": ["FR"]})
    assert node_of("columns:country,city", frame) == "FR/Lyon"
    assert node_of("columns:country,city", [None]) == "(all)"
    assert node_of(("path", "path"), [None]) == f"/{TIMES}/"
    with pytest.raises(ldp.InputError, match="no column 'town'"):
        node_of("columns:country,town", frame)
