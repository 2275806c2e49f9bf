"""Avro's container framing, block by block.

fastavro encodes schemas and records, but its readers cannot start in the middle of a file or cap
what a block inflates to. Workers need both.
"""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import IO, Any, NamedTuple

import fastavro
import numpy as np
from fastavro.schema import fingerprint, to_parsing_canonical_form

from ..core.errors import InputError
from ..core.limits import MAX_AVRO_HEADER_BYTES, MAX_BLOCK_BYTES

MAGIC, MESSAGE_MARKER = b"Obj\x01", b"\xc3\x01"

_SYNC_BYTES = 16
_USUAL_HEADER_BYTES = 2**12
_METADATA = fastavro.parse_schema({"type": "map", "values": "bytes"})
_CODECS = ("deflate", "snappy", "zstandard", "bzip2", "xz")


class Block(NamedTuple):
    offset: int
    records: int
    data: bytes | memoryview


def message_header(schema: dict[str, Any]) -> bytes:
    """The ten bytes that start a record of `schema` in Avro's single-object encoding."""
    checksum = fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    return MESSAGE_MARKER + bytes.fromhex(checksum)


def encoded_long(number: int) -> bytes:
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, "long", number)
    return encoded.getvalue()


def _header_in(start: bytes) -> tuple[dict[str, bytes], bytes, int] | None:
    """The entries, the sync marker and the length of the header, if these bytes hold all of it."""
    header = io.BytesIO(start)
    header.seek(len(MAGIC))
    try:
        metadata: Any = fastavro.schemaless_reader(header, _METADATA, None)
    except Exception:  # fastavro has no common error type.
        return None
    sync = header.read(_SYNC_BYTES)
    return (metadata, sync, header.tell()) if len(sync) == _SYNC_BYTES else None


@lru_cache(maxsize=16)
def _schema_and_form(text: bytes) -> tuple[Any, str]:
    """Thousands of files may share a schema, and to parse it costs more than to read one."""
    schema = json.loads(text)
    return schema, to_parsing_canonical_form(schema)


class BlockWriter:
    """Writes an uncompressed container: random reports do not compress."""

    def __init__(
        self,
        file: IO[bytes],
        schema: dict[str, Any],
        sync: bytes,
        texts: Mapping[str, str] | None = None,
    ) -> None:
        self._file, self._sync = file, sync
        metadata = {"avro.schema": json.dumps(schema).encode(), "avro.codec": b"null"}
        metadata |= {name: text.encode() for name, text in (texts or {}).items()}
        file.write(MAGIC)
        fastavro.schemaless_writer(file, _METADATA, metadata)
        file.write(sync)

    def write(self, records: int, data: bytes) -> None:
        if records:
            fastavro.schemaless_writer(self._file, "long", records)
            fastavro.schemaless_writer(self._file, "long", len(data))
            self._file.write(data)
            self._file.write(self._sync)


