"""The commands, as a user runs them."""

import math
import os
import re
from collections import Counter
from pathlib import Path

import apache_beam as beam
import fastavro
import numpy as np
import pytest
from beam_ldp_pipelines.engines.runner import Engine, running
from beam_ldp_pipelines.jobs.local import devices
from scipy import stats

import beam_ldp as ldp
from beam_ldp.analysis.postprocessing import RULES
from beam_ldp.catalogue import MECHANISMS
from tests.support.files import read_rows, read_summary
from tests.support.report_files import write_with_fastavro
from tests.support.specs import PROTOCOLS

TABLES = {"estimates.csv", "estimates.avro", "estimates.parquet"}
FILES = TABLES | {"tally.avro", "summary.json", "report.html"}


def records(path):
    with open(path, "rb") as file:
        return list(fastavro.reader(file))


@pytest.fixture
def day(cli):
    """A table, a spec and a file of 1,000 reports."""
    Path("t.csv").write_text("value,count\na,700\nb,300\n")
    cli("spec --mechanism de --epsilon 3 --domain t.csv -o spec.json")
    cli("randomise spec.json t.csv --count-column count -o day.avro")
    return ldp.load_spec("spec.json")


def test_demo(cli):
    assert "ORD" in cli("demo -o out --seed 1").out
    assert set(os.listdir("out")) == FILES | {"simulated-spec.json"}
    assert os.listdir() == ["out"]
    rows = read_rows("out/estimates.csv")
    assert ",".join(rows[0]) == "value,estimate,std_error,low,high,truth,share,share_low,share_high"
    assert sum(int(row["truth"]) for row in rows) == read_summary("out")["reports"] == 336_776
    assert all(
        abs(float(row["estimate"]) - int(row["truth"])) < 6 * float(row["std_error"])
        for row in rows
    )


def test_estimate_writes_its_folder(cli, day):
    cli("estimate spec.json day.avro -o deep/out[1]")
    out = Path("deep/out[1]")
    assert set(os.listdir(out)) == FILES
    summary = read_summary(out)
    assert [summary[key] for key in ("reports", "rejected", "epsilon", "delta", "simulated")] == [
        1000,
        0,
        3,
        0,
        False,
    ]
    rows = read_rows(out / "estimates.csv")
    assert [row["value"] for row in rows] == ["a", "b", "(other)"]
    assert [
        {key: str(cell) for key, cell in record.items()}
        for record in records(out / "estimates.avro")
    ] == rows
    page = (out / "report.html").read_text(encoding="utf-8")
    assert day.privacy_statement in page
    assert "<svg" in page
    assert not re.search(r'(src|href)="(?!#)', page)


def test_seven_days_make_a_week(cli, day):
    for number in range(7):
        cli(f"randomize spec.json t.csv --count-column count --seed {number} -o day{number}.avro")
        cli(f"estimate spec.json day{number}.avro -o out{number}")
    cli("estimate spec.json day?.avro -o direct")
    cli("estimate spec.json out[0-5]/tally.avro day6.avro -o mixed")
    for number in range(7):
        os.remove(f"day{number}.avro")
    cli("estimate spec.json out*/tally.avro -o week")
    assert (read_summary("week")["reports"], read_summary("week")["simulated"]) == (7000, True)
    for name in FILES:
        assert len({Path(folder, name).read_bytes() for folder in ("week", "direct", "mixed")}) == 1


def test_a_file_named_twice_is_counted_once(cli, day):
    os.symlink("day.avro", "link.avro")
    cli("estimate spec.json day.avro ./day.avro *.avro", Path("day.avro").resolve(), "-o out")
    assert read_summary("out")["reports"] == 1000


@pytest.mark.parametrize(
    "options",
    [
        "--runner DirectRunner",
        "-- --runner=direct",
        "-- --direct_num_workers=2 --direct_running_mode=multi_processing",
    ],
)
def test_runners_and_beam_options(options, cli, day):
    cli("estimate spec.json day.avro -o out", options)
    assert read_summary("out")["reports"] == 1000
    Path("day.avro").write_bytes(Path("day.avro").read_bytes() + b"\x02\x44cut")
    assert re.fullmatch(
        r"Error: day\.avro is truncated .* again\.",
        cli.refuses("estimate spec.json day.avro -o out2", options),
    )


def test_malformed_reports_are_counted_up_to_a_limit(cli, day):
    messages = [ldp.Client(day).report("a") for _ in range(100)]
    messages[41] = messages[41][:-1] + b"Z"
    write_with_fastavro("=one.avro", day, messages)
    write_with_fastavro("two.avro", day, [*messages[:-1], messages[41]])

    cli("estimate spec.json =one.avro -o out")
    assert (read_summary("out")["reports"], read_summary("out")["rejected"]) == (99, 1)
    (row,) = read_rows("out/rejected.csv")
    assert (row["file"], row["record"], row["reason"]) == (
        "'=one.avro",
        "42",
        "payload out of range",
    )
    assert re.search(
        "2 of 100 reports.*two.avro, record 42.*--max-rejected",
        cli.refuses("estimate spec.json two.avro -o bad"),
    )
    cli("estimate spec.json two.avro --max-rejected 2% -o lenient")
    cli("estimate spec.json lenient/tally.avro -o merged")
    assert read_summary("merged")["rejected"] == 2


