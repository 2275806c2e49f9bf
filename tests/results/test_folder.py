"""The Result role and the writer, on a result that is not a count."""

import csv
import io
import json
from datetime import UTC, datetime

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from beam_ldp_pipelines.report.page import render
from matplotlib.figure import Figure

from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Result, Section
from beam_ldp.results.table_files import write_avro_table, write_csv, write_csv_table


class MeanDelay(Result):
    title = "Mean delay"
    unit = "minutes"
    byline = "Measured at the gate."
    simulated = False
    caveats = ("Delays were clipped.",)
    privacy_statement = "Each report is private."

    def __init__(self, minutes):
        self.minutes = minutes
        self.value, self.estimate = np.array(["mean"]), np.array([minutes])
        self.std_error = np.array([0.125])
        self.low, self.high = self.estimate - 0.25, self.estimate + 0.25

    def format_number(self, number):
        return f"{number:.2f}"

    def facts(self):
        return [f"in {self.unit}"]

    def summary(self):
        return {"unit": self.unit, "mean": self.minutes, "privacy": self.privacy_statement}

    def files(self):
        return {"note.txt": str(self.minutes).encode()}


def write(folder, sections, **options):
    return write_folder(lambda name: (folder / name).open("wb"), sections, **options)


def test_a_mean_is_printed_and_tabulated():
    assert repr(MeanDelay(6.5)).splitlines() == [
        "value  estimate  std_error   low  high",
        "mean       6.50       0.12  6.25  6.75",
        "(1 of 1 values, in minutes)",
        "Delays were clipped.",
    ]
    assert MeanDelay(6.5).to_pandas()["high"].tolist() == [6.75]


def test_a_mean_is_drawn_in_its_own_unit():
    axes = Figure().subplots()
    MeanDelay(6.5).plot(ax=axes)
    assert axes.get_xlabel() == "minutes"
    assert axes.patches[0].get_width() == 6.5
    assert any(
        not tick.is_integer()
        for tick in MeanDelay(0.5).plot(ax=Figure().subplots()).axes[0].get_xticks()
    )


def test_a_mean_gets_the_usual_page(tmp_path):
    write(tmp_path, [Section(MeanDelay(6.5))], page=render)
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Mean delay", "minutes", "6.75", "Delays were clipped."))


def test_a_mean_is_written_with_its_own_files_and_a_page(tmp_path):
    sections = [Section(MeanDelay(6.5), truth=np.array([6.4]))]
    write(tmp_path, sections, summary={"rmse": 0.1}, page=lambda it, facts: facts["unit"])
    assert (tmp_path / "estimates.csv").read_text().splitlines() == [
        "value,estimate,std_error,low,high,truth",
        "mean,6.5,0.125,6.25,6.75,6.4",
    ]
    with (tmp_path / "estimates.avro").open("rb") as file:
        assert [row["truth"] for row in fastavro.reader(file)] == [6.4]
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary == sections[0].result.summary() | {"rmse": 0.1}
    assert (tmp_path / "note.txt").read_text() == "6.5"
    assert (tmp_path / "report.html").read_text() == "minutes"


def test_each_group_keeps_what_it_does_not_share(tmp_path):
    day = datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 2, tzinfo=UTC)
    summary = write(tmp_path, [Section(MeanDelay(1.5), "a", day), Section(MeanDelay(2), "b", day)])
    assert summary["unit"] == "minutes"
    assert [(it["key"], it["mean"]) for it in summary["groups"]] == [("a", 1.5), ("b", 2)]
    assert (tmp_path / "group-2-note.txt").read_text() == "2"
    last = (tmp_path / "estimates.csv").read_text().splitlines()[-1]
    assert last == "mean,2.0,0.125,1.75,2.25,b,2024-01-01T00:00:00Z,2024-01-02T00:00:00Z"


@pytest.fixture(scope="module", params=["distinct", "in runs"])
def awkward(request):
    random, size = np.random.default_rng(1), 4000
    numbers = random.normal(size=size) * 10.0 ** random.integers(-9, 20, size)
    numbers[:9] = 0, -0.0, 1, 1e-4, 1e10, 1e16, np.nan, np.inf, -np.inf
    texts = ["", " a", 'say "b"', "c,d", "e\nf", "g\r", "日本" * 40, "-1.5", "\0", None]
    table = pa.table(
        {
            "number": numbers,
            "text": texts * (size // len(texts)),
            "count": random.integers(-(2**62), 2**62, size) >> random.integers(0, 62, size),
        }
    )
    if request.param == "in runs":
        table = table.take(np.arange(size) // 7)
    return table.add_column(1, "neighbour", [np.arange(size) // 30 / 4])


def test_csv_by_columns_equals_that_of_the_csv_module(awkward):
    expected, found = io.StringIO(newline=""), io.BytesIO()
    rows = [row.values() for row in awkward.to_pylist()]
    csv.writer(expected).writerows([awkward.column_names, *rows])
    write_csv_table(found, awkward)
    assert found.getvalue().decode().split("\r\n") == expected.getvalue().split("\r\n")


def test_avro_by_columns_equals_that_of_fastavro(awkward):
    table = awkward.append_column("flag", [np.arange(len(awkward)) % 3 == 0])
    kinds = {"number": "double", "neighbour": "double", "text": ["null", "string"]}
    kinds |= {"count": "long", "flag": "boolean"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema = {"type": "record", "name": "Row", "fields": fields}
    expected, found = io.BytesIO(), io.BytesIO()
    fastavro.writer(expected, schema, table.to_pylist(), sync_marker=b"beam-ldp results")
    write_avro_table(found, table, schema)
    assert found.getvalue() == expected.getvalue()


@pytest.mark.parametrize("text", ["=1", "+1", "-1+1", "-1\n", "@a", "\ta", " =1", "\u2003\v=1"])
def test_a_formula_stays_text(text):
    file = io.BytesIO()
    write_csv(file, ["file", "row"], [(text, None), ("caf\udce9", 2)])
    rows = list(csv.reader(io.StringIO(file.getvalue().decode(), newline="")))
    assert rows == [["file", "row"], [f"'{text}", ""], ["caf\\udce9", "2"]]
