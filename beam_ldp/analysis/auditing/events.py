"""Events, which are rules about one message's bytes, and the search for the most telling one.

Nothing here bears on whether an audit's bound is valid: a poor choice only makes it lower.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Bools, Floats, Ints, slices

_MOST_CONDITIONS = 8
# In standard errors: what a condition must show to be more than luck, and the doubt cast on counts.
SIGNIFICANT, _DOUBT = 5.0, 4.0
_COLUMNS_AT_ONCE, _COLUMNS_TRIED = 1024, 16
# Of the conditions with this share of the best gain, the surest is taken: the rest may be luck.
_NEAR_BEST = 0.9
# "Is at least 120" is mostly a lucky way to say "has bit 7 set".
_THRESHOLD_DISCOUNT = 0.05
_SCORE_ZERO = 128

_CODES = np.arange(256)
_BITS = _CODES >> np.arange(8)[:, None] & 1 == 1
# Each test's words, its number and the codes that it accepts. Ties go to the earlier, plainer one.
_TESTS = [
    *(("is {}", code, code == _CODES) for code in range(256)),
    *(("is not {}", code, code != _CODES) for code in range(256)),
    *(("has bit {} set", bit, _BITS[bit]) for bit in range(8)),
    *(("has bit {} clear", bit, ~_BITS[bit]) for bit in range(8)),
    *(("is at least {}", code, code <= _CODES) for code in reversed(range(256))),
    *(("is at most {}", code, code >= _CODES) for code in range(256)),
]
_ACCEPTS = np.array([accepts for *_, accepts in _TESTS])
_IS_THRESHOLD = np.array([words.startswith("is at") for words, *_ in _TESTS])
_SUMS = _ACCEPTS.T.astype(np.float32)
_BIT_SUMS = np.hstack([np.eye(256), _BITS.T]).astype(np.float32)


@dataclass(frozen=True)
class Messages:
    """One row of bytes for each message, filled up with zeros."""

    table: Ints
    lengths: Ints

    @classmethod
    def of(cls, messages: Sequence[bytes]) -> "Messages":
        lengths = np.fromiter(map(len, messages), np.intp, len(messages))
        table = np.array(messages, f"S{lengths.max(initial=1)}")
        return cls(table.view(np.uint8).reshape(len(messages), -1), lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, which: slice | Bools) -> "Messages":
        return Messages(self.table[which], self.lengths[which])

    def span(self, start: int, stop: int) -> Ints:
        """These bytes of every message, with zeros for any that it lacks."""
        part = self.table[:, start:stop]
        missing = stop - start - part.shape[1]
        return np.pad(part, ((0, 0), (0, missing))) if missing else part


class Feature(NamedTuple):
    """Gives each message a code under 256, which stands for that number less `zero`.

    `cost` is the work for one message, in counters visited, where that is far from free.
    """

    name: str
    read: Callable[[Messages], Ints]
    zero: int = 0
    cost: int = 0

    @classmethod
    def score(cls, name: str, read: Callable[[Messages], Any], cost: int = 0) -> "Feature":
        """From signed numbers, which are rounded."""

        def codes(messages: Messages) -> Ints:
            return np.rint(read(messages) + _SCORE_ZERO).clip(0, 255).astype(np.uint8)

        return cls(name, codes, _SCORE_ZERO, cost)


_LENGTHS = (
    Feature("its length", lambda messages: messages.lengths.clip(0, 255).astype(np.uint8)),
    Feature("its length modulo 256", lambda messages: messages.lengths.astype(np.uint8)),
)


class Condition(NamedTuple):
    feature: Feature
    test: int

    @classmethod
    def peak(cls, feature: Feature, messages: Messages) -> "Condition":
        """The feature is as high as it was in any of these messages."""
        top = "is at least {}", int(feature.read(messages).max())
        return cls(feature, [test[:2] for test in _TESTS].index(top))

    def holds(self, codes: Ints) -> Bools:
        return _ACCEPTS[self.test].take(codes)

    def implies(self, other: "Condition") -> bool:
        return self.feature is other.feature and all(_ACCEPTS[self.test] <= _ACCEPTS[other.test])

    def __str__(self) -> str:
        words, number, _ = _TESTS[self.test]
        return f"{self.feature.name} {words.format(number - self.feature.zero)}"


class Event(NamedTuple):
    """All the conditions hold. It is thought likelier under the pair's first value."""

    pair: tuple[int, int]
    conditions: tuple[Condition, ...]

    def count(self, messages: Messages) -> int:
        for condition in self.conditions:
            if len(messages):
                messages = messages[condition.holds(condition.feature.read(messages))]
        return len(messages)

    def __str__(self) -> str:
        return ", and ".join(map(str, self.conditions))


