"""What PEM, TreeHistogram and SFP share: levels, a sketch for each, and the decoding."""

import logging
import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Cells, Floats, Ints
from ..core.domain import NO_VALUE
from ..core.entropy import Entropy
from ..core.errors import InputError, require_between, require_integer, require_one_of
from ..core.hashing import MAX_HASH_SEED, fresh_hash_seed
from ..core.limits import MAX_TALLY_CELLS, MAX_USERS_PER_TABLE
from ..core.spec import BEST, decoding, sizing
from ..core.values import distinct_strings
from ..counting.estimates import Counts, Debiased
from ..oracles.forecast import Crowd
from ..sketches.by_name import SKETCHES
from ..sketches.decoded import ESTIMATORS, DecodedSketch
from ..sketches.sizing import EXPECTED_USERS
from ..sketches.sketch import MAX_ROWS, Sketch, Stack, Stacked
from .alphabet import require_alphabet
from .levels import Levels, Tables
from .strings import END, as_rows, texts_of
from .top_t import extend_prefixes, join_fragments

MAX_LENGTH = 255

FOUND_BY_TEST = (
    "A string was reported only if its count stood out from the noise, so counts near that "
    "threshold tend to be too high."
)
FOUND_BY_RANK = (
    "These strings were ranked and not tested: some may be held by nobody, and the counts of the "
    "smaller ones tend to be too high."
)

_MOST_BEAM = 10**6
# Fewer could not spell a string, and a pipeline may have thousands of such keys.
_FEWEST_REPORTS = 10
_DEFAULT_ROWS = 32
# A string's 256 extensions need a column each. More keep the many heavy prefixes apart.
_FEWEST_COLUMNS, _FEWEST_DEFAULT_COLUMNS = 256, 2048
# Each further byte gets this much of the users of the one before: heavy strings tend to be short.
_DECAY = 0.9
_WEIGHT_UNIT = 1000
# From the first of these lengths to the second, weights by length go from falling to even.
SHORT_LENGTH, _LONG_LENGTH = 32, 48
# Among even weights, the first level must tell the most prefixes apart, and the last is the only
# one that can test the longest strings.
_EVEN_FIRST, _EVEN_LAST = 4, 3
# A string is usually found if it stands this many standard errors high for each byte of a level.
_DISCOVERED_DEVIATIONS = 3.5


