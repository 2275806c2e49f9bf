"""What a Beam user expects of any transform: hints, coders, names, counters and rows."""

import json
import logging
import pickle
import shutil
import warnings
from collections import Counter
from dataclasses import replace

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.transforms.window import SlidingWindows, TimestampedValue
from apache_beam.typehints import TypeCheckError
from pyarrow import parquet

import beam_ldp as ldp
from tests.support.files import ROOT
from tests.support.in_process import only, pipeline

SPEC = ldp.DirectEncoding(epsilon=2, domain=["a", "b"])
HOUR = 1_700_002_800
MESSAGES = [ldp.Client(SPEC).report("a", at=HOUR + 3600 * (n % 2)) for n in range(6)]


def unrun():
    return beam.Pipeline("FnApiRunner", argv=[])


@pytest.mark.parametrize(
    ("steps", "mend"),
    [
        (lambda: [ldp.EstimateFrequencies(SPEC)], "decode messages"),
        (lambda: [ldp.DecodeReports(SPEC, per_key=True)], r"takes \(key, value\) pairs"),
        (lambda: [ldp.DecodeReports(SPEC), ldp.DecodeReports(SPEC)], "takes messages"),
        (lambda: [ldp.DecodeReports(SPEC), ldp.Randomise(SPEC)], "takes raw values"),
        (lambda: [ldp.DecodeReports(SPEC), ldp.ToRows()], "such as EstimateFrequencies"),
        (lambda: [ldp.DecodeReports(SPEC), ldp.WriteEstimates("out")], "other results"),
        (lambda: [beam.WithKeys("NZ"), ldp.DecodeReports(SPEC)], "pass per_key=True"),
    ],
)
def test_wrong_wiring_fails_when_the_pipeline_is_built(steps, mend):
    *right, wrong = steps()
    collection = unrun() | beam.Create(MESSAGES)
    for step in right:
        collection |= step
    with pytest.raises(ldp.InputError, match=mend) as caught:
        _ = collection | wrong
    assert isinstance(caught.value, TypeCheckError)


def test_results_suit_a_users_annotations_and_travel_without_their_spec():
    def right(pair: tuple[str, ldp.Estimates]) -> int:
        return pair[1].n

    def wrong(pair: tuple[str, ldp.Reports]) -> int:
        return len(pair[1])

    spec = ldp.DirectEncoding(epsilon=2, domain=[f"value {n}" for n in range(5000)])
    tally = spec.aggregate(spec.randomise(["value 7"] * 3))
    tallies = unrun() | beam.Create([("NZ", 1)]) | beam.MapTuple(lambda key, _: (key, tally))
    results = tallies | ldp.EstimateFrequencies(spec, per_key=True)
    _ = results | beam.Map(right)
    with pytest.raises(TypeCheckError):
        _ = results | beam.Map(wrong)

    sums = tallies | beam.CombinePerKey(ldp.TallyFn(spec))
    coder = pickle.loads(pickle.dumps(beam.coders.registry.get_coder(sums.element_type)))
    assert len(coder.encode(("NZ", tally))) < 300 < 50_000 < len(pickle.dumps(tally))
    assert coder.decode(coder.encode(("NZ", tally))) == ("NZ", tally)
    foreign = SPEC.aggregate(MESSAGES)
    assert coder.decode(coder.encode(("NZ", foreign))) == ("NZ", foreign)
    coder = beam.coders.registry.get_coder(results.element_type)
    encoded = coder.encode(("NZ", tally.estimate()))
    assert b"value 7" not in encoded
    assert coder.decode(encoded)[1].to_pandas().equals(tally.estimate().to_pandas())


def test_step_names_depend_only_on_their_own_pipeline():
    def names():
        values = unrun() | beam.Create(["a"])
        for _ in range(2):
            _ = values | ldp.Randomise(SPEC)
            _ = values | (ldp.Randomise(SPEC) | ldp.EstimateFrequencies(SPEC))
        _ = values | "Mine" >> ldp.Randomise(SPEC)
        steps = values.pipeline.to_runner_api().components.transforms.values()
        return sorted(step.unique_name for step in steps)

    first = names()
    assert first == names() == sorted(set(first))
    assert {"Randomise", "Randomise 2/Draw", "Mine", "Randomise|EstimateFrequencies 2"} < set(first)


@pytest.mark.parametrize(
    "between",
    [
        lambda: beam.Distinct() | ldp.DecodeReports(SPEC),
        lambda: beam.BatchElements() | beam.FlatMap(iter) | ldp.DecodeReports(SPEC),
        lambda: (
            ldp.DecodeReports(SPEC)
            | beam.WithKeys(0)
            | beam.GroupByKey()
            | beam.FlatMap(lambda group: group[1])
        ),
    ],
)
def test_a_grouping_does_not_make_reports_late(between, collect):
    with pipeline() as p:
        reports = p | beam.Create(MESSAGES) | between()
        results = collect(reports | ldp.EstimateFrequencies(SPEC, windows=ldp.Windows("1h")))
    found = sorted((window.start, it.n, it.late) for it, window in results())
    assert found == [(HOUR, 3, 0), (HOUR + 3600, 3, 0)]


