"""The files of a table, and the lines of those that are text."""

import bz2
import codecs
import glob
import gzip
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..core.errors import InputError
from ..storage.files import match_local, open_to_read
from .reading import Reading, folded

BLOCK_BYTES = 2**20
MAX_LINE_BYTES = 2**24

_DECOMPRESSORS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class TableFile(NamedTuple):
    """One file of a table, or the share of it from `start` to `stop`.

    Those count a text file's bytes, and a Parquet file's row groups.
    """

    path: str
    folder: str = ""
    opener: Callable[[str], AbstractContextManager[IO[bytes]]] = open_to_read
    start: int = 0
    stop: int | None = None

    @property
    def compression(self) -> str:
        return next(filter(self.path.lower().endswith, _DECOMPRESSORS), "")

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path.lower().removesuffix(self.compression))[1]

    @property
    def place(self) -> str:
        """A worker that starts within a text file can number its lines only from there."""
        return f"{self.path} after byte {self.start:,}" if self.start else self.path

    @property
    def partitions(self) -> dict[str, str]:
        """What the folders named key=value, under the table's own folder, say of every row."""
        pairs = (name.partition("=") for name in _names_below(self.folder, self.path)[:-1])
        return {
            folded(unquote(key)): "" if value == _HIVE_NULL else unquote(value)
            for key, equals, value in pairs
            if equals
        }


def local_files(pattern: str) -> list[str]:
    """The data files that a path, a glob or a folder names."""
    pattern = os.path.expanduser(pattern)
    everything = os.path.join(glob.escape(pattern), "**") if os.path.isdir(pattern) else pattern
    paths = match_local(everything).values()
    return data_files(pattern, {path: os.path.getsize(path) for path in paths})


def data_files(pattern: str, sizes: dict[str, int]) -> list[str]:
    """Leaves out a folder's bookkeeping, such as _SUCCESS, and its files of no bytes."""

    def is_data(path: str) -> bool:
        if names := _names_below(pattern, path):
            hidden = any(name[0] in "._" and "=" not in name for name in names if name)
            return sizes[path] > 0 and not hidden
        return os.path.basename(path) != "_SUCCESS"

    if not (paths := sorted(filter(is_data, sizes))):
        raise InputError(f"No file matches {pattern}. Check the path.")
    return paths


def codec_name(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, UnicodeError):
        raise InputError(
            f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
    return codecs.lookup(encoding).name.removesuffix("-sig")


def text_blocks(
    file: TableFile,
    reading: Reading,
    reshape: Callable[[Iterator[bytes]], Iterator[bytes]] = iter,
) -> Iterator[bytes]:
    """Many lines at a time, in UTF-8 and without byte order marks.

    Unattended, bytes that are not text become U+FFFD, and a line is cut at the limit.
    """
    for block in _whole_lines(reshape(_decoded(file, reading))):
        if len(block) > MAX_LINE_BYTES:
            lines = block.splitlines()
            if reading.attended and max(map(len, lines)) > MAX_LINE_BYTES:
                raise InputError(
                    f"{file.path} has a row over {MAX_LINE_BYTES:,} bytes. Shorten it."
                )
            block = b"".join(line[:MAX_LINE_BYTES] + b"\n" for line in lines)
            block = block.decode(errors="replace").encode()
        yield block


def count_lines(block: bytes) -> int:
    lone_returns = block.count(b"\r") - block.count(b"\r\n") if b"\r" in block else 0
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) + lone_returns


def _decoded(file: TableFile, reading: Reading) -> Iterator[bytes]:
    errors, line = "strict" if reading.attended else "replace", 1
    try:
        for text in codecs.iterdecode(_chunks(file), codec_name(reading.encoding), errors):
            yield (chunk := text.replace("\ufeff", "").encode(errors="replace"))
            line += count_lines(chunk)
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += count_lines(error.object[: error.start])
        raise InputError(
            f"{file.place}, line {line}: this is not {reading.encoding} text. Save the table as "
            "CSV in UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None


def _names_below(folder: str, path: str) -> list[str]:
    if "://" not in path and folder:
        folder, path = (os.path.abspath(os.path.expanduser(name)) for name in (folder, path))
    folder, path = (name.replace(os.sep, "/").rstrip("/") for name in (folder, path))
    return path[len(folder) + 1 :].split("/") if folder and path.startswith(folder + "/") else []


def _chunks(file: TableFile) -> Iterator[bytes]:
    with file.opener(file.path) as stream:
        if file.compression:
            try:
                yield from iter(
                    partial(_DECOMPRESSORS[file.compression](stream).read, BLOCK_BYTES), b""
                )
            except (OSError, EOFError, zlib.error, lzma.LZMAError):
                raise InputError(
                    f"{file.path} is truncated, damaged or not compressed. Copy it again."
                ) from None
            return
        stop = _line_start(stream, file.stop) if file.stop else 2**63
        stream.seek(_line_start(stream, file.start) if file.start else 0)
        while chunk := stream.read(min(BLOCK_BYTES, stop - stream.tell())):
            yield chunk


def _line_start(stream: IO[bytes], offset: int) -> int:
    """The first offset from this one that follows a line feed, so that shares meet exactly."""
    stream.seek(offset - 1)
    while (line := stream.readline(BLOCK_BYTES)) and not line.endswith(b"\n"):
        pass
    return stream.tell()


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in filter(None, chunks):
        # A carriage return at the very end may be the first half of a line's end.
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        if end or rest.endswith(b"\r"):
            yield b"".join([rest, memoryview(chunk)[:end]])
            rest = b""
        rest = rest[: MAX_LINE_BYTES + 1] + chunk[end:]
    if rest:
        yield rest + b"\n"
