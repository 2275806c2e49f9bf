"""Aligned windows, --from and --to, and the warnings."""

from dataclasses import replace
from pathlib import Path

import pytest
from beam_ldp_pipelines.engines.streaming.job import StreamJob, Topic
from beam_ldp_pipelines.engines.streaming.open_windows import OpenWindows

import beam_ldp as ldp
from beam_ldp.analysis.question import Question
from beam_ldp.core.times import as_seconds
from beam_ldp.counting.cautions import warnings_of
from beam_ldp.results.result import Section
from tests.support.files import read_rows, read_summary

SPEC = ldp.DirectEncoding(epsilon=4, domain=["a", "b"])
TOKYO = "2024-01-01T00:00+09:00"


@pytest.fixture
def estimate(cli):
    """Ten days in Tokyo from a Monday, with 1,000 reports each, and two wild clocks."""
    days = [f"a,1000,2024-01-{day:02}T00:00+09:00" for day in range(1, 11)]
    Path("t.csv").write_text("\n".join(["value,n,time", *days, "a,2,1999-01-01", "b,1,2090-01-01"]))
    SPEC.save("spec.json")
    cli("randomise spec.json t.csv --count-column n --time-column time --seed 1 -o r.avro")
    return lambda flags, run=cli: run("estimate spec.json", flags)


def reports_by_start(folder):
    return {it["window_start"][:13]: it["reports"] for it in read_summary(folder)["groups"]}


def test_aligned_weeks_warn_and_can_be_limited_stored_and_loaded(estimate, cli):
    shown = estimate(f"r.avro --window 7d --align {TOKYO} -o weeks").out
    partial, stray = read_summary("weeks")["warnings"]
    assert "the last: 2024-01-07T15:00:00Z." in partial
    assert "--from 2023-12-31T15:00:00Z --to 2024-01-14T15:00:00Z." in stray
    for place in shown, Path("weeks/report.html").read_text():
        assert partial in place
        assert "Stray windows" in place

    period = "--from 2023-12-31T15:00:00Z --to 2024-01-14T15:00:00Z"
    shown = estimate(f"r.avro --window 7d --every 1d --align {TOKYO} {period} -o days").out
    assert "Left out 3 reports" in shown
    assert read_summary("days").items() >= {"reports": 10_000, "outside": 3}.items()
    assert "overlap" in cli.refuses(
        f"compare days --window-a {TOKYO} --window-b 2024-01-02T15:00Z -o out"
    )
    estimate(f"days/tally.avro --window 7d --align {TOKYO} --to 2024-01-09T15:00Z -o again")
    assert reports_by_start("again") == {"2023-12-31T15": 7000, "2024-01-07T15": 2000}
    assert read_summary("again")["outside"] == 1000
    assert "cut in two" in estimate("days/tally.avro --window 7d -o out", cli.refuses)

    week = ldp.Tally.load(SPEC, "weeks/tally.avro", window=TOKYO)
    assert week.n == 7000
    assert week == ldp.Tally.load(SPEC, "days/tally.avro", window=(TOKYO, "2024-01-07T15:00Z"))
    for wrong in {"key": "FR"}, {"window": "2024-01-02"}:
        with pytest.raises(ldp.InputError, match="no such key or window"):
            ldp.Tally.load(SPEC, "weeks/tally.avro", **wrong)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--align 2024-01-01", "Give its length in --window"),
        ("--window 1d --align Monday", "must be a time such as"),
        ("--window 1d --align 2024-01-01T00:00+05:30", "too coarse"),
        ("--from 2024-01-01T00:30", "cannot start at"),
        ("--from 2024-01-02 --to 2024-01-01", "ends before"),
    ],
)
def test_unfit_times_are_refused(estimate, cli, flags, cause):
    assert cause in estimate(f"r.avro {flags} -o out", cli.refuses)


def test_a_stream_resumes_only_with_its_own_alignment():
    plain = StreamJob(SPEC, Topic("127.0.0.1:1", "t"), ldp.Windows("1d"), Question(), "out")
    aligned = replace(plain, windows=ldp.Windows("1d", align=TOKYO))
    assert aligned.windows == ldp.Windows("1d", align="1969-05-05T15:00Z")
    assert list(aligned.windows.starts_over(as_seconds(TOKYO))) == [as_seconds(TOKYO)]
    assert not OpenWindows.from_bytes(aligned, OpenWindows(aligned).to_bytes(), "state")
    for stored, resumed in (plain, aligned), (aligned, plain):
        with pytest.raises(ldp.InputError, match="--align was"):
            OpenWindows.from_bytes(resumed, OpenWindows(stored).to_bytes(), "state")


def test_evolve_aligns_its_epochs(cli):
    rows = [f"{user},2024-01-{day:02},1" for user in range(20) for day in (1, 7, 8)]
    Path("t.csv").write_text("\n".join(["user,time,value", *rows]))
    flags = "--user-column user --time-column time --epsilon 4 --window 7d --align 2024-01-01"
    cli("evolve t.csv", flags, "-o out")
    starts = [row["window_start"][:10] for row in read_rows("out/estimates.csv")]
    assert starts == ["2024-01-01", "2024-01-08"]


def test_small_groups_and_a_large_other_are_named():
    def section(key, values):
        return Section(SPEC.aggregate(SPEC.randomise(values, seed=1)).estimate(), key)

    fine = section("FR", ["a"] * 950 + ["?"] * 50)
    assert not warnings_of([fine])
    small, other = warnings_of([fine, section("NZ", ["a"] * 3), section("US", ["a", "?"] * 500)])
    assert small.startswith("Too few reports to say anything in 1 of 3 groups (NZ)")
    assert "(other) in 1 of 3 groups (US)" in other
