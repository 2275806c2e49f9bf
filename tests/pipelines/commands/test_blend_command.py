"""The `blend` command, and how it reads a log."""

import gzip
from fractions import Fraction
from pathlib import Path

import fastavro
import pandas as pd
import pyarrow as pa
import pytest
from beam_ldp_pipelines.jobs.central.private_table import private_reading

import beam_ldp as ldp
from beam_ldp.tables import files
from beam_ldp.tables.reading import Wanted
from tests.support.files import read_rows, read_summary

AOL_HEADER = "AnonID\tQuery\tQueryTime\tItemRank\tClickURL\n"
AOL = "--user-column AnonID --query-column Query --item-column ClickURL"
COUNTED = "blend clicks.csv --count-column count --head 3 --epsilon 4 --delta 1e-7 -o out"
CLICKS = "query,item,count\nmaps,osm.org,50000\n*,*,30000\n=1+1,<b>,10000\nmaps,,7777\nsecret,x,1\n"


@pytest.fixture
def clicks(tmp_path):
    (tmp_path / "clicks.csv").write_text(CLICKS)


def records(path):
    columns = [Wanted("query", "query"), Wanted("item", "item", optional=True)]
    reading = private_reading(columns, None, None, False, is_log=True)
    table = pa.Table.from_batches(ldp.ReadTable.of(str(path), reading).in_order())
    return list(zip(*table.to_pydict().values(), strict=True))


def test_the_aol_layout_is_read_as_it_stands(cli):
    rows = [
        f'{user}\t"never closed\t2006-03-01 07:17:12\n{user}\tempty\t2006-03-01 07:17:13\t\t\n'
        + f'{user}\t"big" 5" nails\t2006-03-01 07:17:14\t1\thttp://nails.example\n' * (user % 3)
        for user in range(3000)
    ]
    Path("aol.txt.gz").write_bytes(gzip.compress("".join([AOL_HEADER, *rows]).encode()))
    cli("blend aol.txt.gz", AOL, "--opt-in 10% --head 5 --epsilon 4 --delta 1e-7 --seed 1 -o out")
    assert [
        (row["query"], row["item"], row["truth"]) for row in read_rows("out/estimates.csv")
    ] == [
        ('"big" 5" nails', "http://nails.example", "2000"),
        ('"big" 5" nails', "", "0"),
    ]
    summary = read_summary("out")
    assert (summary["users"], summary["simulated"], summary["ndcg_of_ndcgs"]) == (3000, True, 1)
    assert summary["reports"] + summary["opt_in_users"] == 3000


@pytest.mark.parametrize("method", ["improved", "paper"])
def test_a_release_is_charged_once_and_shows_nothing_exact(method, cli, clicks):
    run = cli(COUNTED, f"--method {method} --ledger ledger --budget 6")
    assert ldp.Ledger("ledger").spent == (4, Fraction(1, 10**7))
    rows, summary = read_rows("out/estimates.csv"), read_summary("out")
    assert list(rows[0])[:6] == ["query", "item", "estimate", "std_error", "low", "high"]
    estimates = [float(row["estimate"]) for row in rows]
    assert estimates == sorted(estimates, reverse=True)
    ranked = sorted(rows, key=lambda row: (int(row["query_rank"]), -float(row["ranking"])))
    assert [(row["query"], row["item"]) for row in ranked] == [
        *(("maps", "osm.org"), ("maps", ""), ("*", "*"), ("*", ""), ("'=1+1", "<b>"), ("'=1+1", ""))
    ]
    assert abs(float(rows[0]["estimate"]) - 50_000) < 6.5 * float(rows[0]["std_error"])
    with open("out/estimates.avro", "rb") as file:
        assert [row["item"] for row in fastavro.reader(file) if row["query"] == "*"] == ["*", None]
    assert not summary["simulated"]
    assert not {"truth", "ndcg", "ndcg_of_ndcgs", "l1", "coverage"} & {*summary, *rows[0]}
    written = b"".join(path.read_bytes() for path in Path("out").iterdir())
    assert b"secret" not in written + (run.out + run.err).encode()
    assert "<b>" not in Path("out/report.html").read_text()

    head_list = ldp.load_spec("out/head-list.json")
    again = head_list.blend(ldp.Tally.load(head_list, "out/tally.avro"))
    assert sorted(again.estimate, reverse=True) == estimates
    assert "already holds a release" in cli.refuses(COUNTED)
    assert "cannot pay" in cli.refuses(COUNTED, "-o other --ledger ledger")


