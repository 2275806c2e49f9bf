"""The one error that bad input raises, and the checks of public parameters."""

import numbers
from collections.abc import Collection
from typing import Any


class InputError(ValueError):
    """Input that cannot be used. The message gives the place and the mend, never a private value.

    Raise it `from None` wherever the cause could quote a value.
    """


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_integer(name: str, value: Any, low: int, high: int) -> int:
    """Returns a public parameter as a plain int, if it is a whole number from low to high."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not low <= int(value) <= high
    ):
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def require_one_of(name: str, value: Any, options: Collection[str]) -> str:
    """Returns a public parameter in lower case, if it is one of the options."""
    option = str(value).strip().lower().replace("_", "-")
    if option not in options:
        raise InputError(f"{name} must be one of {', '.join(options)}, not {value!r}.")
    return option


def is_between(value: Any, low: float, high: float) -> bool:
    try:
        return isinstance(value, numbers.Real) and low <= float(value) <= high
    except OverflowError:  # An integer that no float can hold.
        return False


def require_between(name: str, value: Any, low: float, high: float) -> float:
    """Returns a public parameter as a plain float, if it is a number from low to high."""
    if isinstance(value, bool) or not is_between(value, low, high):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)
