"""Storing reports in Kafka, as blocks: many messages of one spec, shuffled and end to end."""

import math
import time
from collections.abc import Mapping
from typing import Any

from beam_ldp.core.arrays import Rows
from beam_ldp.core.times import floor_to

from ..engines.streaming import kafka
from ..engines.streaming.job import Topic
from .commits import Lane, shuffled

# Half of what a broker takes by default.
BLOCK_BYTES = 2**19


class KafkaSink:
    gathering_seconds = 0.25

    def __init__(self, topic: Topic, time_resolution: int) -> None:
        self._topic = topic
        # A stream's clock follows the blocks' stamps, so they can be coarse but not absent.
        self._stamp_seconds = math.gcd(time_resolution, 60)
        self._failures: list[Any] = []
        self._producer = self._connect()

    def store(self, blocks: Mapping[Lane, Rows]) -> None:
        if self._failures:  # Some errors end a producer's life.
            self._producer = self._connect()
        stamp = 1000 * floor_to(self._stamp_seconds, int(time.time()))
        with kafka.explained(self._topic):
            for lane, new in blocks.items():
                messages, step = shuffled(new), max(1, BLOCK_BYTES // new.itemsize)
                for first in range(0, len(messages), step):
                    block = messages[first : first + step].tobytes()
                    self._producer.produce(self._topic.name, block, lane.key, timestamp=stamp)
            self._producer.flush()
        if self._failures:
            raise kafka.failure(self._topic, self._failures[0])

    def check(self) -> None:
        kafka.partitions(self._topic, self._producer)

    def _connect(self) -> Any:
        self._failures = []
        # No settings file may weaken what an acknowledgement means.
        fixed = {"acks": "all", "message.timeout.ms": 5000}
        return kafka.producer(self._topic, self._failures.append, fixed)
