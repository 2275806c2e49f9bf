"""The lines of a text file, which may be gzipped."""

import codecs
import gzip
import itertools
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import itemgetter

from beam_ldp.core.errors import InputError

MAX_LINE_CHARACTERS = 2**24


@contextmanager
def open_lines(path: str, encoding: str) -> Iterator[Iterator[str]]:
    """Lines with their ends. One past the limit comes in pieces, which no parser will accept."""
    opener = gzip.open if path.lower().endswith(".gz") else open
    counter = itertools.count(1)
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        file = opener(path, "rt", encoding=codec, newline="")
    except LookupError:
        raise InputError(
            f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252."
        ) from None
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
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{path} is truncated, damaged or not gzipped. Copy it again.") from None
