"""The stored tally: one Avro record for each key and window.

Version 2 is written. Version 1 has the same fields, and a checksum of only the counts.
"""

import io
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import chain, pairwise
from typing import IO, Any, NamedTuple

import fastavro
import numpy as np
from fastavro.schema import to_parsing_canonical_form

from ..core.arrays import Cells
from ..core.counters import Counters
from ..core.errors import InputError
from ..core.limits import MAX_BLOCK_BYTES
from ..core.roles import Summable
from ..storage.avro import BlockReader, encoded_long, message_header
from .wire import require_same_spec

COUNTERS = ("accepted", "rejected", "late", "duplicate")

# Floats are exact up to here, and a thousand such tallies still add up within 64 bits.
_MAX_COUNT = 2**53

Window = tuple[datetime, datetime]

_INSTANT = ["null", {"type": "long", "logicalType": "timestamp-micros"}]
_FIELDS: tuple[tuple[str, Any, str], ...] = (
    ("fingerprint", {"type": "fixed", "name": "Fingerprint", "size": 8}, "That of the spec."),
    ("key", ["null", "string"], "The collector's public key, if any."),
    ("window_start", _INSTANT, "Inclusive."),
    ("window_end", _INSTANT, "Exclusive."),
    ("counters", {"type": "map", "values": "long"}, f"Numbers of reports: {', '.join(COUNTERS)}."),
    ("simulated", "boolean", "Whether any report came from a seed."),
    ("size", "long", "The number of cells."),
    (
        "layout",
        {"type": "enum", "name": "Layout", "symbols": ["dense", "sparse"]},
        "How cells are kept.",
    ),
    (
        "indices",
        "bytes",
        "If sparse: the rising little-endian uint32 indices of the non-zero cells.",
    ),
    ("width", "int", "Bytes in each value: 1, 2, 4 or 8."),
    ("values", "bytes", "Little-endian signed integers: every cell, or one for each index."),
    ("checksum", "long", "CRC-32 of this record's encoding, with counters by name and this as 0."),
)
SCHEMA = {
    "type": "record",
    "name": "beam_ldp.v2.Tally",
    "fields": [{"name": name, "type": kind, "doc": doc} for name, kind, doc in _FIELDS],
}
_PARSED = fastavro.parse_schema(SCHEMA)
_SCHEMAS = {1: SCHEMA | {"name": "beam_ldp.v1.Tally"}, 2: SCHEMA}
_HEADER = message_header(SCHEMA)
_VERSIONS = {message_header(schema): version for version, schema in _SCHEMAS.items()}
_FORMS = {to_parsing_canonical_form(schema): version for version, schema in _SCHEMAS.items()}

# In a file's header. Avro itself cannot show a cut that falls between two blocks.
_RECORDS = "beam_ldp.records"


class Stored(NamedTuple):
    fingerprint: str
    key: str | None
    window: Window | None
    counts: dict[str, int]
    simulated: bool
    cells: Counters


def encode_message(stored: Stored) -> bytes:
    unsigned = _unsigned(_fields(stored))
    return _HEADER + unsigned[:-1] + encoded_long(zlib.crc32(unsigned))


def decode_message(spec: Summable, message: bytes) -> Stored:
    name = "The stored tally"
    data = io.BytesIO(message)
    if not (version := _VERSIONS.get(data.read(len(_HEADER)))):
        raise InputError(
            f"These bytes are not a {SCHEMA['name']}. Pass what Tally.to_bytes returned."
        )
    try:
        record = fastavro.schemaless_reader(data, _PARSED, None)
    except Exception:  # fastavro has no common error type.
        raise _damaged(name) from None
    if data.read(1):
        raise _damaged(name)
    return _decode(spec, record, version, name)


def write_file(file: IO[bytes], tallies: Iterable[Stored]) -> None:
    tallies = list(tallies)
    metadata = {_RECORDS: str(len(tallies))}
    # A fixed sync marker makes equal tallies equal files; they are never read in ranges.
    sync = b"beam-ldp tally 2"
    fastavro.writer(file, _PARSED, map(_encode, tallies), metadata=metadata, sync_marker=sync)


def version_of(reader: BlockReader) -> int | None:
    """None for a file that does not hold tallies."""
    return _FORMS.get(reader.form)


