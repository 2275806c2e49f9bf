"""Which symbol may follow which: all of UTF-8, or the characters of an alphabet."""

import re
import unicodedata
from functools import cache

import numpy as np

from ..core.arrays import Ints
from ..core.errors import InputError
from .strings import CUT, END, MOST_CHARACTER_BYTES

# The states between two characters and after the string's end; and the mark of a wrong symbol.
BETWEEN, ENDED, INVALID = 0, 1, -1

_RANGE = re.compile(r"(\w)-(\w)")


class Automaton:
    """Reads a row of symbols from the state BETWEEN."""

    def __init__(self, moves: Ints, max_length: int) -> None:
        self._moves, self._max_length = moves.copy(), max_length
        self._moves[BETWEEN, [CUT, END]] = self._moves[ENDED, END] = ENDED

    @classmethod
    def of(cls, alphabet: str | None, max_length: int) -> "Automaton":
        return cls(_utf8_moves() if alphabet is None else _spelling_moves(alphabet), max_length)

    def moves(self, position: int | None = None) -> Ints:
        """The next state, by state and symbol; anywhere, or at one position."""
        moves = self._moves.copy()
        if position is not None and position <= self._max_length - MOST_CHARACTER_BYTES:
            moves[:, CUT] = INVALID
        if position == self._max_length:
            moves[:, :CUT] = INVALID
        return moves

    def forgetful(self) -> "Automaton":
        """Allows any of the same bytes anywhere, as in a piece that starts within a character."""
        moves = _no_moves(2)
        moves[BETWEEN, (self._moves != INVALID).any(axis=0)] = BETWEEN
        return Automaton(moves, self._max_length)


def require_alphabet(alphabet: object) -> str:
    if not isinstance(alphabet, str) or not alphabet or re.search("[\ud800-\udfff]", alphabet):
        raise InputError("alphabet must be text that lists characters, such as a-z0-9.-_")
    return unicodedata.normalize("NFC", alphabet)


def characters(alphabet: str) -> set[str]:
    """A hyphen between two rising letters or digits of one kind, as in a-z, gives a range."""

    def expand(match: re.Match[str]) -> str:
        low, high = match.groups()
        if low < high and low.isalnum() and unicodedata.category(low) == unicodedata.category(high):
            return "".join(filter(str.isprintable, map(chr, range(ord(low), ord(high) + 1))))
        return match[0]

    return set(_RANGE.sub(expand, alphabet))


def _no_moves(states: int) -> Ints:
    return np.full((states, 256), INVALID, np.int16)


def _spelling_moves(alphabet: str) -> Ints:
    spellings = sorted(character.encode() for character in characters(alphabet))
    partial = sorted({spelling[:end] for spelling in spellings for end in range(1, len(spelling))})
    states = {b"": BETWEEN} | {prefix: state for state, prefix in enumerate(partial, ENDED + 1)}
    moves = _no_moves(len(states) + 1)
    for prefix in (*partial, *spellings):
        moves[states[prefix[:-1]], prefix[-1]] = states.get(prefix, BETWEEN)
    return moves


@cache
def _utf8_moves() -> Ints:
    """The well-formed byte sequences of the Unicode Standard, table 3-7."""
    one_more, two_more, three_more, after_e0, after_ed, after_f0, after_f4 = range(2, 9)
    moves = _no_moves(9)
    for state, low, high, following in (
        (BETWEEN, 0x00, 0x7F, BETWEEN),
        (BETWEEN, 0xC2, 0xDF, one_more),
        (BETWEEN, 0xE1, 0xEF, two_more),
        (BETWEEN, 0xF1, 0xF3, three_more),
        (one_more, 0x80, 0xBF, BETWEEN),
        (two_more, 0x80, 0xBF, one_more),
        (three_more, 0x80, 0xBF, two_more),
        (after_e0, 0xA0, 0xBF, one_more),
        (after_ed, 0x80, 0x9F, one_more),
        (after_f0, 0x90, 0xBF, two_more),
        (after_f4, 0x80, 0x8F, two_more),
    ):
        moves[state, low : high + 1] = following
    moves[BETWEEN, [0xE0, 0xED, 0xF0, 0xF4]] = after_e0, after_ed, after_f0, after_f4
    return moves
