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
from beam_ldp.counting.end_to_end import decode_values
from beam_ldp.counting.epochs import CLOCK_SKEW, Addend, KeyEpoch, count_only, split_arrived
from beam_ldp.counting.window_sums import tally_by_epoch

from ...console import note
from . import kafka
from .job import StreamJob, Topic

_MOST_MESSAGES = 2**17
_MOST_BYTES = 2**24
_STEP = 64
# With nothing left to read, the clock follows the wall clock, less the time a message is in flight.
_IN_FLIGHT = 1
# A clock further behind than this is replaying history, so it first waits to see if more comes.
_LIVE = 60
_PATIENCE = 10
_FETCH_SECONDS = 0.25


class Cursor(NamedTuple):
    """How far a partition has been read. `offset` is the next one, or -1 for the oldest kept.

    `topic_id` tells the topic from a later one of the same name. It is 0 until it is known.
    """

    partition: int
    offset: int = -1
    clock: int = 0
    topic_id: int = 0


class Reading(NamedTuple):
    """What one read gave, and where the next begins."""

    cursor: Cursor
    parts: list[tuple[KeyEpoch, Addend]]
    at_end: bool


class _Goal(NamedTuple):
    """Whatever the partition held at `time`, committed or not, lies before the offset `end`."""

    partition: int
    time: int
    end: int


