"""Gathers single elements into lists without changing their keys, timestamps or windows.

Beam's BatchElements moves timestamps to the end of the window, so windows applied later would
count every report in the wrong place.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ..core.values import is_many
from .elements import split_key
from .row_input import FromRow, split_row

_BATCH_SIZE = 2**14
_NEVER_ROWS = frozenset({bytes, str, int, tuple})


class GatherInLists(beam.PTransform):
    """Gives (key, list of elements). The key is None unless `per_key`.

    `from_row` makes an element from the fields of a `beam.Row`, less its "key".
    """

    def __init__(self, per_key: bool, from_row: FromRow) -> None:
        super().__init__()
        self._per_key, self._from_row = per_key, from_row

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        return (
            elements
            | "Gather" >> beam.ParDo(_Gather(self._per_key, self._from_row))
            | "Release" >> beam.FlatMap(_release)
        )


class _Gather(beam.DoFn):
    """Does not ask for the window, so an element in several sliding windows is seen only once."""

    def __init__(self, per_key: bool, from_row: FromRow) -> None:
        self._per_key, self._from_row = per_key, from_row

    def start_bundle(self) -> None:
        self._groups: defaultdict[tuple[Any, int, tuple[Any, ...]], list[Any]] = defaultdict(list)
        self._size = 0

    def process(self, element: Any, whole: Any = beam.DoFn.WindowedValueParam) -> Iterator[Any]:
        if not whole.windows:  # It fell in a gap between sliding windows.
            return
        if type(element) in _NEVER_ROWS:
            key, value = split_key(element, self._per_key)
        else:
            key, value = split_row(element, self._per_key, self._from_row)
        if type(value) not in _NEVER_ROWS and self._per_key:
            _, value = split_row(value, False, self._from_row)
        self._groups[key, whole.timestamp_micros, tuple(whole.windows)].append(value)
        self._size += 1 if isinstance(value, str | bytes | int) else _size_of(value)
        if self._size >= _BATCH_SIZE:
            yield whole.windows[0], self._take()

    def finish_bundle(self) -> Iterator[WindowedValue]:
        if self._groups:
            _, micros, windows = next(iter(self._groups))
            yield WindowedValue((windows[0], self._take()), Timestamp(micros=micros), windows[:1])

    def _take(self) -> list[Any]:
        groups = list(self._groups.items())
        self.start_bundle()
        return groups


def _size_of(element: Any) -> int:
    """A block counts as its values, so that large ones are not held back."""
    values = element.get("value") if isinstance(element, Mapping) else element
    return len(values) if is_many(values) else 1  # type: ignore[arg-type]


def _release(lists: tuple[Any, list[Any]], window: Any = beam.DoFn.WindowParam) -> Iterator[Any]:
    """Beam repeats an output for each window of its input, so the lists are released in one."""
    chosen, groups = lists
    if window == chosen:
        for (key, micros, windows), values in groups:
            yield WindowedValue((key, values), Timestamp(micros=micros), windows)