def test_a_rerun_replaces_our_files_and_a_failure_keeps_them(cli, day):
    cli("estimate spec.json day.avro -o out")
    Path("out/rejected.csv").write_text("stale")
    Path("out/notes.txt").write_text("mine")
    cli("estimate spec.json day.avro out/tally.avro -o out")
    assert set(os.listdir("out")) == FILES | {"notes.txt"}
    cli.refuses("estimate spec.json t.csv -o out")
    assert read_summary("out")["reports"] == 2000


@pytest.mark.parametrize("other", ["de --epsilon 2", "olh --epsilon 3"])
def test_files_of_another_spec_name_both_fingerprints(other, cli, day):
    cli("estimate spec.json day.avro -o out")
    cli(f"spec --mechanism {other} --domain t.csv -o other.json")
    for path in ("day.avro", "out/tally.avro"):
        message = cli.refuses(f"estimate other.json {path} -o bad")
        assert re.search(
            f"{path}.*{day.fingerprint}.*{ldp.load_spec('other.json').fingerprint}", message
        )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("estimate spec.json cut.avro", "cut.avro is truncated"),
        ("estimate spec.json day.avro missing/*.avro", "No file matches missing/"),
        ("estimate spec.json foreign.avro", "foreign.avro has another Avro schema"),
        ("estimate spec.json t.csv", "not an Avro file"),
        ("estimate spec.json .", "is a folder"),
        ("estimate spec.json nowhere://day.avro", "no file system"),
        ("estimate day.avro spec.json", "day.avro"),
        ("estimate missing.json day.avro", "Cannot read missing.json"),
        ("estimate spec.json day.avro --postprocess magic", "norm-sub"),
        ("estimate spec.json day.avro --max-rejected 5", "5% or 0.05"),
        ("estimate spec.json day.avro --runner Nonesuch", "no runner"),
        ("randomise spec.json negative.csv --count-column count", "row 2: the count is negative"),
        ("randomise spec.json crowd.csv --count-column count", "limit for one run"),
        ("randomise spec.json t.csv --seed -1", "seed must be"),
        ("spec --epsilon 3", "--domain"),
        ("spec --epsilon 3 --domain t.csv --domain-size 4", "only one"),
        ("spec --epsilon 3 --domain-size 99999999999", "16,777,216"),
        ("spec --epsilon nan --domain-size 4", "--epsilon must be"),
        ("spec --epsilon 3 --domain-size 4 --mechanism olhh", "Did you mean olh"),
        ("spec --epsilon 3 --domain-size 4 --mechanism de --set t=2", "no parameter 't'"),
        ("spec --epsilon 3 --domain-size 4 --mechanism hm --set t", "KEY=VALUE"),
        ("simulate crowd.csv --count-column count --epsilon 3", "--users"),
        ("simulate t.csv --epsilon 3 --users 0", "--users must be"),
        (
            "simulate t.csv --epsilon 3 --domain-size 4",
            "t.csv, row 2: the value is not one of the integers",
        ),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(command, message, cli, day):
    Path("cut.avro").write_bytes(Path("day.avro").read_bytes()[:-100])
    Path("negative.csv").write_text("value,count\na,-1\n")
    Path("crowd.csv").write_text("value,count\na,1000000000000\n")
    with open("foreign.avro", "wb") as file:
        fastavro.writer(file, "string", ["secret"])
    assert message in cli.refuses(command, "-o new/out")


def test_bad_outputs_and_beam_options_are_refused(cli, day):
    assert "is a file" in cli.refuses("estimate spec.json day.avro -o t.csv")
    assert "also an input" in cli.refuses("randomise spec.json t.csv --count-column count -o t.csv")
    assert "no option --num_wrkers" in cli.refuses(
        "estimate spec.json day.avro -o out -- --num_wrkers=2"
    )
    assert "invalid int" in cli.refuses(
        "estimate spec.json day.avro -o out -- --direct_num_workers=x"
    )


def position_tells_nothing(items):
    """A rank-sum test that a shuffled file fails with chance 1e-9."""
    positions = np.arange(len(items))
    return stats.mannwhitneyu(positions[items == 0], positions[items == 1]).pvalue > 1e-9


@pytest.mark.parametrize("shuffled", [True, False])
def test_a_reports_position_does_not_give_its_value_away(shuffled, cli, monkeypatch):
    monkeypatch.setattr(devices, "_BLOCK_USERS", 500)
    if not shuffled:
        monkeypatch.setattr(
            devices, "_shuffled", lambda entries, counts, *_: devices.in_order(counts)
        )
    Path("t.csv").write_text("value,count\n0,3001\n1,2000\n")
    cli("spec --mechanism de --epsilon 20 --domain-size 2 -o spec.json")
    cli("randomise spec.json t.csv --count-column count --seed 1 -o day.avro")
    items = np.array([record["payload"][0] for record in records("day.avro")])
    assert np.bincount(items).tolist() == [3001, 2000]
    assert position_tells_nothing(items) == shuffled