class PartitionReader:
    def __init__(self, job: StreamJob) -> None:
        assert isinstance(job.source, Topic)
        self._job, self._topic = job, job.source
        self._consumer = kafka.consumer(self._topic)
        # To a reader of committed messages, a partition with an open transaction looks idle.
        self._lookout = kafka.consumer(self._topic, sees_open_transactions=True)
        self._admin = kafka.admin(self._topic)
        self._goal: _Goal | None = None
        self._position: tuple[int, int] | None = None
        self._last_heard = time.monotonic()
        self._step = max(1, min(_STEP, _MOST_BYTES // job.spec.payload_dtype.itemsize))

    def read(self, cursor: Cursor) -> Reading:
        """What the partition holds after the cursor, up to a limit. Does not wait for more."""
        if self._position is None:
            cursor = self._in_same_topic(cursor)
        with kafka.explained(self._topic):
            first, goal = self._look(cursor)
            start = max(first, cursor.offset)
            messages, offset = self._fetch(cursor.partition, start, goal.end)
        if offset != cursor.offset:  # After the fetch, so no message of another topic is counted.
            cursor = self._in_same_topic(cursor)
        clock, parts = cursor.clock, []
        if 0 <= cursor.offset < first:
            parts.append(self._count_deleted(cursor, first))
        if messages:
            self._last_heard = time.monotonic()
            arrivals = arrival_times(messages, clock, int(time.time()))
            clock = int(arrivals[-1])
            parts += self._split(messages, arrivals)
            if not self._job.deduplicate:
                parts = list(tally_by_epoch(self._job.spec, parts).items())
        at_end = offset >= goal.end
        self._goal = None if at_end else goal
        quiet = time.monotonic() - self._last_heard > _PATIENCE
        if at_end and (self._job.until_end or clock > goal.time - _LIVE or quiet):
            clock = max(clock, goal.time - _IN_FLIGHT)
        return Reading(cursor._replace(offset=offset, clock=clock), parts, at_end)

    def close(self) -> None:
        self._consumer.close()
        self._lookout.close()

    def _in_same_topic(self, cursor: Cursor) -> Cursor:
        found = kafka.topic_id(self._topic, self._admin) or cursor.topic_id
        if cursor.topic_id not in (0, found):
            raise InputError(
                f"The topic {self._topic.name} has another id than the one that this stream was "
                "reading, so it was deleted and made again. Stream into a new folder."
            )
        return cursor._replace(topic_id=found)

    def _look(self, cursor: Cursor) -> tuple[int, _Goal]:
        """The oldest offset kept, and a goal that stands until it is reached."""
        now = int(time.time())  # Before the broker is asked, so no older message can follow.
        place = TopicPartition(self._topic.name, cursor.partition)
        first, end = self._lookout.get_watermark_offsets(place, kafka.TIMEOUT)
        if cursor.offset > end:
            raise InputError(
                f"Partition {cursor.partition} of {self._topic.name} now ends at offset {end:,}, "
                f"but this stream had reached {cursor.offset:,}: the topic was cut short or made "
                "again. Stream into a new folder."
            )
        if self._goal and self._goal.partition == cursor.partition:
            return first, self._goal
        return first, _Goal(cursor.partition, now, end)

    def _fetch(self, partition: int, offset: int, end: int) -> tuple[list[Any], int]:
        """Some messages from `offset`, and the offset that follows them."""
        if self._position != (partition, offset):
            self._consumer.assign([TopicPartition(self._topic.name, partition, offset)])
        self._position = partition, offset
        if offset >= end:
            return [], offset
        messages = self._consume(min(end - offset, _MOST_MESSAGES))
        if error := next(filter(None, map(Message.error, messages)), None):
            self._position = None
            if error.name() == "_AUTO_OFFSET_RESET":
                return [], offset  # Messages have just been deleted, as the next look will find.
            raise InputError(f"Kafka cannot serve {self._topic.name}: {error.str()}.")
        if messages:
            offset = messages[-1].offset() + 1
        else:  # The position also passes what takes an offset but is no message, such as a commit.
            (place,) = self._consumer.position([TopicPartition(self._topic.name, partition)])
            offset = max(offset, place.offset)
        self._position = partition, offset
        return messages, offset

    def _consume(self, most: int) -> list[Any]:
        """In small steps, since any message may be a large block."""
        messages: list[Any] = []
        size, deadline = 0, time.monotonic() + _FETCH_SECONDS
        while len(messages) < most and size < _MOST_BYTES:
            if (left := deadline - time.monotonic()) <= 0:
                break
            some = self._consumer.consume(min(most - len(messages), self._step), left)
            messages += some
            size += sum(map(len, some))
        return messages

    def _count_deleted(self, cursor: Cursor, first: int) -> tuple[KeyEpoch, Addend]:
        """They count as rejected where the partition's clock stood, whose windows are open."""
        lost = first - cursor.offset
        what = (
            f"up to {counted(lost, 'message')} from partition {cursor.partition} of "
            f"{self._topic.name}, from offset {cursor.offset:,}, before this stream read them"
        )
        if not self._job.skip_deleted:
            raise InputError(
                f"Kafka deleted {what}. To go on and count them as rejected, add --skip-deleted."
            )
        note(f"Kafka deleted {what}. They count as rejected.")
        epoch = self._job.windows.epoch_of(cursor.clock or int(time.time()))
        place = KeyEpoch("" if self._job.per_key else None, epoch)
        return place, count_only(self._job.spec, "rejected", lost)

    def _split(self, messages: Sequence[Any], arrivals: Ints) -> Iterator[tuple[KeyEpoch, Addend]]:
        spec = self._job.spec
        values: list[Any] = list(map(Message.value, messages))
        if None in values:
            values = [value or b"" for value in values]
        keys, labels = self._keys(messages)
        for (reports, rejected, reasons), owners in decode_values(spec, values):
            if len(rejected):
                _note_rejected(messages[owners[rejected[0]]], reasons)
            accepted = np.ones(len(owners), bool)
            accepted[rejected] = False
            rows, arrived = accepted.cumsum() - 1, arrivals[owners]
            for label, positions in group_positions(labels[owners]):
                good, bad = positions[accepted[positions]], positions[~accepted[positions]]
                block = reports[rows[good]]
                parts = split_arrived(spec, self._job.windows, block, arrived[good], arrived[bad])
                yield from ((KeyEpoch(keys[label], epoch), part) for epoch, part in parts)

    def _keys(self, messages: Sequence[Any]) -> tuple[Sequence[str | None], Ints]:
        """The distinct keys, and each message's place among them."""
        if not self._job.per_key:
            return [None], np.zeros(len(messages), np.int64)
        keys = list(map(Message.key, messages))
        codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
        labels = np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys))
        return [key_text(key or b"") for key in codes], labels


def _note_rejected(first: Any, reasons: Ints) -> None:
    counts = Counter(wire.REASONS[reason] for reason in reasons.tolist())
    note(
        f"rejected {counted(len(reasons), 'message')} in partition {first.partition()}, "
        f"from offset {first.offset():,} "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in counts.items())})."
    )


def arrival_times(messages: Sequence[Any], clock: int, now: int) -> Ints:
    """Seconds that never fall. A stamp from the future, or none, takes its predecessor's."""
    stamps = np.array([stamp for _, stamp in map(Message.timestamp, messages)]) // 1000
    stamps[stamps > now + CLOCK_SKEW] = clock
    return np.maximum.accumulate(np.maximum(np.minimum(stamps, now), clock))
