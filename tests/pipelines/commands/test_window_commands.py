"""`estimate` and `discover` with windows, keys and de-duplication."""

import shutil
from collections import Counter
from datetime import datetime
from pathlib import Path

import pytest

import beam_ldp as ldp
from beam_ldp.beam.counting.windows import GatherUnsorted
from tests.support.files import read_rows, read_summary
from tests.support.in_process import pipeline
from tests.support.report_files import write_with_fastavro
from tests.support.specs import make

SPEC = make("de", 20, ["a", "<b>$x$"])  # At this epsilon, counts come out exact.
HOUR = 3600
EVENTS = [(("a", "<b>$x$")[number % 3 == 0], number * 7919 % (40 * HOUR)) for number in range(600)]


def write(path, events):
    Path(path).parent.mkdir(exist_ok=True)
    messages = [ldp.Client(SPEC).report(value, at=at) for value, at in events]
    write_with_fastavro(path, SPEC, messages)


@pytest.fixture(autouse=True)
def day(cli):
    """Reports whose times are out of order."""
    SPEC.save("spec.json")
    write("fr/day.avro", EVENTS)


def found(folder):
    return {
        (int(datetime.fromisoformat(row["window_start"]).timestamp()), row["value"]): count
        for row in read_rows(f"{folder}/estimates.csv")
        if (count := round(float(row["estimate"])))
    }


def truth(size, every):
    return Counter(
        (start, value)
        for start in range(-48 * HOUR, 48 * HOUR, every * HOUR)
        for value, at in EVENTS
        if start <= at < start + size * HOUR
    )


@pytest.mark.parametrize(("size", "every"), [(1, 1), (6, 2), (6, 4)])
def test_windows_hold_their_reports_and_the_summary_counts_each_once(size, every, cli):
    cli(f"estimate spec.json fr/day.avro --window {size}h --every {every}h -o out")
    assert found("out") == truth(size, every)
    assert read_summary("out")["reports"] == ldp.Tally.load(SPEC, "out/tally.avro").n == 600
    cli("estimate spec.json out/tally.avro --window 12h --every 6h -o wider")
    assert found("wider") == truth(12, 6)


def test_many_processes_and_small_gathers_give_the_same_tallies(cli, monkeypatch):
    shutil.copy("fr/day.avro", "fr/copy.avro")
    command = "estimate spec.json fr/*.avro --window 2h --deduplicate -o"
    cli(command, "many -- --direct_num_workers=2 --direct_running_mode=multi_processing")
    monkeypatch.setattr(GatherUnsorted, "_BYTES", 1)
    cli(command, "one")
    assert Path("many/tally.avro").read_bytes() == Path("one/tally.avro").read_bytes()
    assert found("many") == truth(2, 2)
    assert read_summary("many")["duplicate"] == 600


@pytest.mark.parametrize("window", ["", "--window 1d"])
def test_a_files_key_is_its_folder_and_stays_text_in_the_page(window, cli):
    write("<i>$_$/day.avro", EVENTS[:50])
    cli("estimate spec.json */day.avro --per-key -o out", window)
    cli("estimate spec.json out/tally.avro --per-key -o again", window)
    reports = Counter()
    for group in read_summary("again")["groups"]:
        reports[group["key"]] += group["reports"]
    assert reports == {"fr": 600, "<i>$_$": 50}
    page = Path("out/report.html").read_text()
    assert "&lt;i&gt;$_$</option>" in page
    assert "<i>" not in page
    assert "<b>" not in page


def test_a_report_with_no_time_is_rejected_and_listed(cli):
    write("fr/mixed.avro", [("a", 0), ("a", None)])
    assert "--time-column" in cli.refuses("estimate spec.json fr/mixed.avro --window 1h -o out")
    cli("estimate spec.json fr/*.avro --window 1h -o out")
    cli("estimate spec.json out/tally.avro --window 1d -o again")
    assert (read_summary("again")["reports"], read_summary("again")["rejected"]) == (601, 1)
    (row,) = read_rows("out/rejected.csv")
    assert (row["record"], row["reason"]) == ("2", "no time")


@pytest.mark.parametrize("times", [[], ["1000-01-01"], ["9999-12-31T23:00"], ["9999-12-31", 0, 0]])
def test_no_reports_and_extreme_times_still_give_a_page(times, cli):
    write("fr/odd.avro", [("a", at) for at in times])
    cli("estimate spec.json fr/odd.avro --window 7d --every 1d -o out")
    assert read_summary("out")["reports"] == len(times)
    assert "<svg" in Path("out/report.html").read_text()


def test_discover_finds_each_windows_own_string(cli, collect):
    Path("t.csv").write_text("value,count,time\ncat,5000,0\ndog,5000,3600\nx,1,7200\n")
    cli("spec --mechanism pem --epsilon 6 --set max_length=3 --seed 1 -o pem.json")
    cli("randomise pem.json t.csv --count-column count --time-column time --seed 1 -o r.avro")
    cli("discover pem.json r.avro --window 1h --top 1 -o out")
    assert list(found("out")) == [(0, "cat"), (HOUR, "dog")]

    spec = ldp.load_spec("pem.json")
    with pipeline() as p:
        search = ldp.FindHeavyHitters(spec, 1, windows=ldp.Windows("1h"))
        results = collect(p | ldp.ReadReports("r.avro", spec) | search)
    by_start = {int(window.start): result.value.tolist() for result, window in results()}
    assert by_start == {0: ["cat"], HOUR: ["dog"], 2 * HOUR: []}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fr/day.avro --window 90m", "floored to 1h"),
        ("fr/day.avro --window 60", "written as 90s"),
        ("fr/day.avro --every 1h", "Give its length in --window"),
        ("fr/day.avro --window 1h --every 2h", "gaps"),
        ("plain/tally.avro --window 1h", "stored without windows"),
        ("days/tally.avro --window 36h", "cut in two"),
    ],
)
def test_bad_windows_get_one_message(arguments, message, cli):
    if "tally" in arguments:
        cli("estimate spec.json fr/day.avro -o plain")
        cli("estimate spec.json fr/day.avro --window 1d -o days")
    assert message in cli.refuses("estimate spec.json", arguments, "-o out")