def read_disjoint(spec: Summable, reader: BlockReader) -> Iterator[Stored]:
    """A file's tallies, to be summed. Refuses windows that overlap, as they share reports."""
    if not (version := version_of(reader)):
        raise InputError(
            f"{reader.name} has another Avro schema than {SCHEMA['name']}. Pass a tally.avro."
        )
    windows: defaultdict[str | None, list[Window]] = defaultdict(list)
    blocks = reader.records(MAX_BLOCK_BYTES + 8 * spec.cell_count, SCHEMA)
    records = total = 0
    for record in chain.from_iterable(blocks):
        stored = _decode(spec, record, version, reader.name)
        records += 1
        if stored.window:
            windows[stored.key].append(stored.window)
        if (total := total + _largest(stored.counts, stored.cells.values)) > _MAX_COUNT:
            raise _damaged(reader.name)
        yield stored
    if not records:
        raise InputError(f"{reader.name} is truncated or holds no tally. Copy or write it again.")
    if reader.text(_RECORDS) not in (None, str(records)):
        raise _damaged(reader.name)
    if any(
        later[0] < earlier[1]
        for spans in windows.values()
        for earlier, later in pairwise(sorted(spans))
    ):
        raise InputError(
            f"{reader.name} holds windows that overlap, so their sum would count reports twice. "
            "Store tallies of fixed windows."
        )


def _encode(stored: Stored) -> dict[str, Any]:
    record = _fields(stored)
    return record | {"checksum": _checksum(record)}


def _fields(stored: Stored) -> dict[str, Any]:
    cells = stored.cells.canonical()
    largest = int(np.abs(cells.values).max(initial=0))
    width = next(width for width in (1, 2, 4, 8) if largest < 2 ** (8 * width - 1))
    start, end = stored.window or (None, None)
    return {
        "fingerprint": bytes.fromhex(stored.fingerprint),
        "key": stored.key,
        "window_start": start,
        "window_end": end,
        "counters": dict(sorted(stored.counts.items())),
        "simulated": stored.simulated,
        "size": cells.size,
        "layout": "dense" if cells.is_dense else "sparse",
        "indices": b"" if cells.indices is None else cells.indices.astype("<u4").tobytes(),
        "width": width,
        "values": cells.values.astype(f"<i{width}").tobytes(),
    }


def _decode(spec: Summable, record: Any, version: int, name: str) -> Stored:
    fingerprint, sizes = record["fingerprint"].hex(), spec.earlier_cell_counts
    if fingerprint not in sizes:
        require_same_spec(spec, fingerprint, name)
    size, width, counts = record["size"], record["width"], record["counters"]
    sparse = record["layout"] == "sparse"
    filled = len(record["indices"]) // 4 if sparse else size
    if (
        size != sizes.get(fingerprint, spec.cell_count)
        or width not in (1, 2, 4, 8)
        or len(record["indices"]) != (4 * filled if sparse else 0)
        or len(record["values"]) != width * filled
        or not counts.keys() >= set(COUNTERS)
        or min(counts.values()) < 0
        or record["checksum"] != (_checksum if version > 1 else _checksum_of_counts)(record)
    ):
        raise _damaged(name)
    indices = np.frombuffer(record["indices"], "<u4").astype(np.int64)
    values = np.frombuffer(record["values"], f"<i{width}").astype(np.int64)
    is_disordered = len(indices) and (indices[-1] >= size or (indices[1:] <= indices[:-1]).any())
    if is_disordered or _largest(counts, values) > _MAX_COUNT:
        raise _damaged(name)
    window = (record["window_start"], record["window_end"])
    if not sparse and size < spec.cell_count:
        indices, sparse = np.arange(size), True
    cells = Counters(spec.cell_count, indices if sparse else None, values)
    return Stored(
        spec.fingerprint,
        record["key"],
        window if all(window) else None,
        counts,
        record["simulated"],
        cells,
    )


def _largest(counts: dict[str, int], values: Cells) -> int:
    return max(*counts.values(), int(values.max(initial=0)), -int(values.min(initial=0)))


def _checksum(record: dict[str, Any]) -> int:
    return zlib.crc32(_unsigned(record))


def _unsigned(record: dict[str, Any]) -> bytes:
    """The encoding with a checksum of 0, which is its last byte."""
    encoded, counters = io.BytesIO(), dict(sorted(record["counters"].items()))
    fastavro.schemaless_writer(encoded, _PARSED, record | {"counters": counters, "checksum": 0})
    return encoded.getvalue()


def _checksum_of_counts(record: dict[str, Any]) -> int:
    counts = np.array([count for _, count in sorted(record["counters"].items())], "<i8")
    return zlib.crc32(record["values"], zlib.crc32(counts.tobytes() + record["indices"]))


def _damaged(name: str) -> InputError:
    return InputError(f"{name} is truncated or damaged. Copy it again, or tally the reports again.")
