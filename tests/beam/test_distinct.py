"""De-duplication of a batch: exact on whole ids, in shards that follow the size of the input."""

import pickle
from dataclasses import replace

import apache_beam as beam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_ldp as ldp
from beam_ldp.beam.counting import shard_plan
from beam_ldp.beam.io.input_files import input_files
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import duplicates, report_files, stored_records, wire
from beam_ldp.counting.duplicates import DistinctTally, shards
from tests.support.in_process import pipeline
from tests.support.specs import make

SPEC = make("de", 20, 4)
HOUR = 3600
SHIPPED = 16 + SPEC.payload_dtype.itemsize
# These tie in their leading bits, in either half, and in all but their trailing zeros.
HALVES = [bytes(8), bytes(7) + b"\1", b"\1" + bytes(7), b"\x80" * 8, b"\xff" * 8]
IDS = st.builds(bytes.__add__, st.sampled_from(HALVES), st.sampled_from(HALVES))


def sent(values, ids=None, times=None, spec=SPEC):
    reports = replace(spec.randomise(np.array(values, int), seed=1), times=times)
    records = wire.encode_records(spec, reports, Entropy())
    if ids is not None:
        records["id"] = np.frombuffer(b"".join(ids), "V16")
    return wire.decode_records(spec, records).reports


def write(path, *blocks):
    with open(path, "wb") as file:
        writer = report_files.ReportWriter(file, SPEC, Entropy())
        for block in blocks:
            writer.write(block)
    return path


@pytest.fixture
def small_shards(monkeypatch):
    """A shard holds a little over 1,000 reports, and a block about 100."""
    monkeypatch.setattr(shard_plan, "SHARD_BYTES", 1100 * SHIPPED)
    monkeypatch.setattr(report_files, "_BATCH_BYTES", 3500)
    monkeypatch.setattr(stored_records, "_BATCH_BYTES", 1)


@pytest.mark.parametrize("at_once", [1, 2**27])
@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.tuples(IDS, st.integers(0, 3)), min_size=1), max_size=6))
def test_the_first_report_of_each_whole_id_counts(at_once, blocks):
    firsts = dict(reversed([pair for block in blocks for pair in block]))
    parts = [sent([value for _, value in it], [name for name, _ in it]) for it in blocks]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duplicates, "_BYTES_AT_ONCE", at_once)
        tally = DistinctTally(SPEC).finish(parts)
    assert tally.dense_cells().tolist() == [list(firsts.values()).count(it) for it in range(4)]
    assert tally.duplicate == sum(map(len, blocks)) - len(firsts)


@settings(derandomize=True, deadline=None)
@given(st.lists(IDS, min_size=1))
def test_stored_ids_are_in_the_order_of_their_bytes(ids):
    distinct = DistinctTally(SPEC)
    distinct.add(sent([0] * len(ids), ids))
    assert distinct.seen_bytes() == [b"".join(sorted(set(ids)))]


def test_many_ids_that_share_a_half_stay_apart():
    ids = [bytes(8) + number.to_bytes(8, "little") for number in range(100_000)] * 2
    tally = DistinctTally(SPEC).finish([sent([0] * len(ids), ids)])
    assert (tally.n, tally.duplicate) == (100_000, 100_000)


def test_a_block_of_another_spec_is_not_joined_to_ours():
    with pytest.raises(ldp.InputError, match="was made under spec"):
        DistinctTally(SPEC).finish([sent([0]), sent([0], spec=make("de", 19, 4))])


def test_a_streams_shard_is_the_first_byte_modulo_16_and_holds_only_ids_and_payloads():
    pieces = dict(shards(SPEC, sent([0] * 50_000, times=np.zeros(50_000, int))))
    for shard, piece in pieces.items():
        assert {it[0] % 16 for it in piece.records["id"].tolist()} == {shard}
    assert len(pickle.dumps(pieces)) < 50_000 * (SHIPPED + 1)


@pytest.mark.usefixtures("small_shards")
def test_shards_follow_the_size_of_each_key(tmp_path):
    files = {
        count: write(tmp_path / f"{count}.avro", sent([0] * count)) for count in (5, 3000, 8000)
    }
    plan = shard_plan.plan_shards(SPEC, input_files(SPEC, files), None)
    assert [len(plan.shards(key)) for key in (5, 3000, 8000, "unknown")] == [1, 3, 8, 16]
    assert plan.lanes == 8


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        (np.zeros(8000, int), 8),
        (np.arange(8000) // 4000, 4),
        (np.arange(8000) // 80, 1),
        (np.arange(8000) % 100, 1),
    ],
)
def test_shards_follow_the_busiest_epoch(hours, expected, tmp_path):
    path = write(tmp_path / "day.avro", sent([0] * 8000, times=hours * HOUR))
    plan = shard_plan.plan_shards(SPEC, input_files(SPEC, path), ldp.Windows("1h"))
    assert len(plan.shards(None)) == expected


@pytest.mark.usefixtures("small_shards")
@pytest.mark.parametrize("windows", [None, ldp.Windows("1h")])
def test_copies_meet_across_files_shards_and_lanes(windows, tmp_path, collect):
    reports = sent(np.arange(3000) % 4, times=np.arange(3000) % 2 * HOUR)
    files = {
        "big": [write(tmp_path / "a.avro", reports), write(tmp_path / "b.avro", reports[:999:-1])],
        "small": write(tmp_path / "c.avro", reports[:8], reports[:4]),
    }
    with pipeline() as p:
        read = p | ldp.ReadReports(files, SPEC, split_bytes=2**14)
        results = read | ldp.EstimateFrequencies(
            SPEC, per_key=True, windows=windows, deduplicate=True
        )
        found = collect(results | beam.MapTuple(lambda key, result: (key, result.tally)))
    assert sum(label.endswith("/Group 4") for label in p.applied_labels) == 1
    for key, each, repeats in ("big", 750, 2000), ("small", 2, 4):
        total = sum(tally for (own, tally), _ in found() if own == key)
        assert (total.dense_cells().tolist(), total.duplicate) == ([each] * 4, repeats)
