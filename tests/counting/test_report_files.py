"""Container files: codecs, byte ranges and damage."""

import io
import tracemalloc
import zlib

import fastavro
import pytest

import beam_ldp as ldp
from beam_ldp.counting.report_files import read_reports, require_reports_of
from beam_ldp.storage.avro import BlockReader
from tests.support.report_files import write_with_fastavro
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
