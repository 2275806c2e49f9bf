from datetime import UTC, datetime

import fastavro
import pyarrow.parquet as pq

import beam_ldp as ldp
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section

SPEC = ldp.DirectEncoding(epsilon=3, domain=["=a", "b"])
RESULT = SPEC.aggregate([ldp.Client(SPEC).report("b") for _ in range(20)]).estimate()
WINDOW = datetime(1000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def written(folder, sections, **options):
    write_folder(lambda name: (folder / name).open("wb"), sections, **options)
    return pq.ParquetFile(folder / "estimates.parquet").read()


def test_parquet_has_the_rows_of_avro_with_typed_times(tmp_path):
    table = written(tmp_path, [Section(RESULT, "FR"), Section(RESULT, "NZ", WINDOW)])
    with (tmp_path / "estimates.avro").open("rb") as file:
        rows = list(fastavro.reader(file))
    for row in rows:
        row["window_start"], row["window_end"] = WINDOW if row["key"] == "NZ" else (None, None)
    assert len(rows) == 2 * len(RESULT)
    assert table.to_pylist() == rows


def test_a_table_of_no_rows_keeps_its_types(tmp_path):
    table = written(tmp_path, [], kind=ldp.Estimates, label_names=["window_start"])
    assert str(table["window_start"].type) == "timestamp[us, tz=UTC]"
    assert str(table["estimate"].type) == "double"
