"""Times, as people and programs write them. A time without a zone is UTC."""

import re
import warnings
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Cells
from ..core.times import ABSENT, EARLIEST, LATEST, as_seconds
from .cells import Column, Rows
from .reading import PRIVATE, PUBLIC, UNATTENDED

UNIX_FORMAT = "unix"
NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE]\+?[0-9]+)?")
# A month, a day, an hour, a minute or a second, without separators.
COMPACT = re.compile(
    r"(19|20)[0-9]{2}(0[1-9]|1[0-2])((0[1-9]|[12][0-9]|3[01])(([01][0-9]|2[0-3])([0-5][0-9]){0,2})?)?"
)

_DAY_AND_MONTH = re.compile(r"\b(?<![-./:])([0-9]{1,2})[-./]([0-9]{1,2})[-./]([0-9]{4}|[0-9]{2})\b")
# dateutil would read GMT+0900 as nine hours behind. JavaScript adds the zone's name in brackets.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC?) ?([-+][0-9:]+)(?: \(.*\))?", re.IGNORECASE)
_LOOKALIKES = {"a spreadsheet's day numbers": (20_000, 60_000), "years": (1900, 2100)}
_FINER_FROM = np.array([10**11, 10**14, 10**17])  # Milliseconds, microseconds and nanoseconds.
_PLAIN_SECONDS = 3 * 10**8, 19 * 10**8  # From 1979 to 2030, no number is also a compact date.
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class TimeParser:
    """Reads one file's times, as seconds since 1970. An empty cell has no time."""

    def __init__(self, time_format: str | None, mode: str = PUBLIC) -> None:
        self._format, self._mode = time_format, mode
        self._day_first: bool | None = None

    def read(self, rows: Rows, role: str) -> Cells:
        cells = rows.cells[role]
        if not (isinstance(cells, pa.Array) and pa.types.is_timestamp(cells.type)):
            cells = rows.texts(role, self._mode != UNATTENDED)
            if (cells := self._in_one_call(cells)) is None:
                column = rows.column(role, self._mode != UNATTENDED)
                return self.parse(column)[column.codes]
        seconds = cells.cast(pa.int64()).fill_null(0).to_numpy() // _TICKS[cells.type.unit]
        unusable = (seconds < EARLIEST) | (seconds > LATEST)
        if unusable.any() and self._mode != UNATTENDED:
            raise rows.error(
                unusable.argmax(), "the time is not in the years 1000 to 9999. Mend it."
            )
        seconds[unusable | cells.is_null().to_numpy(zero_copy_only=False)] = ABSENT
        return seconds

    def parse(self, column: Column) -> Cells:
        """The time of each of the column's distinct texts."""
        compact = self._format is None
        if compact and self._mode != UNATTENDED:
            self._settle_order(column)
            compact = self._settle_numbers(column)
        seconds = np.full(len(column.texts), ABSENT)
        with warnings.catch_warnings(action="error", category=RuntimeWarning):  # An unknown zone.
            for code, text in enumerate(column.texts):
                try:
                    if text:
                        seconds[code] = as_seconds(self._moment(text, compact))
                except (ValueError, ArithmeticError, re.error, RuntimeWarning):
                    if self._mode != UNATTENDED:
                        raise column.error(
                            code,
                            "cannot read the time. Write it as 2024-01-31T09:00:00Z or as seconds "
                            "since 1970, or give its layout with --time-format.",
                        ) from None
        return seconds

    def _in_one_call(self, texts: pa.Array) -> Any:
        """Timestamps, if Arrow can read every cell just as `parse` would."""
        texts = _without_empty(texts)
        with suppress(pa.ArrowInvalid):
            if self._format in (None, UNIX_FORMAT) and pc.all(pc.ascii_is_decimal(texts)).as_py():
                seconds = _in_seconds(texts.cast(pa.int64()).fill_null(10**9).to_numpy())
                if _PLAIN_SECONDS[0] <= seconds.min() <= seconds.max() < _PLAIN_SECONDS[1]:
                    empty = texts.is_null().to_numpy(zero_copy_only=False)
                    return pa.array(seconds, pa.timestamp("s"), mask=empty)
        for zone in ("UTC", None) if self._format is None else ():
            with suppress(pa.ArrowInvalid):
                texts[:8].cast(pa.timestamp("us", zone))  # To fail on every cell is slow.
                return texts.cast(pa.timestamp("us", zone))
        return None

    def _moment(self, text: str, compact: bool) -> datetime | float:
        from dateutil import parser

        if self._format not in (None, UNIX_FORMAT):
            return datetime.strptime(text, self._format)
        if self._format or NUMBER.fullmatch(text):
            return from_number(text, compact)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        match = _DAY_AND_MONTH.search(text)
        if match and self._mode != PUBLIC and _is_doubtful(match):
            raise ValueError
        day_first = bool(match and (int(match[1]) > 12 or self._day_first))
        # dateutil fills what is missing from a default, so two defaults expose a partial date.
        one, other = (
            parser.parse(_NAMED_OFFSET.sub(r" \1", text), default=default, dayfirst=day_first)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if one != other:
            raise ValueError
        return one

    def _settle_numbers(self, column: Column) -> bool:
        """Whether numbers such as 202403 are dates. Among others of their length, they are not."""
        numbers = list(filter(NUMBER.fullmatch, column.texts))
        mend = f"Save them as dates, or pass --time-format: {UNIX_FORMAT} for seconds since 1970."
        for kind, (low, high) in _LOOKALIKES.items():
            if numbers and all(low <= float(text) < high for text in numbers):
                raise column.error(0, f"these times could be {kind}. {mend}")
        dates = set(filter(COMPACT.fullmatch, numbers))
        mixed = set(map(len, dates)) & {len(text) for text in numbers if text not in dates}
        if mixed and (self._mode == PRIVATE or 8 in mixed):
            raise column.error(0, f"some of these numbers could be dates, and some not. {mend}")
        return not mixed

    def _settle_order(self, column: Column) -> None:
        """Whether the day or the month comes first is settled once for a public file."""
        doubtful = None
        for code, match in enumerate(map(_DAY_AND_MONTH.search, column.texts)):
            if not match or int(match[1]) == int(match[2]):
                continue
            if _is_doubtful(match):
                doubtful = code if doubtful is None else doubtful
            elif self._day_first is None:
                self._day_first = int(match[1]) > 12
            elif self._day_first != (int(match[1]) > 12):
                raise column.error(
                    code,
                    "some dates put the day first and some the month. Write them as 2024-01-31.",
                )
        if doubtful is not None and (self._day_first is None or self._mode == PRIVATE):
            raise column.error(
                doubtful,
                "the date could have its day or its month first. Say which, as in --time-format "
                "'%d/%m/%Y %H:%M'.",
            )


def from_number(text: str, compact: bool = True) -> datetime | float:
    """A date without separators, or else time since 1970 in the unit that its size suggests."""
    if compact and COMPACT.fullmatch(text):
        return datetime.strptime(text + "01000000"[len(text) - 6 :], "%Y%m%d%H%M%S")
    return int(_in_seconds(np.int64(int(text) if text.isdigit() else float(text) // 1)))


def _in_seconds(numbers: Any) -> Any:
    return numbers // 1000 ** _FINER_FROM.searchsorted(abs(numbers), "right")


def _without_empty(texts: pa.Array) -> pa.Array:
    filled = pc.binary_length(texts).cast(pa.bool_())
    return pc.if_else(filled, texts, None) if filled.false_count else texts


def _is_doubtful(match: re.Match[str]) -> bool:
    return int(match[1]) != int(match[2]) and max(int(match[1]), int(match[2])) <= 12
