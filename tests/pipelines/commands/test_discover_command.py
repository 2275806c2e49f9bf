"""The commands that find strings."""

import json
from pathlib import Path

import fastavro
import pytest

import beam_ldp as ldp
from tests.support.files import read_rows, read_summary
from tests.support.specs import wrap

HOSTILE = ["=1+1", "<script>alert(1)</script>", "\x1b[2J[b]x", "$\\frac$", "y" * 40]


def test_discovered_strings_stay_text_everywhere(cli):
    rows = ({"value": value, "n": 9000 - 1500 * i} for i, value in enumerate(HOSTILE))
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    cli("spec --mechanism pem --epsilon 5 --set columns=1024 --seed 1 -o spec.json")
    cli("randomise spec.json t.jsonl --count-column n --seed 1 -o r.avro")
    printed = cli("discover spec.json r.avro --set beam=300 -o out").out
    cut = "y" * 32 + "…"
    assert [(row["value"], row["truncated"]) for row in read_rows("out/estimates.csv")] == [
        ("'=1+1", "false"),
        *((value, "false") for value in HOSTILE[1:4]),
        (cut, "true"),
    ]
    with open("out/estimates.avro", "rb") as file:
        assert [record["value"] for record in fastavro.reader(file)] == [*HOSTILE[:4], cut]
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 2  # In the table and in the picture.
    assert "\x1b" not in printed + page
    assert "cut at the limit of 32 bytes" in page

    cli("discover spec.json out/tally.avro --top 1 --set beam=300 -o again")
    assert [row["value"] for row in read_rows("again/estimates.csv")] == ["'=1+1"]
    cli("estimate spec.json out/tally.avro --candidates t.jsonl -o listed")
    assert len(read_rows("listed/estimates.csv")) == 5


def test_finding_nothing_is_a_result(cli):
    Path("t.csv").write_text("value\n" + "\n".join(f"{i * 7919:x}" for i in range(3000)))
    printed = cli("simulate t.csv --mechanism pem --epsilon 1 --set beam=100 --seed 1 -o out").out
    assert "No string stands out" in printed
    assert "No string stands out" in Path("out/report.html").read_text(encoding="utf-8")
    assert (read_rows("out/estimates.csv"), read_summary("out")["f1"]) == ([], 0)


@pytest.mark.parametrize(
    "options",
    [
        "count-min --set oracle=flh --set oracle.k=100 --set estimator=median",
        "count-sketch --set users=1e5",
        "bloom --set oracle=oue --postprocess non-negative",
        "rappor --set f=0.25",
        "apple-cms",
        "apple-hcms",
        "sfp --set max_length=4",
        "treehist --set max_length=4 --set alphabet=0123456789",
        "pem --set max_length=4 --set weights=1,1,2 --candidates t.csv",
    ],
)
def test_simulate_runs_every_kind(options, cli):
    Path("t.csv").write_text("value,count\n007,9000\n42,5000\n3,1\n")
    cli(
        "simulate t.csv --count-column count --epsilon 4 --top 2 --seed 1 -o out",
        "--mechanism",
        options,
    )
    rows = read_rows("out/estimates.csv")
    assert [(row["value"], row["truth"]) for row in rows[:2]] == [("007", "9000"), ("42", "5000")]
    assert read_summary("out")["f1"] == 1
    assert ldp.Tally.load(ldp.load_spec("out/simulated-spec.json"), "out/tally.avro").n == 14_001


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("spec --mechanism bloom --epsilon 1 --domain-size 9", "has no domain"),
        ("estimate pem.json r.avro", "or find the frequent ones with discover"),
        ("discover bloom.json r.avro", "collect under pem"),
        ("discover pem.json r.avro --set step=2", "step cannot be set after collection"),
        ("discover pem.json r.avro --set alphabet=", "alphabet must be"),
        ("discover pem.json r.avro --top 0", "--top must be"),
        ("simulate t.csv --mechanism pem --epsilon 1 --postprocess norm", "needs a list"),
        ("simulate t.csv --mechanism de --epsilon 1 --candidates t.csv", "its own domain"),
    ],
)
def test_mistakes_are_explained(command, message, cli):
    Path("t.csv").write_text("value\na\nb\n")
    Path("r.avro").touch()
    for name in "pem", "bloom":
        wrap(name).save(f"{name}.json")
    assert message in cli.refuses(f"{command} -o out")


@pytest.mark.parametrize(
    ("name", "least"), [("us_gov_hostnames.csv", 0.9), ("synthetic_urls.csv.gz", 0.75)]
)
def test_real_strings(name, least, cli, data):
    cli(
        "simulate",
        data / name,
        "--count-column count --users 1900000 --mechanism pem --epsilon 3 --seed 1 -o out",
    )
    summary = read_summary("out")
    assert summary["f1"] >= least
    assert summary["held_by_nobody"] == 0
