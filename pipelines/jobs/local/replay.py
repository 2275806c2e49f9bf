"""The `replay` job: plays devices, by sending each report of some files to Kafka as a message."""

import time
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.beam.io.input_files import input_files
from beam_ldp.core.arrays import group_positions
from beam_ldp.core.errors import InputError
from beam_ldp.core.roles import Summable
from beam_ldp.core.times import ABSENT
from beam_ldp.counting import wire
from beam_ldp.counting.stored_records import stored_records

from ...console import note, progress
from ...engines.streaming import kafka
from ...engines.streaming.job import Subscription, Topic

_AT_ONCE = 2**14
_STAMP_NOW = 0


def send_reports(
    spec: Summable,
    inputs: Sequence[str],
    topic: Topic | Subscription,
    per_key: bool,
    rate: int | None,
) -> int:
    """Sends every record, sound or not, in order of time. Gives their number.

    A message is stamped with its report's time, as if a collector had received it then. One whose
    report has no time, or a time still to come, is stamped when it is sent.
    """
    if not isinstance(topic, Topic):
        raise InputError("replay sends to Kafka. Give an address like kafka://HOST:PORT/TOPIC.")
    files = input_files(spec, inputs, per_key, warn=note)
    keyed = [(file.key, block) for file in files for block in _blocks(file.path, spec)]
    if not keyed:
        return 0
    block_keys, blocks = zip(*keyed, strict=True)
    sizes = list(map(len, blocks))
    owners, firsts = np.arange(len(blocks)).repeat(sizes), np.cumsum([0, *sizes])
    keys = np.array(block_keys, object)[owners]
    times = np.concatenate([block["time"] for block in blocks])
    past = (times != ABSENT) & (times <= time.time())
    order = np.lexsort((times, ~past))
    stamps = np.where(past, np.maximum(times.clip(0) * 1000, 1), _STAMP_NOW)

    failures: list[Any] = []
    producer = kafka.producer(topic, failures.append)
    partitions = cycle(kafka.partitions(topic, producer))
    step = _AT_ONCE if rate is None else max(1, min(_AT_ONCE, rate // 20))
    began = time.monotonic()
    with progress("Sending", len(order)) as advance, kafka.explained(topic):
        for start in range(0, len(order), step):
            time.sleep(max(0, began + start / rate - time.monotonic()) if rate else 0)
            chosen = order[start : start + step]
            messages = np.empty(len(chosen), object)
            # A collection's files differ in the length of their records.
            for owner, places in group_positions(owners[chosen]):
                records = blocks[owner].take(chosen[places] - firsts[owner])
                messages[places] = np.fromiter(wire.as_messages(spec, records), object)
            for message, key, stamp in zip(
                messages, keys[chosen], stamps[chosen].tolist(), strict=True
            ):
                _produce(producer, topic.name, message, key, next(partitions), stamp)
            producer.flush()
            if failures:
                cause = kafka.failure(topic, failures[0])
                raise InputError(f"{cause} At least {start:,} messages were sent.")
            advance(len(chosen))
    return len(order)


def _produce(
    producer: Any, topic: str, message: bytes, key: str | None, partition: int, stamp: int
) -> None:
    """Waits if the client's queue is full."""
    for _ in range(2):
        try:
            producer.produce(topic, message, key, partition, timestamp=stamp)
            return
        except BufferError:
            producer.flush()
    raise InputError(
        f"A message of {len(message):,} bytes is too large for the client's empty queue. Raise "
        "queue.buffering.max.kbytes in --kafka-config."
    )


def _blocks(path: str, spec: Summable) -> list[Any]:
    with storage.open_reports(path, spec) as reader:
        return [stored.records for stored in stored_records(reader)]
