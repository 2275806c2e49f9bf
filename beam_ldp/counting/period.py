"""The period that a count is limited to, and the times that its reports cover."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Ints, distinct
from ..core.errors import InputError
from ..core.reports import Reports
from ..core.roles import Reporting
from ..core.times import EARLIEST, LATEST, iso
from ..results.text import listed
from .tally_format import Stored
from .windows import Windows, as_moment, spelled

# Times are noted to about this fraction of a window.
_STEPS_IN_A_WINDOW = 100


class Coverage(NamedTuple):
    """How many reports lay outside the period, and spans of seconds in which the others lie."""

    outside: int = 0
    # For each length that spans have, the seconds at which they start.
    starts: Mapping[int, Ints] = {}

    @property
    def spans(self) -> list[tuple[int, int]]:
        return [(it, it + length) for length, own in self.starts.items() for it in own.tolist()]

    @classmethod
    def joined(cls, parts: Iterable["Coverage"]) -> "Coverage":
        outside, starts = 0, defaultdict(list)
        for part in parts:
            outside += part.outside
            for length, own in part.starts.items():
                starts[length].append(own)
        return cls(outside, {it: distinct(np.concatenate(own)) for it, own in starts.items()})


@dataclass(frozen=True)
class Period:
    """From the second `since`, up to but without the second `until`."""

    since: int = EARLIEST
    until: int = LATEST + 1

    @classmethod
    def of(cls, spec: Reporting, since: Any, until: Any) -> "Period":
        ends = {}
        for name, moment, noun in ("since", since, "start"), ("until", until, "end"):
            if moment is not None:
                ends[name] = as_moment(f"The period's {noun}", moment)
                if ends[name] % spec.time_resolution:
                    raise InputError(
                        f"This spec's reports have times floored to {spelled(spec.time_resolution)}"
                        f" in UTC, so a period cannot {noun} at {moment}. Use a whole multiple."
                    )
        period = cls(**ends)
        if period.since >= period.until:
            raise InputError("The period ends before it has begun. Make its end the later time.")
        return period

    @property
    def is_limited(self) -> bool:
        return self != Period()

    def cut(
        self, spec: Reporting, windows: Windows | None, reports: Reports
    ) -> tuple[Reports, Coverage]:
        """The reports inside the period. The reader has rejected those that need a time."""
        times, total = reports.times, len(reports)
        if times is None:
            return reports, Coverage()
        if self.is_limited:
            inside = np.flatnonzero((self.since <= times) & (times < self.until))
            reports, times = replace(reports[inside], rejected=reports.rejected), times[inside]
        if not (windows and len(times)):
            return reports, Coverage(total - len(reports))
        resolution = spec.time_resolution
        step = max(windows.size // _STEPS_IN_A_WINDOW // resolution, 1) * resolution
        return reports, Coverage(total - len(reports), {step: distinct(times // step) * step})

    def place(self, stored: Stored, name: str) -> Coverage:
        """What a stored tally covers. It must lie wholly inside the period or wholly outside."""
        if not (accepted := stored.counts["accepted"]):
            return Coverage()
        if stored.window:
            start, end = (int(moment.timestamp()) for moment in stored.window)
            if end <= self.since or self.until <= start:
                return Coverage(accepted)
            if self.since <= start and end <= self.until:
                return Coverage(0, {end - start: np.array([start])})
        if self.is_limited:
            raise InputError(
                f"{name} holds a tally that the period would cut in two, or one without times. "
                "Start and end on the edges of the stored windows, or pass the reports."
            )
        return Coverage()


def chosen(
    spec: Reporting, tallies: Iterable[Stored], name: str, key: str | None, window: Any
) -> Iterator[Stored]:
    """The tallies of a file that `Tally.load` is asked for. To find none is an error."""
    is_pair = isinstance(window, tuple | list) and len(window) == 2
    period = Period.of(spec, *window) if is_pair else Period()
    start = None if is_pair or window is None else as_moment("The window", window)
    is_found, others = False, dict[str, None]()
    for stored in tallies:
        has_start = start is None or (stored.window and stored.window[0].timestamp() == start)
        is_named = key in (None, stored.key) and has_start
        if is_named and (not period.is_limited or period.place(stored, name).spans):
            is_found = True
            yield stored
        labels = stored.key, stored.window and iso(stored.window[0])
        others[" ".join(filter(None, labels)) or "one without a key or a window"] = None
    if not is_found:
        raise InputError(f"{name} has no such key or window. It holds {listed(list(others))}.")