def test_a_large_delta_is_called_out_and_the_clients_can_be_read_alone(cli, clicks):
    assert "only one user holds" in cli(COUNTED, "--delta 0.01 --seed 1").out
    assert "only one user holds" not in cli(COUNTED, "--seed 1 -o safe").out
    cli("estimate safe/head-list.json safe/tally.avro -o alone")
    values = {row["value"] for row in read_rows("alone/estimates.csv")}
    assert values >= {"maps → osm.org", "maps → (other items)", "(other queries)"}
    assert "use `beam-ldp blend`" in cli.refuses("randomise safe/head-list.json clicks.csv -o x")


def test_a_seed_repeats_a_run_even_if_bundles_are_replayed(cli, clicks):
    cli(COUNTED, "--seed 3")
    cli(COUNTED, "--seed 3 -o again -- --direct_runner_bundle_repeat=1")
    assert Path("out/estimates.csv").read_text() == Path("again/estimates.csv").read_text()


def test_an_empty_head_list_is_a_result(cli):
    Path("clicks.csv").write_text("query,item,count\na,b,1\nc,d,2\n")
    assert "No query was found" in cli(COUNTED, "--seed 1").out
    assert (read_rows("out/estimates.csv"), read_summary("out")["found"]) == ([], 0)
    assert ldp.Client(ldp.load_spec("out/head-list.json")).report(("a", "b"))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--query-column search", "no column 'search', which --query-column names"),
        ("--item-column QUERY", "name the same column"),
        ("--opt-in 5", "not a share"),
        ("--opt-in nan", "not a share"),
        ("--head 0", "head must be"),
        ("--method exact", "improved, paper"),
        ("--runner flink", "needs Beam"),
    ],
)
def test_bad_flags(flags, words, cli, clicks):
    assert words in cli.refuses(COUNTED, flags)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (b"secret,b,c,d\n", "row 402: the header has 3 cells"),
        (b'"secret,b,1\nc,d,1\n', "a quote is never closed"),
        (b"secret,b,3000000000\n", "the limit for one run"),
        (b"a,b,1\n" * 3000 + b"secret\xff,b,1\n", "line 3402: this is not utf-8"),
    ],
    ids=["wide", "quote", "crowd", "encoding"],
)
def test_a_late_fault_is_named_and_refunded(last, words, cli, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    Path("clicks.csv").write_bytes(b"query,item,count\n" + b"a,b,1\n" * 400 + last)
    ledger = ldp.Ledger("ledger", 5)
    message = cli.refuses(COUNTED, "--ledger ledger")
    assert words in message
    assert "secret" not in message
    assert ledger.spent == (0, 0)


ROWS = [('say "hi"', "a,b"), ("caf\xe9", ""), ("", "x"), ("NA", "007")]


@pytest.mark.parametrize(
    "content",
    [
        'query,item\n"say ""hi""","a,b"\ncaf\xe9,\n,x\nNA,007',
        'query\titem\nsay "hi"\ta,b\ncafe\u0301\n\tx\nNA\t007\n',
        'query\titem\n"say ""hi"""\t"a,b"\ncaf\xe9\t\n\tx\nNA\t007\n',
        '"query"\t"item"\n"say ""hi"""\t"a,b"\n"caf\xe9"\t""\n""\t"x"\n"NA"\t"007"\n',
        '\ufeffClicks\r\n\r\nQuery\tITEM\r\n say "hi" \ta,b\r\n\r\ncaf\xe9\r\n\tx\t\r\nNA\t007\r\n',
        'query\titem\rsay "hi"\xa0\t a,b\rcaf\xe9\t \r\tx\rNA\t007\r',
    ],
    ids=["csv", "raw tabs", "spreadsheet tabs", "all quoted", "untidy", "spaces"],
)
def test_ordinary_files_give_the_same_records(content, tmp_path):
    (tmp_path / "log.txt").write_bytes(content.encode())
    assert records(tmp_path / "log.txt") == ROWS


def test_other_formats_give_the_same_records(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["query", "item"]).replace("", None)
    frame.to_parquet(tmp_path / "log.parquet")
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    assert records(tmp_path / "log.parquet") == records(tmp_path / "log.jsonl") == ROWS
