"""The chance of each next symbol, learned from what a search has already found.

It reads only the tally, so it is post-processing, and it knows no language beforehand.
"""

import numpy as np

from ..core.arrays import Floats, Ints
from .alphabet import BETWEEN, ENDED, INVALID, Automaton
from .strings import CUT, END

_ORDER = 4
_MOST_LEARNED = 4000
# Scripts and letter cases fill runs of code points, so a seen byte vouches for its neighbours.
_BLOCK = 32
# How many sightings the fallback is worth, for each distinct symbol that a context has seen.
_CAUTION = 1.5
_CUT_CHANCE = 0.05


class Prior:
    """A byte n-gram model with Witten-Bell smoothing. With no examples it is uniform.

    `log_chances[contexts(...)]` has a row for each string, and -inf for symbols that cannot follow.
    """

    def __init__(self, automaton: Automaton, examples: Ints) -> None:
        moves = automaton.moves()
        allowed = moves != INVALID
        histories, states, symbols = _sightings(examples, moves)
        chances = _by_state(allowed, states, symbols)
        fallbacks, self._known = states, []
        for order in range(1, _ORDER + 1):
            known, first, seen_in = np.unique(
                _names(histories, states, order), return_index=True, return_inverse=True
            )
            counts = _counted(seen_in, symbols, len(known))
            self._known.append((len(chances), known))
            learned = _smoothed(counts, chances[fallbacks[first]])
            fallbacks, chances = len(chances) + seen_in, np.vstack([chances, learned])
        chances[:, CUT] = _CUT_CHANCE * (chances[:, END] > 0)
        with np.errstate(divide="ignore"):
            self.log_chances = np.log(chances).astype(np.float32)

    def contexts(self, rows: Ints, states: Ints, position: int) -> Ints:
        """The longest known context of each string's first `position` symbols."""
        contexts, histories = states.astype(np.intp), _histories(rows, position)
        for order, (offset, known) in enumerate(self._known, 1):
            if len(known):
                names = _names(histories, states, order)
                places = known.searchsorted(names).clip(max=len(known) - 1)
                contexts = np.where(known[places] == names, offset + places, contexts)
        return contexts


def _histories(rows: Ints, position: int) -> Ints:
    """The symbols before `position` as one number, latest lowest. END stands before the start."""
    histories = np.full(len(rows), -1, np.int64)
    for column in rows.T[max(0, position - _ORDER) : position]:
        histories = histories << 8 | column
    return histories


def _names(histories: Ints, states: Ints, order: int) -> Ints:
    return states.astype(np.int64) << 8 * order | histories & (256**order - 1)


def _sightings(examples: Ints, moves: Ints) -> tuple[Ints, Ints, Ints]:
    """Each symbol of the examples, with what led to it. A shared prefix counts once.

    An unfinished example has CUT where it stops.
    """
    found, states = [], np.full(len(examples), BETWEEN)
    for position in range(examples.shape[1]):
        going = (states != ENDED) & (examples[:, position] != CUT)
        examples, states = examples[going], states[going]
        prefixes = np.ascontiguousarray(examples[:, : position + 1]).view(f"V{position + 1}")
        first = np.unique(prefixes.ravel(), return_index=True)[1]
        symbols = examples[:, position]
        found.append([_histories(examples[first], position), states[first], symbols[first]])
        states = moves[states, symbols]
    histories, states, symbols = np.concatenate(found, axis=1)[:, :_MOST_LEARNED]
    return histories, states, symbols


def _by_state(allowed: Ints, states: Ints, symbols: Ints) -> Floats:
    counts = _counted(states, symbols, len(allowed))
    uniform = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)

    def by_block(table: Floats) -> Floats:
        return table.reshape(len(table), -1, _BLOCK).sum(axis=2)

    block_chances = _smoothed(by_block(counts), by_block(uniform))
    lift = block_chances / np.maximum(by_block(uniform), 1e-300)
    return _smoothed(counts, uniform * lift.repeat(_BLOCK, axis=1))


def _counted(contexts: Ints, symbols: Ints, size: int) -> Floats:
    return np.bincount(256 * contexts + symbols, minlength=256 * size).reshape(size, 256) * 1.0


def _smoothed(counts: Floats, fallback: Floats) -> Floats:
    weight = _CAUTION * np.maximum(np.count_nonzero(counts, axis=1, keepdims=True), 1)
    return (counts + weight * fallback) / (counts.sum(axis=1, keepdims=True) + weight)
