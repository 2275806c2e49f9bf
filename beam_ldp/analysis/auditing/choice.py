"""Chooses the event that an audit will count, from messages that are then thrown away."""

from collections.abc import Sequence
from itertools import permutations
from operator import attrgetter
from typing import Any

from ...core.entropy import Entropy
from .clients import Source, SpecClient, shown
from .events import Candidate, Condition, Event, Messages, search
from .features import Layout, Learned, learn
from .support import support_features

# How many more messages a batch gives for learning than for choosing.
_LEARNING = 4
# The server's view is slow: it is tried on fewer messages, and not if the bytes already gave an
# event that has this share of the spec's loss, and holds in this share of the messages.
_MOST_DECODED, _TIGHT, _COMMON = 2**15, 0.93, 0.1
# An event in plain bytes is easier to act on than a learned one, if it is nearly as good.
_NEARLY = 0.98


def choose_for_spec(
    bulk: SpecClient, values: Sequence[Any], count: int, seeds: Entropy
) -> Candidate | None:
    # Every value meets the same noise, so that what differs between the lessons is the value's.
    seed = int(seeds.uniform("<u8", 1)[0])
    lessons = [bulk.messages(value, _LEARNING * count, Entropy(seed)) for value in values]
    samples = bulk.draw(values, count, seeds)
    names = list(map(shown, values))
    learned = learn(lessons, names, bulk.layout)
    found = [_search_pairs(samples, learned, bulk.layout)]
    if found[0].loss < _TIGHT * bulk.claim or found[0].hits[0] < _COMMON * count:
        # An output may be too rare to stand out in the samples, and yet be plain in the lessons.
        peaks = (Condition.peak(feature, lessons[0]) for feature in learned(0, 1))
        found += [Candidate.tried(Event((0, 1), (peak,)), samples) for peak in peaks]
        supports = support_features(bulk.spec, bulk.layout.payload, lessons[:2], names[:2])
        if features := list(supports):
            fewer = [sample[:_MOST_DECODED] for sample in samples]
            found.append(search(fewer, (0, 1), features, bulk.layout.byte_name))
    return _best(found)


def choose(
    source: Source, values: Sequence[Any], count: int, seeds: Entropy, hint: Event | None
) -> Candidate | None:
    """`hint` is the event that suits the spec's own client. It competes with what is found."""
    lessons, samples = (source.draw(values, count, seeds) for _ in range(2))
    learned = learn(lessons, list(map(shown, values)), source.layout)
    found = [_search_pairs(samples, learned, source.layout)]
    if hint:
        found.append(Candidate.tried(hint, samples))
    return _best(found)


def _search_pairs(samples: list[Messages], learned: Learned, layout: Layout) -> Candidate:
    best = max(
        (
            search(samples, (first, second), list(learned(first, second)), layout.byte_name)
            for first, second in permutations(range(len(samples)), 2)
        ),
        key=attrgetter("promise"),
    )
    plain = search(samples, best.event.pair, [], layout.byte_name)
    return plain if plain.promise >= _NEARLY * best.promise else best


def _best(found: list[Candidate]) -> Candidate | None:
    events = (candidate for candidate in found if candidate.event.conditions)
    return max(events, key=attrgetter("promise"), default=None)
