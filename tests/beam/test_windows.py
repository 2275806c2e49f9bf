"""Event-time windows in the transforms: epochs, panes, lateness and duplicates."""

from collections import Counter, defaultdict
from datetime import timedelta

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.periodicsequence import PeriodicImpulse
from apache_beam.transforms.window import FixedWindows, TimestampedValue
from apache_beam.utils.windowed_value import PaneInfoTiming
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_ldp as ldp
from beam_ldp.counting import wire
from beam_ldp.counting.duplicates import DistinctTally
from beam_ldp.counting.epochs import GatheredEpochs
from beam_ldp.counting.windows import Windows
from tests.support.files import read_rows, read_summary
from tests.support.in_process import pipeline
from tests.support.specs import make

SPEC = make("de", 20, ["a", "b"], time_resolution=10)  # At this epsilon, counts come out exact.
EVENTS = [("a", 1), ("a", 9), ("b", 10), ("a", 25), ("b", 29), ("b", 29), ("a", 70), ("b", -1)]


def report(value="a", at=None):
    return ldp.Client(SPEC).report(value, at=at)


def arrive(second, *messages):
    return [TimestampedValue(message, second) for message in messages]


@pytest.fixture
def panes(collect):
    """Runs messages through windows. Gives (start, timing, counts that are not 0) for each pane."""

    def describe(result, window=beam.DoFn.WindowParam, pane=beam.DoFn.PaneInfoParam):
        key, result = result if isinstance(result, tuple) else (None, result)
        counts = +Counter(result.tally.counts) + Counter(
            dict(zip("ab", result.estimate.round().astype(int).tolist(), strict=False))
        )
        del counts["accepted"]
        timing = PaneInfoTiming.to_string(pane.timing).lower()
        place = window.start.micros // 10**6
        return place if key is None else (key, place), pane.index, timing, dict(counts)

    def run(source, windows, per_key=False, **options):
        streaming = isinstance(source, Stream)
        runner = "BundleBasedDirectRunner" if streaming else "FnApiRunner"
        with pipeline(*["--streaming"] * streaming, runner=runner) as p:
            results = (
                p
                | (source if streaming else beam.Create(source))
                | ldp.DecodeReports(SPEC, per_key=per_key)
                | ldp.EstimateFrequencies(SPEC, windows=windows, per_key=per_key, **options)
            )
            found = collect(results | beam.Map(describe))
        ordered = sorted((pane for pane, _ in found()), key=lambda pane: pane[:2])
        return [(place, timing, counts) for place, _, timing, counts in ordered]

    return run


def last(panes):
    return {place: counts for place, _, counts in panes}


@pytest.mark.parametrize(("size", "every"), [(10, 10), (30, 10), (30, 20), (60, 30)])
def test_each_window_holds_the_reports_of_its_span(size, every, panes):
    spans = {
        start: dict(Counter(value for value, at in EVENTS if start <= at < start + size))
        for start in range(-120, 120, every)
    }
    found = panes([report(*event) for event in EVENTS], Windows(size, every=every))
    assert [(start, counts) for start, _, counts in found] == [
        (start, counts) for start, counts in spans.items() if counts
    ]


def test_a_report_is_added_once_however_many_windows_hold_it(panes, monkeypatch):
    added, add = [], ldp.Tally.add
    monkeypatch.setattr(ldp.Tally, "add", lambda *both: (added.append(len(both[1])), add(*both)))
    assert len(panes([report(*event) for event in EVENTS], Windows(120, every=10))) == 20
    assert sum(added) == len(EVENTS)


def test_a_batch_rejects_a_report_with_no_time_once(tmp_path):
    windows = Windows(30, every=10)
    with pipeline() as p:
        reports = p | beam.Create([report(at=5), report(), report()]) | ldp.DecodeReports(SPEC)
        results = reports | ldp.EstimateFrequencies(SPEC, windows=windows)
        _ = results | ldp.WriteEstimates(tmp_path)
    groups = read_summary(tmp_path)["groups"]
    assert [(group["reports"], group["rejected"]) for group in groups] == [(0, 2), *[(1, 0)] * 3]
    assert len({row["window_start"] for row in read_rows(tmp_path / "estimates.csv")}) == 3