@dataclass(frozen=True, kw_only=True)
class Protocol(Stacked):
    """Each device draws a level, and reports that level's piece of its string through a sketch.

    Args:
        max_length: the bytes of UTF-8 after which a string is cut.
        start, step: the first level's length in bytes, and how much each further one adds. A last
            level holds whole strings.
        weights: a whole number for each level, in proportion to its users; or "equal". By
            default they fall by a tenth with each byte, or are equal if search is top-t. Prefer
            "by-length", which is the same up to a `max_length` of 32 and evens them out beyond.
        sketch, oracle, rows, columns, hash_seed, users: each level's sketch; see `CountMin`.

    These only steer decoding, so they can be changed after collection:
        search: beam, which tests what it finds; or top-t, as in the papers.
        beam: how many prefixes each level keeps. By default 10,000, or `top` for top-t.
        alphabet: the only characters to try, such as a-z0-9.-_ ; by default all of Unicode.
        false_discovery_rate: the expected share of the beam search's finds that nobody holds.
        estimator: mean, median or min, for the counts and for top-t.
    """

    finds_strings = True
    tag_count: ClassVar[int] = 1
    _sketches_per_report: ClassVar[int] = 1
    _default_start: ClassVar[int] = 3

    max_length: int = 32
    start: int = BEST
    step: int = 1
    weights: Sequence[int] | str = BEST
    sketch: str = "count-min"
    oracle: str | Mapping[str, Any] = BEST
    rows: int = BEST
    columns: int = BEST
    hash_seed: int = BEST
    users: int = sizing(EXPECTED_USERS)
    search: str = decoding("beam")
    beam: int | None = decoding(None)
    alphabet: str | None = decoding(None)
    false_discovery_rate: float = decoding(0.002)
    estimator: str = decoding("mean")

    @abstractmethod
    def _tables(self, cells: Cells, n: int) -> Tables: ...

    def _last_weight(self, geometric: float) -> float:
        return geometric

    def _settle(self) -> None:
        self._settle_integer("max_length", 1, MAX_LENGTH, 32)
        self._settle_integer("step", 1, MAX_LENGTH, 1)
        start = min(max(self._default_start, self.step), self.max_length)
        self._settle_integer("start", 1, self.max_length, start)
        self._settle_integer("hash_seed", 0, MAX_HASH_SEED, fresh_hash_seed())
        self._set("search", require_one_of("search", self.search, ("beam", "top-t")))
        by_default = self.weights is BEST
        self._set("weights", self._checked_weights())
        if by_default and self.advice:
            _log_once(self.advice)
        self._settle_sketch()
        self._set("estimator", require_one_of("estimator", self.estimator, ESTIMATORS))
        self._settle_integer("beam", 1, _MOST_BEAM, BEST)
        rate = require_between("false_discovery_rate", self.false_discovery_rate, 1e-9, 0.5)
        self._set("false_discovery_rate", rate)
        if self.alphabet is not None:
            self._set("alphabet", require_alphabet(self.alphabet))

    def _checked_weights(self) -> tuple[int, ...]:
        given: Any = self.weights
        by_length = (
            isinstance(given, str) and given.strip().lower().replace("_", "-") == "by-length"
        )
        if given is BEST or by_length:
            if self.search != "top-t":
                return self._shaped_weights(by_length)
            given = "equal"
        if isinstance(given, str):
            parts = given.lower().replace("equal", "1 " * len(self.stops)).replace(",", " ").split()
            given = [int(part) if part.isdecimal() else part for part in parts]
        if not isinstance(given, Sequence | np.ndarray) or len(given) != len(self.stops):
            raise InputError(
                f"weights must be by-length, equal, or {len(self.stops)} whole numbers with commas "
                "between: one for each level, the last for whole strings."
            )
        weights = tuple(require_integer("A weight", weight, 0, 2**16) for weight in given)
        if not weights[-1]:
            raise InputError("The last weight is 0, so no string would be whole. Raise it.")
        return weights

    def _shaped_weights(self, by_length: bool) -> tuple[int, ...]:
        shares = _DECAY ** (self.stops - self.start)
        shares[-1] = self._last_weight(shares[-1])
        if self.max_length > SHORT_LENGTH and by_length:
            even = np.ones(len(shares))
            even[0], even[-1] = _EVEN_FIRST, _EVEN_LAST
            evenness = min((self.max_length - SHORT_LENGTH) / (_LONG_LENGTH - SHORT_LENGTH), 1)
            shares += evenness * (even * shares.sum() / even.sum() - shares)
        return tuple(math.ceil(_WEIGHT_UNIT * round(share, 6)) or 1 for share in shares)

    @property
    def advice(self) -> str | None:
        if self.max_length <= SHORT_LENGTH or self.weights != self._shaped_weights(by_length=False):
            return None
        return (
            f"With max_length={self.max_length}, the default weights leave too few users to find "
            f"strings of over {SHORT_LENGTH} bytes. Collect with weights=by-length to find them."
        )

    def discoverable_share(self, crowd: Crowd, length: int) -> float:
        """Roughly, the least share of users whose string of so many bytes a search would find.

        The level with the fewest users on the string's way decides.
        """
        weights = np.asarray(self.weights, float)
        passed = weights[: self.stops.searchsorted(min(length, self.max_length) + 1) + 1]
        users = crowd.users * passed[passed > 0].min(initial=weights.max()) / weights.sum()
        error = math.sqrt(self.step * self._sketch.forecast(crowd.of(users)).variance)
        return _DISCOVERED_DEVIATIONS * max(error, 1) / users

    def _settle_sketch(self) -> None:
        self._set("sketch", require_one_of("sketch", self.sketch, SKETCHES))
        self._settle_integer("rows", 2, MAX_ROWS, BEST)
        self._settle_integer("columns", _FEWEST_COLUMNS, MAX_TALLY_CELLS, BEST)
        users = require_integer("users", self.users, 1, MAX_USERS_PER_TABLE)
        rows, columns = self.rows or _DEFAULT_ROWS, self.columns
        if columns is BEST:
            in_a_level = math.ceil(users * (1 - _DECAY))
            columns = self._build_sketch(rows, BEST, in_a_level).shape[1]
            columns = max(columns, _FEWEST_DEFAULT_COLUMNS)
        sketch = self._build_sketch(rows, columns)
        if self.rows is BEST:
            cells_in_row = sketch.cell_count // rows * (len(self.stops) + 1)
            rows = max(2, min(rows, MAX_TALLY_CELLS // 4 // cells_in_row))
        for name, value in ("rows", rows), ("columns", columns), ("oracle", sketch.oracle):
            self._set(name, value)

    def _build_sketch(self, rows: int, columns: int, users: int = EXPECTED_USERS) -> Sketch:
        kind: Any = SKETCHES[self.sketch]
        return kind(
            epsilon=self.epsilon / self._sketches_per_report,
            oracle=self.oracle,
            hash_seed=self.hash_seed,
            users=users,
            **dict(zip(kind.shape_names, (rows, columns), strict=True)),
        )

    @cached_property
    def _sketch(self) -> Sketch:
        return self._build_sketch(self.rows, self.columns)

    @cached_property
    def stops(self) -> Ints:
        """How many symbols each level reaches. The last has room for END or CUT."""
        return np.append(np.arange(self.start, self.max_length + 1, self.step), self.max_length + 1)

    @cached_property
    def _stack(self) -> Stack:
        return Stack(self._sketch, len(self.stops))

    @cached_property
    def levels(self) -> Levels:
        weights = np.asarray(self.weights).tolist()
        return Levels(
            self.max_length, self.stops, weights, self.tag_count, self.hash_seed, self.alphabet
        )

    def to_items(self, values: Iterable[Any]) -> Ints:
        strings, codes = distinct_strings(values)
        return as_rows(strings, self.max_length).take(codes, axis=0)

    def shown_as(self, values: Sequence[str]) -> list[Any]:
        return super().shown_as(texts_of(self.to_items(values))[0])

    def _report_level(self, rows: Ints, entropy: Entropy) -> Any:
        """The level is drawn without looking at the string, or at its length."""
        tickets = entropy.below(len(self._level_of_ticket), len(rows))
        levels = self._level_of_ticket.take(tickets)
        keys = self.levels.level_keys(rows, levels, self.levels.tags_of(rows))
        return self._stack.randomise(keys, levels, entropy)

    @cached_property
    def _level_of_ticket(self) -> Ints:
        return np.arange(len(self.stops), dtype=np.uint8).repeat(np.asarray(self.weights, int))

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        rows = self.to_items(candidates)
        first = np.unique(rows.view(f"V{rows.shape[1]}"), return_index=True)[1]
        rows = rows[np.sort(first)]  # Candidates that are cut alike are one.
        debiased = self._pooled(rows, self._tables(cells, n).wholes, n)
        return self._counts(rows, debiased, None)

    def search_strings(self, cells: Cells, n: int, top: int) -> Counts:
        from .beam_search import beam_search  # It loads SciPy, which devices do not need.

        tested = self.search == "beam"
        selection = FOUND_BY_TEST if tested else FOUND_BY_RANK
        rows, sources = self.to_items([]), []
        if n >= _FEWEST_REPORTS:
            tables = self._tables(cells, n)
            wanted = top + self.optional  # The empty string may take one of the places.
            if tested:
                rows = beam_search(
                    self.levels, tables, wanted, self.beam, self.false_discovery_rate
                )
            else:
                search = extend_prefixes if self.tag_count == 1 else join_fragments
                rows = search(self.levels, tables.levels, self.beam or wanted, self.estimator)
            rows = rows[rows[:, 0] != END] if self.optional else rows
            rows = self._largest_first(rows, tables.wholes, n)[:top]
            # The tables that chose a string overstate it, so its count comes from the others.
            sources = tables.witnesses if tested else tables.wholes
            rows = self._largest_first(rows, sources, n)
        if not self.optional:
            return self._counts(rows, self._pooled(rows, sources, n), selection)
        rows = np.concatenate([rows, self.to_items([""])])
        counts = self._counts(rows, self._pooled(rows, sources, n), selection)
        counts.value[-1] = NO_VALUE
        return counts

    def _largest_first(
        self, rows: Ints, sources: Sequence[tuple[DecodedSketch, int]], n: int
    ) -> Ints:
        return rows[np.argsort(-self._pooled(rows, sources, n).estimate, kind="stable")]

    def _pooled(self, rows: Ints, sources: Sequence[tuple[DecodedSketch, int]], n: int) -> Debiased:
        """Scales to all n users the counts of the tables in which each string is whole."""
        keys, levels = self.levels.whole_keys(rows), self.levels.ending_levels(rows)
        count, variance, users = np.zeros((3, len(rows)))
        for table, before in sources:
            which = np.flatnonzero(levels < before)
            estimate, noise, slope = table.count(keys[which], self.estimator)
            count[which] += estimate
            variance[which] += noise + slope * estimate.clip(0, table.n)
            users[which] += table.n
        scale = n / np.maximum(users, 1)
        held: Floats = (scale * count).clip(0, n)
        # Those tables' users are a sample. Where there are none, anything is possible.
        sampling = (scale - 1) * held * (1 - held / max(n, 1))
        return Debiased(scale * count, np.where(users, scale**2 * variance + sampling, n**2), 0.0)

    def _counts(self, rows: Ints, debiased: Debiased, selection: str | None) -> Counts:
        texts, cut = texts_of(rows)
        bias = " ".join(filter(None, [selection, ESTIMATORS[self.estimator]]))
        return Counts(
            np.array(texts, object), debiased, bias or None, cut, searched=bool(selection)
        )


@cache  # A command may build its spec several times, and should say this once.
def _log_once(advice: str) -> None:
    logging.getLogger("beam_ldp").warning(advice)
