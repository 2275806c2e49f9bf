"""Finds fields of bytes in Avro records of any schema, without a Python loop for each record.

A schema becomes a list of steps, each of which passes one piece of a record and names the next
step. A compiled loop follows them. It is imported on first use, since it loads numba.
"""

from collections.abc import Sequence
from typing import Any

import fastavro
import numpy as np

from ..core.arrays import Ints
from ..core.compiling import compiled
from .avro import Block, BlockReader

# The kinds of step. The rest read a number first, which for a list is the size of its next run.
_END, _FIXED, _NUMBER, _SIZED, _UNION, _LIST = range(6)
_WIDTHS = {"null": 0, "boolean": 1, "float": 4, "double": 8}
_UNWANTED = -1
# These bound what a small file can ask for, with types that nest or lists that take no space.
_MOST_STEPS = 2**14
_STEPS_FOR_A_BYTE = 64
_MOST_RECORDS = 2**21


class FieldFinder:
    """As in Avro's resolution of schemas, fields are matched by name and the others skipped.

    A field that is wanted may be `fixed`, `bytes`, `string` or a union that has one of them.
    `fits` says whether the file's schema has every such field.
    """

    def __init__(self, reader: BlockReader, names: Sequence[str]) -> None:
        self._reader, self._names = reader, names
        self._named: dict[str, Any] = {}
        # Each is a kind, a width or a count of branches or an item's step, the next, and a field.
        self._steps = [(_END, 0, 0, _UNWANTED)]
        try:
            schema = fastavro.parse_schema(reader.schema, self._named)
            self._first = self._compile(schema, 0, _UNWANTED, is_outermost=True)
            self._program = np.array(self._steps, np.int64)
            self.fits = set(range(len(names))) <= {field for *_, field in self._steps}
        except Exception:  # fastavro has no common error type, and a type may contain itself.
            self.fits = False

    def spans(self, block: Block) -> Ints:
        """For each record and name, where the field starts and its length, which is -1 if null."""
        if block.records > min(len(block.data), _MOST_RECORDS):
            raise self._reader.damaged(block.offset)
        spans = np.full((block.records, len(self._names), 2), -1, np.int32)
        if not _follow(self._program, self._first, np.frombuffer(block.data, np.uint8), spans):
            raise self._reader.damaged(block.offset)
        return spans

    def _compile(self, schema: Any, then: int, field: int, is_outermost: bool = False) -> int:
        """Adds the steps that pass one value and go on to `then`, and gives the first."""
        if isinstance(schema, list):
            branches = [self._compile(branch, then, field, is_outermost) for branch in schema]
            union = self._add(_UNION, len(branches), len(self._steps) + 1)
            for branch in branches:
                self._add(_FIXED, 0, branch)
            return union
        kind = schema if isinstance(schema, str) else schema["type"]
        if kind in self._named:
            return self._compile(self._named[kind], then, field)
        if kind == "record":
            for entry in reversed(schema["fields"]):
                is_wanted = is_outermost and entry["name"] in self._names
                own = self._names.index(entry["name"]) if is_wanted else _UNWANTED
                then = self._compile(entry["type"], then, own)
            return self._add(_FIXED, 0, then)
        if kind in ("array", "map"):
            step = self._add(_LIST, 0, then)
            item = self._compile(schema["items" if kind == "array" else "values"], step, _UNWANTED)
            item = self._add(_SIZED, 0, item) if kind == "map" else item
            self._steps[step] = _LIST, item, then, _UNWANTED
            return step
        if kind == "fixed":
            return self._add(_FIXED, schema["size"], then, field)
        if kind in ("bytes", "string"):
            return self._add(_SIZED, 0, then, field)
        if kind in ("int", "long", "enum"):
            return self._add(_NUMBER, 0, then)
        return self._add(_FIXED, _WIDTHS[kind], then)

    def _add(self, kind: int, detail: int, then: int, field: int = _UNWANTED) -> int:
        if len(self._steps) == _MOST_STEPS:
            raise RecursionError
        self._steps.append((kind, detail, then, field))
        return len(self._steps) - 1


@compiled
def _number(data: Ints, at: int) -> tuple[int, int]:
    """A zigzag number and the position after it, which is past the data if it is cut short."""
    bits = 0
    for shift in range(0, 70, 7):
        if at >= len(data):
            break
        bits |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            return (bits >> 1) ^ -(bits & 1), at
    return 0, len(data) + 1


@compiled
def _follow(steps: Ints, first: int, data: Ints, spans: Ints) -> bool:
    """Fills in `spans`, and says whether the data is exactly that many records."""
    items_left = np.zeros(len(steps), np.int64)
    at, allowance = 0, _STEPS_FOR_A_BYTE * len(data) + _MOST_STEPS
    for record in range(len(spans)):
        step = first
        while steps[step, 0] != _END:
            kind, detail, then = steps[step, 0], steps[step, 1], steps[step, 2]
            number, length = 0, 0
            if kind != _FIXED and not items_left[step]:
                number, at = _number(data, at)
            if kind == _FIXED:
                length = detail
            elif kind == _SIZED:
                length = number
            elif kind == _UNION:
                if not 0 <= number < detail:
                    return False
                then += number
            elif kind == _LIST:
                if number < 0:  # Such a run also gives its size in bytes.
                    at = _number(data, at)[1]
                items_left[step] += abs(number)
                if items_left[step]:
                    items_left[step] -= 1
                    then = detail
            allowance -= 1
            if allowance < 0 or not 0 <= length <= len(data) - at:
                return False
            if steps[step, 3] != _UNWANTED:
                spans[record, steps[step, 3], 0] = at
                spans[record, steps[step, 3], 1] = length
            at, step = at + length, then
    return at == len(data)
