"""Hierarchies of paths, URLs, host names, dates, geohashes and columns."""

import re
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import takewhile
from typing import Any
from urllib.parse import urlsplit

from ..core.errors import InputError
from ..core.times import as_datetime, as_seconds
from ..core.values import as_text
from .hierarchy import ROOT, Hierarchy, Nodes

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
YEAR_OR_MONTH = re.compile(r"[0-9]{4}(-(0[1-9]|1[0-2]))?")
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}|(19|20)[0-9]{6}")
_SECONDS = re.compile(r"-?[0-9]+(\.[0-9]*)?")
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
        host = parts.hostname or ""
        return [f"[{host}]" if ":" in host else _host(host), *_segments(parts.path)]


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
        seconds = as_seconds(float(value) if _SECONDS.fullmatch(value) else value)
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
        return list(takewhile(bool, (as_text(name) or "" for name in value)))

    def _locate(self, values: Iterable[Any]) -> Nodes:
        if hasattr(values, "columns"):
            values = self._own_columns(values)
        return self._nodes(map(self.path, as_tuples(values, self.names)))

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
    return list(filter(None, re.split("[?#]", path, maxsplit=1)[0].split("/")))


def _host(name: str) -> str:
    host = name.lower().removesuffix(".").encode("idna").decode()
    if not _HOST.fullmatch(host):
        raise ValueError
    return host
