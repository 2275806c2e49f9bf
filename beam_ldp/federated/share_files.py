"""Avro files of one aggregator's shares. They have the schema of ordinary reports."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError
from ..counting import wire
from ..counting.stored_records import own_payload_bytes, stored_records
from ..storage.avro import BlockReader, BlockWriter
from .shares import ROLES, Clients, message_header, payload_bytes, record_bytes, split
from .spec import FederatedSpec

# The offset of a record's block, its position there, and its bytes.
Share = tuple[int, int, memoryview]

_BLOCK_BYTES = 2**20


def write_shares(
    files: Iterable[IO[bytes]], spec: FederatedSpec, clients: Clients, round: int, entropy: Entropy
) -> Iterator[int]:
    """Plays clients into the leader's and the helper's file. Gives each block's size as it goes."""
    writers = [_writer(file, spec, role) for file, role in zip(files, ROLES, strict=True)]
    for blocks in split(spec, clients, round, entropy):
        for writer, records in zip(writers, blocks, strict=True):
            writer.write(len(records), b"".join(records))
        yield len(blocks[0])


def write_messages(
    file: IO[bytes], spec: FederatedSpec, role: str, messages: Iterable[bytes]
) -> int:
    writer, header = _writer(file, spec, role), message_header(spec, role)
    size = len(header) + record_bytes(spec, role)
    messages, misfits = iter(messages), 0
    while some := list(islice(messages, max(1, _BLOCK_BYTES // size))):
        wire.require_messages(some)
        fit = [
            one[len(header) :] for one in some if len(one) == size and one[: len(header)] == header
        ]
        writer.write(len(fit), b"".join(fit))
        misfits += len(some) - len(fit)
    return misfits


def require_shares_for(spec: FederatedSpec, role: str, reader: BlockReader) -> int:
    """Refuses a file that is wholly of another shape or spec. Gives the size of a record."""
    sizes, foreign = {own_payload_bytes(reader)} - {None}, spec.fingerprint
    for records, *_ in stored_records(reader):
        sizes.add(records.dtype["payload"].itemsize)
        if records.itemsize == record_bytes(spec, role):
            if (records["fingerprint"] == int(spec.fingerprint, 16)).any():
                return records.itemsize
            foreign = f"{records['fingerprint'][0]:016x}"
    if sizes and payload_bytes(spec, role) not in sizes:
        raise InputError(
            f"{reader.name} does not hold the {role}'s shares under spec {spec.fingerprint}. Pass "
            f"the files that devices sent to the {role}, and the spec that they used."
        )
    wire.require_same_spec(spec, foreign, reader.name)
    return record_bytes(spec, role)


def read_shares(
    spec: FederatedSpec, role: str, reader: BlockReader, start: int = 0, stop: int | None = None
) -> Iterator[Share]:
    """The records of the blocks that begin in a byte range."""
    size = record_bytes(spec, role)
    for stored in stored_records(reader, start, stop):
        data, fits = stored.records.view(np.uint8).data, stored.records.itemsize == size
        for row, (offset, number) in enumerate(stored.places(np.arange(len(stored.records)))):
            # A record of another length is given as zeros, which belong to no spec.
            record = data[row * size : (row + 1) * size] if fits else memoryview(bytes(size))
            yield offset, number, record


def _writer(file: IO[bytes], spec: FederatedSpec, role: str) -> BlockWriter:
    sync = Entropy().uniform(np.uint8, 16).tobytes()
    return BlockWriter(file, wire.report_schema(payload_bytes(spec, role)), sync)
