"""Hierarchies of paths, URLs, host names, dates, geohashes and columns."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import takewhile
from typing import Any
from urllib.parse import unquote, urlsplit

import idna
import numpy as np
import pyarrow as pa

from ..core.errors import InputError
from ..core.times import as_datetime, as_seconds
from ..core.values import as_text, distinct_texts
from ..tables.dates import YEAR_OR_MONTH
from ..tables.times import COMPACT, NUMBER, from_number
from .hierarchy import ROOT, Hierarchy, Nodes

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_HOST = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|(19|20)[0-9]{6}")
# Escapes of ASCII's controls, and of # % / ? which would mean something else without them.
_KEPT_ESCAPE = re.compile("(%(?:[01][0-9A-F]|2[35F]|[37]F))")
_ESCAPE = re.compile("%[0-9A-Fa-f]{2}")
_GEOHASH = re.compile(r"[0-9b-hjkmnp-z]+")


class Path(Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        value = value.strip()
        return _segments(urlsplit(value).path if _SCHEME.match(value) else value)

    def label(self, path: Sequence[str]) -> str:
        return "/" + "/".join(path)


class Url(Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        value = value.strip()
        parts = urlsplit(value if _SCHEME.match(value) else "//" + value.removeprefix("//"))
        if ":" in (parts.hostname or ""):
            host = f"[{ipaddress.IPv6Address(parts.hostname)}]"
        else:  # `hostname` is in Python's lower case, which is not IDNA's.
            host = _host(unquote(parts.netloc.rpartition("@")[2].partition(":")[0]))
        return [host, *_segments(parts.path)]


class DomainName(Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        return _host(value.strip()).split(".")[::-1]

    def label(self, path: Sequence[str]) -> str:
        return ".".join(path[::-1]) or ROOT


class Date(Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        value = value.strip()
        if YEAR_OR_MONTH.fullmatch(value):
            return value.split("-")
        if _DAY.fullmatch(value):
            return date.fromisoformat(value).isoformat().split("-")
        if len(value) == 6 and COMPACT.fullmatch(value):
            return value[:4], value[4:]
        seconds = as_seconds(from_number(value) if NUMBER.fullmatch(value) else value)
        return f"{as_datetime(seconds * 10**6):%Y %m %d %H}".split()

    def label(self, path: Sequence[str]) -> str:
        return "-".join(path[:3]) + "".join(f"T{hour}" for hour in path[3:]) or ROOT


class Geohash(Hierarchy):
    def path(self, value: str) -> Sequence[str]:
        value = value.strip().lower()
        return value if _GEOHASH.fullmatch(value) else ()

    def label(self, path: Sequence[str]) -> str:
        return "".join(path) or ROOT


class Columns(Hierarchy):
    """A value is a tuple, from the widest name down. It stops before its first empty name."""

    def __init__(self, names: Sequence[str], depth: int) -> None:
        super().__init__(depth)
        self.names = tuple(names)

    def path(self, value: Any) -> Sequence[str]:
        return list(takewhile(bool, ((as_text(name) or "").strip() for name in value)))

    def locate(self, values: Iterable[Any]) -> Nodes:
        if isinstance(values, pa.StructArray):
            return self._locate_distinct(values.flatten())
        if hasattr(values, "columns"):
            values = self._own_columns(values)
        return self._nodes(map(self.path, as_tuples(values, self.names)))

    def _locate_distinct(self, columns: Sequence[pa.Array]) -> Nodes:
        """Finds the path of each distinct row once."""
        rows, coded = np.zeros(len(columns[0]), np.int64), list(map(distinct_texts, columns))
        for texts, codes in coded:
            numbered = pa.array(rows * len(texts) + codes).dictionary_encode()
            rows = numbered.indices.to_numpy().astype(np.int64)
        examples = np.empty(len(numbered.dictionary), np.intp)
        examples[rows] = np.arange(len(rows))
        cells = (np.array(texts, object)[codes[examples]] for texts, codes in coded)
        return self._nodes(map(self.path, zip(*cells, strict=True))).take(rows)

    def _own_columns(self, frame: Any) -> Any:
        spellings = {str(column).strip().casefold(): column for column in frame.columns}
        for name in self.names:
            if name.casefold() not in spellings:
                raise InputError(
                    f"The data frame has no column {name!r}. Rename one, or pass tuples."
                )
        return frame[[spellings[name.casefold()] for name in self.names]]


def as_tuples(values: Any, names: Sequence[str]) -> list[Sequence[Any]]:
    """The rows of a list, a data frame or an array with two axes. A missing one is all None."""
    if hasattr(values, "itertuples"):
        values = values.itertuples(index=False, name=None)
    rows = list(values.tolist() if hasattr(values, "tolist") else values)
    for position, row in enumerate(rows):
        if not isinstance(row, tuple | list):
            if as_text(row) is not None:
                raise InputError(f"Each value must be a tuple of {', '.join(names)}.")
            rows[position] = (None,) * len(names)
    return rows


def _segments(path: str) -> list[str]:
    """Without needless escapes, and with . and .. resolved, as RFC 3986 compares paths."""
    segments: list[str] = []
    for segment in map(_unescaped, re.split("[?#]", path, maxsplit=1)[0].split("/")):
        if segment == "..":
            del segments[-1:]
        elif segment not in ("", "."):
            segments.append(segment)
    return segments


def _unescaped(segment: str) -> str:
    if "%" not in segment:
        return segment
    segment = _ESCAPE.sub(lambda escape: escape[0].upper(), segment)
    pieces = _KEPT_ESCAPE.split(segment)
    try:
        pieces[::2] = [unquote(piece, errors="strict") for piece in pieces[::2]]
    except UnicodeDecodeError:
        return segment
    return as_text("".join(pieces)) or ""


def _host(name: str) -> str:
    """IDNA 2008's spelling. Names that registries forbid, such as _dmarc or an emoji, are kept."""
    try:
        name = name.lower() if name.isascii() else idna.uts46_remap(name, std3_rules=False)
    except idna.IDNAError:  # IDNA 2003 had spellings for a few characters that 2008 lacks.
        name = name.lower().encode("idna").decode()
    host = ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode()
        for label in name.removesuffix(".").split(".")
    )
    if not _HOST.fullmatch(host):
        raise ValueError
    return host
