"""The axis of a picture over time."""

from typing import Any

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

_SHORTEST = np.timedelta64(10, "s")


def time_along(panel: Any, first: np.datetime64, last: np.datetime64, label: str) -> None:
    # Left to itself, matplotlib adds margins, and fails if those pass the year 9999.
    panel.set_xlim(min(first, last - _SHORTEST), last)
    locator = AutoDateLocator(minticks=3, maxticks=9)
    panel.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    panel.set_xlabel(label)
