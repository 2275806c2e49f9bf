"""Features that an audit learns from a sample, to see what no single byte shows."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Floats, Ints, group_positions
from ...core.hashing import Words, splitmix64
from .events import SIGNIFICANT, Feature, Messages, varying, z_scores

_MOST_WHOLE_BYTES = 64
_FEWEST_IN_GROUP = 100
_MOST_PAIRED_BYTES, _MOST_PAIRED_ROWS = 128, 2048

Learned = Callable[[int, int], Iterator[Feature]]


class Layout(NamedTuple):
    """What is known of a client's messages: by default, nothing.

    Attributes:
        payload: where the payload starts.
        group_bytes: the size of a first field, such as a row or a cohort, that others follow.
        fields: where each field starts, and its name.
    """

    payload: int = 0
    group_bytes: int = 0
    fields: tuple[tuple[int, str], ...] = ()

    def byte_name(self, place: int) -> str:
        names = [name for start, name in self.fields if start <= place]
        return f"byte {place} (in {names[-1]})" if names else f"byte {place}"


def learn(samples: Sequence[Messages], names: Sequence[str], layout: Layout) -> Learned:
    """From a sample for each named value, the function that gives a pair's features."""
    width = max(sample.table.shape[1] for sample in samples)
    learners = [_bit_pairs(samples, width), _telling_bits(samples, names, layout, width)]
    if width - layout.payload <= _MOST_WHOLE_BYTES:
        learners.append(_whole_payloads(samples, names, layout.payload, width))

    def features(first: int, second: int) -> Iterator[Feature]:
        for learner in learners:
            yield from learner(first, second)

    return features


def integers(messages: Messages, start: int, size: int) -> Ints:
    """A little-endian field of every message; 0 if it has no bytes."""
    return messages.span(start, start + size) @ 256 ** np.arange(size)


def _whole_payloads(
    samples: Sequence[Messages], names: Sequence[str], start: int, stop: int
) -> Learned:
    """For clients with few outputs: how much more often each was sent for one value."""
    factors = splitmix64(0, np.arange(stop - start))

    def keys_of(messages: Messages) -> Words:
        return messages.span(start, stop) @ factors

    seen, codes = np.unique(np.concatenate(list(map(keys_of, samples))), return_inverse=True)
    counts = [np.bincount(own, minlength=len(seen)) for own in np.split(codes, len(samples))]

    def features(first: int, second: int) -> Iterator[Feature]:
        leans = z_scores(counts[first], counts[second], len(samples[0]), len(samples[0]))
        kept = np.abs(leans) > 1.5  # An output that was seen once or twice says nothing.
        known, scores = seen[kept], 4 * leans[kept]

        def read(messages: Messages) -> Floats:
            keys = keys_of(messages)
            places = known.searchsorted(keys).clip(max=len(known) - 1)
            return scores[places] * (known[places] == keys)

        if len(known):
            towards = f"{names[first]} against {names[second]}"
            yield Feature.score(f"its whole payload's learned score for {towards}", read)

    return features


def _telling_bits(
    samples: Sequence[Messages], names: Sequence[str], layout: Layout, stop: int
) -> Learned:
    """In each group, the bits that lean towards one value, however many there are."""
    start = layout.payload + layout.group_bytes

    def groups_of(messages: Messages) -> Ints:
        return integers(messages, layout.payload, layout.group_bytes)

    def ones_by_group(messages: Messages) -> dict[int, tuple[Ints, int]]:
        table = messages.span(start, stop)
        return {
            group: (_count_ones(table[rows]), len(rows))
            for group, rows in group_positions(groups_of(messages))
            if len(rows) >= _FEWEST_IN_GROUP
        }

    counted = list(map(ones_by_group, samples))

    def features(first: int, second: int) -> Iterator[Feature]:
        groups = sorted(counted[first].keys() & counted[second].keys())
        # One more row, which stays empty, serves every other group.
        telling, expected = np.zeros((2, max(groups, default=0) + 2, stop - start), np.uint8)
        for group in groups:
            (ours, our_total), (theirs, total) = counted[first][group], counted[second][group]
            leans = z_scores(ours, theirs, our_total, total)
            telling[group] = np.packbits(np.abs(leans) > SIGNIFICANT)
            expected[group] = np.packbits(leans > 0)
        sizes = np.bitwise_count(telling).sum(axis=1, dtype=np.intp)

        def read(messages: Messages) -> Ints:
            rows = groups_of(messages).clip(max=len(sizes) - 1)
            against = (messages.span(start, stop) ^ expected[rows]) & telling[rows]
            return sizes[rows] - 2 * np.bitwise_count(against).sum(axis=1, dtype=np.intp)

        if sizes.any():
            towards = f"{names[first]} over those that point to {names[second]}"
            yield Feature.score(f"the lead of its bits that point to {towards}", read)

    return features


def _count_ones(table: Ints) -> Ints:
    """For each bit of a row, in the order of `np.packbits`."""
    planes = [(table >> bit & 1).sum(axis=0, dtype=np.int32) for bit in range(7, -1, -1)]
    return np.column_stack(planes).ravel()


def _bit_pairs(samples: Sequence[Messages], width: int) -> Learned:
    """Two bits that are each a fair coin may still spell the value together."""
    tables = [sample[:_MOST_PAIRED_ROWS].span(0, width) for sample in samples]
    places, half = varying(tables), _MOST_PAIRED_BYTES // 2
    places = np.union1d(places[:half], places[-half:])

    def covariance(table: Ints) -> Floats:
        bits = np.unpackbits(np.uint8(table[:, places]), 1, bitorder="little").astype(np.float32)
        bits -= bits.mean(axis=0)
        return bits.T @ bits / len(bits)

    covariances = list(map(covariance, tables))

    def features(first: int, second: int) -> Iterator[Feature]:
        gaps = np.triu(np.abs(covariances[first] - covariances[second]), 1)
        # The covariance of two fair bits has the deviation 1/4 in one message.
        if gaps.max(initial=0) < SIGNIFICANT / 4 * np.sqrt(2 / len(tables[0])):
            return
        (one, i), (other, j) = (divmod(bit, 8) for bit in divmod(int(gaps.argmax()), len(gaps)))
        one, other = int(places[one]), int(places[other])

        def read(messages: Messages) -> Ints:
            bits = messages.span(one, one + 1) >> i ^ messages.span(other, other + 1) >> j
            return bits[:, 0] & 1

        yield Feature(f"bit {i} of byte {one} XOR bit {j} of byte {other}", read)

    return features
