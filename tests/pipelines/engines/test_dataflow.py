"""What can be checked of Dataflow without it. Nothing here makes a client of Google's."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream as Stream
from apache_beam.transforms.window import TimestampedValue
from beam_ldp_pipelines.engines.grouping import Grouping
from beam_ldp_pipelines.engines.scratch import store_tally
from beam_ldp_pipelines.engines.streaming import beam_pipeline
from beam_ldp_pipelines.engines.streaming.job import StreamJob, Subscription
from beam_ldp_pipelines.jobs.local import estimate
from beam_ldp_pipelines.jobs.local import stream as stream_job
from beam_ldp_pipelines.jobs.local.output import publish_groups

import beam_ldp as ldp
from beam_ldp.analysis.question import Question
from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.counting.epochs import KeyEpoch
from runners.dataflow import launch
from tests.support.files import ROOT
from tests.support.in_process import pipeline, public_transforms
from tests.support.specs import make
from tests.support.streams import counts

SPEC = make("de", 20, ["a", "b"], time_resolution=10)
SUBSCRIPTION = "pubsub://projects/project/subscriptions/reports"

# Unpickles every function in each graph, as a worker would, and says where the code came from.
WORKER = """
import sys
import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

for path in sys.argv[1:]:
    graph = beam_runner_api_pb2.Pipeline.FromString(open(path, "rb").read())
    beam.Pipeline.from_runner_api(graph, FnApiRunner(), PipelineOptions([]))