class BlockReader:
    """Reads the blocks of a seekable container file, which errors call `name`.

    `form` is the canonical form of its `schema`, which is equal for schemas that encode alike.
    """

    def __init__(self, file: IO[bytes], name: str) -> None:
        self._file, self.name = file, name
        self._room = memoryview(b"")  # Every block is inflated here, and then copied out.
        start = file.read(_USUAL_HEADER_BYTES)
        if not start.startswith(MAGIC):
            what = "is not an Avro file" if start else "is empty"
            raise InputError(f"{name} {what}. Check the path, or write the file again.")
        rest = MAX_AVRO_HEADER_BYTES - len(start)
        if not (header := _header_in(start) or _header_in(start + file.read(rest))):
            raise self.damaged(0)
        metadata, self._sync, self._first_block = header
        try:
            self.schema, self.form = _schema_and_form(metadata["avro.schema"])
        except Exception:
            raise self.damaged(0) from None
        self._codec = metadata.get("avro.codec", b"null").decode(errors="replace")
        if self._codec != "null" and self._codec not in _CODECS:
            raise InputError(f"{name} has an unknown Avro codec. Use null, {', '.join(_CODECS)}.")
        self._metadata = metadata
        file.seek(0, io.SEEK_END)
        self.size = file.tell()

    def text(self, name: str) -> str | None:
        """An entry of the header, if it is there."""
        entry = self._metadata.get(name)
        return None if entry is None else entry.decode(errors="backslashreplace")

    def blocks(
        self, start: int = 0, stop: int | None = None, limit: int = MAX_BLOCK_BYTES
    ) -> Iterator[Block]:
        """The blocks that begin from byte `start` up to `stop`, so ranges share a file exactly."""
        stop = self.size if stop is None else min(stop, self.size)
        offset = self._first_block if start <= self._first_block else self._next_block(start, stop)
        self._file.seek(offset)
        while offset < stop:
            records, length = self._read_length(offset), self._read_length(offset)
            end = self._file.tell() + length + _SYNC_BYTES
            if length > limit:
                raise self._too_large(offset, limit)
            if end > self.size:
                raise self.damaged(offset)
            data = self._file.read(length)
            if self._file.read(_SYNC_BYTES) != self._sync:
                raise self.damaged(offset)
            yield Block(offset, records, self._inflate(data, offset, limit))
            offset = end

    def records(
        self, limit: int = MAX_BLOCK_BYTES, schema: Any = None, errors: str = "strict"
    ) -> Iterator[Iterator[Any]]:
        """Each block's records, decoded as they are asked for.

        Pass the `schema` whose `form` the file has: the file's own may add logical types to it.
        """
        try:
            parsed = fastavro.parse_schema(schema or self.schema)
        except Exception:
            raise self.damaged(0) from None
        return (self._decode(block, parsed, errors) for block in self.blocks(limit=limit))

    def damaged(self, offset: int) -> InputError:
        place = f"the block at byte {offset:,}" if offset else "its header"
        return InputError(
            f"{self.name} is truncated or damaged in {place}. Copy or write it again."
        )

    def _decode(self, block: Block, schema: Any, errors: str) -> Iterator[Any]:
        data = io.BytesIO(block.data)
        if block.records > len(block.data):
            raise self.damaged(block.offset)
        try:
            for _ in range(block.records):
                yield fastavro.schemaless_reader(data, schema, handle_unicode_errors=errors)
        except Exception:
            raise self.damaged(block.offset) from None
        if data.read(1):
            raise self.damaged(block.offset)

    def _too_large(self, offset: int, limit: int) -> InputError:
        return InputError(
            f"{self.name}: the block at byte {offset:,} is damaged or holds more than the limit of "
            f"{limit // 2**20} MiB. Write the file again, with smaller blocks."
        )

    def _next_block(self, start: int, stop: int) -> int:
        """The first offset from `start` that follows a sync marker; `stop` if there is none."""
        step = 2**18
        for position in range(start - _SYNC_BYTES, stop, step):
            self._file.seek(position)
            found = self._file.read(step + _SYNC_BYTES).find(self._sync)
            if found >= 0:
                return position + found + _SYNC_BYTES
        return stop

    def _read_length(self, offset: int) -> int:
        try:
            length: Any = fastavro.schemaless_reader(self._file, "long", None)
        except (EOFError, IndexError, OverflowError):
            raise self.damaged(offset) from None
        if length < 0:
            raise self.damaged(offset)
        return length

    def _inflate(self, data: bytes, offset: int, limit: int) -> bytes | memoryview:
        if self._codec == "null":
            return data
        import cramjam

        if len(self._room) != limit:
            self._room = np.empty(limit, np.uint8).data  # Unwritten pages take no memory.
        room = self._room
        try:
            if self._codec != "snappy":
                codec = getattr(cramjam, "zstd" if self._codec == "zstandard" else self._codec)
                length = codec.decompress_into(data, room)
            else:
                length = cramjam.snappy.decompress_raw_into(data[:-4], room)
                if zlib.crc32(room[:length]) != int.from_bytes(data[-4:], "big"):
                    raise self.damaged(offset)
        except (cramjam.DecompressionError, OSError):
            raise self._too_large(offset, limit) from None
        return room[:length].tobytes()
