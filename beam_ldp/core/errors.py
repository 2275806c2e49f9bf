"""The one error that bad input raises, and the checks of public parameters."""

import numbers
import re
from collections.abc import Collection
from typing import Any

# Control characters, marks that reorder text, and the bytes of a name that are not UTF-8.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_METRIC_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
# An output folder has a scratch folder while it is written, and Windows reserves the rest.
_RESERVED = re.compile(r"scratch|con|prn|aux|nul|(com|lpt)[0-9]", re.IGNORECASE)


class InputError(ValueError):
    """Input that cannot be used. The message gives the place and the mend, never a private value.

    Raise it `from None` wherever the cause could quote a value.
    """

    def __str__(self) -> str:
        return visible(super().__str__())


def visible(text: str) -> str:
    """Text on one line, with nothing in it that a terminal would obey or UTF-8 could not hold."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1].replace(r"\udc", r"\x"), text)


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


def require_flag(name: str, value: Any) -> bool:
    """Returns a public parameter as a bool, if it is one or is spelled true or false."""
    return require_one_of(name, value, ("true", "false")) == "true"


def require_metric_name(name: Any) -> None:
    """A metric's results go into a folder of its name, on any system."""
    if not (isinstance(name, str) and _METRIC_NAME.fullmatch(name)) or _RESERVED.fullmatch(name):
        raise InputError(
            f"The metric name {name!r} cannot name a folder of results. Use up to 64 ASCII "
            "letters, digits, _ and -, with a letter first, and no reserved word such as scratch."
        )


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
