"""The `replay` job: plays devices, by sending each report of some files to Kafka as a message."""

import time
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.beam.io.input_files import input_files
from beam_ldp.core.errors import InputError
from beam_ldp.core.roles import Summable
from beam_ldp.core.times import ABSENT
from beam_ldp.counting import wire
from beam_ldp.counting.report_files import whole_records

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
    blocks = [_records(spec, file.path) for file in files]
    keys = np.array([file.key for file in files], object).repeat(list(map(len, blocks)))
    records = np.concatenate([wire.opaque(block) for block in blocks]).view(blocks[0].dtype)
    times = records["time"]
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
            messages = wire.as_messages(spec, records.take(chosen))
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


def _records(spec: Summable, path: str) -> Any:
    dtype = wire.record_dtype(spec)
    with storage.open_avro(path) as reader:
        blocks = whole_records(reader, reader.blocks(), dtype.itemsize)
        return np.frombuffer(b"".join([block.data for block in blocks]), dtype)
