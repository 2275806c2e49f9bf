"""The default search: a wide beam, ranked by the evidence along each path, and then a test.

A path's score is the log of the odds that a frequent string starts so: each symbol adds its log
prior and its level's log-likelihood ratio. A score is capped at 0 before it is passed on, so wrong
children cannot live off a heavy parent. The prior is learned from one pass's finds for the next.
"""

import math
from functools import partial
from itertools import compress

import numpy as np

from ..core.arrays import Floats, Ints, discoveries, slices
from ..core.errors import InputError
from ..sketches.decoded import DecodedSketch
from .alphabet import BETWEEN, INVALID
from .evidence import Evidence, p_values
from .levels import Levels, Tables
from .paths import Paths, gathered
from .prior import Prior
from .strings import CUT, END, stems

DEFAULT_BEAM = 10_000
# The rarest string sought, in standard errors of a sketch that had every report.
_SENSITIVITY = 12
# A level with few users can only speak for heavier strings, so it asks for at least this z-score.
_LEAST_STRENGTH = 2.0
_PASSES = 3
# Every byte brings more paths that end by chance, so a search for long strings tests more.
_FINALISTS, _LONG_FINALISTS, _LONG = 200, 1000, 48
_CONFIDENT, _HOPELESS = 3.0, -25.0
# Between levels nothing tells paths apart, so many more are kept. The larger number is used only
# if the smaller would lose a likely path.
_UNSCORED = (2**16, 2**21)
_PARENTS_AT_ONCE = 512


def beam_search(levels: Levels, tables: Tables, top: int, beam: int | None, rate: float) -> Ints:
    """The rows of the strings that pass the test at this false-discovery rate."""
    search = _Search(levels, tables, top, beam or DEFAULT_BEAM)
    examples = finalists = found = Paths.roots(0, levels.max_length).rows
    for _ in range(_PASSES):
        ended, confident = search.run(Prior(levels.automaton, examples))
        # Every pass's finalists count towards the test's correction.
        finalists = _distinct(finalists, ended)
        found = finalists[discoveries(search.p_values(finalists), rate)]
        known, examples = len(examples), _distinct(examples, found, confident)
        if len(examples) == known:
            break
    return found