def test_late_panes_and_reports_that_are_too_late(panes):
    stream = (
        Stream()
        .add_elements(arrive(3, report(at=1), report("b", at=2)))
        .advance_watermark_to(15)
        .add_elements(arrive(29, report(at=9)))
        .advance_watermark_to(30)
        .add_elements(arrive(30, report(at=9), report("b", at=10)))
        .advance_watermark_to_infinity()
    )
    assert panes(stream, Windows(10, lateness=20)) == [
        (0, "on_time", {"a": 1, "b": 1}),
        (0, "late", {"a": 2, "b": 1}),
        (10, "late", {"b": 1}),
        (30, "on_time", {"late": 1}),
    ]


def test_a_late_report_reaches_every_sliding_window_once(panes):
    stream = (
        Stream()
        .add_elements(arrive(3, report(at=1)))
        .advance_watermark_to(15)
        .add_elements(arrive(16, report("b", at=2), report(at=12)))
        .advance_watermark_to(17)
        .advance_watermark_to_infinity()
    )
    assert panes(stream, Windows(20, every=10, lateness=10)) == [
        (-10, "on_time", {"a": 1}),
        (-10, "late", {"a": 1, "b": 1}),
        (0, "on_time", {"a": 2, "b": 1}),
        (10, "on_time", {"a": 1}),
    ]


def test_early_panes_grow_to_the_final_one(panes):
    stream = (
        Stream()
        .add_elements(arrive(1, report(at=1)))
        .advance_processing_time(6)
        .advance_watermark_to(7)
        .add_elements(arrive(8, report("b", at=8)))
        .advance_watermark_to(61)
        .advance_watermark_to_infinity()
    )
    found = panes(stream, Windows(60, early=5))
    assert found[0] == (0, "early", {"a": 1})
    assert found[-1] == (0, "on_time", {"a": 1, "b": 1})


def test_poison_and_future_times_are_counted_and_close_nothing(panes):
    stream = (
        Stream()
        .add_elements(arrive(1, b"", b"secret", report(at=10**9), report(at=1)))
        .advance_watermark_to(2)
        .add_elements(arrive(3, report("b", at=3), report("b")))
        .add_elements(arrive(12, report("b")))
        .advance_watermark_to_infinity()
    )
    assert panes(stream, Windows(10)) == [
        (0, "on_time", {"a": 1, "b": 2, "rejected": 3}),
        (10, "on_time", {"b": 1}),
    ]


def test_keys_have_windows_of_their_own(panes):
    pairs = [("fr", report(at=1)), ("de", report("b", at=1)), ("fr", report(at=11))]
    assert last(panes(pairs, Windows(10), per_key=True)) == {
        ("de", 0): {"b": 1},
        ("fr", 0): {"a": 1},
        ("fr", 10): {"a": 1},
    }


@pytest.mark.parametrize("deduplicate", [True, False])
def test_a_retry_in_a_later_pane_is_known_by_its_id(deduplicate, panes):
    first, second = report(at=1), report("b", at=1)
    stream = (
        Stream()
        .add_elements(arrive(2, first, first))
        .advance_watermark_to(15)
        .add_elements(arrive(16, first, second))
        .advance_watermark_to(17)
        .advance_watermark_to_infinity()
    )
    expected = {"a": 1, "b": 1, "duplicate": 2} if deduplicate else {"a": 3, "b": 1}
    assert last(panes(stream, Windows(10, lateness=60), deduplicate=deduplicate)) == {0: expected}


@pytest.mark.parametrize("per_key", [True, False])
def test_a_batch_without_windows_is_deduplicated(per_key, collect):
    messages = [report() for _ in range(100)] * 3 + [b"poison"]
    with pipeline() as p:
        elements = p | beam.Create([("k", it) for it in messages] if per_key else messages)
        reports = elements | ldp.DecodeReports(SPEC, per_key=per_key)
        found = collect(reports | ldp.EstimateFrequencies(SPEC, per_key=per_key, deduplicate=True))
    ((result, _),) = found()
    tally = (result[1] if per_key else result).tally
    assert tally.counts == {"accepted": 100, "duplicate": 200, "rejected": 1, "late": 0}


