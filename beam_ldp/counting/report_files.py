"""Avro container files of reports, written and read a block at a time."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import IO, NamedTuple

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError, visible
from ..core.payload import opaque
from ..core.reports import Reports
from ..core.roles import Reporting
from ..storage.avro import BlockReader, BlockWriter
from . import wire
from .end_to_end import FoundRecords
from .stored_records import StoredRecords, own_payload_bytes, stored_records

# The entry of a file's header that holds the public key of all its reports.
KEY_ENTRY = "beam_ldp.key"

_BATCH_BYTES = 2**20

_Stored = StoredRecords | FoundRecords
_Openers = Iterable[AbstractContextManager[BlockReader]]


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
    sizes = {int(it.fingerprint, 16): it.payload_dtype.itemsize for it in spec.members or [spec]}
    payload_bytes, foreign = own_payload_bytes(reader), None
    for records, *_ in stored_records(reader):
        payload_bytes = records.dtype["payload"].itemsize
        if sizes.get(int(records["fingerprint"][0])) == payload_bytes:
            return
        fitting = np.array([it for it in sizes if sizes[it] == payload_bytes], np.uint64)
        if np.isin(records["fingerprint"], fitting).any():
            return
        foreign = foreign or f"{records['fingerprint'][0]:016x}"
        if not len(fitting) and own_payload_bytes(reader) is not None:
            break
    if spec.members and foreign is not None:
        raise InputError(
            f"{reader.name} was made under spec {foreign}, which is no metric of this collection. "
            "If an earlier version had it, make the collection with --previous."
        )
    if foreign is not None:
        wire.require_same_spec(spec, foreign, reader.name)
    if not spec.members and payload_bytes not in (None, spec.payload_dtype.itemsize):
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
    for stored in stored_records(reader, start, stop):
        yield _decoded(spec, reader.name, stored, need_time)


def read_small_files(
    spec: Reporting, openers: _Openers, need_time: bool = False
) -> Iterator[tuple[Reports, list[Rejection]]]:
    """Like `read_reports` for whole files, which share blocks to spread the cost of each call."""
    for parts in _joinable(openers):
        if len(parts) > 1:
            data = b"".join([opaque(stored.records).tobytes() for _, stored in parts])
            records = np.frombuffer(data, parts[0][1].records.dtype)
            reports = wire.decode_records(spec, records, need_time).reports
            # A rejection, or the mark of a simulation, must stay with its own file's reports.
            if not reports.rejected and (not reports.simulated or records["flags"].all()):
                yield reports, []
                continue
        yield from (_decoded(spec, name, stored, need_time) for name, stored in parts)


def _joinable(openers: _Openers) -> Iterator[list[tuple[str, _Stored]]]:
    """Runs of records with one size of payload, each with the name of its file."""
    parts: list[tuple[str, _Stored]] = []
    held = 0
    for opener in openers:
        with opener as reader:
            for stored in stored_records(reader):
                size = stored.records.itemsize
                if parts and (held >= _BATCH_BYTES or size != parts[0][1].records.itemsize):
                    yield parts
                    parts, held = [], 0
                parts.append((reader.name, stored))
                blocks = stored.blocks if isinstance(stored, StoredRecords) else ()
                held += sum(len(block.data) for block in blocks) or stored.records.nbytes
    if parts:
        yield parts


def _decoded(
    spec: Reporting, name: str, stored: _Stored, need_time: bool
) -> tuple[Reports, list[Rejection]]:
    reports, positions, reasons = wire.decode_records(spec, stored.records, need_time)
    if not len(positions):
        return reports, []
    source = visible(name)
    return reports, [
        Rejection(source, offset, number + 1, wire.REASONS[reason])
        for (offset, number), reason in zip(stored.places(positions), reasons, strict=True)
    ]