class Candidate(NamedTuple):
    """An event, and how often it occurred among `trials` messages of each of its two values."""

    event: Event
    hits: tuple[int, int]
    trials: int

    @classmethod
    def tried(cls, event: Event, samples: Sequence[Messages]) -> "Candidate":
        first, second = (samples[index] for index in event.pair)
        return cls(event, (event.count(first), event.count(second)), len(first))

    @property
    def loss(self) -> float:
        return float(np.log(max(self.hits[0], 0.5) / max(self.hits[1], 0.5)))

    @property
    def promise(self) -> float:
        return float(_promise(*self.hits))


def search(
    samples: Sequence[Messages],
    pair: tuple[int, int],
    features: Sequence[Feature],
    byte_name: Callable[[int], str],
) -> Candidate:
    """The best event found for the pair's first value, over its length, bytes and the features."""
    sides = [samples[index] for index in pair]
    width = max(side.table.shape[1] for side in sides)
    tables = [side.span(0, width) for side in sides]
    places = varying(tables).tolist()
    features = [*_LENGTHS, *features]
    columns = [
        np.vstack([*(feature.read(side) for feature in features), table.T[places]])
        for side, table in zip(sides, tables, strict=True)
    ]
    return _grow(pair, features + [_byte(place, byte_name(place)) for place in places], *columns)


def varying(tables: Sequence[Ints]) -> Ints:
    """The places at which not all rows of these tables hold one byte."""
    differs = [(table != tables[0][0]).any(axis=0) for table in tables]
    return np.flatnonzero(np.any(differs, axis=0))


def _byte(place: int, name: str) -> Feature:
    return Feature(name, lambda messages: messages.span(place, place + 1)[:, 0])


def _grow(pair: tuple[int, int], features: list[Feature], first: Ints, second: Ints) -> Candidate:
    """Adds the condition that promises most, for as long as one helps."""
    conditions: list[Condition] = []
    trials = first.shape[1]
    is_score = np.array([feature.zero == _SCORE_ZERO for feature in features])
    # The more columns, the more luck.
    least_sureness = SIGNIFICANT**2 + 2 * np.log(max(1, len(features) / _COLUMNS_TRIED))
    for _ in range(_MOST_CONDITIONS):
        if not second.shape[1]:
            break
        tried = _most_different(first, second)
        ours, theirs = (_histograms(side[tried]) @ _SUMS for side in (first, second))
        totals = first.shape[1], second.shape[1]
        sureness = _g_statistic(ours, theirs, *totals)
        allowed = (sureness > least_sureness) & (_IS_THRESHOLD | ~is_score[tried, None])
        gains = np.where(allowed, _promise(ours, theirs) - _promise(*totals), 0)
        if gains.max() <= 0:
            break
        sureness *= 1 - _THRESHOLD_DISCOUNT * _IS_THRESHOLD
        surest = np.argmax(sureness * (gains >= _NEAR_BEST * gains.max()))
        row, test = divmod(int(surest), len(_TESTS))
        new = Condition(features[tried[row]], test)
        conditions = [*(old for old in conditions if not new.implies(old)), new]
        first, second = (
            side.compress(new.holds(side[tried[row]]), axis=1) for side in (first, second)
        )
    return Candidate(Event(pair, tuple(conditions)), (first.shape[1], second.shape[1]), trials)


def _most_different(first: Ints, second: Ints) -> Ints:
    """The few columns in which some code or bit differs most, in their own order."""
    signs = []
    for part in slices(len(first), _COLUMNS_AT_ONCE):
        ours, theirs = _histograms(first[part]) @ _BIT_SUMS, _histograms(second[part]) @ _BIT_SUMS
        signs.append(np.abs(z_scores(ours, theirs, first.shape[1], second.shape[1])).max(axis=1))
    return np.sort(np.argsort(-np.concatenate(signs), kind="stable")[:_COLUMNS_TRIED])


def _histograms(columns: Ints) -> Floats:
    return np.array([np.bincount(codes, minlength=256) for codes in columns], np.float32)


def _g_statistic(ours: Floats, theirs: Floats, our_total: int, their_total: int) -> Floats:
    """Like the square of a z-score, but not fooled by a handful of messages."""
    from scipy.special import rel_entr

    pooled = (ours.astype(float) + theirs) / (our_total + their_total)
    half_g = sum(
        rel_entr(hits, total * pooled) + rel_entr(total - hits, total * (1 - pooled))
        for hits, total in ((ours, our_total), (theirs, their_total))
    )
    return 2 * np.asarray(half_g)


def z_scores(ours: Any, theirs: Any, our_total: int, their_total: int) -> Floats:
    """By how many standard errors our shares exceed theirs."""
    pooled = (ours + theirs) / (our_total + their_total)
    variance = pooled * (1 - pooled) * (1 / our_total + 1 / their_total)
    return (ours / our_total - theirs / their_total) / np.sqrt(variance + 1e-15)


def _promise(ours: Any, theirs: Any) -> Any:
    """A quick, doubting guess at the loss. A count's square root deviates by at most 1/2."""
    low = np.maximum(np.sqrt(ours) - _DOUBT / 2, 1e-3)
    return 2 * np.log(low / (np.sqrt(theirs + 1) + _DOUBT / 2))
