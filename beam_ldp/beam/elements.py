"""Keys, timestamps and windows, as every transform here treats them."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import IntervalWindow, TimestampedValue

from ..catalogue import load_spec
from ..core.arrays import group_positions
from ..core.errors import InputError
from ..core.reports import Reports
from ..core.times import ABSENT, EARLIEST, LATEST, as_datetime
from ..counting.mechanism import Mechanism
from ..counting.tally_format import Window
from ..counting.windows import Windows

REJECTED = "rejected"


def loaded(spec: Any) -> Any:
    """A spec, or the one in the file that this names."""
    return load_spec(spec) if isinstance(spec, str | os.PathLike) else spec


def require_spec(spec: Any) -> Mechanism:
    spec = loaded(spec)
    if not (isinstance(spec, Mechanism) or getattr(spec, "members", None)):
        raise InputError(f"Expected a spec, not a {type(spec).__name__}. Use load_spec or choose.")
    return spec


def require_windows(spec: Mechanism, windows: Any) -> Windows | None:
    if isinstance(windows, Mapping):  # As Beam YAML gives it.
        windows = Windows(**windows)
    if not isinstance(windows, Windows | None):
        raise InputError('windows= takes beam_ldp.Windows, such as Windows("1h", every="10m").')
    if windows:
        windows.require_fit(spec)
    return windows


def split_key(element: Any, per_key: bool) -> tuple[Any, Any]:
    if not per_key:
        return None, element
    if not isinstance(element, tuple) or len(element) != 2:
        raise InputError("With per_key=True, every element must be a (key, value) pair.")
    return _plain_key(element[0]), element[1]


def _plain_key(key: Any) -> Any:
    """Beam cannot group by NumPy's scalars, so they become Python's."""
    if type(key) is tuple:
        return tuple(map(_plain_key, key))
    return key.item() if isinstance(key, np.generic) else key


def with_key(key: Any, value: Any, per_key: bool) -> Any:
    return (key, value) if per_key else value


def key_text(key: Any) -> str:
    """A key as it stands in files. A tuple becomes a JSON list."""
    if isinstance(key, tuple):
        return json.dumps([key_text(part) for part in key], ensure_ascii=False)
    # Python holds the bytes of a file's name that are not UTF-8 as surrogates.
    encoded = key if isinstance(key, bytes) else str(key).encode(errors="surrogateescape")
    return encoded.decode(errors="backslashreplace")


def window_bounds(window: Any) -> Window | None:
    """None for the global window, and for the one in which elements without a time fall."""
    if isinstance(window, IntervalWindow) and window.end > EARLIEST and window.start <= LATEST:
        start = max(window.start.micros, EARLIEST * 10**6)
        end = min(window.end.micros, LATEST * 10**6)
        return as_datetime(start), as_datetime(end)
    return None


def is_stamped(timestamp: Any) -> bool:
    """Beam marks "no time" with the start of time, and after a grouping with its end."""
    return EARLIEST <= timestamp.micros // 10**6 <= LATEST


def stamp_with_report_times(key: Any, reports: Reports, per_key: bool) -> Iterator[Any]:
    """Splits a decoded block by event time, and gives each part that time as its timestamp."""
    times = reports.times
    if times is None or not len(times):
        yield with_key(key, reports, per_key)
        return
    if times.min() == times.max():
        parts = [(int(times[0]), reports)]
    else:
        parts = [(time, reports[positions]) for time, positions in group_positions(times)]
        # A rejected report has no time that can be trusted, so it is counted with a neighbour.
        parts[-1] = parts[-1][0], replace(parts[-1][1], rejected=reports.rejected)
    for time, part in parts:
        if time == ABSENT:
            yield with_key(key, part, per_key)
        else:
            yield TimestampedValue(
                with_key(key, replace(part, coarse_timestamp=True), per_key), time
            )


def upstream(collection: beam.PCollection, *, with_holders: bool = False) -> Iterator[Any]:
    """The steps that feed a collection and, if asked, the composite ones that hold those."""
    waiting, seen = [collection.producer], set()
    while waiting:
        step = waiting.pop()
        if step is not None and step not in seen:
            seen.add(step)
            yield step
            waiting += [source.producer for source in step.inputs] + [step.parent] * with_holders