@pytest.mark.parametrize("windows", [None, ldp.Windows("2h", every="1h")])
def test_counters_none_and_numpy_keys_without_a_warning(windows, collect, caplog):
    p, arrivals = unrun(), [(m, HOUR + 3600) for m in [*MESSAGES, MESSAGES[1], None]]
    with warnings.catch_warnings(record=True) as warned:
        keyed = (
            p
            | beam.Create(arrivals)
            | beam.MapTuple(lambda m, t: TimestampedValue((np.int64(7), m), t))
        )
        reports, rejected = keyed | ldp.DecodeReports(SPEC, per_key=True, dead_letters=True)
        estimate = ldp.EstimateFrequencies(SPEC, per_key=True, windows=windows, deduplicate=True)
        results, rejections = collect(reports | estimate), collect(rejected)
        counters = p.run().metrics().query()["counters"]
    totals = Counter()
    for counter in counters:
        if counter.key.metric.namespace == "beam_ldp":
            totals[counter.key.metric.name] += counter.committed
    late = 3 if windows else 0
    assert totals == Counter(accepted=6 - late, rejected=1, duplicate=1, late=late)
    assert {key for (key, _), _ in results()} == {7}
    assert only(rejections) == ldp.Rejection("message with key 7", None, None, "wrong length")
    assert not [it.message for it in caplog.records if it.levelno >= logging.WARNING]
    assert not warned


def test_steps_that_keep_state_give_no_warning(tmp_path, caplog):
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.testing.test_stream import TestStream

    spec = replace(ldp.load_spec(ROOT / "tests/golden/v1/evolving-spec.json"), start=HOUR)
    p = beam.Pipeline("BundleBasedDirectRunner", PipelineOptions(["--streaming"]))
    stream = p | TestStream().add_elements(MESSAGES)
    _ = stream | ldp.DecodeReports(spec) | ldp.TrackStatistic(spec, tmp_path)
    estimate = ldp.EstimateFrequencies(SPEC, windows=ldp.Windows("1h"), deduplicate=True)
    _ = stream | ldp.DecodeReports(SPEC) | estimate
    assert not [it.message for it in caplog.records if it.levelno >= logging.WARNING]


def test_rows_a_specs_path_and_candidates_from_the_pipeline(tmp_path):
    ldp.CountMin(epsilon=8, rows=2, columns=64).save(path := tmp_path / "spec.json")
    with pipeline() as p:
        users = p | "Users" >> beam.Create([beam.Row(key="NZ", value="b", age=n) for n in range(9)])
        candidates = p | "Candidates" >> beam.Create(["b", "a", "b"])
        _ = (
            users
            | ldp.Randomise(path, per_key=True, seed=1)
            | ldp.EstimateFrequencies(str(path), per_key=True, candidates=candidates)
            | ldp.ToRows()
            | beam.io.WriteToParquet(str(tmp_path / "rows"), shard_name_template="")
        )
    first, second = parquet.read_table(tmp_path / "rows").to_pylist()
    assert (first["value"], second["value"]) == ("b", "a")
    assert first["low"] < first["estimate"] < first["high"]
    facts = ["NZ", None, None, 9, 8, ldp.load_spec(path).fingerprint, True]
    assert list(first.values())[-7:] == facts


def test_central_data_takes_rows_gives_rows_and_has_no_counter(tmp_path, collect):
    query = ldp.HierarchyQuery(hierarchy="path:2", threshold=500, epsilon=1, delta=1e-6)
    p = unrun()
    heavy = ldp.HierarchicalHeavyHitters(query, tmp_path / "journal", seed=1)
    rows = collect(p | beam.Create([beam.Row(value="/a", count=10**5)]) | heavy | ldp.ToRows())
    counters = p.run().metrics().query()["counters"]
    assert not [it for it in counters if it.key.metric.namespace == "beam_ldp"]
    assert ("/a", 1, True) in [(row.value, row.level, row.simulated) for row, _ in rows()]


@pytest.mark.parametrize(
    "spec",
    [
        lambda: ldp.Mean(epsilon=1, low=0, high=9),
        lambda: ldp.CrossTab(epsilon=1, domains={"os": ["a", "b"], "class": ["c", "d"]}),
        lambda: ldp.load_spec(ROOT / "tests/golden/v1/collection.json"),
    ],
)
def test_other_results_become_rows(spec, collect):
    spec = spec()
    with pipeline() as p:
        results = p | beam.Create([b""]) | ldp.DecodeReports(spec) | ldp.EstimateFrequencies(spec)
        whole, rows = collect(results), collect(results | ldp.ToRows())
    assert len(rows()) == len(only(whole).to_pandas()) > 0


def test_sliding_windows_count_a_report_once_whatever_their_period(tmp_path):
    timeless = ldp.Client(SPEC).report("a")
    with pipeline() as p:
        _ = (
            p
            | beam.Create([beam.Row(message=message) for message in [*MESSAGES, timeless]])
            | ldp.DecodeReports(SPEC)
            | beam.WindowInto(SlidingWindows(5 * 3600, 2 * 3600))
            | ldp.EstimateFrequencies(SPEC)
            | ldp.WriteEstimates(tmp_path)
        )
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["reports"], sum(it["reports"] for it in summary["groups"])) == (7, 16)


def test_the_yaml_example(tmp_path, monkeypatch):
    from apache_beam.yaml import main

    monkeypatch.chdir(shutil.copytree(ROOT / "runners/yaml", tmp_path / "job"))
    SPEC.save("spec.json")
    with pipeline() as p:
        _ = p | beam.Create(MESSAGES) | ldp.DecodeReports(SPEC) | ldp.WriteReports("reports", SPEC)
    main.run(["--yaml_pipeline_file=daily.yaml"])
    rows = parquet.read_table("daily-00000-of-00001").to_pylist()
    assert sorted((row["window_start"][:10], row["reports"]) for row in rows) == (
        [("2023-11-14", 3)] * 3 + [("2023-11-15", 3)] * 3
    )
