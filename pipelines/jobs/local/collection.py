"""Plays a table's rows as the devices of a collection, and writes a report file for each metric."""

import os
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.collection.spec import Collection
from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.domain import NO_VALUE
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, counted
from beam_ldp.core.times import ABSENT, floor_to
from beam_ldp.counting.report_files import ReportWriter
from beam_ldp.counting.wire import record_dtype
from beam_ldp.storage.files import write_atomically

from ...console import note, progress
from ..inputs import Population, TableSource
from ..inputs.outside import note_outside
from .devices import in_order, play, require_disk, require_playable

ITEM_SEPARATOR = ";"
# It joins a crosstab's attributes, and no table's cell is expected to hold it.
_JOINT = "\x1f"


@dataclass(frozen=True)
class _Devices(Population):
    """The devices that drew one metric. They hold `held[code]`, which its spec is known to take."""

    held: list[Any]

    def items(self, spec: Any) -> Ints:
        return spec.to_items(self.held)[self.codes]


def write_metrics(collection: Collection, table: TableSource, folder: str, seed: int | None) -> int:
    """Each row is one device in one period, and reports one metric. Gives the number of reports."""
    texts, counts, times = _read(table, collection)
    everyone = Population(table.pattern, [], [], np.arange(len(counts)), counts, times)
    require_playable(everyone, "Split the table.")
    entropy = Entropy(seed)
    with ExitStack() as files:  # No file appears until all are whole.
        for number, drawn in _drawn(collection, counts, entropy).items():
            spec = collection.members[number]
            devices = _devices(spec, texts, everyone, drawn)
            path = os.path.join(folder, f"reports-{spec.metric}.avro")
            file = files.enter_context(write_atomically(path))
            require_disk(file, devices.users * record_dtype(spec).itemsize, path, "Use fewer rows")
            writer = ReportWriter(file, spec, entropy)
            for reports in play(spec, devices, entropy, shuffle=True) if devices.users else ():
                writer.write(reports)
    return everyone.users


def _devices(spec: Any, texts: dict[str, Any], everyone: Population, drawn: Cells) -> _Devices:
    cells = pc.binary_join_element_wise(*(texts[name] for name in _columns(spec)), _JOINT)
    numbered = cells.combine_chunks().dictionary_encode()
    values, codes = numbered.dictionary.to_pylist(), numbered.indices.to_numpy()
    held = _held(spec, values, np.bincount(codes, everyone.counts), everyone.name)
    rows = np.flatnonzero(drawn)
    return _Devices(everyone.name, values, [], codes[rows], drawn[rows], everyone.times[rows], held)


def _columns(spec: Any) -> list[str]:
    """A metric's column has its name. A crosstab has one for each of its attributes."""
    return list(getattr(spec, "attributes", [spec.metric]))


def _read(table: TableSource, collection: Collection) -> tuple[dict[str, Any], Cells, Cells]:
    first, *rest = dict.fromkeys(chain(*map(_columns, collection.metrics.values())))
    others = tuple((f"metric {name}", name, "the collection") for name in rest)
    table = replace(table, column=first, column_flag="the collection", others=others)
    roles = {"value": first} | {role: name for role, name, _ in others}
    texts, counts, times = defaultdict(list), [], []
    with progress("Reading"):
        for file in table.files:
            for rows, users in table.read(file):
                for role, name in roles.items():
                    texts[name].append(rows.texts(role))
                own = rows.cells.get("time", np.full(len(users), ABSENT))
                times.append(np.where(own == ABSENT, ABSENT, floor_to(collection.period, own)))
                counts.append(users)
    if not counts:
        raise InputError(f"{table.pattern} has no rows of values. Add some under its header.")
    columns = {name: pa.chunked_array(parts) for name, parts in texts.items()}
    return columns, np.concatenate(counts), np.concatenate(times)


def _drawn(collection: Collection, counts: Cells, entropy: Entropy) -> dict[int, Cells]:
    """For each member in use, how many of each row's devices draw it."""
    numbers = np.flatnonzero(collection.weights)
    drawn = np.zeros((len(numbers), len(counts)), np.int64)
    for rows in in_order(counts):
        np.add.at(
            drawn, (numbers.searchsorted(collection.draw_members(len(rows), entropy)), rows), 1
        )
    return dict(zip(numbers.tolist(), drawn, strict=True))


def _held(spec: Any, texts: list[str], holders: Any, path: str) -> list[Any]:
    """Each text as the value that a device would hold. As there, an invalid one is no value."""
    values, place = [_value(spec, text) for text in texts], f"{path}, metric {spec.metric}"
    if spec.name != "set" and (domain := getattr(spec, "domain", None)):
        note_outside(place, dict(zip(texts, holders, strict=True)), domain)
    if _takes(spec, values):
        return values
    is_valid = np.array([_takes(spec, [value]) for value in values])
    invalid = counted(int(holders[~is_valid].sum()), "device")
    note(f"{place}: the value is invalid for {invalid}, and counts as {NO_VALUE}.")
    return [value if valid else None for value, valid in zip(values, is_valid, strict=True)]


def _value(spec: Any, text: str) -> Any:
    if not text.strip(_JOINT):
        return None
    if spec.name == "set":
        return tuple(filter(None, map(str.strip, text.split(ITEM_SEPARATOR))))
    return tuple(part or None for part in text.split(_JOINT)) if spec.name == "crosstab" else text


def _takes(spec: Any, values: list[Any]) -> bool:
    try:
        spec.to_items(values)
    except InputError:
        return False
    return True
