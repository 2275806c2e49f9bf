"""Event time: whole UTC seconds, floored to a spec's resolution."""

import math
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np

from .errors import InputError, is_between

ABSENT = -(2**63)
EARLIEST = -30_610_224_000  # 1000-01-01
LATEST = 253_402_300_799  # 9999-12-31T23:59:59

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_seconds(moment: Any) -> int:
    """Seconds since 1970 of a datetime, a date, ISO 8601 text or a number. No zone means UTC."""
    if isinstance(moment, str | np.datetime64 | date) and not isinstance(moment, datetime):
        try:
            moment = datetime.fromisoformat(str(moment))
        except ValueError:
            moment = None
    if isinstance(moment, datetime) and moment == moment:  # pandas' NaT is a datetime.
        moment = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    if not is_between(moment, EARLIEST, LATEST):
        raise InputError(
            "A time must be a datetime, ISO 8601 text or seconds (not milliseconds) since 1970, "
            "in the years 1000 to 9999."
        )
    return math.floor(float(moment))


def floor_to(resolution: int, seconds: Any) -> Any:
    return seconds // resolution * resolution


def as_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
