"""Tables as other programs export them."""

import bz2
import gzip
import lzma
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from beam_ldp import InputError
from beam_ldp.tables import files
from beam_ldp.tables.reading import MODES
from tests.support.files import read_rows, read_summary
from tests.tables.saving import FORMATS, rows_of, save_avro, saved

EVENING = datetime(2024, 3, 5, 22, tzinfo=UTC)
TIMES = {
    "Tue Mar 05 2024 22:00:00 GMT+0900": "2024-03-05T13:00",
    "Tue Mar 05 2024 22:00:00 GMT-0330 (Newfoundland Standard Time)": "2024-03-06T01:30",
    "2024-03-05 22:00 UTC+9": "2024-03-05T13:00",
    "2024-03-05 22:00:00.123 UTC": "2024-03-05T22:00",
    "2024-03-05T22:00:00.123456789+09:00": "2024-03-05T13:00",
    202403: "2024-03-01T00:00",
    20240305: "2024-03-05T00:00",
    2024030522: "2024-03-05T22:00",
    202403052215: "2024-03-05T22:15",
    20240305221500: "2024-03-05T22:15",
    1709676000000.0: "2024-03-05T22:00",
} | {1709676000 * 1000**finer: "2024-03-05T22:00" for finer in range(4)}


@pytest.fixture
def text(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("mode", MODES)
def test_zones_and_numbers_as_times(kind, mode, tmp_path):
    for written, meant in TIMES.items():
        path = saved(tmp_path, kind, time=[written])
        expected = datetime.fromisoformat(meant + "Z").timestamp()
        assert rows_of(path, "time", mode=mode) == [expected], written


def test_numbers_that_may_or_may_not_be_dates(text):
    path = text("time\n202403\n202499\n")
    assert rows_of(path, "time") == [202403, 202499]
    with pytest.raises(InputError, match="some of these numbers could be dates"):
        rows_of(path, "time", mode="private")
    with pytest.raises(InputError, match="could be years"):
        rows_of(text("time\n2023\n2024\n"), "time")
    assert rows_of(text("time\n2024030522\n"), "time", time_format="unix") == [2024030522]


@pytest.mark.parametrize(
    ("cell", "kind", "meant"),
    [
        (Decimal(200), pa.decimal128(28, 6), "200"),
        (Decimal(0), pa.decimal128(38, 9), "0"),
        (Decimal("9" * 37 + ".5"), pa.decimal256(76, 38), "9" * 37 + ".5"),
        (4.1, pa.float32(), "4.1"),
        (np.float16(4.1), pa.float16(), "4.1"),
        (200.0, pa.float64(), "200"),
        (float("nan"), pa.float64(), ""),
        (2**64 - 1, pa.uint64(), str(2**64 - 1)),
        (True, pa.bool_(), "true"),
        (None, pa.null(), ""),
        (date(2024, 3, 5), pa.date32(), "2024-03-05"),
        (time(22, 15), pa.time64("us"), "22:15:00"),
        (EVENING, pa.timestamp("ns", "UTC"), "2024-03-05 22:00:00+00:00"),
        (" a", pa.dictionary(pa.int32(), pa.string()), "a"),
        ("a", pa.large_string(), "a"),
        (b"\xff\x01", pa.binary(), "ff01"),
        (bytes(16), pa.uuid(), str(uuid.UUID(int=0))),
    ],
    ids=str,
)
def test_parquets_types(cell, kind, meant, tmp_path):
    assert rows_of(saved(tmp_path, "parquet", value=pa.array([cell, None], kind))) == [meant, ""]


def test_pandas_periods_and_sparks_times(tmp_path):
    pd.DataFrame({"value": pd.PeriodIndex(["2024-03", None], freq="M")}).to_parquet(tmp_path / "p")
    assert rows_of(tmp_path / "p") == ["2024-03", ""]
    last = datetime(9999, 12, 31, tzinfo=UTC)
    table = pa.table({"time": [EVENING, last]})
    parquet.write_table(table, tmp_path / "s", use_deprecated_int96_timestamps=True)
    assert rows_of(tmp_path / "s", "time") == [EVENING.timestamp(), last.timestamp()]


def test_avros_types_and_decimal_counts(tmp_path):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 28, "scale": 3}
    moment = {"type": "long", "logicalType": "timestamp-micros"}
    types = {"a": decimal, "b": "float", "count": decimal, "time": moment}
    record = {"a": Decimal(200), "b": 4.1, "count": Decimal(2), "time": EVENING}
    save_avro(tmp_path / "t.avro", types, [record])
    assert rows_of(tmp_path / "t.avro", *types) == [("200", "4.1", 2, EVENING.timestamp())]
    counts = pa.array([Decimal(2)], pa.decimal128(28, 3))
    assert rows_of(saved(tmp_path, "parquet", count=counts), "count") == [2]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("mode", MODES)
