"""Connecting to Kafka, with one clear line for whatever goes wrong."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import confluent_kafka
from confluent_kafka.admin import AdminClient

from beam_ldp.beam.io.file_systems import open_file
from beam_ldp.core.errors import InputError

from .job import Topic

TIMEOUT = 10

_UNANSWERED = {"_TRANSPORT", "_TIMED_OUT", "_MSG_TIMED_OUT", "_ALL_BROKERS_DOWN", "_RESOLVE"}

# The client repeats its complaints many times a second; a failed call reports them once.
_SILENT = logging.Logger("kafka")
_SILENT.addHandler(logging.NullHandler())


def consumer(topic: Topic, sees_open_transactions: bool = False) -> Any:
    """Offsets are kept with the tallies, so it joins no group and commits nothing."""
    fixed = {"enable.auto.commit": False, "auto.offset.reset": "error"}
    if sees_open_transactions:
        fixed["isolation.level"] = "read_uncommitted"
    tuning = {"group.id": "beam-ldp", "fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}
    with explained(topic):
        return confluent_kafka.Consumer(tuning | _settings(topic) | fixed, logger=_SILENT)


def producer(
    topic: Topic, on_failure: Callable[[Any], None], more: dict[str, Any] | None = None
) -> Any:
    fixed = {"delivery.report.only.error": True, "on_delivery": lambda error, _: on_failure(error)}
    fixed |= more or {}
    tuning = {"enable.idempotence": True, "linger.ms": 20, "message.timeout.ms": 30_000}
    with explained(topic):
        return confluent_kafka.Producer(tuning | _settings(topic) | fixed, logger=_SILENT)


def admin(topic: Topic) -> Any:
    with explained(topic):
        return AdminClient(_settings(topic), logger=_SILENT)


def topic_id(topic: Topic, client: Any) -> int:
    """Half of the random id that Kafka gives each new topic, or 0 if the broker has no ids."""
    with explained(topic):
        cluster = client.list_topics(topic.name, timeout=TIMEOUT)
        if cluster.controller_id not in cluster.brokers:  # Only a controller is asked for ids.
            return 0
        names = confluent_kafka.TopicCollection([topic.name])
        described = client.describe_topics(names, request_timeout=TIMEOUT)[topic.name].result()
    return described.topic_id.get_least_significant_bits()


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
        raise failure(topic, error.args[0]) from None


def failure(topic: Topic, cause: Any) -> InputError:
    if cause.name() == "_INVALID_ARG":
        return InputError(f"Kafka's client refuses a setting: {cause.str()}.")
    if cause.name() in _UNANSWERED:
        return InputError(
            f"No answer from Kafka at {topic.brokers} ({cause.str()}). Check the address, and "
            "that the broker is running."
        )
    if cause.name() in ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"):
        return InputError(
            f"A message is too large for {topic.name}. Raise message.max.bytes in --kafka-config "
            "and the topic's max.message.bytes, or use a spec with smaller reports."
        )
    return InputError(
        f"Kafka at {topic.brokers} refuses a request about {topic.name} ({cause.str()}). Check "
        "the topic, and your access to it."
    )


def _settings(topic: Topic) -> dict[str, Any]:
    settings = {}
    if topic.settings_file:
        with open_file(topic.settings_file) as file:
            lines = file.read().decode("utf-8-sig", errors="replace").splitlines()
        for number, line in enumerate(map(str.strip, lines), 1):
            name, equals, value = line.partition("=")
            if line and not line.startswith("#"):
                if not equals:
                    raise InputError(f"{topic.settings_file}, line {number}: write NAME=VALUE.")
                settings[name.strip()] = value.strip()
    return settings | {"bootstrap.servers": topic.brokers}
