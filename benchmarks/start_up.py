"""Start-up and small compressed blocks, in CPU seconds of the whole process.

An argument sets the number of reports in the files of small blocks, which is 10M by default.
"""

import sys
import tempfile
import zlib
from contextlib import chdir
from resource import RUSAGE_CHILDREN, getrusage
from subprocess import run

import cramjam
import fastavro

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter
from beam_ldp.storage.avro import BlockReader

from .table import Table
from .workload import EPSILON, cpu_seconds, zipf_values

_SYNC = b"start-up's bench"
_BLOCK_BYTES = 16_000
_CODECS = {
    "null": lambda data: data,
    "snappy": lambda data: bytes(cramjam.snappy.compress_raw(data)) + zlib.crc32(data).to_bytes(4),
    "deflate": lambda data: zlib.compress(data, wbits=-15),
}


def _python(*arguments: str, status: int = 0) -> float:
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    done = run([sys.executable, *arguments], capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(done.stderr)
    return sum(getrusage(RUSAGE_CHILDREN)[:2]) - before


def _command(line: str, status: int = 0) -> float:
    return _python("-m", "beam_ldp_pipelines", *line.split(), status=status)


def _write(spec: ldp.Mechanism, path: str, count: int) -> None:
    with open(path, "wb") as file:
        ReportWriter(file, spec, Entropy(None)).write(spec.randomise(zipf_values(1024, count)))


def _in_small_blocks(codec: str) -> list[bytes]:
    """Copies large.avro into the blocks that fastavro would write, and gives their records."""
    with open("large.avro", "rb") as source, open(f"{codec}.avro", "wb") as file:
        reader, pieces = BlockReader(source, "large.avro"), []
        fastavro.writer(file, reader.schema, [], codec=codec, sync_marker=_SYNC)
        for block in reader.blocks():
            size = len(block.data) // block.records
            step = _BLOCK_BYTES // size * size
            for start in range(0, len(block.data), step):
                pieces.append(bytes(block.data[start : start + step]))
                fastavro.schemaless_writer(file, "long", len(pieces[-1]) // size)
                fastavro.schemaless_writer(file, "bytes", _CODECS[codec](pieces[-1]))
                file.write(_SYNC)
    return pieces


def main(count: int) -> None:
    spec = ldp.choose(epsilon=EPSILON, domain=1024)
    spec.save("spec.json")
    _write(spec, "small.avro", 1000)
    _write(spec, "large.avro", count)
    table = Table("Work", "CPU seconds", "Reference", "CPU seconds", "Ratio")

    def row(work: str, ours: float, reference: str, theirs: float) -> None:
        table.row(work, f"{ours:.2f}", reference, f"{theirs:.2f}", f"{ours / theirs:.2f}x")

    def estimate(name: str) -> float:
        return _command(f"estimate spec.json {name}.avro -o out")

    helping = _command("--help")
    row("A mistyped path", _command("estimate spec.json typo -o out", 2), "`--help`", helping)
    row("`secure-sum keygen`", _command("secure-sum keygen home"), "`--help`", helping)
    small = min(estimate("small"), estimate("small"))  # An install's first run compiles.
    beam = _python("-c", "import apache_beam")
    row("`estimate`, 1,000 reports", small, "`import apache_beam`", beam)
    for codec in _CODECS:
        pieces = _in_small_blocks(codec)
    plain, deflated = estimate("null"), list(map(zlib.compress, pieces))
    row(f"{count:,} reports, snappy", estimate("snappy"), "Uncompressed", plain)
    both = plain + cpu_seconds(lambda: sum(len(zlib.decompress(it)) for it in deflated), 1)
    row(f"{count:,} reports, deflate", estimate("deflate"), "The same, plus bare inflation", both)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
