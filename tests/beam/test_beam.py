"""The transforms, on the in-process runners."""

import pickle
from collections import Counter
from pathlib import Path

import apache_beam as beam
import fastavro
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import FixedWindows, SlidingWindows, TimestampedValue

import beam_ldp as ldp
from tests.support.files import read_rows, read_summary
from tests.support.in_process import only, pipeline
from tests.support.report_files import as_record, write_with_fastavro
from tests.support.specs import ORACLES, make, zipf

SPEC = make("de", 20, ["a", "b"], time_resolution=10)  # At this epsilon, counts come out exact.
EVENTS = [("a", 1), ("a", 9.5), ("b", 10), ("a", 25), ("b", 29), ("b", 29)]
WINDOWS = {
    "fixed": (FixedWindows(10), {0: 2, 10: 1, 20: 3}),
    "sliding": (SlidingWindows(20, 10), {-10: 2, 0: 3, 10: 4, 20: 3}),
}


def sizes(collected):
    return {int(window.start): result.n for result, window in collected()}


def counts(result):
    return {
        value: round(count)
        for value, count in zip(result.value, result.estimate, strict=True)
        if round(count)
    }


def timed(p, pairs):
    return p | beam.Create(pairs, reshuffle=False) | beam.MapTuple(TimestampedValue)


@pytest.mark.parametrize("name", ORACLES)
def test_messages_through_files_give_the_tally_of_the_core(name, tmp_path, collect):
    spec = make(name)
    messages = [
        ldp.Client(spec).report(value, seed=seed) for seed, value in enumerate(zipf(37, 200))
    ]
    with pipeline() as p:
        _ = (
            p
            | beam.Create(messages)
            | ldp.DecodeReports(spec)
            | ldp.WriteReports(tmp_path / "day", spec)
        )
    with pipeline() as p:
        result = collect(
            p | ldp.ReadReports(tmp_path / "day/*.avro", spec) | ldp.EstimateFrequencies(spec)
        )
    assert only(result).tally == spec.aggregate(messages)
    (path,) = (tmp_path / "day").iterdir()
    with path.open("rb") as file:
        assert sorted(r["id"] for r in fastavro.reader(file)) == sorted(
            as_record(m)["id"] for m in messages
        )


@pytest.mark.parametrize("seed", [None, 1])
def test_randomise_takes_values_and_arrays(seed, collect):
    with pipeline() as p:
        values = p | beam.Create(["a", "new", np.array(["b"] * 40_000), ["a", "a"]])
        result = collect(values | ldp.Randomise(SPEC, seed=seed) | ldp.EstimateFrequencies(SPEC))
    assert counts(only(result)) == pytest.approx({"a": 3, "b": 40_000, "(other)": 1}, abs=2)
    assert only(result).simulated == (seed is not None)


def test_a_seed_repeats_under_any_bundling_and_keys_get_their_own_noise(collect):
    spec, runs = make("olh"), []
    for workers in (1, 2):
        with pipeline(f"--direct_num_workers={workers}") as p:
            pairs = p | beam.Create(
                [(key, value) for key in "xy" for value in zipf(37, 500).tolist()]
            )
            reports = pairs | ldp.Randomise(spec, per_key=True, seed=5)
            results = collect(reports | ldp.EstimateFrequencies(spec, per_key=True))
        runs.append({key: result.tally for (key, result), _ in results()})
    assert runs[0] == runs[1]
    assert runs[0]["x"] != runs[0]["y"]


def test_workers_draw_different_noise(collect):
    spec = make("olh")
    with pipeline("--direct_num_workers=2", "--direct_running_mode=multi_processing") as p:
        blocks = collect(p | beam.Create([np.zeros(20_000, int)] * 6) | ldp.Randomise(spec))
    assert len({block.rows.tobytes() for block, _ in blocks()}) == 6


def test_an_outside_value_is_not_quoted():
    with (
        pytest.raises(Exception, match="outside the spec's integer domain") as caught,
        pipeline() as p,
    ):
        _ = p | beam.Create([31337]) | ldp.Randomise(make("de"))
    assert "31337" not in str(caught.value)


