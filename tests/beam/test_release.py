"""HierarchicalHeavyHitters and the release step, on the in-process runners."""

from fractions import Fraction

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms import trigger
from apache_beam.transforms.window import (
    FixedWindows,
    Sessions,
    SlidingWindows,
    TimestampCombiner,
)

import beam_ldp as ldp
from beam_ldp.beam.central import release
from beam_ldp.hierarchies.query import METHODS
from beam_ldp.storage.journal import Journal
from beam_ldp.storage.store import Store
from tests.support.hierarchies import EVENTS, HEAVY, PATHS, by_start, query, stamped
from tests.support.in_process import only, pipeline

ROWS = [{"value": value, "count": count} for value, count in PATHS.items()]


@pytest.fixture
def run(collect, tmp_path):
    return lambda source, asked, **more: collect(
        source | ldp.HierarchicalHeavyHitters(asked, tmp_path / "journal", **more)
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_pipeline_gives_what_one_process_gives(method, run):
    asked, blocks = query(method=method), [["/e"] * 5, np.array(["/e"] * 7), "/e"]
    with pipeline("--direct_num_workers=3") as p:
        results = run(p | beam.Create(ROWS + blocks), asked, seed=1, shards=3)
    records = asked.records_of([*PATHS, "/e"], [*PATHS.values(), 13], None).in_order()
    expected = asked.draw(asked.summarise(records, 1), 1, "all", "")
    assert set(expected.value) == set(HEAVY)
    assert only(results).to_pandas().equals(expected.to_pandas())


def test_two_dimensions_give_what_one_process_gives(run):
    generator = np.random.default_rng(1)
    pairs = list(map(tuple, (generator.zipf(1.3, (20_000, 2)) * 70_001 % 2**32).tolist()))
    asked = query(("ipv4", "ipv4"), 300)
    with pipeline() as p:
        results = run(p | beam.Create([pairs[:7000], pairs[7000:]]), asked, seed=1)
    expected = asked.draw(asked.summarise(asked.records_of(pairs, None, None), 1), 1, "all", "")
    assert len(expected) > 10
    assert only(results).to_pandas().equals(expected.to_pandas())


def test_only_nodes_that_could_be_selected_reach_one_worker(run, monkeypatch):
    sizes, draw = [], ldp.HierarchyQuery.draw

    def measuring(self, lattice, *rest):
        sizes.append(len(lattice.tries[0]))
        return draw(self, lattice, *rest)

    monkeypatch.setattr(ldp.HierarchyQuery, "draw", measuring)
    with pipeline() as p:
        run(p | beam.Create([np.arange(100_000) * 40_000]), query("ipv4"))
    assert sizes == [1]


@pytest.mark.parametrize("method", METHODS)
def test_empty_input_looks_like_input_with_nothing_heavy(method, run):
    with pipeline() as p:
        results = run(p | beam.Create([]), query(method=method))
    assert len(only(results)) == 0


@pytest.mark.parametrize("method", ["offline", "misra-gries", "ordered"])
def test_fixed_windows_cost_one_budget(method, run, tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 5)
    with pipeline() as p:
        rows = p | beam.Create(EVENTS) | beam.MapTuple(stamped) | beam.WindowInto(FixedWindows(10))
        results = run(rows, query(method=method), ledger=ledger, seed=1)
    assert by_start(results) == {0: {"/a/x": 8000}, 30: {"/b": 6000}}
    assert ledger.spent[0] == 1


def test_sliding_windows_are_charged_in_full(run, tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 5)
    with pipeline() as p:
        rows = (
            p
            | beam.Create(EVENTS)
            | beam.MapTuple(stamped)
            | beam.WindowInto(SlidingWindows(25, 10))
        )
        results = run(rows, query(), ledger=ledger, seed=1)
    assert by_start(results) == {
        -20: {"/a/x": 5000},
        -10: {"/a/x": 8000},
        0: {"/a/x": 8000},
        20: {"/b": 6000},
        30: {"/b": 6000},
    }
    assert ledger.spent == (3, Fraction(3, 10**6))
    assert "loses epsilon 3" in results()[0][0].privacy_statement


@pytest.mark.parametrize(
    ("windowfn", "expected"),
    [(FixedWindows(10), [0, 10]), (SlidingWindows(20, 10), [-10, 0, 10])],
    ids=["fixed", "sliding"],
)
def test_a_users_bound_holds_across_windows(windowfn, expected, run):
    users = np.arange(20_000)
    with pipeline() as p:
        blocks = (
            p
            | beam.Create([5, 15])
            | beam.Map(lambda t: stamped(["/a"] * len(users), 3, t, user=users))
        )
        results = run(blocks | beam.WindowInto(windowfn), query(max_contributions=2), seed=1)
    both = 20_000 * isinstance(windowfn, SlidingWindows)
    assert by_start(results) == {start: {"/a": 20_000 + both * (start == 0)} for start in expected}


def test_a_stream_fires_each_window_once_whatever_comes_late(run):
    stream = (
        Stream()
        .advance_watermark_to(0)
        .add_elements([stamped(*EVENTS[0])])
        .advance_watermark_to(20)
        .add_elements([stamped("/late", 9000, 2), stamped(*EVENTS[3])])
        .advance_watermark_to_infinity()
    )
    with pipeline("--streaming", runner="BundleBasedDirectRunner") as p:
        results = run(p | stream | beam.WindowInto(FixedWindows(10)), query(), seed=1)
    assert by_start(results) == {0: {"/a/x": 5000}, 30: {"/b": 6000}}


DISCARDING = {"accumulation_mode": trigger.AccumulationMode.DISCARDING}


@pytest.mark.parametrize(
    ("windowfn", "options", "message"),
    [
        (Sessions(10), {}, "depend on the records"),
        (FixedWindows(10), {"allowed_lateness": 5}, "allowed_lateness"),
        (
            FixedWindows(10),
            {"trigger": trigger.Repeatedly(trigger.AfterCount(5)), **DISCARDING},
            "twice",
        ),
        (
            FixedWindows(10),
            {"trigger": trigger.AfterWatermark(early=trigger.AfterCount(1)), **DISCARDING},
            "twice",
        ),
        (
            FixedWindows(10),
            {"timestamp_combiner": TimestampCombiner.OUTPUT_AT_EARLIEST},
            "record's time",
        ),
    ],
)
def test_windows_that_could_release_twice_are_refused_unpaid(
    windowfn, options, message, run, tmp_path
):
    ledger = ldp.Ledger(tmp_path / "ledger", 5)
    rows = beam.Pipeline("FnApiRunner") | beam.Create(ROWS) | beam.WindowInto(windowfn, **options)
    with pytest.raises(ldp.InputError, match=message):
        run(rows, query(), ledger=ledger)
    assert ledger.spent == (0, 0)


def test_a_spent_budget_and_a_used_journal_are_refused_when_building(run, tmp_path):
    ledger, rows = (
        ldp.Ledger(tmp_path / "ledger", 2),
        beam.Pipeline("FnApiRunner") | beam.Create(ROWS),
    )
    run(rows, query(), ledger=ledger)
    with pytest.raises(ldp.InputError, match="another release"):
        run(rows, query(), ledger=ledger)
    for _ in range(2):  # A refusal leaves the journal free.
        with pytest.raises(ldp.InputError, match="cannot pay"):
            _ = rows | ldp.HierarchicalHeavyHitters(
                query(epsilon=1.5), tmp_path / "j", ledger=ledger
            )
    with pytest.raises(ldp.InputError, match="only a first draw"):
        _ = rows | ldp.HierarchicalHeavyHitters(query(), "hdfs://cluster/journal")
    assert ledger.spent[0] == 1


def draws_seen(tmp_path, retry):
    """What a fused sink sees, when bundles are replayed or when the sink fails once."""
    log = tmp_path / "seen"

    def sink(result):
        first = not log.exists()
        with log.open("a") as file:
            file.write(f"{result.estimate.tolist()}\n")
        if retry and first:
            raise RuntimeError("Lost the worker.")

    flags, runner = (
        ([], "BundleBasedDirectRunner")
        if retry
        else (["--direct_runner_bundle_repeat=2"], "FnApiRunner")
    )
    with pipeline(*flags, runner=runner) as p:
        _ = (
            p
            | beam.Create(ROWS)
            | ldp.HierarchicalHeavyHitters(query(), tmp_path / "j")
            | beam.Map(sink)
        )
    return log.read_text().splitlines()


@pytest.mark.parametrize("retry", [False, True], ids=["replayed", "retried"])
def test_one_draw_is_published(retry, tmp_path):
    seen = draws_seen(tmp_path, retry)
    assert len(seen) > 1 == len(set(seen))


def test_a_journal_that_forgets_is_caught(tmp_path, monkeypatch):
    """Unseeded: three draws of five counts all agree with a chance under 1e-11."""
    load = ldp.HeavyNodes.load

    def load_and_forget(path):
        result = load(path)
        path.unlink()
        path.with_name("drawn-all").unlink()
        return result

    monkeypatch.setattr(ldp.HeavyNodes, "load", load_and_forget)
    assert len(set(draws_seen(tmp_path, retry=False))) > 1


def test_of_two_attempts_that_overlap_both_give_the_first_draw(tmp_path):
    paid = release.PaidRelease(Journal.claim(Store(str(tmp_path)), {}), "")
    window, asked = beam.window.GlobalWindow(), query()

    def attempt(draw):
        (result,) = release._publish_once(None, paid, draw, ldp.HeavyNodes.load, window)
        return list(result.value)

    def slow(*_):
        assert attempt(lambda *_: asked.release(["/quick"] * 9000)) == ["/quick"]
        return asked.release(["/slow"] * 9000)

    assert attempt(slow) == ["/quick"]


def test_no_metric_is_reported(run):
    p = beam.Pipeline("FnApiRunner")
    results = run(p | beam.Create(ROWS), query())
    metrics = p.run().metrics().query()
    assert len(only(results)) == len(HEAVY)
    assert not any(metrics.values())


@pytest.mark.parametrize("how", ["flatten", "fixed", "sliding"])
def test_copies_made_by_earlier_sliding_windows_are_refused(how, run):
    rows = beam.Pipeline("FnApiRunner") | beam.Create(ROWS)
    sliding = rows | "Slide" >> beam.WindowInto(SlidingWindows(30, 10))
    last = beam.WindowInto(SlidingWindows(30, 10) if how == "sliding" else FixedWindows(30))
    source = (rows | last, sliding) | beam.Flatten() if how == "flatten" else sliding | last
    with pytest.raises(ldp.InputError, match="have copied"):
        run(source | beam.Map(dict), query())


def test_a_record_between_two_windows_is_in_neither(run):
    with pipeline() as p:
        rows = p | beam.Create(EVENTS) | beam.MapTuple(stamped)
        results = run(rows | beam.WindowInto(SlidingWindows(3, 10)), query(), seed=1)
    assert by_start(results) == {0: {"/a/x": 5000}}
