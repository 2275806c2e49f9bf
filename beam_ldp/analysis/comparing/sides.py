"""One side of a comparison: a result's rows and summary, from memory or from an output folder."""

import json
import os
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import fastavro
import numpy as np

from ...core.errors import InputError
from ...core.times import as_datetime, as_seconds, iso
from ...results.result import Columns, Result, Section
from ...results.text import listed
from ...storage.files import open_to_read

_GROUP_COLUMNS = ("key", "window_start", "window_end")


class Side(NamedTuple):
    """`group` has the key and the window, if the result has them."""

    name: str
    columns: Columns
    summary: dict[str, Any]
    group: dict[str, str]

    @classmethod
    def all_of(cls, name: str, result: Result) -> dict[str | None, "Side"]:
        """A side for each metric of a collection, or else the only one, under None."""
        metrics = getattr(result, "metrics", {None: result})
        return {
            it: cls(name, Section(own).columns, own.summary(), {}) for it, own in metrics.items()
        }


class Folder(NamedTuple):
    """An output folder, and the key and the window's start that are wanted of it."""

    path: str
    letter: str
    key: str | None = None
    window: Any = None

    def sides(self) -> dict[str | None, Side]:
        """As `Side.all_of`."""
        if os.path.isfile(self.path):
            raise InputError(f"{self.path} is a file. Pass the folder that `estimate` wrote.")
        metrics = self._summary().get("metrics")
        if not isinstance(metrics, list):
            return {None: self.side()}
        return {
            it: self._replace(path=os.path.join(self.path, it)).side() for it in map(str, metrics)
        }

    def _summary(self) -> Any:
        return self._read("summary.json", _summary)

    def _read(self, name: str, parse: Callable[[IO[bytes]], Any]) -> Any:
        path = os.path.join(self.path, name)
        with open_to_read(path) as file:
            try:
                return parse(file)
            except Exception:  # fastavro has no common error type.
                raise InputError(f"{path} is damaged. Copy it, or estimate, again.") from None

    def side(self) -> Side:
        summary, columns = self._summary(), self._read("estimates.avro", _columns)
        group = self._chosen(summary["groups"])
        labels = {name: group[name] for name in _GROUP_COLUMNS if name in group}
        for name in labels.keys() & columns.keys():
            wanted = columns[name] == labels[name]
            columns = {other: column[wanted] for other, column in columns.items()}
        places = [labels[name] for name in _GROUP_COLUMNS[:2] if name in labels]
        return Side(", ".join([self.path, *places]), columns, summary | group, labels)

    def _chosen(self, groups: list[dict[str, Any]]) -> dict[str, Any]:
        start = None if self.window is None else iso(as_datetime(as_seconds(self.window) * 10**6))
        for noun, column, wanted in ("key", "key", self.key), ("window", "window_start", start):
            held = list(dict.fromkeys(group[column] for group in groups if column in group))
            flag = f"--{noun}-{self.letter}"
            if wanted is None and len(held) > 1:
                raise InputError(
                    f"{self.path} holds {len(held):,} {noun}s: {listed(held)}. Choose one with "
                    f"{flag}."
                )
            if wanted is not None and wanted not in held:
                mend = f"Choose from {listed(held)}" if held else f"It has none, so drop {flag}"
                raise InputError(f"{self.path} has no {noun} {wanted}. {mend}.")
            groups = [group for group in groups if wanted in (None, group.get(column))]
        return groups[0]


def _summary(file: IO[bytes]) -> dict[str, Any]:
    summary = dict(json.load(file))
    return summary | {"groups": list(map(dict, summary.get("groups") or [{}]))}


def _columns(file: IO[bytes]) -> Columns:
    reader: Any = fastavro.reader(file)
    records = list(reader)
    return {
        field["name"]: np.array(
            [record[field["name"]] for record in records],
            float if field["type"] == "double" else object,
        )
        for field in reader.writer_schema["fields"]
    }
