"""A stream without a cluster: a loop that reads Kafka, stores its state and publishes windows."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.core.errors import InputError
from beam_ldp.storage.files import open_to_read, write_atomically

from ...console import say
from . import kafka
from .job import StreamJob, Topic
from .open_windows import OpenWindows
from .partition import PartitionReader

STATE_FILE = "state.avro"

_PAUSE = 0.25


def run(job: StreamJob, topic: Topic) -> None:
    with closing(kafka.consumer(topic)) as client, ExitStack() as stack:
        kafka.partitions(topic, client)  # This fails before the folder is made.
        stack.enter_context(_locked(job.folder))
        path = os.path.join(job.folder, STATE_FILE)
        state = _load(job, path)
        reader_of = cache(lambda partition: stack.enter_context(closing(PartitionReader(job))))
        ended: set[int] = set()
        while True:
            state.include(kafka.partitions(topic, client))
            # A partition that is far ahead waits, or catching up would hold ever more windows open.
            horizon = state.watermark + max(job.windows.size, 60)
            due = [cursor for cursor in state.cursors.values() if cursor.clock <= horizon]
            readings = [reader_of(cursor.partition).read(cursor) for cursor in due]
            for reading in readings:
                state.add(reading)
            _store_and_publish(state, path)
            ended.update(reading.cursor.partition for reading in readings if reading.at_end)
            if job.until_end and len(ended) == len(state.cursors):
                return
            if sum(reading.at_end for reading in readings) == len(state.cursors):
                time.sleep(_PAUSE)


def _load(job: StreamJob, path: str) -> OpenWindows:
    if not os.path.exists(path):
        require_no_windows_in(job.folder)
        return OpenWindows(job)
    with open_to_read(path) as file:
        return OpenWindows.from_bytes(job, file.read(), path)


def _store_and_publish(state: OpenWindows, path: str) -> None:
    """Storing comes first, so after a kill a window is at worst written again, unchanged."""
    _store(state, path)
    published = False
    for line in state.publish_closed():
        say(line)
        published = True
    if published:
        _store(state, path)


def _store(state: OpenWindows, path: str) -> None:
    with write_atomically(path) as file:
        file.write(state.to_bytes())


def require_no_windows_in(folder: str) -> None:
    if storage.files_in(folder, "[0-9]*T*Z" + ("" if storage.is_local(folder) else "/summary")):
        raise InputError(
            f"{folder} holds windows, but this run has no state to resume from and would write "
            "over them. Stream into a new folder."
        )


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """Keeps a second stream out of the folder, and clears the drafts of one that was killed."""
    if not storage.is_local(folder):
        raise InputError(f"The local runner keeps its state on this computer, not in {folder}.")
    try:
        os.makedirs(folder, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}. Name a folder.") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another stream is writing in {folder}. Stop it first.") from None
        for draft in Path(folder).glob(f".{'[0-9a-f]' * 32}.partial"):
            storage.remove(str(draft))
        yield
    finally:
        os.close(handle)
