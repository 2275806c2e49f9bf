"""JSON: an object on each line, or one array of objects, which is read as if it were lines."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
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
_NESTING = np.array([(code in b"[{") - (code in b"]}") for code in range(256)], np.int8)


def read_json(file: TableFile, reading: Reading) -> Iterator[Rows]:
    """A key that an object leaves out is an empty cell. Keys match in any letter case."""
    names = {column.role: column.name or DEFAULT_COLUMN for column in reading.columns}
    header: list[str] = []
    if reading.attended:
        if not (header := _header(file, reading)):
            return
        for role, place in reading.pick(file.path, header).items():
            if folded(header[place]) != folded(names[role]):
                # Folded, or one object's spelling would choose between two keys of another.
                names[role] = folded(header[place])
    for rows, objects in _objects(file, reading):
        cells = {role: _field(objects, name) for role, name in names.items()}
        yield rows._replace(cells=cells, header=header)


def _header(file: TableFile, reading: Reading) -> list[str]:
    """The keys of the whole file, or of as much of it as has every wanted one."""
    wanted = {folded(column.name or DEFAULT_COLUMN) for column in reading.columns}
    guesses = reading.mode == PRIVATE and not all(column.name for column in reading.columns)
    keys: dict[str, str] = {}
    lacks_value = False
    for _, objects in _objects(file, reading, keep_nulls=guesses):
        keys = {folded(key): key for key in _keys(objects)} | keys
        if not guesses and wanted <= keys.keys():
            break
        spellings = _spellings(objects, DEFAULT_COLUMN)
        each = [objects.column_names] if isinstance(objects, pa.Table) else objects
        lacks_value |= guesses and any(map(set(spellings).isdisjoint, each))
        # Otherwise one more object, with the key `value`, would change which key the rest give.
        if lacks_value and len(keys.keys() - reading.names) > 1:
            raise InputError(
                f"{file.path} has more than one key that could hold the values. Name it with "
                "--column."
            )
    return list(keys.values())


def _objects(
    file: TableFile, reading: Reading, keep_nulls: bool = False
) -> Iterator[tuple[Rows, Any]]:
    """Each batch's places, and its objects as an Arrow table or a list.

    A table cannot tell a null from a missing key, so `keep_nulls` asks for a list if it matters.
    Unattended, what is not an object is a row of empty cells.
    """
    is_array = file.suffix == ".json" and _is_array(file, reading)
    first, unit = (0, "item") if is_array else (1, "line")
    for block in text_blocks(file, reading, partial(_item_lines, file.path) if is_array else iter):
        lines = list(map(bytes.strip, block.splitlines()))
        rows = Rows(file.path, first + np.flatnonzero(list(map(bool, lines))), {}, [], unit)
        first += len(lines)
        if not (lines := list(filter(None, lines))):
            continue
        table = _uniform(block, lines)
        if table and not (keep_nulls and any(column.null_count for column in table.columns)):
            yield rows, table
            continue
        objects = list(map(_load_object, lines))
        if reading.attended and None in objects:
            raise rows.error(
                objects.index(None), 'this is not one JSON object. Write each as {"value": "..."}.'
            )
        yield rows, [item or {} for item in objects]


def _is_array(file: TableFile, reading: Reading) -> bool:
    """Unattended, the name alone decides, since the first line could be anyone's."""
    # An array may be one line of any length, so each bracket is made to end one.
    blocks = text_blocks(
        file,
        replace(reading, mode=UNATTENDED),
        lambda chunks: (chunk.replace(b"[", b"[\n") for chunk in chunks),
    )
    return not reading.attended or next(filter(None, map(bytes.strip, blocks)), b"")[:1] == b"["


def _item_lines(path: str, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Puts each item of an array on a line of its own, and holds only a chunk at a time."""
    depth, is_quoted, escape, is_whole = 0, False, b"", False
    for chunk in filter(None, chunks):
        unescaped = (escape + chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        codes = np.frombuffer(unescaped, np.uint8)[len(escape) :]
        in_quotes = np.logical_xor.accumulate(codes == ord('"')) ^ is_quoted
        marks = np.flatnonzero(~in_quotes & (codes > ord(" ")))
        signs, steps = codes[marks], _NESTING[codes[marks]]
        depths = depth + steps.cumsum()
        if (signs[depths == steps] != ord("[")).any():
            is_whole = False
            break
        text = np.frombuffer(chunk.replace(b"\n", b" ").replace(b"\r", b" "), np.uint8).copy()
        text[marks[(depths == steps) | (depths == 0) | ((depths == 1) & (signs == ord(",")))]] = 10
        yield text.tobytes()
        depth, is_quoted = depth + steps.sum(), in_quotes[-1]
        escape = b"\\" if unescaped.endswith(b"\\") else b""
        is_whole = (is_whole or len(marks) > 0) and not (depth or is_quoted)
    if not is_whole:
        raise InputError(
            f"{path} is not one JSON array. Mend its brackets and quotes or, if it has an object "
            "on each line, name it .jsonl."
        )


def _uniform(block: bytes, lines: list[bytes]) -> pa.Table | None:
    """Arrow's reading, if each line is one flat object with the keys and types of the first.

    Arrow is never left to infer a type: one row's fraction would round another's integer.
    """
    first = _load_object(lines[0])
    if not first or set(map(type, first.values())) - _TYPES.keys():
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


def _load_object(text: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(item := json.loads(text.decode()), dict):
            return item
    return None


def _keys(objects: Any) -> list[str]:
    if isinstance(objects, pa.Table):
        return objects.column_names
    return list(dict.fromkeys(chain.from_iterable(objects)))


def _spellings(objects: Any, name: str) -> list[str]:
    return [key for key in _keys(objects) if folded(key) == folded(name)]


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
