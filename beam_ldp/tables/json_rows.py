"""JSON: an object on each line, or one array of objects."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import json as arrow_json

from ..core.errors import InputError
from .cells import Rows
from .files import TableFile, text_blocks
from .reading import DEFAULT_COLUMN, PRIVATE, UNATTENDED, Reading, folded

_TYPES = {str: pa.string(), int: pa.int64(), bool: pa.bool_()}
_ARRAY_ROWS = 2**16


def read_json(file: TableFile, reading: Reading) -> Iterator[Rows]:
    """A key that an object leaves out is an empty cell. Keys match in any letter case."""
    names = {column.role: column.name or DEFAULT_COLUMN for column in reading.columns}
    header: list[str] = []
    if reading.attended:
        if not (header := _header(file, reading)):
            return
        for role, place in reading.pick(file.path, header).items():
            if folded(header[place]) != folded(names[role]):
                names[role] = header[place]
    for numbers, objects, unit in _objects(file, reading):
        cells = {role: _field(objects, name) for role, name in names.items()}
        yield Rows(file.path, numbers, cells, header, unit)


def _header(file: TableFile, reading: Reading) -> list[str]:
    """The keys of the whole file, or of as much of it as has every wanted one."""
    wanted = {folded(column.name or DEFAULT_COLUMN) for column in reading.columns}
    guesses = reading.mode == PRIVATE and not all(column.name for column in reading.columns)
    keys: dict[str, str] = {}
    lacks_value = False
    for _, objects, _ in _objects(file, reading):
        keys = {folded(key): key for key in _keys(objects)} | keys
        if guesses:
            lacks_value |= _some_lack(objects, DEFAULT_COLUMN)
        elif wanted <= keys.keys():
            break
    # Otherwise one more object, with the key `value`, would change which key is read in the rest.
    if lacks_value and len(keys.keys() - reading.names) > 1:
        raise InputError(
            f"{file.path} has more than one key that could hold the values. Name it with --column."
        )
    return list(keys.values())


def _objects(file: TableFile, reading: Reading) -> Iterator[tuple[Any, Any, str]]:
    """Rows' numbers, the rows as an Arrow table or a list, and what the numbers count."""
    if file.suffix == ".json" and _is_array(file, reading):
        yield from _items(file, reading)
        return
    first = 1
    for block in text_blocks(file, reading):
        lines = block.splitlines()
        numbers = first + np.flatnonzero(list(map(bool, map(bytes.strip, lines))))
        first += len(lines)
        if lines := list(filter(bytes.strip, lines)):
            objects = _uniform(block, lines) or _checked(
                file, reading, list(map(_loads, lines)), numbers, "line"
            )
            yield numbers, objects, "line"


def _is_array(file: TableFile, reading: Reading) -> bool:
    """Unattended, the name alone decides, since the first line could be anyone's."""
    lenient = replace(reading, mode=UNATTENDED)  # An array may be one line of any length.
    start = next(filter(bytes.strip, text_blocks(file, lenient)), b"")
    return not reading.attended or start.lstrip().startswith(b"[")


def _items(file: TableFile, reading: Reading) -> Iterator[tuple[Any, Any, str]]:
    items = _loads(b"".join(text_blocks(file, reading, whole_lines=False)))
    if not isinstance(items, list):
        raise InputError(
            f"{file.path} is not one JSON array. Mend it or, if it has an object on each line, "
            "name it .jsonl."
        )
    for start in range(0, len(items), _ARRAY_ROWS):
        some = items[start : start + _ARRAY_ROWS]
        numbers = start + 1 + np.arange(len(some))
        yield numbers, _checked(file, reading, some, numbers, "item"), "item"


def _uniform(block: bytes, lines: list[bytes]) -> pa.Table | None:
    """Arrow's reading, if each line is one flat object with the keys and types of the first.

    Arrow is never left to infer a type: one row's fraction would round another's integer.
    """
    first = _loads(lines[0])
    if not isinstance(first, dict) or not first or set(map(type, first.values())) - _TYPES.keys():
        return None
    if not pc.all(pc.match_substring_regex(pa.array(lines), r"^\{[^{}]*\}$")).as_py():
        return None
    with suppress(pa.ArrowException, UnicodeError):
        schema = pa.schema({key: _TYPES[type(value)] for key, value in first.items()})
        table = arrow_json.read_json(
            pa.BufferReader(block),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            arrow_json.ParseOptions(schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
        return table
    return None


def _loads(text: bytes) -> Any:
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):
        return None


def _checked(file: TableFile, reading: Reading, items: list[Any], numbers: Any, unit: str) -> Any:
    """Unattended, what is not an object is a row of empty cells."""
    is_object = [isinstance(item, dict) for item in items]
    if reading.attended and not all(is_object):
        raise InputError(
            f"{file.path}, {unit} {numbers[is_object.index(False)]}: this is not one JSON object. "
            'Write each as {"value": "..."}.'
        )
    return [item if good else {} for item, good in zip(items, is_object, strict=True)]


def _keys(objects: Any) -> list[str]:
    if isinstance(objects, pa.Table):
        return objects.column_names
    return list(dict.fromkeys(chain.from_iterable(objects)))


def _spellings(objects: Any, name: str) -> list[str]:
    return [key for key in _keys(objects) if folded(key) == folded(name)]


def _some_lack(objects: Any, name: str) -> bool:
    spellings = _spellings(objects, name)
    if isinstance(objects, pa.Table):
        return all(objects[key].null_count for key in spellings)
    return any(item.keys().isdisjoint(spellings) for item in objects)


def _field(objects: Any, name: str) -> Any:
    spellings = _spellings(objects, name)
    if isinstance(objects, pa.Table):
        if len(spellings) == 1:
            return objects[spellings[0]].combine_chunks()
        objects = objects.to_pylist()
    cells: list[Any] = [None] * len(objects)
    # An order that no other object's keys can change.
    for key in sorted(spellings, key=lambda key: (key != name, key)):
        pairs = zip(cells, objects, strict=True)
        cells = [item.get(key) if cell is None else cell for cell, item in pairs]
    return cells
