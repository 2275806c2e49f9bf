"""The records of a file of reports as arrays, whether it has our Avro schema or another tool's."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from fastavro.schema import to_parsing_canonical_form
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Ints, Rows, group_positions
from ..core.errors import InputError
from ..storage.avro import Block, BlockReader
from . import wire
from .end_to_end import FoundRecords, MessageFile

_BATCH_BYTES = 2**19
_RECORDS_AT_ONCE = 2**16
_FIELDS = {field["name"]: field["type"]["size"] for field in wire.report_schema(0)["fields"]}
_WIDTHS_BEFORE_PAYLOAD = list(_FIELDS.values())[:-1]


class StoredRecords(NamedTuple):
    """Records with one size of payload. `chosen` numbers them in `blocks`, unless they are all."""

    records: Rows
    blocks: list[Block]
    chosen: Ints | None = None

    def places(self, positions: Ints) -> Iterator[tuple[int, int]]:
        """For some of the records, the offset of the block and the number in it, from 0."""
        positions = positions if self.chosen is None else self.chosen[positions]
        firsts = np.cumsum([0] + [block.records for block in self.blocks])
        owners = np.searchsorted(firsts, positions, side="right") - 1
        offsets = np.array([block.offset for block in self.blocks])[owners]
        return zip(offsets.tolist(), (positions - firsts[owners]).tolist(), strict=True)


def stored_records(
    reader: BlockReader, start: int = 0, stop: int | None = None
) -> Iterator[StoredRecords | FoundRecords]:
    """The records of the blocks that begin in a byte range.

    A record that has a null, or a field of the wrong length, is given an empty payload. No spec's
    payload is empty, so it is rejected for its length.
    """
    if isinstance(reader, MessageFile):
        yield from reader.found_records(start, stop)
        return
    batches = _batches(reader.blocks(start, stop))
    if (size := own_payload_bytes(reader)) is not None:
        dtype = _dtype(size)
        for blocks in batches:
            for block in blocks:
                if len(block.data) != block.records * dtype.itemsize:
                    raise reader.damaged(block.offset)
            if len(records := np.frombuffer(_data(blocks), dtype)):
                yield StoredRecords(records, blocks)
        return
    finder = _field_finder(reader)
    for blocks in batches:
        yield from _resolved(blocks, [finder.spans(block) for block in blocks])


def own_payload_bytes(reader: BlockReader) -> int | None:
    """The size of the payloads, if the file has exactly our schema."""
    try:
        size = reader.schema["fields"][-1]["type"]["size"]
    except (LookupError, TypeError):
        return None
    fits = isinstance(size, int) and size >= 0 and reader.form == _own_form(size)
    return size if fits else None


@lru_cache
def _own_form(payload_bytes: int) -> str:
    return to_parsing_canonical_form(wire.report_schema(payload_bytes))


def _field_finder(reader: BlockReader) -> Any:
    from ..storage.avro_fields import FieldFinder

    finder = FieldFinder(reader, list(_FIELDS))
    if not finder.fits:
        raise InputError(
            f"{reader.name} has another Avro schema than {wire.SCHEMA_NAME}, whose fields "
            f"{', '.join(_FIELDS)} all hold bytes. Pass the report files that devices or "
            "`beam-ldp randomise` made."
        )
    return finder


def _resolved(blocks: list[Block], spans: list[Ints]) -> Iterator[StoredRecords]:
    data = np.frombuffer(_data(blocks), np.uint8)
    starts, lengths = np.concatenate(spans).T
    bases = np.cumsum([0] + [len(block.data) for block in blocks[:-1]])
    starts = starts + bases.repeat([block.records for block in blocks])
    is_sound = (lengths[:-1].T == _WIDTHS_BEFORE_PAYLOAD).all(axis=1)
    for size, group in group_positions(np.where(is_sound, lengths[-1].clip(0), 0)):
        for first in range(0, len(group), _RECORDS_AT_ONCE):
            chosen = group[first : first + _RECORDS_AT_ONCE]
            parts = []
            for field, width in enumerate([*_WIDTHS_BEFORE_PAYLOAD, size]):
                parts.append(np.zeros((len(chosen), width), np.uint8))
                if (fits := lengths[field, chosen] == width).any():
                    parts[-1][fits] = sliding_window_view(data, width)[starts[field, chosen[fits]]]
            yield StoredRecords(np.hstack(parts).view(_dtype(size))[:, 0], blocks, chosen)


@lru_cache
def _dtype(payload_bytes: int) -> np.dtype[np.void]:
    return wire.record_around(np.dtype(f"V{payload_bytes}"))


def _data(blocks: list[Block]) -> bytes:
    return b"".join([block.data for block in blocks])


def _batches(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Joins the small blocks that most Avro writers make, to spread the cost of each NumPy call."""
    batch: list[Block] = []
    size = 0
    for block in blocks:
        batch.append(block)
        size += len(block.data)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
