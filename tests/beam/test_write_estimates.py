"""WriteEstimates writes every kind of result."""

import apache_beam as beam
import fastavro
import numpy as np
import pytest
from apache_beam.transforms.window import FixedWindows, GlobalWindows, TimestampedValue

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire
from beam_ldp.evolving.simulation import closed_loop, final_readings
from tests.support.files import read_rows, read_summary
from tests.support.in_process import pipeline
from tests.support.specs import make

QUERY = ldp.HierarchyQuery(hierarchy="path", threshold=500, epsilon=5, delta=1e-6)
PATHS = [{"value": "/a/b", "count": 900}, {"value": "/c", "count": 3}]
TIMED = make("de", 20, ["a", "b"], time_resolution=10)


def write(folder, elements, *transforms, **options):
    """Gives the rows, after checking that the CSV and Avro files agree."""
    with pipeline() as p:
        results = p | beam.Create(elements)
        for transform in transforms:
            results |= transform
        _ = results | ldp.WriteEstimates(folder, **options)
    with (folder / "estimates.avro").open("rb") as file:
        records = list(fastavro.reader(file))
    assert read_rows(folder / "estimates.csv") == [
        {name: "" if cell is None else str(cell) for name, cell in record.items()}
        for record in records
    ]
    return records


def test_heavy_nodes_are_written_again_but_never_replaced(tmp_path):
    out = tmp_path / "out"
    (row,) = write(out, PATHS, ldp.HierarchicalHeavyHitters(QUERY, tmp_path / "journal", seed=1))
    assert (row["value"], row["level"]) == ("/a/b", 2)
    nodes = ldp.HeavyNodes.load(out / "release.json")
    assert nodes.estimate.tolist() == [row["estimate"]]
    assert read_summary(out)["privacy"] == nodes.privacy_statement
    assert write(out, [nodes]) == [row]
    with pytest.raises(Exception, match="already holds a release"):
        write(out, [QUERY.release(["/x"] * 900, seed=2)])
    assert ldp.HeavyNodes.load(out / "release.json").value.tolist() == ["/a/b"]


def test_heavy_nodes_of_each_window(tmp_path):
    rows = write(
        tmp_path / "out",
        [0, 60],
        "Stamp" >> beam.FlatMap(lambda at: [TimestampedValue(row, at) for row in PATHS]),
        beam.WindowInto(FixedWindows(60)),
        ldp.HierarchicalHeavyHitters(QUERY, tmp_path / "journal", seed=1),
    )
    starts = ["1970-01-01T00:00:00Z", "1970-01-01T00:01:00Z"]
    assert [row["window_start"] for row in rows] == starts
    assert [group["window_start"] for group in read_summary(tmp_path / "out")["groups"]] == starts
    second = ldp.HeavyNodes.load(tmp_path / "out/group-2-release.json")
    assert second.estimate.tolist() == [rows[1]["estimate"]]
    with pytest.raises(Exception, match="never replaced"):
        write(tmp_path / "out", [second])


def test_the_estimates_of_summed_rounds(tmp_path):
    spec = ldp.FederatedSpec(epsilon=5, delta=1e-6, width=200, max_clients=2000)
    rows = write(
        tmp_path / "out",
        [{"value": ["maps", "news"], "count": [300, 900]}],
        beam.Map(TimestampedValue, 0),
        "Rounds" >> beam.WindowInto(FixedWindows(60)),
        ldp.SumRounds(spec, tmp_path / "journal", seed=1),
        beam.WindowInto(GlobalWindows()),
        beam.combiners.ToList(),
        beam.Map(spec.estimate, candidates=["maps", "news", "mail"]),
    )
    assert [row["value"] for row in rows] == ["news", "maps", "mail"]
    summary = read_summary(tmp_path / "out")
    assert (summary["reports"], summary["rounds"], summary["simulated"]) == (1200, 1, True)


def test_a_blend_with_a_page(tmp_path):
    clicks = [("maps", "a.example")] * 300 + [("news", "b.example")] * 100
    head_list = ldp.HeadListQuery(epsilon=4, delta=1e-6, head=2).release(clicks, seed=1)
    rows = write(
        tmp_path,
        [head_list.randomise(clicks * 5, seed=2)],
        ldp.Blend(head_list),
        page=lambda sections, summary: f"{sections[0].result.title}: {summary['reports']}",
    )
    assert [(row["query"], row["item"]) for row in rows[:2]] == [clicks[0], clicks[-1]]
    assert rows[-1]["item"] is None
    assert ldp.load_spec(tmp_path / "head-list.json") == head_list
    assert ldp.Tally.load(head_list, tmp_path / "tally.avro").n == 2000
    assert (tmp_path / "report.html").read_text() == "Top queries and their items: 2000"


def test_a_tracked_statistic(tmp_path):
    spec = ldp.EvolvingSpec(epsilon=3, epochs=3, method="split", start=60, epoch_seconds=60)
    shares = spec.shares_of(np.array([[0, 1], [1, 0], [1, 0]] * 50))
    reports, bulletins = zip(*closed_loop(spec, lambda _: shares, Entropy(1)), strict=True)
    records = [wire.encode_records(spec, block, Entropy(at)) for at, block in enumerate(reports)]
    messages = [message for block in records for message in wire.as_messages(spec, block)]
    track = ldp.TrackStatistic(spec, tmp_path / "bulletins")
    rows = write(tmp_path / "out", messages, ldp.DecodeReports(spec), track)
    assert [(row["value"], row["estimate"], row["window_start"]) for row in rows] == [
        ("1", reading.estimate[1], f"1970-01-01T00:0{reading.epoch}:00Z")
        for reading in final_readings(bulletins)
    ]
    assert len(rows) == 3
    assert read_summary(tmp_path / "out")["reports"] == sum(map(len, reports))
    assert write(tmp_path / "early", [spec.first_bulletin().with_spec(spec)]) == []


@pytest.mark.parametrize(("size", "every"), [(30, 10), (10, 10), (30, 20)])
def test_a_report_counts_once_however_many_windows_hold_it(size, every, tmp_path):
    times = [1, 9, 25, 29, 200, -1, None]
    write(
        tmp_path,
        [("ab"[place % 2], ldp.Client(TIMED).report("a", at=at)) for place, at in enumerate(times)],
        ldp.DecodeReports(TIMED, per_key=True),
        ldp.EstimateFrequencies(TIMED, windows=ldp.Windows(size, every=every), per_key=True),
    )
    summary = read_summary(tmp_path)
    assert (summary["reports"], summary["rejected"]) == (6, 1)


def test_results_that_make_no_one_table_are_refused(tmp_path):
    nodes, counts = QUERY.release(["/x"], seed=1), ldp.Tally.empty(TIMED).estimate()
    for results, message in (
        ([nodes, nodes], "a key of its own"),
        ([nodes, counts], "several kinds"),
        ([ldp.Bulletin("0" * 16)], "straight from TrackStatistic"),
    ):
        with pytest.raises(Exception, match=message):
            write(tmp_path / "out", results)
    assert not list(tmp_path.iterdir())
