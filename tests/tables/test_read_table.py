"""The Beam source, and how workers share a file."""

import os
from datetime import UTC, datetime
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import pytest
from apache_beam.io.filesystem import FileMetadata
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.transforms.window import FixedWindows
from pyarrow import parquet

import beam_ldp as ldp
from beam_ldp.tables.files import TableFile
from beam_ldp.tables.reader import read_file, split_file
from tests.support.in_process import pipeline
from tests.tables.saving import reading, rows_of, saved

VALUES = [f"value, number {number}" for number in range(500)]


class Bucket(LocalFileSystem):
    """Local files under another scheme."""

    @classmethod
    def scheme(cls):
        return "tablebucket"

    def exists(self, path):
        return os.path.isfile(path.removeprefix("tablebucket://"))

    def metadata(self, path):
        return FileMetadata(path, os.path.getsize(path.removeprefix("tablebucket://")))

    def _list(self, prefix):
        paths = Path(prefix.removeprefix("tablebucket://")).rglob("*")
        return (self.metadata(f"tablebucket://{path}") for path in paths if path.is_file())

    def open(self, path, *arguments, **options):
        return super().open(path.removeprefix("tablebucket://"), *arguments, **options)


def in_shares(path, size, *names, **options):
    how = reading(*names, **options)
    shares = list(split_file(TableFile(str(path)), how, size))
    batches = (rows for share in shares for rows in read_file(share, how))
    return len(shares), [value for rows in batches for value in rows.cells["value"].tolist()]


@pytest.mark.parametrize("size", [13, 100, 1001])
def test_shares_hold_each_row_once(size, tmp_path):
    shares, values = in_shares(saved(tmp_path, "csv", value=VALUES[:99], n=[1] * 99), size)
    assert (shares > 1, values) == (True, VALUES[:99])
    parquet.write_table(pa.table({"value": VALUES}), tmp_path / "p", row_group_size=30)
    shares, values = in_shares(tmp_path / "p", size)
    assert (shares > 1, values) == (True, VALUES)


def test_no_share_starts_inside_a_quote(tmp_path):
    values = [*VALUES[:50], "looks\n" + "like,1\n" * 200 + "rows", *VALUES[:50]]
    path = saved(tmp_path, "csv", value=values, n=[1] * 101)
    shares, found = in_shares(path, 200)
    assert (shares > 1, found) == (True, values)
    with pytest.raises(ldp.InputError, match="quote"):
        in_shares(path, 200, mode="private")
    assert in_shares(path, 200, mode="unattended")[1] == rows_of(path, mode="unattended")


def test_a_total_is_found_across_shares(tmp_path):
    path = saved(tmp_path, "csv", value=[*VALUES, "Total"], count=[1] * 500 + [500])
    with pytest.raises(ldp.InputError, match="row 502: this is the total"):
        in_shares(path, 2000, "value", "count")


@pytest.mark.parametrize("scheme", ["", "tablebucket://"])
def test_a_folder_becomes_batches(scheme, tmp_path, collect):
    for day, kind in ("2024-03-05", "csv"), ("__HIVE_DEFAULT_PARTITION__", "parquet"):
        (folder := tmp_path / "table" / f"day={day}").mkdir(parents=True)
        saved(folder, kind, Page=VALUES, n=[2] * 500)
    (tmp_path / "table/_SUCCESS").touch()
    with pipeline() as made:
        source = ldp.ReadTable(
            f"{scheme}{tmp_path}/table",
            {"item": "page"},
            count_column="n",
            time_column="day",
            split_bytes=4096,
        )
        batches = collect(made | source)
    assert len(batches()) > 2
    table = pa.Table.from_batches([batch for batch, _ in batches()])
    assert table.sort_by([("time", "ascending"), ("item", "ascending")]).to_pylist() == [
        {"item": value, "count": 2, "time": time}
        for time in (datetime(2024, 3, 5, tzinfo=UTC), None)
        for value in sorted(VALUES)
    ]


def test_a_wrong_column_is_refused_before_the_run(tmp_path):
    path = saved(tmp_path, "csv", value=VALUES)
    with pytest.raises(ldp.InputError, match="no column 'page'"), pipeline() as made:
        _ = made | ldp.ReadTable(path, "page")


@pytest.mark.parametrize("seed", [None, 1])
def test_randomise_takes_the_batches(seed, tmp_path, collect):
    times = ["1970-01-02", "1970-01-03", "1970-01-02"]
    path = saved(tmp_path, "csv", value=["a", "b", "c"], n=[30, 7, 0], at=times)
    spec = ldp.DirectEncoding(epsilon=20, domain=["a", "b", "c"])
    with pipeline() as made:
        rows = made | ldp.ReadTable(path, count_column="n", time_column="at")
        days = rows | ldp.Randomise(spec, seed=seed) | beam.WindowInto(FixedWindows(86400))
        found = collect(days | beam.Map(_day_and_counts, spec))
    # At this epsilon, any of the 37 reports lies with a chance below 1e-6.
    assert sorted(pair for pair, _ in found()) == [(1, [30, 0, 0]), (2, [0, 7, 0])]


def _day_and_counts(reports, spec, window=beam.DoFn.WindowParam):
    counts = spec.aggregate(reports).estimate().to_pandas()["estimate"]
    return int(window.start) // 86400, counts.round().tolist()[:3]


def test_a_command_reads_another_file_system(cli, tmp_path):
    path = saved(tmp_path, "csv", value=["a", "b"])
    cli(f"simulate tablebucket://{path} --epsilon 1 -o out")
    cli(f"spec --domain tablebucket://{path} --epsilon 1 -o spec.json")
    cli(f"randomise spec.json tablebucket://{path} -o reports.avro")
    assert ldp.load_spec("spec.json").domain.definition == ("a", "b")