@pytest.mark.parametrize("runner", ["FnApiRunner", "BundleBasedDirectRunner"])
@pytest.mark.parametrize("window_first", [True, False])
@pytest.mark.parametrize("source", ["randomise", "seeded", "decode"])
@pytest.mark.parametrize("kind", WINDOWS)
def test_every_window_has_the_right_n(kind, source, window_first, runner, collect):
    windows, expected = WINDOWS[kind]
    events = [
        (ldp.Client(SPEC).report(value) if source == "decode" else value, at)
        for value, at in EVENTS
    ]
    step = (
        ldp.DecodeReports(SPEC)
        if source == "decode"
        else ldp.Randomise(SPEC, seed=1 if source == "seeded" else None)
    )
    with pipeline(runner=runner) as p:
        elements = timed(p, events)
        reports = (
            elements | beam.WindowInto(windows) | step
            if window_first
            else elements | step | beam.WindowInto(windows)
        )
        results = collect(reports | ldp.EstimateFrequencies(SPEC))
    assert sizes(results) == expected


def test_a_value_in_sliding_windows_is_randomised_once(collect):
    spec, n = make("olh"), 40_000  # Enough to fill batches in the middle of a bundle.
    with pipeline() as p:
        values = (
            p
            | beam.Create([0])
            | beam.FlatMap(lambda _: (TimestampedValue(1, 5) for _ in range(n)))
        )
        windowed = values | beam.WindowInto(SlidingWindows(30, 10))
        results = collect(windowed | ldp.Randomise(spec) | ldp.EstimateFrequencies(spec))
    assert sizes(results) == {-20: n, -10: n, 0: n}
    assert len({result.tally.to_bytes() for result, _ in results()}) == 1


@pytest.mark.parametrize("kind", WINDOWS)
def test_event_time_survives_files_and_messages(kind, tmp_path, collect):
    windows, expected = WINDOWS[kind]
    with pipeline() as p:
        _ = timed(p, EVENTS) | ldp.Randomise(SPEC) | ldp.WriteReports(tmp_path / "day", SPEC)
    with pipeline() as p:
        read = p | ldp.ReadReports(tmp_path / "day/*", SPEC) | beam.WindowInto(windows)
        _ = read | ldp.EstimateFrequencies(SPEC) | ldp.WriteEstimates(tmp_path / "out")
        _ = read | ldp.WriteReports(tmp_path / "windows", SPEC)
    with pipeline() as p:
        messages = p | beam.Create([ldp.Client(SPEC).report(value, at=at) for value, at in EVENTS])
        decoded = collect(
            messages
            | ldp.DecodeReports(SPEC)
            | beam.WindowInto(windows)
            | ldp.EstimateFrequencies(SPEC)
        )

    assert sizes(decoded) == expected
    assert [group["reports"] for group in read_summary(tmp_path / "out")["groups"]] == list(
        expected.values()
    )
    assert read_rows(tmp_path / "out/estimates.csv")[-1]["window_start"] == "1970-01-01T00:00:20Z"
    files = sorted((tmp_path / "windows").iterdir())
    assert [len(read_records(path)) for path in files] == list(expected.values())
    if kind == "fixed":
        assert ldp.Tally.load(SPEC, tmp_path / "out/tally.avro").n == len(EVENTS)
    else:
        with pytest.raises(ldp.InputError, match="overlap"):
            ldp.Tally.load(SPEC, tmp_path / "out/tally.avro")


def read_records(path):
    with open(path, "rb") as file:
        return list(fastavro.reader(file))


def test_a_window_finer_than_floored_times_is_refused(collect):
    with pytest.raises(Exception, match="floored to 10 seconds"), pipeline() as p:
        reports = p | beam.Create([ldp.Client(SPEC).report("a", at=17)]) | ldp.DecodeReports(SPEC)
        _ = reports | beam.WindowInto(FixedWindows(5)) | ldp.EstimateFrequencies(SPEC)
    with pipeline() as p:  # Exact timestamps allow any window.
        reports = timed(p, [("a", 17)]) | ldp.Randomise(SPEC) | beam.WindowInto(FixedWindows(5))
        results = collect(reports | ldp.EstimateFrequencies(SPEC))
    assert sizes(results) == {15: 1}


