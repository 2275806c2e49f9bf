"""Whole numbers of users, as people type them."""

import re
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from ..core.arrays import Cells, Ints
from ..core.limits import MAX_USERS_PER_TABLE

_GROUPED = re.compile(
    r"""[1-9][0-9]{0,2}
    (?: ([,'\u2019_\s]) (?:[0-9]{2,3}\1)* [0-9]{3} (?:\.0+ | ,0{1,2})?  # 1,234 or 1 234
      | (?:\.[0-9]{3}){2,}                                             # 1.234.567
      | (?:\.[0-9]{3})+ ,0{1,2} )                                      # 1.234,00""",
    re.VERBOSE,
)
_DECIMAL_PART = re.compile(r"(\.0+|,0{1,2})$")
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")


def whole_number(text: str, is_limited: bool = True) -> int:
    """Raises a ValueError that completes the sentence "The number ..."."""
    if len(text) < 15 and text.isascii() and text.isdigit():
        return int(text)
    mend = "Write a whole number, 0 or more."
    if not text:
        raise ValueError(f"is empty. {mend}")
    if _THOUSANDS_OR_FRACTION.fullmatch(text):
        raise ValueError(f"has a dot that could mark thousands or a fraction. Remove it. {mend}")
    if _GROUPED.fullmatch(text.lstrip("+-")):
        whole = text if text.count(".") > 1 and "," not in text else _DECIMAL_PART.sub("", text)
        text = re.sub("[^-0-9]", "", whole)
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"is not a number. {mend}")
    number = Decimal(text)
    if number < 0:
        raise ValueError(f"is negative. {mend}")
    if is_limited and number > MAX_USERS_PER_TABLE:
        raise ValueError(f"is over the limit of {MAX_USERS_PER_TABLE:,}. Check the column.")
    if number != int(number):
        raise ValueError(f"is fractional. {mend}")
    return int(number)


def repeated_indices(counts: Cells, block_size: int = 2**18) -> Iterator[Ints]:
    """Each entry's index, repeated by its count, in blocks."""
    edges = np.concatenate([[0], counts.cumsum()])
    for start in range(0, edges[-1], block_size):
        stop = min(start + block_size, edges[-1])
        first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)
        yield np.arange(first, last).repeat(np.diff(edges[first : last + 1].clip(start, stop)))
