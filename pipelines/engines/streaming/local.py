"""A stream without a cluster: small Beam batch jobs, each from one stored state to the next."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.core.errors import InputError
from beam_ldp.storage.files import open_to_read, write_atomically

from ...console import say
from ..runner import finish
from . import kafka
from .job import StreamJob, Topic
from .open_windows import OpenWindows
from .partition import Cursor, PartitionReader

STATE_FILE = "state.avro"

_PAUSE = 0.25

# Beam copies what a job is given, so jobs find their open connections here, by folder.
_LOOPS: dict[str, "_Loop"] = {}


def run(job: StreamJob, topic: Topic) -> None:
    with closing(kafka.consumer(topic)) as client:
        kafka.partitions(topic, client)  # Fail before the folder is made.
        with _locked(job.folder), closing(_Loop(job)) as loop:
            _LOOPS[job.folder] = loop
            while not (loop.at_end and job.until_end):
                loop.state.include(kafka.partitions(topic, client))
                loop.run_one_job()
                time.sleep(_PAUSE if loop.at_end and not job.until_end else 0)


class _Loop:
    def __init__(self, job: StreamJob) -> None:
        self._job, self._path = job, os.path.join(job.folder, STATE_FILE)
        self._readers: dict[int, PartitionReader] = {}
        self._options = PipelineOptions([])
        self.state, self.at_end = OpenWindows(job), False
        if os.path.exists(self._path):
            with open_to_read(self._path) as file:
                self.state = OpenWindows.from_bytes(job, file.read(), self._path)
        else:
            require_no_windows_in(job.folder)

    def run_one_job(self) -> None:
        # A partition that is far ahead waits, or catching up would hold ever more windows open.
        horizon = self.state.watermark + max(self._job.windows.size, 60)
        cursors = [tuple(it) for it in self.state.cursors.values() if it.clock <= horizon]
        pipeline = beam.Pipeline(FnApiRunner(), self._options)
        _ = (
            pipeline
            | beam.Create(cursors, reshuffle=False)
            | "Read" >> beam.Map(_read, self._job.folder)
            | beam.GroupByKey()
            | "Advance" >> beam.Map(_advance, self._job.folder)
        )
        finish(pipeline, quiet=True)

    def read(self, cursor: Cursor) -> Any:
        if cursor.partition not in self._readers:
            self._readers[cursor.partition] = PartitionReader(self._job)
        return self._readers[cursor.partition].read(cursor)

    def advance(self, parcels: list[Any]) -> None:
        for parcel in parcels:
            self.state.add(parcel)
        # Stored before anything is published: after a kill, a window is at worst written again,
        # and then with the same contents.
        self._store()
        published = False
        for line in self.state.publish_closed():
            say(line)
            published = True
        if published:
            self._store()
        self.at_end = sum(parcel.at_end for parcel in parcels) == len(self.state.cursors)

    def close(self) -> None:
        _LOOPS.pop(self._job.folder, None)
        for reader in self._readers.values():
            reader.close()

    def _store(self) -> None:
        with write_atomically(self._path) as file:
            file.write(self.state.to_bytes())


def require_no_windows_in(folder: str) -> None:
    if storage.files_in(folder, "[0-9]*T*Z" + ("" if storage.is_local(folder) else "/summary")):
        raise InputError(
            f"{folder} holds windows, but this run has no state to resume from and would write "
            "over them. Stream into a new folder."
        )


def _read(cursor: Any, folder: str) -> Any:
    return None, _LOOPS[folder].read(Cursor(*cursor))


def _advance(group: Any, folder: str) -> None:
    _LOOPS[folder].advance(list(group[1]))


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
