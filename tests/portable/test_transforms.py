"""Every public transform gives on the cluster what it gives in process, though bundles replay."""

import hashlib
import pickle
import uuid
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.window import FixedWindows

import beam_ldp as ldp
from beam_ldp.beam.io.file_systems import create
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire
from beam_ldp.evolving.simulation import closed_loop
from runners.portable.faults import REPLAY
from tests.support.files import read_rows, read_summary
from tests.support.hierarchies import EVENTS, query, stamped
from tests.support.in_process import pipeline
from tests.support.specs import make, wrap

pytestmark = pytest.mark.portable

SPEC = make("oue", 3, ["a", "b", "c"], time_resolution=10)
CLICKS = "query,item,count\nmaps,osm.org,6000\nmaps,bing.com,2500\nnews,bbc.com,1500\n"


def keep(collection, folder):
    """Stores each distinct element once, however often its bundle runs."""

    def store(element):
        content = pickle.dumps(element)
        with create(folder, hashlib.sha256(content).hexdigest()) as file:
            file.write(content)

    _ = collection | uuid.uuid4().hex >> beam.Map(store)


def kept(folder):
    return [pickle.loads(path.read_bytes()) for path in Path(folder).iterdir()]


@pytest.fixture
def both(cluster):
    """Runs `build(pipeline, folder)` twice. The files that it wrote end in `there` and `here`."""

    def run(build, **inputs):
        for side in "here", "there":
            Path(side).mkdir()
            for name, text in inputs.items():
                Path(side, f"{name}.csv").write_text(text)
        cluster.upload(*(f"there/{name}.csv" for name in inputs))
        with cluster.pipeline(REPLAY) as p:
            build(p, f"{cluster.url}/there")
        with pipeline() as p:
            build(p, "here")
        cluster.download("there")
        assert cluster.events("replayed")

    return run


def assert_same(*names):
    for name in names:
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes(), name


def test_messages_are_counted_by_key_and_window_and_strings_are_found(both):
    device, strings = ldp.Client(SPEC), wrap("pem", 6)
    messages = [(key, device.report("a", at=at)) for key in "xy" for at in range(0, 60, 2)]
    messages += [*messages[:5], ("x", b"poison")]

    def build(p, folder):
        reports = p | "Messages" >> beam.Create(messages) | ldp.DecodeReports(SPEC, per_key=True)
        windows = ldp.Windows(20, every=10)
        estimate = ldp.EstimateFrequencies(SPEC, per_key=True, windows=windows, deduplicate=True)
        counts = reports | estimate
        _ = counts | "Counts" >> ldp.WriteEstimates(f"{folder}/counts")
        keep(counts | ldp.ToRows() | beam.Map(lambda row: repr(tuple(row))), f"{folder}/rows")
        keep(reports | beam.Values() | beam.CombineGlobally(ldp.TallyFn(SPEC)), f"{folder}/sum")
        words = p | "Words" >> ldp.ReadTable(f"{folder}/words.csv", count_column="count")
        found = words | ldp.Randomise(strings, seed=1) | ldp.FindHeavyHitters(strings, 2)
        _ = found | "Strings" >> ldp.WriteEstimates(f"{folder}/strings")

    both(build, words="value,count\nmaps,9000\nnews,6000\n")
    assert_same("counts/tally.avro", "counts/estimates.csv", "strings/estimates.csv")
    summary = read_summary("there/counts")
    assert [summary[name] for name in ("reports", "duplicate", "rejected")] == [60, 5, 1]
    assert set(kept("there/rows")) == set(kept("here/rows"))
    assert len(kept("there/rows")) == len(read_rows("there/counts/estimates.csv"))
    assert kept("there/sum") == kept("here/sum")
    assert "maps" in Path("there/strings/estimates.csv").read_text()