def test_spaces_and_empty_values(kind, mode, tmp_path):
    path = saved(tmp_path, kind, value=[" Paris ", "", "", "e\u0301\xa0"])
    assert rows_of(path, mode=mode) == ["Paris", "", "", "\xe9"]


def test_what_falls_outside_the_domain_is_counted_and_explained(cli):
    Path("domain.csv").write_text("value\n200\n404\n")
    run = "simulate t.csv --domain domain.csv --epsilon 1 -o out"
    Path("t.csv").write_text("value\n200.0\n404.0\n500.0\n")
    assert "3 times, which is (other). Whole numbers were saved as floats" in cli.refuses(run)
    Path("t.csv").write_text("value\n200\n500\n500\n")
    assert "outside the domain 2 times" in cli(run).err
    Path("t.csv").write_text("value,u,t\n200.0,a,2024-03-05\n404,b,2024-03-05\n")
    run = "evolve t.csv --domain domain.csv --user-column u --time-column t --window 1d"
    assert "1 time, which is (other). Whole numbers" in cli(run, "--epsilon 1 -o e").err
    run = "federate t.csv --candidates domain.csv --round-column t --delta 1e-6 --width 8"
    assert "saved as floats" in cli(run, "--epsilon 1 -o f").err


@pytest.mark.parametrize(("header", "end"), [("value", "\n"), ("value\tn", "\t1\n")])
def test_quotes_between_tabs(header, end, text):
    values = ['"red shoes', "a", "a", 'monitor 27"', "a"]
    path = text(header + "\n" + end.join([*values, ""]), "t.tsv")
    with pytest.raises(InputError, match="row 2: a quote runs past"):
        rows_of(path)
    assert rows_of(path, is_log=True) == values
    assert rows_of(path, mode="unattended") == ["red shoes", *values[1:]]
    with pytest.raises(InputError, match="row 2: a cell goes on after its closing quote"):
        rows_of(text(f'{header}\n"big" 5" nails{end}', "t.tsv"))


def test_a_header_under_a_long_title(text):
    assert rows_of(text("notes\n\n" * 30 + "a,b\n" + "1,2\n" * 40), "a", "b") == [("1", "2")] * 40


def test_a_private_object_may_have_keys_beside_value(text):
    path = text('{"value": "a", "n": 1}\n{"value": "", "m": 1.5}\n', "t.jsonl")
    assert rows_of(path, mode="private") == ["a", ""]


def test_a_public_key_may_come_late(text, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 64)
    path = text('{"url": "/a"}\n' * 70 + '{"Value": "b"}\n', "t.jsonl")
    assert rows_of(path) == [""] * 70 + ["b"]


@pytest.mark.parametrize("mode", ["public", "private"])
def test_lines_that_are_not_data(mode, text):
    notes = []
    joined = text("\ufeffVisits in 2024\n\nvalue,n\na,1\nb,2\n" * 2)
    assert rows_of(joined, "value", mode=mode, notes=notes) == ["a", "b"] * 2
    assert "left out 2 lines where the header or title repeats" in notes[-1]
    assert rows_of(text("value\r\na\r\n" * 2), mode=mode) == ["a", "a"]
    for units in "name,users", "[city],[km]", "-----,---":
        with pytest.raises(InputError, match="row 2: this looks like a line of units"):
            rows_of(text(f"value,n\n{units}\na,1\nb,2\n"), mode=mode)
    assert rows_of(text("value,n\nc,NA\na,1\nb,2\n"), mode=mode) == ["c", "a", "b"]
    with pytest.raises(InputError, match="row 3: this counts the rows above"):
        rows_of(text("value\na\n(1 row)\n"), mode=mode)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_files(suffix, tmp_path):
    module = {"gz": gzip, "bz2": bz2, "xz": lzma}.get(suffix)
    content = b'[{"value": "a"}]'
    packed = module.compress(content) if module else pa.compress(content, "zstd", asbytes=True)
    (path := tmp_path / f"t.json.{suffix}").write_bytes(packed)
    assert rows_of(path) == ["a"]
    path.write_bytes(packed[:-5])
    with pytest.raises(InputError, match="truncated"):
        rows_of(path)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_the_commands_take_a_partitioned_folder(kind, cli):
    for city, users in ("New%20York", 9000), ("Oslo", 7000):
        (folder := Path(f"table/city={city}")).mkdir(parents=True)
        saved(folder, kind, n=[users])
        (folder / ".t.crc").write_text("junk")
    Path("table/_SUCCESS").write_text("{}")
    flags = "table --column City --count-column n --epsilon 1 --seed 1"
    cli("simulate", flags, "-o local")
    assert read_summary("local")["reports"] == 16_000
    cli("hhh", flags, "--hierarchy path --delta 1e-6 --threshold 4000 -o out")
    assert [row["value"] for row in read_rows("out/estimates.csv")] == ["/New York", "/Oslo"]
