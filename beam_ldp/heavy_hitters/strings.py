"""Strings as rows of symbols, and the keys under which their pieces are counted.

A row holds a string's UTF-8 bytes, then END, or CUT if the string was too long, and then END to
fill it. UTF-8 contains neither.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Bools, Ints
from ..core.hashing import Words, splitmix64

CUT, END = 0xFE, 0xFF
CUT_MARK = "…"
MOST_CHARACTER_BYTES = 4


def blank_rows(count: int, max_length: int) -> Ints:
    """Empty strings. Rows are whole 64-bit words."""
    return np.full((count, max_length // 8 * 8 + 8), END, np.uint8)


def as_rows(strings: Sequence[bytes], max_length: int) -> Ints:
    """Cuts an over-long string after the last whole character that fits."""
    width = blank_rows(0, max_length).shape[1]
    rows = np.array(strings, f"S{width}").view(np.uint8).reshape(-1, width)
    lengths = np.fromiter(map(len, strings), np.intp, len(strings))
    long = np.flatnonzero(lengths > max_length)
    lengths[long] = max_length
    for _ in range(MOST_CHARACTER_BYTES - 1):
        lengths[long] -= rows[long, lengths[long]] & 0xC0 == 0x80
    rows |= _from_position(width).take(lengths, axis=0).view(np.uint8)
    rows[long, lengths[long]] = CUT
    return rows


def lengths_of(rows: Ints) -> Ints:
    return np.argmax(rows >= CUT, axis=1)


def texts_of(rows: Ints) -> tuple[list[str], Bools]:
    """Each row's text as results show it, and whether it was cut."""
    cut = (rows == CUT).any(axis=1)
    marked = (row.tobytes().rstrip(bytes([END])) for row in rows)
    return [text.replace(bytes([CUT]), CUT_MARK.encode()).decode() for text in marked], cut


def stems(rows: Ints, first: Ints | int, last: Ints | int, seeds: ArrayLike) -> Words:
    """A hash of the symbols from `first` up to, but without, `last`. Its low byte is zero."""
    masks = _from_position(rows.shape[1])
    words = rows.view("<u8") | ~masks.take(first, axis=0) | masks.take(last, axis=0)
    state: Words = np.asarray(seeds, np.uint64)
    for word in words.T:
        state = splitmix64(state ^ word, 0)
    return state & ~np.uint64(0xFF)


def keys_of(rows: Ints, first: Ints | int, stop: Ints | int, seeds: ArrayLike) -> Words:
    """The key of the symbols from `first` up to `stop`, or up to the string's END or CUT."""
    last = np.clip(lengths_of(rows), first, np.subtract(stop, 1))
    return stems(rows, first, last, seeds) | rows[np.arange(len(rows)), last]


@cache
def _from_position(width: int) -> Words:
    """Row p has 0xFF in every byte from p on."""
    return (np.triu(np.ones((width + 1, width), np.uint8)) * np.uint8(0xFF)).view("<u8")
