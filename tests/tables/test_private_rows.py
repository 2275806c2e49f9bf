"""No row of a private table speaks for another."""

import csv
import io
import json
from contextlib import suppress
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beam_ldp import InputError
from beam_ldp.core.times import ABSENT
from beam_ldp.tables import files
from tests.tables.saving import rows_of, save_avro

SEEDED = settings(derandomize=True, deadline=None, max_examples=120)
SIZES = st.sampled_from([7, 40, 2**20])
PIECES = [
    *(b'"', b'""', b",", b",", b"\t", b" ", b"a", b"value", b"\xff", b"\0", b"\x1f", b"7", b"-1"),
    *(text.encode() for text in ("\ufeff", "\ue000end", "\xa0", "01/02/2024", "13/02/2024")),
    *(b"202403", b"1709676000", b"2024-03-05 22:00", b"2024-03-05T22:00Z", b"total"),
]
LINES = st.lists(st.sampled_from(PIECES), max_size=6).map(b"".join)
JSON_LINES = st.sampled_from(
    [
        *(b'{"value": "a", "count": 1}', b'{"value": 9007199254740993}', b'{"value": 1.5}'),
        *(b'{"VALUE": "b"}', b'{"Value": "c", "VALUE": "d"}', b'{"value": [1', b"2]}", b"{}{}"),
        *(b'{"value": {}}', b'{"value": "\\udc00"}', b'{"value": "a", "value": "b"}', b"[]", b""),
        *(b'{"time": "2024-03-05"}', b'{"time": 1e400, "count": true}', b'{"value": "\xff"}'),
        *(b"PAR1", b"Obj\x01"),
    ]
)
HEADERS = {
    "one.csv": (b"value\n", ["value"]),
    "t.csv": (b"value,count,time\n", ["value", "count", "time"]),
    "t.tsv": (b"x\tvalue\n", ["value"]),
    "times.csv": (b"time\n", ["time"]),
    "t.jsonl": (b"", ["value", "count", "time"]),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("private")


def read(path, lines, **options):
    header, names = HEADERS[path.name]
    path.write_bytes(header + b"".join(line + b"\n" for line in lines))
    return rows_of(path, *names, **options)


@pytest.mark.parametrize("name", HEADERS)
@SEEDED
@given(data=st.data(), size=SIZES, is_log=st.booleans())
def test_a_table_reads_as_its_lines_do_alone(name, folder, data, size, is_log):
    lines = data.draw(st.lists(JSON_LINES if name == "t.jsonl" else LINES, max_size=4))
    path, notes = folder / name, []
    options = {"mode": "unattended", "notes": notes, "is_log": is_log}
    alone = [read(path, [line], **options) for line in lines]
    assert all(len(rows) <= 1 for rows in alone)
    with mock.patch.object(files, "BLOCK_BYTES", size):
        assert read(path, lines, **options) == [row for rows in alone for row in rows]
        assert not notes
        options = {"mode": "private", "is_log": is_log}
        with suppress(InputError):  # With a curator at hand, a table may be refused.
            alone = [row for line in lines for row in read(path, [line], **options)]
            assert read(path, lines, **options) == alone


@SEEDED
@given(
    rows=st.lists(st.tuples(*[st.text('a\xe9,;" \r\n', max_size=5)] * 2), max_size=6),
    size=SIZES,
    end=st.sampled_from(["\r\n", "\n", "\r"]),
)
def test_what_a_csv_writer_wrote_is_read_back(folder, rows, size, end):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=end, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("n", "x", "y"), *((1, *row) for row in rows)])
    (folder / "w.csv").write_bytes(text.getvalue().encode())
    with mock.patch.object(files, "BLOCK_BYTES", size):
        found = rows_of(folder / "w.csv", "n", "x", "y")
    assert found == [("1", x.strip(), y.strip()) for x, y in rows]


def test_unattended_rows_follow_the_stated_rules(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 20)
    lines = [b"wide,1,,x", b"short", b'"open,2', b"b,many,soon", b"\xff,1,01/02/2024", b"x" * 30]
    assert read(folder / "t.csv", lines, mode="unattended") == [
        (value, count, ABSENT)
        for value, count in [
            *(("wide", 1), ("short", 0), ("open", 2), ("b", 0), ("\ufffd", 1), ("x" * 20, 0))
        ]
    ]


