"""Times, as people and spreadsheets write them. A time without a zone is UTC."""

import re
import warnings
from contextlib import suppress
from datetime import datetime

import numpy as np
from dateutil import parser

from beam_ldp.core.arrays import Cells
from beam_ldp.core.times import ABSENT, as_seconds

from .columns import Column

UNIX_FORMAT = "unix"

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]*)?([eE]\+?[0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{6}")
_DAY_AND_MONTH = re.compile(r"\b(?<![-./:])([0-9]{1,2})[-./]([0-9]{1,2})[-./]([0-9]{4}|[0-9]{2})\b")
_SPREADSHEET_DAYS = range(20_000, 60_000)  # Days since 1900, from 1954 to 2064.


class TimeParser:
    """Reads one file's times. Whether the day or the month comes first is settled once for all."""

    def __init__(self, time_format: str | None, independent_rows: bool = False) -> None:
        self._format, self._independent_rows = time_format, independent_rows
        self._day_first: bool | None = None

    def parse(self, column: Column) -> Cells:
        """Seconds since 1970 for each row; an empty cell has no time."""
        texts = [text.strip() for text in column.texts]
        if self._format is None:
            self._settle_order(column)
            numbers = [float(text) for text in texts if _NUMBER.fullmatch(text)]
            if (
                numbers
                and min(numbers) >= _SPREADSHEET_DAYS.start
                and max(numbers) < _SPREADSHEET_DAYS.stop
            ):
                raise column.error(
                    0,
                    "these times could be a spreadsheet's day numbers. Save them as dates or, if "
                    f"they are seconds since 1970, pass --time-format {UNIX_FORMAT}.",
                )
        seconds = np.full(len(texts), ABSENT)
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            for code, text in enumerate(texts):
                try:
                    if text:
                        seconds[code] = as_seconds(self._moment(text))
                except (ValueError, OverflowError, re.error, parser.UnknownTimezoneWarning):
                    raise column.error(
                        code,
                        "cannot read the time. Write it as 2024-01-31T09:00:00Z or as seconds (not "
                        "milliseconds) since 1970, or give its layout with --time-format.",
                    ) from None
        return seconds[column.codes]

    def _moment(self, text: str) -> datetime | float:
        if self._format not in (None, UNIX_FORMAT):
            return datetime.strptime(text, self._format)
        if self._format or (_NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text)):
            return float(text)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        match = _DAY_AND_MONTH.search(text)
        day_first = bool(match and self._day_first)
        # dateutil fills what is missing from a default, so two defaults expose a partial date.
        one, other = (
            parser.parse(text, default=default, dayfirst=day_first)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if one != other:
            raise ValueError
        return one

    def _settle_order(self, column: Column) -> None:
        doubtful = None
        for code, match in enumerate(map(_DAY_AND_MONTH.search, column.texts)):
            if not match or match[1] == match[2]:
                continue
            if max(int(match[1]), int(match[2])) <= 12:
                doubtful = code if doubtful is None else doubtful
            elif self._day_first is None:
                self._day_first = int(match[1]) > 12
            elif self._day_first != (int(match[1]) > 12):
                raise column.error(
                    code,
                    "some dates put the day first and some the month. Write them as 2024-01-31.",
                )
        if doubtful is not None and (self._day_first is None or self._independent_rows):
            raise column.error(
                doubtful,
                "the date could have its day or its month first. Say which, as in --time-format "
                "'%d/%m/%Y %H:%M'.",
            )