print(*{module.__file__ for name, module in sys.modules.items() if "beam_ldp" in name}, sep="\\n")
"""


@pytest.fixture
def graphs(cli, monkeypatch):
    """Makes `stream` build its pipeline and keep it, where it would hand it to a runner."""
    SPEC.save("spec.json")
    kept = []

    @contextmanager
    def keeping(engine, streaming):
        kept.append(beam.Pipeline("PortableRunner", argv=["--streaming"]))
        yield kept[-1]

    monkeypatch.setattr(stream_job, "running", keeping)
    monkeypatch.setattr(stream_job.kafka, "partitions", lambda topic: [0, 1])
    monkeypatch.setattr(stream_job.kafka, "admin", lambda topic: None)
    monkeypatch.setattr(stream_job.kafka, "topic_id", lambda topic, client: 1)
    return kept


def run_commands_that_build_their_own_pipelines(cli, graphs, monkeypatch):
    """Each of their pipelines needs the result of the one before, so they are run as well."""
    run = beam.Pipeline.run

    def keep_and_run(graph, test_runner_api="AUTO"):
        graphs.append(graph)
        return run(graph, False)

    monkeypatch.setattr(beam.Pipeline, "run", keep_and_run)
    Path("log.csv").write_text("day,value,count\n2024-01-01,/a,200\n")
    log = "log.csv --count-column count --epsilon 4 --delta 1e-6 --seed 1"
    rounds = f"federate {log} --round-column day --candidates t.csv --width 8"
    commands = [
        f"hhh {log} --hierarchy path:1 --threshold 100 --shards 1 --window 1d --time-column day",
        f"blend {log} --query-column value --item-column day --head 1 --opt-in 0.5",
        rounds,
        f"{rounds} --secure",
        "evolve log.csv --user-column value --time-column day --column count --above 1 --window 1d "
        "--epsilon 4 --runner DirectRunner",
    ]
    for number, command in enumerate(commands):
        before = len(graphs)
        cli(f"{command} -o out-{number}")
        assert len(graphs) > before


def applied_in(graphs):
    steps, kinds = [graph.transforms_stack[0] for graph in graphs], set()
    for step in steps:
        steps += step.parts
        kinds.update(type(step.transform).__mro__)
    return kinds


def test_the_image_has_the_locked_version_of_beam():
    (locked,) = re.findall(r"^apache-beam==(\S+)", (ROOT / "constraints.txt").read_text(), re.M)
    assert f"\nARG BEAM={locked}\n" in (ROOT / "runners/dataflow/Dockerfile").read_text()


def test_a_worker_with_only_the_wheel_loads_every_pipeline(cli, graphs, tmp_path, monkeypatch):
    cli("spec --epsilon 3 --mechanism pem -o pem.json")
    for spec, source, options in (
        ("spec.json", SUBSCRIPTION, "--per-key --deduplicate --postprocess norm-sub"),
        ("pem.json", "kafka://127.0.0.1:1/reports", "--until-end --every 1h"),
    ):
        cli(f"stream {spec} {source} --window 2h --runner DataflowRunner -o out", options)
    Path("t.csv").write_text("value\na\n")
    cli("randomise spec.json t.csv -o day.avro")
    for grouping in (Grouping(), Grouping(ldp.Windows("1h"), per_key=True, deduplicate=True)):
        graphs.append(beam.Pipeline("FnApiRunner", argv=[]))
        job = estimate.BatchJob(SPEC, ["day.avro"], Question(), grouping)
        publish = partial(publish_groups, SPEC, job.question, grouping.windows)
        estimate.build(graphs[-1], job, Draft("out"), publish)
    graphs.append(beam.Pipeline("FnApiRunner", argv=[]))
    reports = graphs[-1] | ldp.ReadReports("day.avro", SPEC)
    _ = reports | ldp.WriteReports("copy", SPEC)
    results = reports | ldp.EstimateFrequencies(SPEC, windows=ldp.Windows("1h"))
    _ = results | ldp.WriteEstimates("o"), results | ldp.ToRows()
    pem = ldp.load_spec("pem.json")
    _ = graphs[-1] | beam.Create(["a"]) | ldp.Randomise(pem) | ldp.FindHeavyHitters(pem)
    evolving = ldp.EvolvingSpec(epsilon=1, epochs=9, users=99, start="2030-01-01")
    _ = reports | ldp.TrackStatistic(evolving, "bulletins")
    for method in "offline", "misra-gries":
        query = ldp.HierarchyQuery(
            hierarchy="ipv4", threshold=999, epsilon=1, delta=1e-6, method=method
        )
        _ = graphs[-1] | method >> beam.Create([1]) | ldp.HierarchicalHeavyHitters(query, method)
    run_commands_that_build_their_own_pipelines(cli, graphs, monkeypatch)
    assert public_transforms() - applied_in(graphs) == set()
    for number, graph in enumerate(graphs):
        Path(f"{number}.pb").write_bytes(graph.to_runner_api().SerializeToString())

    # The files that the Dockerfile copies must be enough to build the wheel.
    Path("source").mkdir()
    for line in (ROOT / "runners/dataflow/Dockerfile").read_text().splitlines():
        if line.startswith("COPY") and "/source" in line:
            for name in line.split()[1:-1]:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, f"source/{name}")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, "--no-build-isolation", "--target", "worker", "./source"], check=True)
    # -S keeps the checkout's own editable install off the path.
    path = os.pathsep.join([str(tmp_path / "worker"), sysconfig.get_path("purelib")])
    worker = [sys.executable, "-S", "-c", WORKER, *map(str, Path().glob("*.pb"))]
    loaded = subprocess.check_output(worker, env=os.environ | {"PYTHONPATH": path}, text=True)
    assert "streaming/beam_pipeline.py" in loaded
    assert all(line.startswith(str(tmp_path / "worker")) for line in loaded.splitlines())


def test_the_template_takes_every_parameter_of_its_metadata(cli, graphs, tmp_path):
    cli("spec --epsilon 3 --mechanism count-sketch -o sketch.json")
    Path("c.csv").write_text("value\na\n")
    values = {
        "spec": "sketch.json",
        "source": SUBSCRIPTION,
        "output": "out",
        "window": "2h",
        "every": "1h",
        "lateness": "5m",
        "per_key": "true",
        "deduplicate": "false",
        "candidates": "c.csv",
        "top": "",
        "postprocess": "non-negative",
    }
    metadata = json.loads((ROOT / "runners/dataflow/metadata.json").read_text())
    assert [parameter["name"] for parameter in metadata["parameters"]] == list(values)
    given = [f"--{name}={value}" for name, value in values.items()]
    words = launch.command([*given, "--project=project"], tmp_path)
    assert words[-2:] == ["--", "--project=project"]
    assert ("--per-key" in words, "--deduplicate" in words) == (True, False)
    cli(" ".join(words))
    assert len(graphs) == 1


def test_a_worker_that_cannot_see_the_output_folder_says_so(tmp_path):
    with pytest.raises(ldp.InputError, match="storage that all share"):
        store_tally(str(tmp_path / "elsewhere"), KeyEpoch(None, None), ldp.Tally.empty(SPEC))


def test_beam_knows_every_option_in_the_options_file():
    words = (ROOT / "runners/dataflow/options").read_text().split()
    given = PipelineOptions(words).get_all_options(retain_unknown_options=True)
    assert given.keys() == PipelineOptions([]).get_all_options().keys()


def test_pubsub_messages_become_one_folder_for_each_window(tmp_path):
    def published(second, data):
        return TimestampedValue(SimpleNamespace(data=data, attributes={"key": "fr"}), second)

    retried, other = (ldp.Client(SPEC).report("a", at=5) for _ in range(2))
    stream = (
        Stream()
        .add_elements([published(6.5, retried), published(7.25, b"poison")])
        .advance_watermark_to(12)
        .add_elements([published(14.9, retried), published(14.9, other)])
        .advance_watermark_to(15)
        .add_elements([published(15, other), published(21, ldp.Client(SPEC).report("b"))])
        .advance_watermark_to_infinity()
    )
    windows = ldp.Windows(20, every=10, lateness=5)
    job = StreamJob(SPEC, Subscription(""), windows, ldp.Tally.estimate, str(tmp_path), True, True)
    with pipeline("--streaming", runner="BundleBasedDirectRunner") as p:
        beam_pipeline.publish_windows(beam_pipeline.split_messages(p | stream, job), job)
    assert counts(tmp_path) == {
        "19691231T235950Z": {"reports": 2, "rejected": 1, "duplicate": 1},
        "19700101T000000Z": {"reports": 2, "rejected": 1, "duplicate": 1, "late": 1},
        "19700101T000010Z": {"reports": 1, "late": 1},
        "19700101T000020Z": {"reports": 1},
    }