def test_a_total_is_refused_only_where_a_curator_reads_the_message(folder):
    lines = [b"/a,500,", b"/b,500,", b",1000,"]
    with pytest.raises(InputError, match="row 4: this is the total"):
        read(folder / "t.csv", lines, mode="private")
    assert len(read(folder / "t.csv", lines, mode="unattended")) == 3


@pytest.mark.parametrize(
    ("name", "table", "row"),
    [("u.jsonl", '{"url": "/a/b"}\n', '{"value": "x"}\n'), ("u.csv", "url\n/a/b\n", "value\n")],
)
def test_a_row_cannot_rename_the_column(name, table, row, folder):
    (folder / name).write_text(table)
    assert rows_of(folder / name, mode="private") == ["/a/b"]
    (folder / name).write_text(table + row)
    with pytest.raises(InputError, match="--column"):
        rows_of(folder / name, mode="private")


@pytest.mark.parametrize("suffix", ["jsonl", "json"])
@pytest.mark.parametrize("place", range(4))
def test_a_value_key_among_others_is_refused_wherever_it_stands(suffix, place, folder, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 20)
    for odd in '{"value": "x"}', '{"value": null}', '{"url": "/a/b", "Value": "x"}':
        rows = ['{"url": "/a/b"}'] * 3
        rows.insert(place, odd)
        path = folder / f"keys.{suffix}"
        path.write_text("\n".join(rows) if suffix == "jsonl" else f"[{','.join(rows)}]")
        with pytest.raises(InputError, match="--column"):
            rows_of(path, mode="private")


def test_a_rows_spelling_does_not_choose_between_anothers_keys(folder):
    path, both = folder / "case.jsonl", '{"url": "a", "URL": "b"}\n'
    for extra in "", '{"Url": "c"}\n', '{"URL": "c"}\n':
        for text, place in (extra + both, -1), (both + extra, 0):
            path.write_text(text)
            assert rows_of(path, mode="private")[place] == "a"


@SEEDED
@given(
    values=st.lists(st.text('a\xe9"\\[]{},\n', max_size=5), max_size=5),
    indent=st.sampled_from([None, 1]),
    size=st.sampled_from([1, 7, 2**20]),
    mode=st.sampled_from(["public", "private", "unattended"]),
)
def test_an_array_is_read_back_however_it_is_cut(folder, values, indent, size, mode):
    items = [{"value": value, "more": [{value: []}]} for value in values]
    (folder / "a.json").write_text(json.dumps(items, indent=indent))
    with mock.patch.object(files, "BLOCK_BYTES", size):
        assert rows_of(folder / "a.json", mode=mode) == [value.strip() for value in values]


def test_only_a_broken_frame_fails_an_unattended_array(folder):
    path = folder / "b.json"
    odd = ["7", '{"value": oops}', "[" * 5000 + "]" * 5000, '{"value": %s}' % ("9" * 5000)]
    path.write_text(f'[{{"value": "a"}}, {", ".join(odd)}, {{"value": "b"}}]')
    assert rows_of(path, mode="unattended") == ["a", "", "", "", "", "b"]
    with pytest.raises(InputError, match="item 2: this is not one JSON object"):
        rows_of(path, mode="private")
    for broken in "", '[{"value": "a"}', '[{"value": "a}]', '{"value": "a"}', "[]]":
        path.write_text(broken)
        with pytest.raises(InputError, match="not one JSON array"):
            rows_of(path, mode="unattended")


def test_an_avro_cell_that_cannot_be_decoded_is_one_bad_cell(folder):
    path, types = (
        folder / "t.avro",
        {"value": "string", "time": {"type": "int", "logicalType": "date"}},
    )
    save_avro(path, types, [{"value": "a", "time": 1}, {"value": "@@@", "time": 2**30}])
    with pytest.raises(InputError, match=r"record 2: .* past the year 9999"):
        rows_of(path, *types, mode="private")
    path.write_bytes(path.read_bytes().replace(b"@@@", b"b\xffc"))
    assert rows_of(path, *types, mode="unattended") == [("a", 86400), ("b\ufffdc", ABSENT)]
