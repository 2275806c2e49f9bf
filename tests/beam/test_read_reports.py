"""What the commands need of ReadReports, as a user's own pipeline gets it."""

from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to

import beam_ldp as ldp
from beam_ldp.beam.io import read_reports
from tests.support.files import read_rows, read_summary
from tests.support.in_process import pipeline
from tests.support.report_files import as_another_tool_writes, write_with_fastavro
from tests.support.specs import make

SPEC = make("de", 20, ["a", "b"], time_resolution=10)
WINDOWS = ldp.Windows(30, every=20)


def count(files, folder, max_rejected):
    with pipeline() as p:
        reports, rejections = p | ldp.ReadReports(
            files,
            SPEC,
            dead_letters=True,
            per_key=True,
            stored_tallies=True,
            windows=WINDOWS,
            max_rejected=max_rejected,
        )
        results = reports | ldp.EstimateFrequencies(SPEC, per_key=True, windows=WINDOWS)
        _ = results | ldp.WriteEstimates(folder, rejections=rejections)


@pytest.fixture
def day(tmp_path):
    (tmp_path / "fr").mkdir()
    messages = [ldp.Client(SPEC).report("a", at=at) for at in (5, 25, 45, None)]
    write_with_fastavro(tmp_path / "fr/day.avro", SPEC, messages)
    return tmp_path / "fr/day.avro"


def test_stored_sliding_windows_count_each_report_once_and_keep_their_key(day, tmp_path):
    count(day, tmp_path / "first", 0.25)
    assert [row["reason"] for row in read_rows(tmp_path / "first/rejected.csv")] == ["no time"]
    count(tmp_path / "first/tally.avro", tmp_path / "again", 0)
    summary = read_summary(tmp_path / "again")
    assert summary == read_summary(tmp_path / "first")
    assert (summary["reports"], summary["rejected"]) == (3, 1)
    assert {group["key"] for group in summary["groups"]} == {"fr"}


def test_nothing_is_written_when_too_many_reports_are_rejected(day, tmp_path):
    with pytest.raises(Exception, match="1 of 4 reports were rejected"):
        count(day, tmp_path / "out", 0.2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("grouping", ["", "--per-key --window 30s", "--deduplicate"])
def test_small_files_count_the_same_together_as_alone(grouping, cli, monkeypatch):
    SPEC.save("spec.json")
    for number in range(24):
        path, client = Path(f"key{number // 6}/{number}.avro"), ldp.Client(SPEC)
        path.parent.mkdir(exist_ok=True)
        messages = [client.report("a", at=30 * number + late) for late in (0, 30)]
        if number == 2:
            messages[1] = messages[1][:42] + b"\x80" + messages[1][43:]  # An unknown flag.
        if number == 8:
            messages = [it[:42] + b"\x01" + it[43:] for it in messages]  # A simulation.
        write_with_fastavro(path, SPEC, messages)
        if number == 15:
            path.write_bytes(as_another_tool_writes(path.read_bytes()))
        if number == 16:
            path.write_bytes(b"".join(messages))
    command = f"estimate spec.json key*/*.avro {grouping} --max-rejected 5% -o"
    cli(command, "alone")
    monkeypatch.setattr(read_reports, "_FEWEST_SHARES", 3)
    cli(command, "together")
    assert read_summary("together")["reports"] == 47
    assert [row["file"] for row in read_rows("together/rejected.csv")] == ["key0/2.avro"]
    for path in Path("alone").iterdir():
        assert path.read_bytes() == Path("together", path.name).read_bytes()


def test_small_files_share_blocks_but_leave_work_for_many_workers(tmp_path):
    for number in range(640):
        write_with_fastavro(tmp_path / f"{number}.avro", SPEC, [ldp.Client(SPEC).report("a")])
    with pipeline() as p:
        sizes = p | ldp.ReadReports(tmp_path / "*.avro", SPEC) | beam.Map(len)
        assert_that(sizes, equal_to([10] * 64))


def test_a_header_may_be_longer_than_the_first_read(tmp_path):
    messages, metadata = [ldp.Client(SPEC).report("a")], {"note": "long" * 5000}
    write_with_fastavro(tmp_path / "r.avro", SPEC, messages, metadata=metadata)
    with pipeline() as p:
        assert_that(p | ldp.ReadReports(tmp_path / "r.avro", SPEC) | beam.Map(len), equal_to([1]))
