"""Connecting to Kafka, with one clear line for whatever goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import confluent_kafka

from beam_ldp.core.errors import InputError
from beam_ldp.storage.files import open_to_read

from .job import Topic

TIMEOUT = 10

# The client repeats its complaints many times a second; a failed call reports them once.
_SILENT = logging.Logger("kafka")
_SILENT.addHandler(logging.NullHandler())


def consumer(topic: Topic) -> Any:
    """Offsets are kept with the tallies, so it joins no group and commits nothing."""
    fixed = {"enable.auto.commit": False, "auto.offset.reset": "error"}
    tuning = {"group.id": "beam-ldp", "fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
    with explained(topic):
        return confluent_kafka.Consumer(tuning | _settings(topic) | fixed, logger=_SILENT)


def producer(topic: Topic, on_failure: Callable[[Any], None]) -> Any:
    fixed = {"delivery.report.only.error": True, "on_delivery": lambda error, _: on_failure(error)}
    tuning = {"enable.idempotence": True, "linger.ms": 20, "message.timeout.ms": 30_000}
    with explained(topic):
        return confluent_kafka.Producer(tuning | _settings(topic) | fixed, logger=_SILENT)


def partitions(topic: Topic, client: Any = None) -> list[int]:
    if client is None:
        with closing(consumer(topic)) as own:
            return partitions(topic, own)
    for _ in range(10):  # A topic that a producer's question has just made takes a moment.
        with explained(topic):
            found = client.list_topics(topic.name, timeout=TIMEOUT).topics[topic.name]
        if not found.error:
            break
        time.sleep(0.2)
    if found.error:
        raise InputError(
            f"Kafka at {topic.brokers} cannot serve the topic {topic.name} ({found.error.str()}). "
            "Check its name, or create it."
        )
    return sorted(found.partitions)


@contextmanager
def explained(topic: Topic) -> Iterator[None]:
    try:
        yield
    except confluent_kafka.KafkaException as error:
        cause = error.args[0]
        if cause.name() == "_INVALID_ARG":
            raise InputError(f"Kafka's client refuses a setting: {cause.str()}.") from None
        raise InputError(
            f"No answer from Kafka at {topic.brokers} ({cause.str()}). Check the address, and "
            "that the broker is running."
        ) from None


def _settings(topic: Topic) -> dict[str, Any]:
    settings = {}
    if topic.settings_file:
        with open_to_read(topic.settings_file) as file:
            lines = file.read().decode("utf-8-sig", errors="replace").splitlines()
        for number, line in enumerate(map(str.strip, lines), 1):
            name, equals, value = line.partition("=")
            if line and not line.startswith("#"):
                if not equals:
                    raise InputError(f"{topic.settings_file}, line {number}: write NAME=VALUE.")
                settings[name.strip()] = value.strip()
    return settings | {"bootstrap.servers": topic.brokers}