def test_times_are_floored_and_stay_with_their_values(cli, monkeypatch):
    monkeypatch.setattr(devices, "_BLOCK_USERS", 50)
    Path("t.csv").write_text("value,n,time\n1,90,1970-01-01 02:59\n0,70,1970-01-01 01:01\n0,5,\n")
    cli("spec --mechanism de --epsilon 20 --domain-size 2 -o spec.json")
    assert (
        "empty for 5 users"
        in cli("randomise spec.json t.csv --count-column n --time-column time --seed 1 -o r").err
    )
    seen = Counter(
        (int.from_bytes(r["time"], "little", signed=True), r["payload"][0]) for r in records("r")
    )
    assert seen == {(7200, 1): 90, (3600, 0): 70, (-(2**63), 0): 5}


@pytest.mark.parametrize("name", ["auto", *MECHANISMS])
def test_a_seeded_simulation_repeats(name, cli):
    Path("t.csv").write_text("value,count\na,7000\nb,3000\nc,0\n")
    for folder in ("one", "two"):
        cli(
            f"simulate t.csv --count-column count --mechanism {name} --epsilon 2 --users 500 "
            f"--seed 1 -o {folder}"
        )
    assert Path("one/estimates.csv").read_text() == Path("two/estimates.csv").read_text()
    assert read_summary("one")["reports"] == 500
    if name not in PROTOCOLS:  # A search need not find every value.
        assert sum(int(row["truth"]) for row in read_rows("one/estimates.csv")) == 500


@pytest.mark.parametrize("rule", RULES)
def test_postprocess_keeps_the_raw_figure(rule, cli, day):
    cli("estimate spec.json day.avro -o plain")
    cli(f"estimate spec.json plain/tally.avro --postprocess {rule} -o out")
    raw = {row["value"]: row["raw"] for row in read_rows("out/estimates.csv")}
    assert raw == {row["value"]: row["estimate"] for row in read_rows("plain/estimates.csv")}
    assert read_summary("out")["postprocess"] == rule


def test_users_text_stays_text(cli):
    values = [
        "=1+1",
        "+x",
        "-x",
        "@x",
        "-5",
        "<script>alert(1)</script>",
        "$x^$",
        "{{7*7}}",
        "東京",
    ]
    Path("t.csv").write_text("\n".join(["value", *values]), encoding="utf-8")
    cli("simulate t.csv --epsilon 3 -o out")
    assert read_summary("out")["simulated"] is True
    assert {row["value"] for row in read_rows("out/estimates.csv")} == {
        *(f"'{v}" for v in values[:4]),
        *values[4:],
        "(other)",
    }
    assert {record["value"] for record in records("out/estimates.avro")} == {*values, "(other)"}
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == page.count("$x^$") == page.count("東京") == 2


@pytest.mark.parametrize("path", ["simulate", "three commands"])
def test_baby_names(path, cli, data):
    """Walsh hashing is 2.1% above OUE, and the MSE of 29,911 values has a spread of 0.8%."""
    table = data / "us_baby_names_2017.csv"
    if path == "simulate":
        cli("simulate", table, "--count-column count --mechanism auto --epsilon 3 --seed 1 -o out")
    else:
        cli("spec --mechanism auto --epsilon 3 --domain", table, "-o spec.json")
        cli("randomise spec.json", table, "--count-column count --seed 2 -o day.avro")
        cli("estimate spec.json day.avro -o out")
    counts, rows = (
        {row["value"]: int(row["count"]) for row in read_rows(table)},
        read_rows("out/estimates.csv"),
    )
    truth = np.array([counts.get(row["value"], 0) for row in rows])
    estimate, low, high = (
        np.array([float(row[name]) for row in rows]) for name in ("estimate", "low", "high")
    )
    assert truth.sum() == read_summary("out")["reports"] == 3_546_301
    oue = truth.sum() * (4 * math.exp(3) / math.expm1(3) ** 2 + 1 / len(rows))
    assert ldp.mse(estimate, truth) == pytest.approx(oue, rel=0.05)
    assert 0.94 <= np.mean((low <= truth) & (truth <= high)) <= 0.96


@pytest.mark.parametrize("name", ["release.json", "head-list.json", "secret.pem"])
def test_a_key_or_a_release_is_never_overwritten(cli, name):
    for kept in ("release.json", name):
        Path(kept).write_text("kept")
    assert "never replaced" in cli.refuses("spec --epsilon 1 --domain-size 3 -o", name)
    assert Path(name).read_text() == "kept"


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_an_interrupted_step_is_no_failure_of_the_pipeline(stop):
    def interrupted(_):
        raise stop

    with pytest.raises(stop), running(Engine()) as p:
        _ = p | beam.Create([1]) | beam.Map(interrupted)
