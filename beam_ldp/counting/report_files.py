"""Avro container files of reports, written and read a block at a time."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError, visible
from ..core.reports import Reports
from ..core.roles import Reporting
from ..storage.avro import Block, BlockReader, BlockWriter
from . import wire

# The entry of a file's header that holds the public key of all its reports.
KEY_ENTRY = "beam_ldp.key"

_BATCH_BYTES = 2**20


class Rejection(NamedTuple):
    """A dead letter: why a report was rejected and where it was. Never its bytes.

    In a file, `record` counts from 1 within the Avro block that starts at byte `block_offset`.
    A single message has neither.
    """

    source: str
    block_offset: int | None
    record: int | None
    reason: str


class ReportWriter:
    """Writes one file. It holds entropy for report ids, so make it where it is used."""

    def __init__(
        self, file: IO[bytes], spec: Reporting, entropy: Entropy, key: str | None = None
    ) -> None:
        if spec.members:
            raise InputError(spec.usage)
        self._spec, self._entropy = spec, entropy
        sync = entropy.uniform(np.uint8, 16).tobytes()
        texts = {} if key is None else {KEY_ENTRY: key}
        self._blocks = BlockWriter(
            file, wire.report_schema(spec.payload_dtype.itemsize), sync, texts
        )
        self._step = max(1, _BATCH_BYTES // wire.record_dtype(spec).itemsize)

    def write(self, reports: Reports) -> None:
        for start in range(0, len(reports), self._step):
            records = wire.encode_records(
                self._spec, reports[start : start + self._step], self._entropy
            )
            self._blocks.write(len(records), records.tobytes())


def require_reports_of(spec: Reporting, reader: BlockReader) -> None:
    """Refuses a file of another schema, or one in which no record is of this spec."""
    payload_bytes = _payload_bytes(reader)
    if payload_bytes is None:
        raise InputError(
            f"{reader.name} has another Avro schema than {wire.SCHEMA_NAME}. "
            "Pass the report files that devices or `beam-ldp randomise` made."
        )
    same_size = [
        np.uint64(int(it.fingerprint, 16))
        for it in spec.members or [spec]
        if it.payload_dtype.itemsize == payload_bytes
    ]
    width = wire.record_dtype(spec).itemsize - spec.payload_dtype.itemsize + payload_bytes
    foreign = None
    for block in whole_records(reader, reader.blocks(), width):
        fingerprints = np.ndarray(block.records, ">u8", block.data, strides=(width,))
        foreign = foreign or f"{fingerprints[0]:016x}"
        if not same_size:
            break
        if np.isin(fingerprints, same_size).any():
            return
    if spec.members and foreign is not None:
        raise InputError(
            f"{reader.name} was made under spec {foreign}, which is no metric of this collection. "
            "If an earlier version had it, make the collection with --previous."
        )
    if foreign is not None:
        wire.require_same_spec(spec, foreign, reader.name)
    if not (same_size or spec.members):
        raise InputError(
            f"{reader.name} has payloads of {payload_bytes} bytes, but those of spec "
            f"{spec.fingerprint} have {spec.payload_dtype.itemsize}. Pass the spec that those "
            "devices used."
        )


def read_reports(
    spec: Reporting,
    reader: BlockReader,
    start: int = 0,
    stop: int | None = None,
    need_time: bool = False,
) -> Iterator[tuple[Reports, list[Rejection]]]:
    """Decodes a byte range of a file that `require_reports_of` has passed."""
    dtype, source = stored_dtype(reader), visible(reader.name)
    for batch in _batches(whole_records(reader, reader.blocks(start, stop), dtype.itemsize)):
        records = np.frombuffer(b"".join([block.data for block in batch]), dtype)
        reports, positions, reasons = wire.decode_records(spec, records, need_time)
        firsts = np.cumsum([0] + [block.records for block in batch])
        owners = np.searchsorted(firsts, positions, side="right") - 1
        places = zip(
            owners.tolist(), (positions - firsts[owners]).tolist(), reasons.tolist(), strict=True
        )
        yield (
            reports,
            [
                Rejection(source, batch[owner].offset, index + 1, wire.REASONS[reason])
                for owner, index, reason in places
            ],
        )


def stored_dtype(reader: BlockReader) -> np.dtype[np.void]:
    """The layout of the records in a file that `require_reports_of` has passed."""
    return wire.record_around(np.dtype(f"V{_payload_bytes(reader)}"))


def _payload_bytes(reader: BlockReader) -> int | None:
    try:
        size = reader.schema["fields"][-1]["type"]["size"]
    except (LookupError, TypeError):
        return None
    fits = isinstance(size, int) and size >= 0 and reader.has_schema(wire.report_schema(size))
    return size if fits else None


def whole_records(reader: BlockReader, blocks: Iterable[Block], width: int) -> Iterator[Block]:
    for block in blocks:
        if len(block.data) != block.records * width:
            raise reader.damaged(block.offset)
        if block.records:
            yield block


def _batches(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Joins the small blocks that most Avro writers make, to spread the cost of each NumPy call."""
    batch: list[Block] = []
    size = 0
    for block in blocks:
        batch.append(block)
        size += len(block.data)
        if size >= _BATCH_BYTES // 2:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
