"""Reports in compressed Avro blocks of 16 kB, as fastavro writes them."""

import zlib

import cramjam
import fastavro

import beam_ldp as ldp
from beam_ldp.storage.avro import BlockReader

from ..workload import EPSILON, cpu_seconds
from .bench import Bench, write_reports

_REPORTS = 10_000_000
_SYNC = b"the small blocks"
_BLOCK_BYTES = 16_000
_CODECS = {
    "null": lambda data: data,
    "snappy": lambda data: bytes(cramjam.snappy.compress_raw(data)) + zlib.crc32(data).to_bytes(4),
    "deflate": lambda data: zlib.compress(data, wbits=-15),
}


def _in_small_blocks(codec: str) -> list[bytes]:
    """Copies large.avro into small blocks, and gives the data of each as it is stored."""
    with open("large.avro", "rb") as source, open(f"{codec}.avro", "wb") as file:
        reader, stored = BlockReader(source, "large.avro"), []
        fastavro.writer(file, reader.schema, [], codec=codec, sync_marker=_SYNC)
        for block in reader.blocks():
            size = len(block.data) // block.records
            step = _BLOCK_BYTES // size * size
            for start in range(0, len(block.data), step):
                piece = bytes(block.data[start : start + step])
                stored.append(_CODECS[codec](piece))
                fastavro.schemaless_writer(file, "long", len(piece) // size)
                fastavro.schemaless_writer(file, "bytes", stored[-1])
                file.write(_SYNC)
    return stored


def measure(bench: Bench) -> None:
    spec = ldp.choose(epsilon=EPSILON, domain=1024)
    spec.save("spec.json")
    write_reports(spec, "large.avro", _REPORTS)
    _in_small_blocks("null"), _in_small_blocks("snappy")
    deflated = _in_small_blocks("deflate")
    seconds = {it: bench.estimate(f"spec.json {it}.avro", _REPORTS).cpu_seconds for it in _CODECS}
    inflating = cpu_seconds(lambda: sum(len(zlib.decompress(it, -15)) for it in deflated), 1)
    work = "10M reports in 16 kB blocks"
    bench.row(f"{work}, snappy", seconds["snappy"], "Uncompressed", seconds["null"])
    both = seconds["null"] + inflating
    bench.row(f"{work}, deflate", seconds["deflate"], "The same, plus bare inflation", both)
