"""Numbers of three significant digits. Searches run over them, so an answer holds as printed."""

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np

_IN_A_DECADE = 900


def least_that(works: Callable[[float], bool], low: float, high: float) -> float:
    """The least round number from `low` that works, or else `high`, which is taken to work.

    If `works` is not monotone, the answer still works but may not be the least.
    """
    places = range(_IN_A_DECADE * (math.floor(math.log10(low)) - 2), 2**16)
    places = places[bisect_left(places, low, key=_number) : bisect_left(places, high, key=_number)]
    found = bisect_left(places, True, key=lambda place: works(_number(place)))
    return _number(places[found]) if found < len(places) else high


def rounded_up(number: float) -> float:
    return least_that(lambda _: True, number, 2 * number)


def plain(number: float) -> str:
    """Three digits, or the whole number if it has more; never an exponent."""
    if number >= 100:
        return f"{number:,.0f}"
    return np.format_float_positional(number, 3, fractional=False, trim="-")


def percent(share: float) -> str:
    return f"{plain(100 * share)}%"


def _number(place: int) -> float:
    power, step = divmod(place, _IN_A_DECADE)
    return float(f"{100 + step}e{power}")
