"""Tables as people save them."""

import gzip
import json
from collections import Counter
from datetime import UTC, datetime

import fastavro
import pyarrow as pa
import pytest
from beam_ldp_pipelines.jobs.inputs import TableSource, read_population
from pyarrow import parquet

from beam_ldp import InputError

CLEAN = {"ORD": 1234, "Zürich": 5, "NA": 7, "007": 1, "a, b": 2}
ROWS = [
    ("value", "count"),
    ("ORD", "1234"),
    ("Zürich", "5"),
    ("NA", "7"),
    ("007", "1"),
    ('"a, b"', "2"),
]


def joined(separator=",", end="\n", rows=ROWS):
    return "".join(separator.join(row) + end for row in rows)


def tallied(path, **options):
    population, found = read_population(TableSource(str(path), **options)), Counter()
    for code, count in zip(population.codes, population.counts, strict=True):
        found[population.values[code]] += int(count)
    return dict(found)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tallied(tmp_path / name, **options)

    return read


SAVED = {
    "clean": joined(),
    "semicolons": joined(";"),
    "tabs": joined("\t"),
    "bars": joined("|"),
    "bom": "\ufeff" + joined(),
    "crlf": joined(end="\r\n"),
    "cr": joined(end="\r"),
    "no last line end": joined()[:-1],
    "blank rows": "\n" + joined(end="\n\n,\n  \n"),
    "spaces": joined(" , ", " \n"),
    "trailing separators": joined(end=",,\n"),
    "title": "Airports, by flights\n\n" + joined(),
    "padded title": "Airports;\nSource;somewhere\n;\n" + joined(";"),
    "sep line": "sep=;\n" + joined(";"),
    "letter case": joined().replace("value,count", "Value, COUNT"),
    "other order": joined(" , ", rows=[row[::-1] for row in ROWS]),
    "the only other column": joined().replace("value", "airport"),
    "thousands": joined().replace("1234", '"1,234"'),
    "decomposed": joined().replace("ü", "u\u0308"),
    "split rows": joined().replace("ORD,1234", "ORD,1000\nORD,234"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_result(form, read):
    assert read(SAVED[form], count_column="count") == CLEAN


def test_other_formats_give_the_clean_result(read, tmp_path):
    records = [{"Value": value, "count": count} for value, count in CLEAN.items()]
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "t.parquet")
    fields = [{"name": "Value", "type": "string"}, {"name": "count", "type": "long"}]
    with (tmp_path / "t.avro").open("wb") as file:
        fastavro.writer(file, {"type": "record", "name": "Row", "fields": fields}, records)
    assert read(gzip.compress(joined().encode()), "t.csv.gz", count_column="count") == CLEAN
    assert read("\n\n".join(map(json.dumps, records)), "t.jsonl", count_column="count") == CLEAN
    assert tallied(tmp_path / "t.*", count_column="count") == {
        value: 4 * n for value, n in CLEAN.items()
    }


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_must_be_named(encoding, read):
    assert read(joined().encode(encoding), count_column="count", encoding=encoding) == CLEAN
    with pytest.raises(InputError, match=f"line {3 if encoding == 'cp1252' else 1}: .*--encoding"):
        read(joined().encode(encoding))


@pytest.mark.parametrize(
    "content",
    [
        "value\na,b\nc\n\nc\n",
        'code\n"a,b"\nc\nc',
        "My list\n\nVALUE\na,b\nc\nc\n",
        ',code\n0,"a,b"\n1,c\n2,c\n',
    ],
)
def test_one_column(content, read):
    assert read(content) == {"a,b": 1, "c": 2}


def test_a_word_list_may_hold_the_word_value(read):
    assert read("word\nthe\nof\nand\nvalue\n") == dict.fromkeys(["the", "of", "and", "value"], 1)


def test_rows_past_one_batch(read):
    assert read("value\n" + "a\nb\n" * 2**15) == {"a": 2**15, "b": 2**15}
    with pytest.raises(InputError, match="row 70002: the count is negative"):
        read("value,count\n" + "a,1\n" * 70_000 + "b,-1\n", count_column="count")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("1,234,567", 1234567),
        ("1 234", 1234),
        ("1\u00a0234", 1234),
        ("1'234", 1234),
        ("1.234.567", 1234567),
        ("1,000", 1000),
        ("1,234.00", 1234),
        ("1.234,00", 1234),
        ("1,23,456", 123456),
        ("12.0", 12),
        ("12,0", 12),
        ("1.2E+03", 1200),
        ("+7", 7),
        ("007", 7),
        ("0", 0),
        ("1234.000", 1234),
    ],
)
def test_counts_as_people_type_them(text, count, read):
    assert read(f'value,count\na,"{text}"\n', count_column="count") == {"a": count}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("-3", "negative"),
        ("-1,234", "negative"),
        ("2.5", "fractional"),
        ("2,5", "fractional"),
        ("0.500", "fractional"),
        ("1.234", "thousands or a fraction"),
        ("1.000", "thousands or a fraction"),
        ("", "empty"),
        ("nan", "not a number"),
        ("many", "not a number"),
        ("1e99", "over the limit"),
        ("9" * 5000, "over the limit"),
    ],
    ids=lambda text: text[:12],
)
def test_bad_counts_name_their_row(text, problem, read):
    with pytest.raises(InputError, match=rf"table\.csv, row 4: the count .*{problem}"):
        read(f'value,count\na,1\n\nb,"{text}"\n', count_column="count")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("value\n\n", {}, "no rows of values"),
        ("month,dest\n1,secret\n", {}, "--column.*columns are: month, dest"),
        ("secret,other\nsecret,other\n", {}, "--column"),
        ("value\nsecret\n", {"count_column": "n"}, "no column 'n'"),
        ("Value,VALUE\na,b\n", {}, "2 columns named"),
        ("value,count\na,1\nsecret,x,2\n", {}, "row 3: the header has 2 cells but this row has 3"),
        ("value,count\na,1\nSource: secret\n", {}, "row 3: .*notes"),
        ('value\na\n"secret\nb\n', {}, "row 3: a quote is never closed"),
        ("secret\nb\nsecret\n", {}, "looks like a value, not a header"),
        ("Airports\n\ncode\nsecret\n", {}, "title or the header"),
        ("value,n\na,1\nb,2\nTotal,3\n", {"count_column": "n"}, "row 4: this is the total"),
        ("value\n" + "secret" * 12_000, {}, "row 2: the value is over the limit"),
        ('value\n"' + "secret" * 30_000, {}, "row 2: a cell is over"),
        ('{"value": "a"}\n{secret\n', {"name": "t.jsonl"}, "line 2: this is not one JSON object"),
        ('{"value": ["secret"]}\n', {"name": "t.jsonl"}, "lists or records"),
        (gzip.compress(b"value\na\n")[:-6], {"name": "t.csv.gz"}, "truncated"),
        (b"PAR1secret", {"name": "t.parquet"}, "truncated"),
        ("value\na\n", {"encoding": "klingon"}, "unknown"),
    ],
    ids=range(19),
)
def test_bad_tables_get_a_message_without_their_values(content, options, message, read):
    with pytest.raises(InputError, match=message) as caught:
        read(content, **options)
    assert "secret" not in str(caught.value)