@pytest.mark.long
def test_a_replayed_write_keeps_one_report_for_each_user(cluster):
    folder = f"{cluster.url}/reports"
    with cluster.pipeline(REPLAY) as p:
        _ = p | beam.Create([["a"] * 1000]) | ldp.Randomise(SPEC) | ldp.WriteReports(folder, SPEC)
    assert all(Path(name).match("reports-*.avro") for name in cluster.names("reports/"))
    with cluster.pipeline(REPLAY) as p:
        reports = p | ldp.ReadReports(f"{folder}/*", SPEC)
        _ = reports | ldp.EstimateFrequencies(SPEC) | ldp.WriteEstimates(f"{cluster.url}/out")
    assert read_summary(cluster.download("out"))["reports"] == 1000


@pytest.mark.long
def test_a_statistic_is_tracked(both):
    spec = ldp.EvolvingSpec(epsilon=3, epochs=3, method="split", start=60, epoch_seconds=60)
    shares = spec.shares_of(np.array([[0, 1], [1, 0], [1, 0]] * 50))
    reports, _ = zip(*closed_loop(spec, lambda _: shares, Entropy(1)), strict=True)
    records = [wire.encode_records(spec, block, Entropy(at)) for at, block in enumerate(reports)]
    messages = [message for block in records for message in wire.as_messages(spec, block)]

    def build(p, folder):
        decoded = p | beam.Create(messages) | ldp.DecodeReports(spec)
        bulletins = decoded | ldp.TrackStatistic(spec, f"{folder}/bulletins")
        _ = bulletins | ldp.WriteEstimates(f"{folder}/out")

    both(build)
    assert_same("out/estimates.csv", *(f"bulletins/bulletin-0000{n}.json" for n in (2, 3, 4)))
    assert read_summary("there/out")["reports"] == len(messages)


@pytest.mark.long
def test_seeded_releases_equal_local_ones_and_are_charged_once(both):
    sketch = ldp.FederatedSpec(epsilon=1, delta=1e-6, width=16)
    head = ldp.HeadListQuery(head=2, epsilon=4, delta=1e-7)
    ledgers = []

    def build(p, folder):
        ledgers.append(ldp.Ledger(f"{folder}/books", 9))
        paying = {"ledger": ledgers[-1], "seed": 1}
        events = p | beam.Create(EVENTS) | beam.MapTuple(stamped)
        windowed = events | beam.WindowInto(FixedWindows(10))
        nodes = windowed | ldp.HierarchicalHeavyHitters(query(), f"{folder}/journal-1", **paying)
        _ = nodes | ldp.WriteEstimates(f"{folder}/nodes")
        sums = windowed | ldp.SumRounds(sketch, f"{folder}/journal-2", **paying)
        keep(sums | beam.Map(lambda noisy: (noisy.round, noisy.cells.tolist())), f"{folder}/sums")
        log = p | ldp.ReadTable(f"{folder}/log.csv", ["query", "item"], count_column="count")
        listing = ldp.PublishHeadList(head, f"{folder}/journal-3", **paying)
        _ = log | ldp.SplitUsers(0.5, 7) | listing

    both(build, log=CLICKS)
    assert_same("nodes/estimates.csv")
    assert "/a/x" in Path("there/nodes/estimates.csv").read_text()
    assert sorted(kept("there/sums")) == sorted(kept("here/sums"))
    assert len(kept("there/sums")) == 3
    there, here = (ldp.load_spec(f"{side}/journal-3/all.json") for side in ("there", "here"))
    assert there.fingerprint == here.fingerprint
    assert [ledger.spent[0] for ledger in ledgers] == [6, 6]


@pytest.mark.long
def test_clients_reports_are_blended(both):
    clicks = [("maps", "osm.org")] * 600 + [("news", "bbc.com")] * 400
    head_list = ldp.HeadListQuery(head=2, epsilon=4, delta=1e-7).release(clicks, seed=1)
    device = ldp.Client(head_list, strict=False)
    messages = [device.report(click) for click in clicks]

    def build(p, folder):
        reports = p | beam.Create(messages) | ldp.DecodeReports(head_list)
        _ = reports | ldp.Blend(head_list) | ldp.WriteEstimates(f"{folder}/out")

    both(build)
    assert_same("out/estimates.csv", "out/tally.avro")
    assert read_summary("there/out")["reports"] == 1000
