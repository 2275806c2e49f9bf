"""The lines of a text file, which may be gzipped."""

import codecs
import gzip
import itertools
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter
from typing import Any

from beam_ldp.core.errors import InputError

MAX_LINE_CHARACTERS = 2**24

_BLOCK_CHARACTERS = 2**20  # Arrays over a larger block would each fault in fresh memory.
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


@contextmanager
def open_lines(path: str, encoding: str) -> Iterator[Iterator[str]]:
    """Lines with their ends. One past the limit comes in pieces, which no parser will accept."""
    file, counter = _open(path, encoding, newline=""), itertools.count(1)
    try:
        with file:
            lines = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
            yield map(itemgetter(0), zip(lines, counter, strict=False))
    except UnicodeError as error:
        ahead = (
            error.object[: error.start].count(b"\n") if isinstance(error, UnicodeDecodeError) else 0
        )
        raise InputError(
            f"{path}, line {next(counter) + ahead}: this is not {encoding} text. Save the table as "
            "CSV in UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except _GZIP_ERRORS:
        raise InputError(f"{path} is truncated, damaged or not gzipped. Copy it again.") from None


def read_blocks(path: str, encoding: str, skip: int) -> Iterator[str]:
    """Many whole lines at a time, each ending in a line feed, after the first `skip` lines."""
    try:
        with _open(path, encoding, newline=None) as file:
            deque(itertools.islice(file, skip), 0)
            while text := file.read(_BLOCK_CHARACTERS):
                text += file.readline(MAX_LINE_CHARACTERS)
                yield text if text.endswith("\n") else text + "\n"
    except (UnicodeError, *_GZIP_ERRORS):
        with open_lines(path, encoding) as lines:  # Meets the fault again, and names its line.
            deque(lines, 0)
        raise


def _open(path: str, encoding: str, newline: str | None) -> Any:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        return opener(path, "rt", encoding=codec, newline=newline)
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