def times(tmp_path, *cells, **options):
    (tmp_path / "t.csv").write_text("value;time\n" + "".join(f"a;{cell}\n" for cell in cells))
    return read_population(
        TableSource(str(tmp_path / "t.csv"), time_column="time", **options), 3600
    ).times.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T09:15:00Z",
        "2024-01-31 09:15",
        "2024-01-31T11:15+02:00",
        "2024/01/31 09:15",
        "31/01/2024 09:15",
        "1/31/2024 9:15 AM",
        "31.01.24 09:15",
        "31 Jan 2024 09:15 UTC",
        "January 31, 2024 09:15",
        "1706692500",
        "1706692500.25",
    ],
)
def test_times_as_people_write_them(text, tmp_path):
    assert times(tmp_path, text) == [datetime(2024, 1, 31, 9, tzinfo=UTC).timestamp()]


def test_day_and_month_are_never_guessed(tmp_path):
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert times(tmp_path, "01/02/2024", "13/02/2024")[0] == february
    assert times(tmp_path, "02/01/2024", time_format="%m/%d/%Y") == [february]
    for cells, message in [
        (["01/02/2024"], "--time-format"),
        (["13/02/2024", "02/13/2024"], "row 3: some dates"),
        (["45322"], "day numbers"),
        *[
            ([text], "cannot read the time")
            for text in ("March", "09:15", "9" * 30, "2024-01-31 09:15 XYZT")
        ],
    ]:
        with pytest.raises(InputError, match=message):
            times(tmp_path, *cells)


def test_the_csv_spectrum(data):
    paths = sorted((data / "formats/csv-spectrum").glob("*.csv"))
    assert len(paths) == 11
    for path in paths:
        rows = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
        for column in rows[0]:
            assert tallied(path, column=column) == Counter(row[column].strip() for row in rows), (
                path
            )


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("alltypes_plain", "string_col"),
        ("alltypes_plain.snappy", "date_string_col"),
        ("alltypes_dictionary", "string_col"),
        ("alltypes_tiny_pages", "date_string_col"),
        ("alltypes_tiny_pages", "int_col"),
        ("data_index_bloom_encoding_stats", "String"),
        ("datapage_v2.snappy", "a"),
        ("delta_length_byte_array", "FRUIT"),
        ("lz4_raw_compressed", "c1"),
        ("sort_columns", "b"),
    ],
)
def test_apaches_parquet_files(name, column, data):
    path = data / f"formats/parquet/{name}.parquet"
    expected = parquet.read_table(path)[column].cast(pa.string()).fill_null("").to_pylist()
    assert tallied(path, column=column.upper()) == Counter(map(str.strip, expected))


def test_apaches_avro_files(data):
    folder = data / "formats/avro"
    stations = Counter(
        json.loads(line)["station"] for line in (folder / "weather.json").read_text().splitlines()
    )
    for suffix in ("", "-deflate", "-snappy", "-zstd", "-sorted"):
        assert tallied(folder / f"weather{suffix}.avro", column="station") == stations
    assert sum(tallied(folder / "schemas/simple/data.avro").values()) == 3
    assert sum(tallied(folder / "schemas/withUnion/data.avro", column="data1").values()) == 3
    assert sum(tallied(folder / "syncInMeta.avro", column="ID").values()) == 6001
