"""Dates in any spelling as ISO text, which is only as fine as the date that was written."""

import re

import pyarrow as pa

from ..core.times import ABSENT, as_datetime
from .cells import Column
from .times import COMPACT, TimeParser

YEAR_OR_MONTH = re.compile(r"[0-9]{4}(-(0[1-9]|1[0-2]))?")

_LAYOUTS = (("^unix$|%[HIcX]", None), ("%[djxuw]", 10), ("%[mbB]", 7), ("", 4))
_HAS_HOUR = re.compile(r":|[0-9]T[0-9]|[0-9] ?[AaPp][Mm]\b|[0-9]{9}")


def iso_dates(column: Column, clock: TimeParser, layout: str | None) -> pa.Array:
    """What is not a date stays as it is, if the clock does not refuse it."""
    full = ["" if YEAR_OR_MONTH.fullmatch(text) and not layout else text for text in column.texts]
    seconds = clock.parse(Column(column.rows, full, column.codes)).tolist()
    texts = [
        text
        if time == ABSENT
        else as_datetime(time * 10**6).isoformat()[: _iso_length(text, layout)]
        for text, time in zip(column.texts, seconds, strict=True)
    ]
    return pa.array(texts).take(column.codes)


def _iso_length(text: str, layout: str | None) -> int | None:
    if layout is None and len(text) == 6 and COMPACT.fullmatch(text):
        return 7
    if layout is None:
        return None if _HAS_HOUR.search(text) else 10
    return next(length for finest, length in _LAYOUTS if re.search(finest, layout))
