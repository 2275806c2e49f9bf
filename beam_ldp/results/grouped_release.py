"""Grouped release format 1: the `release.json` of a folder that has several windows or keys."""

import json
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

from ..storage.documents import Envelope

_FORMAT = Envelope("grouped release", indent=None, ensure_ascii=False)


def dump_groups(groups: Iterable[tuple[Mapping[str, str], Any]]) -> bytes:
    """Takes each group's labels, with the bytes of the release that it would store alone."""
    listed = [{**labels, "release": json.loads(release)} for labels, release in groups]
    return _FORMAT.dump({"groups": listed})


def load_windows(
    content: bytes, name: str, parse: Callable[[bytes, str], Any]
) -> dict[tuple[datetime, datetime], Any]:
    """Each window's result, which `parse` makes from the bytes of its release and from `name`."""
    with _FORMAT.opened(content, name) as (_, stored):
        results = {}
        for group in stored["groups"]:
            start, end = (datetime.fromisoformat(group[f"window_{it}"]) for it in ("start", "end"))
            results[start, end] = parse(json.dumps(group["release"]).encode(), name)
        return results
