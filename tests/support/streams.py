"""Sending to a broker, running the command as a process, and reading a stream's folders."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import fastavro
from confluent_kafka import Producer

from tests.support.files import read_summary


def send(address, *messages):
    """Each message is (the collector's time in seconds, bytes), then any key and partition."""
    brokers, topic = address.removeprefix("kafka://").split("/")
    producer = Producer({"bootstrap.servers": brokers})
    for second, value, key, partition in (
        (*it, None, 0)[:4] if len(it) == 2 else it for it in messages
    ):
        producer.produce(topic, value, key, partition, timestamp=int(second * 1000))
    assert producer.flush(30) == 0


@contextmanager
def started(command):
    words = [sys.executable, "-m", "beam_ldp_pipelines", *command.split()]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(condition, process, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def window_folders(folder):
    return sorted(Path(folder).glob("[0-9]*Z"))


def counts(folder):
    """For each window, its counters that are not zero."""
    names = ("reports", "rejected", "late", "duplicate")
    summaries = {path.name: read_summary(path) for path in window_folders(folder)}
    return {
        window: {name: summary[name] for name in names if summary.get(name)}
        for window, summary in summaries.items()
    }


def records(*paths):
    found = []
    for path in paths:
        with open(path, "rb") as file:
            found += fastavro.reader(file)
    return found


def assert_stream_equals_batch(stream, batch):
    """Window by window, and to the byte."""
    for name in ("tally.avro", "estimates.avro"):
        streamed = records(*(folder / name for folder in window_folders(stream)))
        streamed = [row for row in streamed if any(row.get("counters", {"": 1}).values())]
        assert streamed
        assert streamed == records(Path(batch, name))
