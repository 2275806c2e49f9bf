"""A stored tally or file of reports keeps its meaning: its key, its window and its counts."""

import io
import json
import shutil
import zlib
from datetime import UTC, datetime
from pathlib import Path

import apache_beam as beam
import fastavro
import pytest

import beam_ldp as ldp
from beam_ldp.beam import WriteReports
from beam_ldp.beam.io.write_reports import key_in_name
from beam_ldp.counting import tally_format
from beam_ldp.storage.avro import BlockReader
from tests.fuzzing.fuzz_forms import as_avro
from tests.support.files import ROOT, read_summary
from tests.support.in_process import pipeline

V1, V2 = ROOT / "tests/golden/v1", ROOT / "tests/golden/v2"
SPEC = ldp.load_spec(V1 / "spec.json")
TALLY = ldp.Tally.load(SPEC, V1 / "tally.avro")
DAYS = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)]


def meaning(stored):
    return *stored[:-1], stored.cells.dense().tolist()


def read_file(content):
    reader = BlockReader(io.BytesIO(content), "tally.avro")
    return list(map(meaning, tally_format.read_disjoint(SPEC, reader)))


def unnoticed_flips(content, read):
    """The bits that, when flipped, give another meaning and no error."""
    truth, found = read(content), []
    for bit in range(8 * len(content)):
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            found += [bit] * (read(bytes(damaged)) != truth)
        except ldp.InputError:
            continue
    return found


def reports_by_key(folder):
    return {group["key"]: group["reports"] for group in read_summary(folder)["groups"]}


def test_version_2_opens_and_is_what_is_written():
    stored = [TALLY.to_stored("eu", tuple(DAYS[:2])), TALLY.to_stored("nz", tuple(DAYS[1:]))]
    assert read_file((V2 / "tally.avro").read_bytes()) == list(map(meaning, stored))
    assert TALLY.to_bytes() == (V2 / "tally-message.bin").read_bytes()


def test_the_checksum_is_as_the_schema_says_and_readers_of_version_1_read_on():
    schema = json.loads((ROOT / "avro_schemas/tally-v1.avsc").read_text())
    record, _ = fastavro.reader(io.BytesIO((V2 / "tally.avro").read_bytes()), schema)
    assert record["checksum"] == zlib.crc32(as_avro(schema, record | {"checksum": 0}))


def test_no_flipped_bit_changes_a_file():
    assert unnoticed_flips((V2 / "tally.avro").read_bytes(), read_file) == []


def test_no_flipped_bit_changes_a_message_as_it_could_in_version_1():
    def read(message):
        return meaning(tally_format.decode_message(SPEC, message))

    assert unnoticed_flips(TALLY.to_bytes(), read) == []
    assert unnoticed_flips((V1 / "tally-message.bin").read_bytes(), read)


def test_a_file_cut_between_blocks_is_refused():
    file = io.BytesIO()
    tally_format.write_file(file, [TALLY.to_stored(str(key)) for key in range(500)])
    _, second, *_ = BlockReader(io.BytesIO(file.getvalue()), "").blocks()
    with pytest.raises(ldp.InputError, match="truncated"):
        read_file(file.getvalue()[: second.offset])


def test_keys_that_share_a_folder_stay_apart(cli):
    sizes = {"FR": 3, "NZ": 4, "a-b/é": 5, "": 6}
    blocks = [(key, SPEC.randomise(["ORD"] * size)) for key, size in sizes.items()]
    with pipeline() as made:
        _ = made | beam.Create(blocks) | WriteReports("all", SPEC)
    assert {key_in_name(str(path)) for path in Path("all").iterdir()} == set(sizes)
    assert not cli("estimate", V1 / "spec.json", "all/*.avro --per-key -o out").err
    assert reports_by_key("out") == sizes


def test_a_header_beats_a_name_and_an_older_file_that_disagrees_gets_a_note(cli):
    for folder in "all", "NZ":
        Path(folder).mkdir()
        shutil.copy(V1 / "reports.avro", f"{folder}/reports-NZ-00001.avro")
    shutil.copy(V2 / "reports-FR-00000.avro", "all/reports-DE-00000.avro")
    err = cli("estimate", V1 / "spec.json", "*/reports*.avro --per-key -o out").err
    assert reports_by_key("out") == {"FR": 5, "NZ": 60, "all": 60}
    assert "for 1 file with" in err
    assert "all/reports-NZ-00001.avro counts under all, not NZ" in err


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("reports-00000.avro", None),
        ("reports-20240101T000000Z-20240102T000000Z-00000.avro", None),
        ("reports-a%2Db-20240101T000000Z-20240102T000000Z-00000.avro", "a-b"),
    ],
)
def test_a_window_in_a_name_is_no_key(name, key):
    assert key_in_name(name) == key
