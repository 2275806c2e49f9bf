"""The papers' searches: keep the T largest estimates at each level, with no prior and no test."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Ints, slices
from ..core.errors import InputError
from ..sketches.decoded import DecodedSketch
from .alphabet import INVALID, Automaton
from .levels import Levels
from .paths import Paths, gathered

_MOST_CANDIDATES = 2**24
_MOST_JOINED = 100_000
_PARENTS_AT_ONCE = 2**9


def extend_prefixes(levels: Levels, tables: list[DecodedSketch], keep: int, estimator: str) -> Ints:
    """Scores every extension of the prefixes that the level before kept."""
    paths, position = Paths.roots(1, levels.max_length), 0
    for level, (table, stop) in enumerate(zip(tables, levels.stops, strict=True)):
        if table.n:
            paths = _largest(
                levels, paths, levels.automaton, position, level, table, keep, estimator
            )
            position = stop
        elif levels.weights[level]:  # Too few reports to reach every level.
            return paths.rows[:0]
    return paths.rows


def join_fragments(levels: Levels, tables: list[DecodedSketch], keep: int, estimator: str) -> Ints:
    """Keeps the largest fragments at each position, and joins those of one tag."""
    paths = Paths.roots(levels.tag_count, levels.max_length)
    for level, table in enumerate(tables):
        if not table.n:
            return paths.rows[:0]
        first, stop = levels.piece_starts[level], levels.stops[level]
        starts = Paths.roots(levels.tag_count, levels.max_length)
        starts.rows[:, :first] = 0  # Stands for whatever came before.
        pieces = _largest(
            levels, starts, levels.automaton.forgetful(), first, level, table, keep, estimator
        )
        parents, chosen = _same_tag(paths.tags, pieces.tags)
        paths = paths.where(parents)
        paths.scores[:] += pieces.scores[chosen]
        for position in range(first, stop):
            symbols, moves = pieces.rows[chosen, position], levels.automaton.moves(position)
            valid = np.flatnonzero(moves[paths.states, symbols] != INVALID)
            paths, chosen = paths.extended(valid, symbols[valid], position, moves), chosen[valid]
        paths = paths.best(_MOST_JOINED)
    return paths.rows[paths.tags == levels.tags_of(paths.rows)]


def _largest(
    levels: Levels,
    paths: Paths,
    automaton: Automaton,
    position: int,
    level: int,
    table: DecodedSketch,
    keep: int,
    estimator: str,
) -> Paths:
    moves = [automaton.moves(place) for place in range(position, levels.stops[level])]
    if _count_extensions(paths.states, moves) > _MOST_CANDIDATES:
        raise InputError(
            f"Level {level + 1} has over {_MOST_CANDIDATES:,} candidates, too many for top-t. "
            "Give an alphabet, lower beam, or use search=beam."
        )
    best = paths.where(slice(0))
    for some in _extensions(paths, moves, position):
        counts = table.count(levels.level_keys(some.rows, level, some.tags), estimator).estimate
        worth_sorting = counts > (best.scores[-1] if best.size == keep else -np.inf)
        best = gathered(best, some._replace(scores=counts).where(worth_sorting)).best(keep)
    return best


def _extensions(paths: Paths, moves: list[Ints], position: int) -> Iterator[Paths]:
    if not moves:
        yield paths
        return
    for some in map(paths.where, slices(paths.size, _PARENTS_AT_ONCE)):
        parents, symbols = np.nonzero(moves[0][some.states] != INVALID)
        longer = some.extended(parents, symbols, position, moves[0])
        yield from _extensions(longer, moves[1:], position + 1)


def _count_extensions(states: Ints, moves: list[Ints]) -> float:
    ways = np.ones(len(moves[0]))
    for table in reversed(moves):
        ways = np.where(table == INVALID, 0, ways[table]).sum(axis=1)
    return float(ways[states].sum())


def _same_tag(left: Ints, right: Ints) -> tuple[Ints, Ints]:
    """Every pair of positions whose tags are equal."""
    grids = (
        np.meshgrid(np.flatnonzero(left == tag), np.flatnonzero(right == tag))
        for tag in np.unique(right)
    )
    lefts, rights = np.hstack([np.reshape(grid, (2, -1)) for grid in grids])
    return lefts, rights
