"""A mean and a distribution through the commands and the transforms."""

import json
from pathlib import Path

import apache_beam as beam
import pandas as pd
import pytest
from confluent_kafka import Producer

import beam_ldp as ldp
from tests.support.in_process import only, pipeline
from tests.support.streams import assert_stream_equals_batch

BOUNDS = "--set low=0 --set high=2000"
both_names = pytest.mark.parametrize("name", ["mean", "distribution"])


@both_names
def test_from_a_table_to_each_window_and_key(cli, name):
    cli(f"spec --mechanism {name} --epsilon 8 {BOUNDS} --set optional=true -o spec.json")
    for key, number in ("FR", 100), ("NZ", 700):
        rows = [f"2024-01-0{day},{cell},9000" for day in (1, 2) for cell in (day * number, "")]
        Path(key).mkdir()
        Path("table.csv").write_text("\n".join(["time,value,n", *rows]))
        cli(
            f"randomise spec.json table.csv --time-column time --count-column n --seed 1 -o {key}/r"
        )
    asked, row = ("--quantiles 0.25,0.5", "p25") if name == "distribution" else ("", "mean")
    assert row in cli(f"estimate spec.json FR/r NZ/r --per-key --window 1d {asked} -o out").out
    table = pd.read_csv("out/estimates.csv")
    found = table[table["value"] == row]
    assert found["estimate"].tolist() == pytest.approx([100, 700, 200, 1400], rel=0.1)
    groups = json.loads(Path("out/summary.json").read_text())["groups"]
    assert [group["share_with_value"] for group in groups] == pytest.approx([0.5] * 4, abs=0.03)
    assert f"<bdi>{row}</bdi>" in Path("out/report.html").read_text()
    assert ldp.Tally.load(ldp.load_spec("spec.json"), "out/tally.avro").n == 72_000
    if name == "distribution":
        cdf = pd.read_csv("out/cdf.csv")
        assert (list(cdf), len(cdf)) == (list(table), 4 * 63)


@pytest.mark.parametrize(
    "cells", [["1234.5", "-2"], ["1.234,5", "\u22122"], ["1,234.50", "-2"], ["1 234,5", "-2,0"]]
)
def test_numbers_are_read_as_people_write_them(cli, cells):
    Path("table.csv").write_text("\n".join(["id;value", *(f"a;{it}" for it in cells)]), "utf-8")
    out = cli(f"simulate table.csv --mechanism mean --epsilon 3 {BOUNDS} -o out").out
    assert pd.read_csv("out/estimates.csv")["truth"].tolist() == [617.25, 1234.5]
    assert "616.2" in out


@pytest.mark.parametrize(
    ("cell", "cause"), [("1,234", "thousands or a fraction"), ("NA", "optional"), ("9 s", "unit")]
)
def test_a_cell_that_is_no_number_is_named(cli, cell, cause):
    Path("table.csv").write_text(f"id;value\na;5\nb;{cell}\n")
    message = cli.refuses(f"simulate table.csv --mechanism mean --epsilon 3 {BOUNDS} -o out")
    assert "table.csv, row 3" in message
    assert cause in message
    assert cell not in message


@both_names
def test_a_plan_meets_its_target_and_its_spec_passes_an_audit(cli, name):
    planned = cli(f"plan --mechanism {name} {BOUNDS} --epsilon 1 --target-error 0.2 --json -o s")
    assert json.loads(planned.out)[0]["std_error"] == pytest.approx(0.2, rel=0.01)
    verdict = json.loads(cli("audit s --trials 20000 --seed 1 --json").out)
    assert 0.6 < verdict["lower_bound"] <= 1


def test_the_transforms_take_numbers(collect):
    spec = ldp.Distribution(epsilon=8, low=0, high=100)
    with pipeline() as running:
        reports = running | beam.Create([[20.5] * 3000, 70]) | ldp.Randomise(spec, seed=1)
        collected = collect(reports | ldp.EstimateFrequencies(spec, quantiles=[0.25]))
    result = only(collected)
    assert (result.n, result.value.tolist()) == (3001, ["p25"])
    assert result.low[0] <= 20.5 <= result.high[0] < 25


@both_names
def test_a_stream_gives_each_window_the_batchs_result(cli, name):
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics("reports", timeout=30).brokers.values()
    topic = f"kafka://{broker.host}:{broker.port}/reports"
    Path("table.csv").write_text("time,value,n\n2024-01-01,30,400\n2024-01-02,90,400\n")
    cli(f"spec --mechanism {name} --epsilon 3 {BOUNDS} -o spec.json")
    cli("randomise spec.json table.csv --time-column time --count-column n --seed 1 -o r")
    cli(f"replay spec.json r --to {topic}")
    asked = "--window 1d --quantiles 0.25" if name == "distribution" else "--window 1d"
    cli(f"stream spec.json {topic} --until-end {asked} -o stream")
    cli(f"estimate spec.json r {asked} -o batch")
    assert_stream_equals_batch("stream", "batch")
    assert len(list(Path("stream").glob("*/cdf.csv"))) == (2 if name == "distribution" else 0)