def test_a_stream_keeps_the_callers_triggers(collect):
    message = ldp.Client(SPEC).report("a")
    stream = (
        Stream()
        .add_elements([TimestampedValue(message, 1), TimestampedValue(message, 2)])
        .advance_watermark_to(15)
        .add_elements([TimestampedValue(message, 3)])
        .advance_watermark_to_infinity()
    )
    late_panes = beam.WindowInto(
        FixedWindows(10),
        trigger.AfterWatermark(late=trigger.AfterCount(1)),
        trigger.AccumulationMode.ACCUMULATING,
        allowed_lateness=100,
    )
    with pipeline("--streaming", runner="BundleBasedDirectRunner") as p:
        results = collect(
            p | stream | ldp.DecodeReports(SPEC) | late_panes | ldp.EstimateFrequencies(SPEC)
        )
    assert sorted(result.n for result, _ in results()) == [2, 3]


@pytest.mark.parametrize("mode", ["ACCUMULATING", "DISCARDING"])
def test_a_window_with_several_panes_is_written_once(mode, tmp_path):
    early = trigger.AfterWatermark(early=trigger.AfterCount(1))
    with pipeline() as p:
        reports = timed(p, EVENTS) | ldp.Randomise(SPEC)
        windowed = reports | beam.WindowInto(
            FixedWindows(30), early, getattr(trigger.AccumulationMode, mode)
        )
        _ = windowed | ldp.EstimateFrequencies(SPEC) | ldp.WriteEstimates(tmp_path / "out")
    assert read_summary(tmp_path / "out")["reports"] == len(EVENTS)
    assert len(read_rows(tmp_path / "out/estimates.csv")) == 3


def test_keys_pass_through_every_transform(tmp_path, collect):
    pairs = [("=LT", "a"), ("=LT", "a"), ("a/b", "b")]
    with pipeline() as p:
        _ = (
            p
            | beam.Create(pairs)
            | ldp.Randomise(SPEC, per_key=True)
            | ldp.WriteReports(tmp_path / "in", SPEC)
        )
    files = {"=LT": tmp_path / "in/reports-%3DLT-*", ("a", 2): [tmp_path / "in/reports-a%2Fb-*"]}
    with pipeline() as p:
        messages = p | beam.Create([("=LT", ldp.Client(SPEC).report("b")), ("=LT", b"junk")])
        reports = (
            p | ldp.ReadReports(files, SPEC),
            messages | ldp.DecodeReports(SPEC, per_key=True),
        )
        results = (
            reports
            | beam.Flatten()
            | ldp.EstimateFrequencies(SPEC, per_key=True, postprocess="norm-sub")
        )
        _ = results | ldp.WriteEstimates(tmp_path / "out")
    rows = read_rows(tmp_path / "out/estimates.csv")
    found = {
        (row["key"], row["value"]): round(float(row["raw"]))
        for row in rows
        if float(row["estimate"]) > 0.5
    }
    assert found == {("'=LT", "a"): 2, ("'=LT", "b"): 1, ('["a", "2"]', "b"): 1}
    assert read_summary(tmp_path / "out")["groups"][0] == {
        "key": "=LT",
        "reports": 3,
        "rejected": 1,
        "late": 0,
        "duplicate": 0,
    }


def test_ten_thousand_keys_ship_small_accumulators(collect):
    spec = make("wlh", domain=128 * 1024)
    with pipeline() as p:
        reports = (
            p
            | beam.Create([(key, key) for key in range(10_000)])
            | ldp.Randomise(spec, per_key=True)
        )
        tallies = reports | beam.CombinePerKey(ldp.TallyFn(spec)) | beam.Values()
        sizes = tallies | beam.Map(lambda tally: (tally.n, tally.settled_cells().values.nbytes))
        total = collect(sizes | beam.combiners.ToList())
    assert Counter(n for n, _ in only(total)) == {1: 10_000}
    assert sum(size for _, size in only(total)) < 2e6  # 10 GB if dense.


