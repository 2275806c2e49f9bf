"""Messages that stand end to end: in a block from Kafka, or in a hand-made collector's file."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Ints, Rows, group_positions
from ..core.roles import Reporting
from ..storage.avro import MESSAGE_MARKER, BlockReader
from . import wire

_CHUNK_BYTES = 2**22
_MARKER = np.frombuffer(MESSAGE_MARKER, np.uint8)


def decode_values(spec: Reporting, values: Sequence[bytes]) -> Iterator[tuple[wire.Decoded, Ints]]:
    """Decodes single messages and blocks, in parts. Says which value each message came from.

    A block is two or more whole messages of one spec.
    """
    lengths = wire.message_lengths(spec)
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    blocks, is_single = defaultdict(list), np.ones(len(values), bool)
    for place in np.flatnonzero(sizes >= 2 * min(lengths.values())).tolist():
        value = values[place]
        length = lengths.get(value[: wire.START_BYTES], len(value))
        if len(value) > length and not len(value) % length:
            blocks[length].append(place)
            is_single[place] = False
    if len(places := np.flatnonzero(is_single)):
        singles = [values[place] for place in places.tolist()] if blocks else values
        yield wire.decode_messages(spec, singles), places
    for length, own in blocks.items():
        joined = bytearray().join([values[place] for place in own])
        messages = np.frombuffer(joined, [("header", "V10"), ("record", _record_of(length))])
        records = messages["record"]
        records["fingerprint"][messages["header"] != messages["header"][0]] = 0
        yield wire.decode_records(spec, records), np.repeat(own, sizes[own] // length)


class FoundRecords(NamedTuple):
    """Records with one size of payload, and the byte at which each one's message begins."""

    records: Rows
    offsets: Ints

    def places(self, positions: Ints) -> Iterator[tuple[int, int]]:
        return ((offset, 0) for offset in self.offsets[positions].tolist())


class MessageFile(BlockReader):
    """Stands in for a container that has no schema and no entries in its header.

    The file is cut wherever one of the spec's messages starts. So workers can begin anywhere, and
    a message that was torn by a kill does not lose those after it. A piece that is not a message
    is given an empty payload, and so is rejected for its length.
    """

    def __init__(self, file: IO[bytes], name: str, spec: Reporting) -> None:
        self._file, self.name, self.size = file, name, file.seek(0, io.SEEK_END)
        self.schema, self.form, self._metadata = {}, "", {}
        starts, lengths = zip(*sorted(wire.message_lengths(spec).items()), strict=True)
        self._starts, self._lengths = np.array(starts, f"S{wire.START_BYTES}"), np.array(lengths)

    def found_records(self, start: int, stop: int | None) -> Iterator[FoundRecords]:
        stop = self.size if stop is None else min(stop, self.size)
        for offset in range(start, stop, _CHUNK_BYTES):
            yield from self._in_chunk(offset, min(_CHUNK_BYTES, stop - offset))

    def _in_chunk(self, offset: int, size: int) -> Iterator[FoundRecords]:
        self._file.seek(offset)
        margin = int(self._lengths.max()) + 2 * wire.START_BYTES
        content = self._file.read(min(size + margin, self.size - offset))
        data = np.frombuffer(content + bytes(2 * margin), np.uint8)
        marks = np.flatnonzero((data[:-1] == _MARKER[0]) & (data[1:] == _MARKER[1]))
        seen = sliding_window_view(data, wire.START_BYTES)[marks].view(self._starts.dtype)[:, 0]
        members = self._starts.searchsorted(seen).clip(max=len(self._starts) - 1)
        is_known = self._starts[members] == seen
        firsts, lengths = marks[is_known], self._lengths[members[is_known]]
        ends, nexts = firsts + lengths, np.append(firsts, len(content))[1:]
        # What follows a whole message is the file's end or another message, of whichever spec.
        is_followed = (ends < nexts) & np.isin(ends, marks, kind="table")
        is_own, is_whole = firsts < size, (ends == nexts) | is_followed
        strays = [firsts[is_own & ~is_whole], ends[is_own & is_followed]]
        if offset == 0 and 0 not in firsts[:1]:
            strays.append(np.zeros(1, np.int64))
        good, bad = np.flatnonzero(is_own & is_whole), np.sort(np.concatenate(strays))
        groups = [(length, firsts[good[own]]) for length, own in group_positions(lengths[good])]
        for length, places in [*groups, (wire.HEADER_BYTES + wire.BYTES_BEFORE_PAYLOAD, bad)]:
            if len(places):
                rows = sliding_window_view(data[wire.HEADER_BYTES :], length - wire.HEADER_BYTES)
                yield FoundRecords(rows[places].view(_record_of(length))[:, 0], offset + places)


def _record_of(message_bytes: int) -> np.dtype[np.void]:
    payload_bytes = message_bytes - wire.HEADER_BYTES - wire.BYTES_BEFORE_PAYLOAD
    return wire.record_around(np.dtype(f"V{payload_bytes}"))
