"""Numbers in flags, as people type them."""

import math
import re

from beam_ldp.core.errors import InputError
from beam_ldp.tables.counts import whole_number

_POWER = re.compile(r"([0-9]{1,2})(?:\^|\*\*)([0-9]{1,2})")


def parse_number(flag: str, text: str | None) -> int | None:
    """Reads 1000000, 1,000,000, 1e6 or 10^6."""
    if text is None:
        return None
    if power := _POWER.fullmatch(text.strip()):
        return int(power[1]) ** int(power[2])
    try:
        return whole_number(text.strip())
    except ValueError as problem:
        cause = str(problem).partition(". ")[0]
        raise InputError(
            f"{flag} {text} {cause}. Write a whole number, such as 1000, 1,000 or 1e3."
        ) from None


def as_share(text: str) -> float:
    """Reads 5% or 0.05, also with a decimal comma. Anything else is NaN, which no check passes."""
    number = text.strip().removesuffix("%")
    try:
        return float(number.replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        return math.nan


def parse_max_rejected(text: str) -> float:
    share = as_share(text)
    if not 0 <= share <= 1:
        raise InputError(f"--max-rejected {text} is not a share. Write it as 5% or 0.05.")
    return share


def parse_target(text: str | None) -> float | None:
    """A share under 1, from 0.1% or 0.001; or else a number of users."""
    if text is None:
        return None
    target, is_percent = as_share(text), "%" in text
    if "," in text and not is_percent and not target < 1:
        target = parse_number("--target-error", text) or 0
    if not 0 < target < (1 if is_percent else math.inf):
        raise InputError(
            f"--target-error {text} is not an error to aim for. Write a share under 100%, such as "
            "0.1% or 0.001, or a number of users."
        )
    return target