def test_each_transform_can_be_applied_twice(tmp_path):
    write_with_fastavro(tmp_path / "in.avro", SPEC, [ldp.Client(SPEC).report("a")])
    with pipeline() as p:
        values, messages = (
            p | "V" >> beam.Create(["a"]),
            p | "M" >> beam.Create([ldp.Client(SPEC).report("b")]),
        )
        for turn in "12":
            sources = (
                values | ldp.Randomise(SPEC),
                messages | ldp.DecodeReports(SPEC),
                p | ldp.ReadReports(tmp_path / "in.avro", SPEC),
            )
            reports = sources | f"Join {turn}" >> beam.Flatten()
            _ = reports | ldp.WriteReports(tmp_path / f"reports{turn}", SPEC)
            _ = (
                reports
                | ldp.EstimateFrequencies(SPEC)
                | ldp.WriteEstimates(tmp_path / f"out{turn}")
            )
    assert [read_summary(tmp_path / f"out{turn}")["reports"] for turn in "12"] == [3, 3]


def test_empty_input_gives_a_finite_result(tmp_path):
    with pipeline() as p:
        _ = (
            p
            | beam.Create([])
            | ldp.Randomise(SPEC)
            | ldp.EstimateFrequencies(SPEC)
            | ldp.WriteEstimates(tmp_path)
        )
    assert read_summary(tmp_path)["reports"] == 0
    assert {row["estimate"] for row in read_rows(tmp_path / "estimates.csv")} == {"0.0"}


def test_bad_messages_become_dead_letters_without_their_bytes(collect):
    messages = [
        ldp.Client(SPEC).report("a"),
        b"raw secret",
        ldp.Client(make("de", 1, ["a", "b"])).report("a"),
    ]
    with pipeline() as p:
        reports, rejections = p | beam.Create(messages) | ldp.DecodeReports(SPEC, dead_letters=True)
        result, letters = collect(reports | ldp.EstimateFrequencies(SPEC)), collect(rejections)
    assert (only(result).n, only(result).rejected) == (1, 2)
    assert sorted(letter.reason for letter, _ in letters()) == ["another spec", "wrong length"]
    assert b"secret" not in pickle.dumps(letters())


def test_one_file_is_shared_between_worker_processes(tmp_path, collect):
    import os

    spec = make("wlh")
    messages = [ldp.Client(spec).report(value) for value in range(37)] * 1000
    write_with_fastavro(tmp_path / "big.avro", spec, messages)
    with pipeline("--direct_num_workers=2", "--direct_running_mode=multi_processing") as p:
        reports = p | ldp.ReadReports(tmp_path / "big.avro", spec, split_bytes=50_000)
        workers = collect(reports | beam.Map(lambda _: os.getpid()))
        result = collect(reports | ldp.EstimateFrequencies(spec))
    assert len({worker for worker, _ in workers()}) == 2
    assert only(result).tally == spec.aggregate(messages)


def test_a_folder_of_reports_is_not_mixed_with_a_new_run(tmp_path):
    Path(tmp_path, "reports-00000.avro").touch()
    with pytest.raises(ldp.InputError, match="already holds report files"), pipeline() as p:
        _ = p | beam.Create(["a"]) | ldp.Randomise(SPEC) | ldp.WriteReports(tmp_path, SPEC)


def test_a_failed_run_publishes_no_reports(tmp_path):
    spec = make("de")
    with pytest.raises(Exception, match="outside"), pipeline() as p:
        values = p | beam.Create([np.zeros(20_000, int), np.array([99])], reshuffle=False)
        _ = values | ldp.Randomise(spec) | ldp.WriteReports(tmp_path, spec)
    assert list(tmp_path.iterdir()) == []
