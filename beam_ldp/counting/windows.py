"""Event-time windows, and the epochs that they are made of."""

import math
import numbers
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..core.errors import InputError
from ..core.roles import Reporting
from ..core.times import EARLIEST, LATEST, as_datetime, as_seconds, floor_to
from .tally_format import Window

Duration = str | int | timedelta

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_MAX_SECONDS = 3660 * _UNITS["d"]
_MAX_EPOCHS_IN_A_WINDOW = 10_000


@dataclass(frozen=True, init=False)
class Windows:
    """Fixed or sliding windows of the time in each report.

    Each report is added once, into its *epoch*: the longest span that no window's edge cuts. A
    window's tally is the sum of its epochs' tallies.

    A duration is text such as "90s", "10m", "1h" or "7d", a timedelta, or whole seconds.

    Args:
        size: the length of a window.
        every: how often one starts. By default they do not overlap.
        lateness: on a stream, how long after the end of its epoch a report may still arrive. One
            that comes later is left out, and counted as late in the epoch of its arrival.
        early: on a stream, how often to give a provisional result for a window that is still open.
        align: any moment at which a window starts, such as "2024-01-01T00:00+09:00" for weeks
            from Monday in Japan. By default it is midnight UTC on 1 January 1970, a Thursday.
    """

    size: int
    every: int
    lateness: int
    early: int | None
    # The first second since 1970 at which a window starts.
    align: int = 0

    def __init__(
        self,
        size: Duration,
        *,
        every: Duration | None = None,
        lateness: Duration = 0,
        early: Duration | None = None,
        align: Any = 0,
    ) -> None:
        seconds = {
            "size": as_duration("The window", size),
            "every": as_duration("The window's period", size if every is None else every),
            "lateness": as_duration("The lateness", lateness, least=0),
            "early": None
            if early is None
            else as_duration("The time between early results", early),
        }
        for name, value in seconds.items():
            object.__setattr__(self, name, value)
        object.__setattr__(self, "align", as_moment("The alignment", align) % self.every)
        if self.every > self.size:
            raise InputError(
                f"Windows of {spelled(self.size)} every {spelled(self.every)} would leave gaps. "
                "Make the period no longer than the window."
            )
        if self.size // self.epoch_seconds > _MAX_EPOCHS_IN_A_WINDOW:
            raise InputError(
                f"Each of these windows has {self.size // self.epoch_seconds:,} epochs; the limit "
                f"is {_MAX_EPOCHS_IN_A_WINDOW:,}. Use a longer period that divides the window."
            )

    def __str__(self) -> str:
        sliding = f" every {spelled(self.every)}" if self.every != self.size else ""
        shifted = f", shifted by {spelled(self.align)}" if self.align else ""
        return f"windows of {spelled(self.size)}{sliding}{shifted}"

    @property
    def epoch_seconds(self) -> int:
        return math.gcd(self.size, self.every)

    def epoch_of(self, seconds: Any) -> Any:
        return floor_to(self.epoch_seconds, seconds - self.align) + self.align

    def starts_over(self, epoch: int) -> range:
        """The starts of the windows that hold an epoch."""
        too_early = floor_to(self.every, epoch - self.size - self.align) + self.align
        return range(too_early + self.every, epoch + 1, self.every)

    def closing_time(self, start: int) -> int:
        """The arrival time from which a window can no longer change."""
        return start + self.size + self.lateness

    def require_fit(self, spec: Reporting) -> None:
        step = spec.time_resolution
        floored = f"This spec's reports have times floored to {spelled(step)} in UTC, too coarse"
        finer = "a shorter period" if spec.members else "a spec with a finer time_resolution"
        if self.epoch_seconds % step:
            raise InputError(
                f"{floored} for {self}. Use multiples of that, or collect under {finer}."
            )
        if past := self.align % step:
            gap, way = min((past, "earlier"), (step - past, "later"))
            raise InputError(
                f"{floored} for windows that start at that moment. Align them {spelled(gap)} "
                f"{way}, or collect under {finer}."
            )


def bounds(start: int, length: int) -> Window:
    """A span as datetimes, cut to the years that those can hold."""
    first, last = (min(max(edge, EARLIEST), LATEST) for edge in (start, start + length))
    return as_datetime(first * 10**6), as_datetime(last * 10**6)


def as_moment(name: str, moment: Any) -> int:
    try:
        return as_seconds(moment.strip() if isinstance(moment, str) else moment)
    except InputError:
        raise InputError(
            f"{name} must be a time such as 2024-01-01 or 2024-01-01T00:00+09:00, not {moment!r}."
        ) from None


def spelled(seconds: int) -> str:
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return f"{seconds // _UNITS[unit]}{unit}" if seconds else "0s"


def as_duration(name: str, duration: Any, least: int = 1, most: int = _MAX_SECONDS) -> int:
    seconds: Any = duration.total_seconds() if isinstance(duration, timedelta) else duration
    # A capital M is refused, since it could mean months.
    if isinstance(duration, str) and (
        match := re.fullmatch(r"([0-9]{1,12}) ?([dhmsDHS])|0", duration.strip())
    ):
        seconds = int(match[1]) * _UNITS[match[2].lower()] if match[1] else 0
    is_number = isinstance(seconds, numbers.Real) and not isinstance(seconds, bool)
    if not is_number or not least <= seconds <= most or seconds % 1:
        raise InputError(
            f"{name} must be from {spelled(least)} to {spelled(most)}, written as 90s, "
            f"10m, 1h or 7d, not {duration!r}."
        )
    return int(seconds)
