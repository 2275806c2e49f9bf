"""How a string is cut into one piece for each level, and what a search is given of a tally."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.arrays import Ints
from ..core.hashing import Words, splitmix64
from ..sketches.decoded import DecodedSketch
from .alphabet import Automaton
from .strings import keys_of, lengths_of


class Tables(NamedTuple):
    """A tally's decoded sketches, by their use.

    A number beside a sketch says that it holds whole only the strings that end before that level.

    Attributes:
        levels: each level's table.
        guides: what the beam search may see of each level.
        witnesses: tables of whole strings that the beam search does not see.
        wholes: every table of whole strings.
        n: the number of reports.
    """

    levels: list[DecodedSketch]
    guides: list[DecodedSketch]
    witnesses: list[tuple[DecodedSketch, int]]
    wholes: list[tuple[DecodedSketch, int]]
    n: int


@dataclass(frozen=True, eq=False)
class Levels:
    """A level's piece is a prefix or, if there are several tags, a fragment with its string's tag.

    Attributes:
        stops: how many symbols each level reaches. The last has room for END or CUT.
        weights: for each level, a number in proportion to its users.
    """

    max_length: int
    stops: Ints
    weights: Sequence[int]
    tag_count: int
    hash_seed: int
    alphabet: str | None

    @cached_property
    def automaton(self) -> Automaton:
        return Automaton.of(self.alphabet, self.max_length)

    @cached_property
    def piece_starts(self) -> Ints:
        return np.append(0, self.stops[:-1]) if self.tag_count > 1 else np.zeros_like(self.stops)

    def tags_of(self, rows: Ints) -> Ints:
        if self.tag_count == 1:
            return np.zeros(len(rows), np.uint8)
        return (self.whole_keys(rows) >> 56).astype(np.uint8)

    def hash_seeds(self, tags: Ints | int) -> Words:
        return splitmix64(self.hash_seed, np.arange(self.tag_count)).take(tags)

    def level_keys(self, rows: Ints, levels: Ints | int, tags: Ints) -> Words:
        return keys_of(rows, self.piece_starts[levels], self.stops[levels], self.hash_seeds(tags))

    def whole_keys(self, rows: Ints) -> Words:
        return keys_of(rows, 0, self.max_length + 1, self.hash_seeds(0))

    def ending_levels(self, rows: Ints) -> Ints:
        """The first level that holds each string's END or CUT."""
        return self.stops.searchsorted(lengths_of(rows) + 1)
