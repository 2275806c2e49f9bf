"""Reading one Kafka partition into epochs, and keeping its clock. Every engine reads through this.

The clock is the newest time stamp that the broker or the collector has put on a message. No time
inside a report ever moves it.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message, TopicPartition

from beam_ldp.beam.elements import key_text
from beam_ldp.core.arrays import Ints, group_positions
from beam_ldp.core.errors import InputError, counted
from beam_ldp.counting import wire
from beam_ldp.counting.epochs import CLOCK_SKEW, Addend, KeyEpoch, split_arrived
from beam_ldp.counting.window_sums import tally_by_epoch

from ...console import note
from . import kafka
from .job import StreamJob, Topic

_MOST_MESSAGES = 2**17
_MOST_BYTES = 2**25
# With nothing left to read, the clock follows the wall clock, less the time a message is in flight.
_IN_FLIGHT = 1
# A clock further behind than this is replaying history, so it first waits to see if more comes.
_LIVE = 60
_PATIENCE = 10


class Cursor(NamedTuple):
    """How far a partition has been read. `offset` is the next one, or -1 for the oldest kept."""

    partition: int
    offset: int = -1
    clock: int = 0


class Reading(NamedTuple):
    """What one read gave, and where the next begins."""

    cursor: Cursor
    parts: list[tuple[KeyEpoch, Addend]]
    at_end: bool


class PartitionReader:
    def __init__(self, job: StreamJob) -> None:
        assert isinstance(job.source, Topic)
        self._job, self._topic = job, job.source
        self._consumer = kafka.consumer(self._topic)
        self._position: tuple[int, int] | None = None
        self._last_heard = time.monotonic()
        self._most = max(1, min(_MOST_MESSAGES, _MOST_BYTES // job.spec.payload_dtype.itemsize))

    def read(self, cursor: Cursor) -> Reading:
        """What the partition holds after the cursor, up to a limit. Does not wait for more."""
        now = int(time.time())  # Before the broker is asked, so no older message can follow.
        with kafka.explained(self._topic):
            messages, offset, at_end = self._fetch(cursor)
        clock, parts = cursor.clock, []
        if messages:
            self._last_heard = time.monotonic()
            arrivals = arrival_times(messages, clock, int(time.time()))
            clock, parts = int(arrivals[-1]), list(self._split(messages, arrivals))
            if not self._job.deduplicate:
                parts = list(tally_by_epoch(self._job.spec, parts).items())
        quiet = time.monotonic() - self._last_heard > _PATIENCE
        if at_end and (self._job.until_end or clock > now - _LIVE or quiet):
            clock = max(clock, now - _IN_FLIGHT)
        return Reading(Cursor(cursor.partition, offset, clock), parts, at_end)

    def close(self) -> None:
        self._consumer.close()

    def _fetch(self, cursor: Cursor) -> tuple[list[Any], int, bool]:
        place = TopicPartition(self._topic.name, cursor.partition)
        first, end = self._consumer.get_watermark_offsets(place, kafka.TIMEOUT)
        offset = first if cursor.offset < 0 else cursor.offset
        if not first <= offset <= end:
            raise InputError(
                f"Partition {cursor.partition} of {self._topic.name} now holds offsets {first:,} "
                f"to {end:,}, but this stream had reached {offset:,}: messages were deleted "
                "before they were read, or the topic was made anew. Stream into a new folder."
            )
        if offset == end:
            return [], offset, True
        if self._position != (cursor.partition, offset):
            self._consumer.assign([TopicPartition(self._topic.name, cursor.partition, offset)])
        messages = self._consumer.consume(min(end - offset, self._most), timeout=1)
        if error := next(filter(None, map(Message.error, messages)), None):
            self._position = None
            raise InputError(f"Kafka cannot serve {self._topic.name}: {error.str()}.")
        # The position also passes transactions' markers, which take offsets but are not messages.
        passed = self._consumer.position([place])[0].offset if not messages else 0
        offset = messages[-1].offset() + 1 if messages else max(offset, passed)
        self._position = cursor.partition, offset
        return messages, offset, offset >= end

    def _split(self, messages: Sequence[Any], arrivals: Ints) -> Iterator[tuple[KeyEpoch, Addend]]:
        spec = self._job.spec
        values: list[Any] = list(map(Message.value, messages))
        if None in values:
            values = [value or b"" for value in values]
        reports, rejected, reasons = wire.decode_messages(spec, values)
        if len(rejected):
            first = messages[rejected[0]]
            counts = Counter(wire.REASONS[reason] for reason in reasons.tolist())
            note(
                f"rejected {counted(len(rejected), 'message')} in partition {first.partition()}, "
                f"from offset {first.offset():,} "
                f"({', '.join(f'{reason}: {count:,}' for reason, count in counts.items())})."
            )
        accepted = np.ones(len(messages), bool)
        accepted[rejected] = False
        rows = accepted.cumsum() - 1
        for key, positions in self._by_key(messages):
            good, bad = positions[accepted[positions]], positions[~accepted[positions]]
            block = reports[rows[good]]
            parts = split_arrived(spec, self._job.windows, block, arrivals[good], arrivals[bad])
            yield from ((KeyEpoch(key, epoch), part) for epoch, part in parts)

    def _by_key(self, messages: Sequence[Any]) -> list[tuple[str | None, Ints]]:
        if not self._job.per_key:
            return [(None, np.arange(len(messages)))]
        keys = list(map(Message.key, messages))
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        names = [key_text(key or b"") for key in codes]
        labels = np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys))
        return [(names[code], positions) for code, positions in group_positions(labels)]


def arrival_times(messages: Sequence[Any], clock: int, now: int) -> Ints:
    """Seconds that never fall. A stamp from the future, or none, takes its predecessor's."""
    stamps = np.array([stamp for _, stamp in map(Message.timestamp, messages)]) // 1000
    stamps[stamps > now + CLOCK_SKEW] = clock
    return np.maximum.accumulate(np.maximum(np.minimum(stamps, now), clock))
