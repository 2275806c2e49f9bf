"""Storing reports as Avro files, in a folder or a bucket.

A file that was appended to would keep the order of arrival, and a file for each commit its time.
So a commit shuffles the new reports with all those in the lane's current file, and replaces that
file in one step, until it is full or the day ends. Every file is therefore whole at every moment,
and has one block: a kill leaves nothing to repair, and a reader gets one version or another.
"""

import io
import os
import time
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beam_ldp.core.arrays import Rows
from beam_ldp.core.errors import InputError
from beam_ldp.core.times import floor_to
from beam_ldp.counting import wire
from beam_ldp.counting.report_files import KEY_ENTRY
from beam_ldp.storage.avro import BlockWriter
from beam_ldp.storage.buckets import BucketPath, in_bucket
from beam_ldp.storage.files import DRAFTS, draft_beside, draft_name, located, sync

from .commits import Lane, shuffled

FILE_BYTES = 2**18
# GCS lets an object be replaced once a second.
BUCKET_GATHERING_SECONDS = 1
_MOST_HELD_BYTES = 2**26
_DAY = 86_400


class _File(NamedTuple):
    name: str
    messages: Rows
    version: Any = None


class FolderSink:
    """With `file_bytes` of 0, no file ever changes."""

    def __init__(self, folder: str, file_bytes: int = FILE_BYTES) -> None:
        self._folder, self._file_bytes = located(folder), file_bytes
        self._current: dict[Lane, _File] = {}
        self._day = 0
        self._pool = ThreadPoolExecutor(8)
        self.gathering_seconds = BUCKET_GATHERING_SECONDS if in_bucket(folder) else 0.02
        if isinstance(self._folder, Path):
            if self._folder.is_file():
                raise InputError(f"{folder} is a file. Name a folder.")
            for draft in self._folder.glob(DRAFTS):  # A kill may have left some.
                draft.unlink(missing_ok=True)

    def store(self, blocks: Mapping[Lane, Rows]) -> None:
        today = floor_to(_DAY, int(time.time()))
        held = sum(file.messages.nbytes for file in self._current.values())
        if today != self._day or held > _MOST_HELD_BYTES:
            self._day, self._current = today, {}
        writes = [self._pool.submit(self._add, *block) for block in blocks.items()]
        for write in wait(writes).done:
            write.result()

    def check(self) -> None:
        trial = self._folder / draft_name()
        self._write(trial.name, bytes(FILE_BYTES), None)
        trial.unlink(missing_ok=True)

    def _add(self, lane: Lane, new: Rows) -> None:
        # If the write fails, nobody knows which version the file holds, so it is left for good.
        file = self._current.pop(lane, None) or _File(self._new_name(), new[:0])
        messages = shuffled(np.concatenate([file.messages, new]))
        version = self._write(file.name, _as_avro(messages, lane.key), file.version)
        if messages.nbytes < self._file_bytes:
            self._current[lane] = _File(file.name, messages, version)

    def _new_name(self) -> str:
        return f"reports-{time.strftime('%Y%m%d', time.gmtime(self._day))}-{uuid.uuid4().hex}.avro"

    def _write(self, name: str, content: bytes, version: Any) -> Any:
        path = self._folder / name
        if isinstance(path, BucketPath):
            return path.replace_version(version, content)
        with draft_beside(path, self._folder) as draft:
            draft.write_bytes(content)
            os.utime(draft, (self._day, self._day))
            sync(draft)
            draft.replace(path)
        return None


def _as_avro(messages: Rows, key: str | None) -> bytes:
    records = messages.view(np.uint8).reshape(len(messages), -1)[:, wire.HEADER_BYTES :]
    schema = wire.report_schema(records.shape[1] - wire.BYTES_BEFORE_PAYLOAD)
    file = io.BytesIO()
    writer = BlockWriter(file, schema, uuid.uuid4().bytes, {} if key is None else {KEY_ENTRY: key})
    writer.write(len(records), records.tobytes())
    return file.getvalue()
