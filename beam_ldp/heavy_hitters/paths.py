"""Strings that a search is spelling, symbol by symbol."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Bools, Floats, Ints
from .alphabet import BETWEEN
from .strings import blank_rows


class Paths(NamedTuple):
    rows: Ints
    states: Ints
    tags: Ints
    scores: Floats

    @classmethod
    def roots(cls, tags: int, max_length: int) -> "Paths":
        """The empty string, once under each tag."""
        states, scores = np.full(tags, BETWEEN, np.int16), np.zeros(tags, np.float32)
        return cls(blank_rows(tags, max_length), states, np.arange(tags, dtype=np.uint8), scores)

    @property
    def size(self) -> int:
        return len(self.rows)

    def where(self, which: Ints | Bools | slice) -> "Paths":
        return Paths._make(column[which] for column in self)

    def best(self, count: int) -> "Paths":
        """From the highest score down."""
        return self.where(np.argsort(-self.scores, kind="stable")[:count])

    def extended(self, parents: Ints, symbols: Ints, position: int, moves: Ints) -> "Paths":
        rows = self.rows.take(parents, axis=0)
        rows[:, position] = symbols
        states = moves[self.states[parents], symbols]
        return Paths(rows, states, self.tags[parents], self.scores[parents])


def gathered(*parts: Paths) -> Paths:
    return Paths(*map(np.concatenate, zip(*parts, strict=True)))
