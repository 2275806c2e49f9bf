"""Container files: codecs, byte ranges and damage."""

import io
import tracemalloc
import zlib

import fastavro
import pytest

import beam_ldp as ldp
from beam_ldp.counting.report_files import read_reports, require_reports_of
from beam_ldp.federated.share_files import read_shares, require_shares_for
from beam_ldp.storage.avro import BlockReader
from tests.support.files import ROOT
from tests.support.report_files import as_another_tool_writes, write_with_fastavro
from tests.support.specs import make

SPEC = make("wlh")
MESSAGES = [ldp.Client(SPEC).report(value % 37, seed=value) for value in range(60)]


@pytest.fixture
def content(tmp_path):
    def written(messages=MESSAGES, **options):
        write_with_fastavro(tmp_path / "file", SPEC, messages, sync_interval=400, **options)
        return (tmp_path / "file").read_bytes()

    return written


def read(content, *byte_range):
    reader = BlockReader(io.BytesIO(content), "day.avro")
    require_reports_of(SPEC, reader)
    batches = list(read_reports(SPEC, reader, *byte_range))
    tally = sum((SPEC.aggregate(reports) for reports, _ in batches), ldp.Tally.empty(SPEC))
    return tally, [rejection for _, rejections in batches for rejection in rejections]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_every_codec_reads(codec, content):
    assert read(content(codec=codec)) == (SPEC.aggregate(MESSAGES), [])


def test_a_cut_at_any_byte_shares_the_file_exactly(content):
    whole, expected = content(), SPEC.aggregate(MESSAGES)
    for cut in range(0, len(whole) + 1):
        reader = BlockReader(io.BytesIO(whole), "day.avro")
        blocks = [*reader.blocks(0, cut), *reader.blocks(cut)]
        assert blocks == list(reader.blocks())
    assert (
        sum(read(whole, start, start + 300)[0] for start in range(0, len(whole), 300)) == expected
    )


def test_truncation_is_refused_unless_it_leaves_a_valid_file(content):
    whole = content(sync_marker=b"0123456789abcdef")
    for cut in range(len(whole)):
        if not whole[:cut].endswith(b"0123456789abcdef"):
            with pytest.raises(ldp.InputError, match=r"day\.avro"):
                read(whole[:cut])


def test_any_changed_byte_gives_a_result_or_a_clear_error(content):
    whole, refused = content(), 0
    for offset in range(len(whole)):
        try:
            tally, _ = read(whole[:offset] + bytes([whole[offset] ^ 0xFF]) + whole[offset + 1 :])
            assert tally.n + tally.rejected == len(MESSAGES)
        except ldp.InputError:
            refused += 1
    assert refused


def test_a_stray_record_is_rejected_with_its_place(content):
    stray = ldp.Client(make("wlh", 3.01)).report(1)
    whole = content([stray, *MESSAGES[:30], stray, *MESSAGES[30:]])
    tally, rejections = read(whole)
    assert (tally.n, tally.rejected) == (60, 2)
    blocks = {block.offset: list(block) for block in fastavro.block_reader(io.BytesIO(whole))}
    for rejection in rejections:
        assert blocks[rejection.block_offset][rejection.record - 1]["id"] == stray[18:34]


def test_a_block_that_inflates_past_the_limit_is_refused(content):
    header = content([], codec="deflate")
    squeezer = zlib.compressobj(1, wbits=-15)
    bomb = b"".join(squeezer.compress(bytes(2**20)) for _ in range(500)) + squeezer.flush()
    block = io.BytesIO()
    for number in (1, len(bomb)):
        fastavro.schemaless_writer(block, "long", number)
    tracemalloc.start()
    with pytest.raises(ldp.InputError, match="limit of 64 MiB"):
        read(header + block.getvalue() + bomb + header[-16:])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6


def test_another_tools_schema_gives_the_same_tally_in_any_ranges(content):
    whole = as_another_tool_writes(content(), sync_interval=900, codec="deflate")
    assert read(whole) == (SPEC.aggregate(MESSAGES), [])
    parts = (read(whole, start, start + 500)[0] for start in range(0, len(whole), 500))
    assert sum(parts) == SPEC.aggregate(MESSAGES)


def test_a_null_or_a_field_of_another_length_rejects_only_its_record(content):
    changes = {0: {"fingerprint": None}, 7: {"id": b"x"}, 8: {"payload": b"x" * 99}}
    changes[59] = {"payload": None}
    whole = as_another_tool_writes(content(), changes, sync_interval=900)
    tally, rejections = read(whole)
    assert (tally.n, tally.rejected) == (56, 4)
    places = [
        (block.offset, number + 1, "wrong length")
        for block in fastavro.block_reader(io.BytesIO(whole))
        for number in range(block.num_records)
    ]
    assert sorted(rejection[1:] for rejection in rejections) == [places[it] for it in changes]


def test_another_tools_file_of_another_spec_is_refused(tmp_path):
    other = make("oue")
    write_with_fastavro(tmp_path / "file", other, [ldp.Client(other).report(1)])
    with pytest.raises(ldp.InputError, match=f"made under spec {other.fingerprint}"):
        read(as_another_tool_writes((tmp_path / "file").read_bytes()))


def test_any_changed_byte_of_another_tools_records_gives_a_result_or_a_clear_error(content):
    whole, refused = as_another_tool_writes(content(MESSAGES[:2])), 0
    for offset in range(len(whole) - 250, len(whole)):
        try:
            tally, _ = read(whole[:offset] + bytes([whole[offset] ^ 0xFF]) + whole[offset + 1 :])
            assert tally.n + tally.rejected == 2
        except ldp.InputError:
            refused += 1
    assert refused


def test_shares_are_read_from_another_tools_file():
    folder = ROOT / "tests/golden/v2/federated"
    spec, own = ldp.FederatedSpec.load(folder / "spec.json"), (folder / "leader.avro").read_bytes()

    def shares(content, role="leader"):
        reader = BlockReader(io.BytesIO(content), "shares")
        require_shares_for(spec, role, reader)
        return sorted(bytes(record) for *_, record in read_shares(spec, role, reader))

    assert shares(as_another_tool_writes(own)) == shares(own)
    with pytest.raises(ldp.InputError, match="does not hold the helper's"):
        shares(as_another_tool_writes(own), "helper")
