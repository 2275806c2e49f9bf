"""What the commands need of ReadReports, as a user's own pipeline gets it."""

import pytest

import beam_ldp as ldp
from tests.support.files import read_rows, read_summary
from tests.support.in_process import pipeline
from tests.support.report_files import write_with_fastavro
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