class _Search:
    def __init__(self, levels: Levels, tables: Tables, top: int, beam: int) -> None:
        finalists = _FINALISTS if levels.max_length < _LONG else _LONG_FINALISTS
        self._levels, self._finalists = levels, max(finalists, 4 * top)
        self._beam = beam
        self._scored_lengths = {0, *compress(levels.stops.tolist(), levels.weights)}

        def evidence(table: DecodedSketch) -> Evidence:
            strength = _SENSITIVITY * math.sqrt(table.n / tables.n)
            return Evidence(table, max(strength, _LEAST_STRENGTH))

        self._guides = [evidence(table) if table.n else None for table in tables.guides]
        self._witnesses = [(evidence(table), after) for table, after in tables.witnesses]

    def p_values(self, rows: Ints) -> Floats:
        """Asks only the tables that played no part in choosing each string."""
        endings = self._levels.ending_levels(rows)
        witnesses = [(evidence, endings < before) for evidence, before in self._witnesses]
        return p_values(self._levels.whole_keys(rows), witnesses)

    def run(self, prior: Prior) -> tuple[Ints, Ints]:
        """One pass. Gives its finalists, and the prefixes of which it is confident."""
        levels = self._levels
        paths = Paths.roots(levels.tag_count, levels.max_length)
        ended, confident = [], [paths.rows[:0]]
        for position in range(levels.max_length + 1):
            level = int(np.searchsorted(levels.stops, position + 1))
            moves = levels.automaton.moves(position)
            contexts = prior.contexts(paths.rows, paths.states, position)
            ended.append(self._ended(paths, prior, contexts, level, position, moves))
            if position == levels.max_length:
                break
            paths = self._longer(paths, prior, contexts, level, position, moves)
            if not paths.size:
                break
            if levels.tag_count == 1:
                sure = paths.rows[paths.scores > _CONFIDENT]
                sure[:, position + 1] = CUT
                confident.append(sure)
            paths = self._capped(paths)
        finished = gathered(*ended)
        count = max(self._finalists, int(np.sum(finished.scores > _CONFIDENT)))
        return finished.best(count).rows, np.concatenate(confident)

    def _ended(
        self, paths: Paths, prior: Prior, contexts: Ints, level: int, position: int, moves: Ints
    ) -> Paths:
        """The strings that stop here. They leave the beam."""
        levels, endings = self._levels, []
        parents = np.flatnonzero(paths.states == BETWEEN)
        for symbol in (END, CUT):
            if moves[BETWEEN, symbol] == INVALID:
                continue
            ending = paths.extended(parents, np.full(len(parents), symbol), position, moves)
            if position < levels.max_length:
                ending.scores[:] += prior.log_chances[contexts[parents], symbol]
            endings.append(ending)
        ended = gathered(*endings)
        ended = ended.where(ended.tags == levels.tags_of(ended.rows))
        if evidence := self._guides[level]:
            keys = levels.level_keys(ended.rows, level, ended.tags)
            ended.scores[:] += self._limited(evidence.ratios(keys), evidence)
        return ended.where(ended.scores > _HOPELESS).best(self._beam)

    def _longer(
        self, paths: Paths, prior: Prior, contexts: Ints, level: int, position: int, moves: Ints
    ) -> Paths:
        """The best paths that are one byte longer."""
        levels = self._levels
        rank = partial(self._ranked, paths, prior, contexts, level, position)
        if position + 1 in self._scored_lengths:
            places, scores = rank(self._guides[level], self._beam)
        else:
            # With no evidence yet, every extension of a sure path must be kept.
            since = max(length for length in self._scored_lengths if length <= position)
            choices = np.count_nonzero(levels.automaton.moves() != INVALID, axis=1).max()
            least_sure = -(position + 1 - since) * math.log(choices) - 0.01
            for room in _UNSCORED:
                places, scores = rank(None, room)
                if len(places) < room or scores[-1] < least_sure:
                    break
            else:
                raise InputError(
                    f"There are too many ways to go on from {since} bytes to the next level to try "
                    "them all. Give an alphabet, or collect with a smaller start and step."
                )
        return paths.extended(places >> 8, places & 0xFF, position, moves)._replace(scores=scores)

    def _ranked(
        self,
        paths: Paths,
        prior: Prior,
        contexts: Ints,
        level: int,
        position: int,
        evidence: Evidence | None,
        count: int,
    ) -> tuple[Ints, Floats]:
        """The best extensions, each as 256 times its parent plus its byte, and their scores."""
        levels, best = self._levels, _Best(count)
        for part in slices(paths.size, _PARENTS_AT_ONCE):
            some = paths.where(part)
            scores = prior.log_chances.take(contexts[part], axis=0)
            scores += some.scores[:, None]
            scores[:, CUT:] = -np.inf
            if evidence:
                seeds = levels.hash_seeds(some.tags)
                keys = stems(some.rows, levels.piece_starts[level], position, seeds)
                scores += self._limited(evidence.ratios_by_last_symbol(keys), evidence)
            best.offer(scores.ravel(), 256 * part.start)
        return best.ranked()

    def _limited(self, ratios: Floats, evidence: Evidence) -> Floats:
        """Under tags, a heavy string must not drown a lighter one that shares its tag."""
        return (
            ratios if self._levels.tag_count == 1 else np.minimum(ratios, evidence.strength**2 + 4)
        )

    def _capped(self, paths: Paths) -> Paths:
        if self._levels.tag_count == 1:
            return paths._replace(scores=np.minimum(paths.scores, 0))
        # A fragment does not remember the ones before it, so a wrong one must stay behind for good.
        lead = np.zeros(self._levels.tag_count, np.float32)
        np.maximum.at(lead, paths.tags, paths.scores)
        return paths._replace(scores=paths.scores - lead[paths.tags])


class _Best:
    """The highest scores of a long sequence that comes in parts."""

    def __init__(self, count: int) -> None:
        self.floor, self._count = _HOPELESS, count
        self._places: list[Ints] = [np.empty(0, np.intp)]
        self._scores: list[Floats] = [np.empty(0, np.float32)]

    def offer(self, scores: Floats, offset: int) -> None:
        places = np.flatnonzero(scores > self.floor)
        self._places.append(places + offset)
        self._scores.append(scores[places])
        if sum(map(len, self._places)) > 2 * self._count:
            places, scores = np.concatenate(self._places), np.concatenate(self._scores)
            kept = np.argpartition(scores, -self._count)[-self._count :]
            self._places, self._scores = [places[kept]], [scores[kept]]
            self.floor = float(scores[kept[0]])

    def ranked(self) -> tuple[Ints, Floats]:
        places, scores = np.concatenate(self._places), np.concatenate(self._scores)
        order = np.argsort(-scores)[: self._count]
        return places[order], scores[order]


def _distinct(*parts: Ints) -> Ints:
    rows = np.concatenate(parts)
    return np.unique(rows.view(f"V{rows.shape[1]}")).view(np.uint8).reshape(-1, rows.shape[1])