POOL = [report("ab"[number % 2]) for number in range(40)]
# NumPy's byte strings drop trailing zeros, which must not make these ids equal or unequal wrongly.
POOL += [POOL[0][:18] + bytes([1] * ones).ljust(16, b"\0") + POOL[0][34:] for ones in range(3)]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(POOL), max_size=20), max_size=12))
def test_any_delivery_counts_each_report_once(blocks):
    distinct = DistinctTally(SPEC)
    for block in blocks:
        distinct.add(wire.decode_messages(SPEC, block).reports)
    delivered = [message for block in blocks for message in block]
    expected = SPEC.aggregate(set(delivered))
    assert np.array_equal(distinct.tally.dense_cells(), expected.dense_cells())
    assert distinct.tally.counts["duplicate"] == len(delivered) - expected.n


@pytest.mark.parametrize("runner", ["FnApiRunner", "BundleBasedDirectRunner", "DirectRunner"])
def test_an_endless_source_in_process_is_refused_before_it_runs(runner):
    ticks = beam.Pipeline(runner, argv=["--streaming"]) | PeriodicImpulse(fire_interval=1)
    reports = ticks | beam.Map(lambda _: b"") | ldp.DecodeReports(SPEC)
    for windowed, windows in (
        (reports, Windows(10)),
        (reports | beam.WindowInto(FixedWindows(10)), None),
    ):
        with pytest.raises(ldp.InputError, match="endless"):
            _ = windowed | ldp.EstimateFrequencies(SPEC, windows=windows)


def test_misuse_is_refused():
    def decoded(*flags):
        p = beam.Pipeline("BundleBasedDirectRunner", argv=list(flags))
        return p | Stream().add_elements([b""]) | ldp.DecodeReports(SPEC)

    windowed = decoded("--streaming") | beam.WindowInto(FixedWindows(10))
    for reports, windows, message in (
        (decoded(), Windows(10), "--streaming"),
        (decoded("--streaming"), None, "needs windows"),
        (windowed, Windows(10), "in windows already"),
        (windowed, Windows(15), "floored to 10s"),
        (windowed, "1h", "takes beam_ldp.Windows"),
    ):
        with pytest.raises(ldp.InputError, match=message):
            _ = reports | ldp.EstimateFrequencies(SPEC, windows=windows)
    with pytest.raises(Exception, match="have ids"), pipeline() as p:
        reports = p | beam.Create(["a"]) | ldp.Randomise(SPEC)
        _ = reports | ldp.EstimateFrequencies(SPEC, deduplicate=True)


def test_durations():
    assert Windows("1h") == Windows("60m") == Windows(3600) == Windows(timedelta(hours=1))
    assert str(Windows("2d", every="90m")) == "windows of 2d every 90m"
    for bad in ("", "60", "1M", "1.5h", "-1h", "0s", "99999d", 0.5, float("nan"), True, None, []):
        with pytest.raises(ldp.InputError, match="written as 90s"):
            Windows(bad)
    with pytest.raises(ldp.InputError, match="gaps"):
        Windows("1h", every="2h")
    with pytest.raises(ldp.InputError, match="limit is 10,000"):
        Windows("1d", every="1s")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from([None, -70_000, -1, 0, 10, 20, 10**9]), max_size=9)))
def test_gathered_blocks_give_each_epoch_its_reports_in_their_order(blocks):
    gathered, expected = GatheredEpochs(SPEC, Windows(20)), defaultdict(list)
    for times in blocks:
        messages = [report(at=at) for at in times]
        reports = wire.decode_messages(SPEC, messages).reports
        gathered.add(reports, reports.times)
        for at, message in zip(times, messages, strict=True):
            expected[None if at is None else at // 20 * 20].append(message)
    parts = dict(gathered.parts())
    assert parts.pop(None, ldp.Tally(SPEC)).rejected == len(expected.pop(None, []))
    assert {at: wire.as_messages(SPEC, part.records) for at, part in parts.items()} == expected
