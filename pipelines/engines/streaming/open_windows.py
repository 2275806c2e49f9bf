"""A stream's whole state: each partition's cursor, and the epochs of windows not yet published."""

import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import fastavro

from beam_ldp.core.errors import InputError
from beam_ldp.core.times import EARLIEST, LATEST, as_datetime, iso
from beam_ldp.counting.duplicates import DistinctTally, ids_from_bytes
from beam_ldp.counting.epochs import KeyEpoch, epochs_by_window
from beam_ldp.counting.tally import Tally
from beam_ldp.counting.window_sums import sum_window
from beam_ldp.storage.avro import BlockReader

from .job import StreamJob, Topic, publish_window
from .partition import Cursor, Reading


def _record(name: str, **fields: Any) -> dict[str, Any]:
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": f"beam_ldp.v1.{name}", "fields": listed}


def _list(items: Any) -> dict[str, Any]:
    return {"type": "array", "items": items}


_SCHEMA = _record(
    "StreamState",
    settings={"type": "map", "values": "string"},
    published_until="long",
    cursors=_list(_record("Cursor", partition="int", offset="long", clock="long")),
    epochs=_list(
        _record("Epoch", key=["null", "string"], start="long", tally="bytes", ids=_list("bytes"))
    ),
    checksum="long",
)
_TOPIC_ID = "topic id"
_PARSED = fastavro.parse_schema(_SCHEMA)
# A setting is stored only if it differs from this, which older streams all had.
_UNALIGNED = {"--align": "the default"}


class OpenWindows:
    """Offsets and tallies change together and are stored together, so no report counts twice."""

    def __init__(self, job: StreamJob) -> None:
        self._job = job
        self.cursors: dict[int, Cursor] = {}
        self._epochs: dict[KeyEpoch, DistinctTally] = {}
        self._published_until = 0

    @property
    def watermark(self) -> int:
        """No message that is still unread arrived before this."""
        return min((cursor.clock for cursor in self.cursors.values()), default=0)

    def __len__(self) -> int:
        return len(self._epochs)

    def include(self, partitions: Iterable[int]) -> None:
        """A partition that was added to the topic cannot reopen a closed window."""
        watermark = self.watermark
        for partition in partitions:
            self.cursors.setdefault(partition, Cursor(partition, clock=watermark))

    def add(self, reading: Reading) -> None:
        self.cursors[reading.cursor.partition] = reading.cursor
        for place, part in reading.parts:
            if place not in self._epochs:
                self._epochs[place] = DistinctTally(self._job.spec)
            self._epochs[place].add(part)

    def publish_closed(self) -> Iterator[str]:
        """Writes the windows that the watermark has passed, and forgets epochs that are spent."""
        windows, watermark = self._job.windows, self.watermark
        tallies = {place: epoch.tally for place, epoch in self._epochs.items()}
        still_needed: set[KeyEpoch] = set()
        for start, places in epochs_by_window(windows, tallies).items():
            if windows.closing_time(start) > watermark:
                still_needed.update(places)
            elif windows.closing_time(start) > self._published_until:
                sums = sum_window(self._job.spec, windows, start, tallies, places)
                yield publish_window(self._job, start, sums)
        self._epochs = {place: self._epochs[place] for place in still_needed}
        self._published_until = watermark

    def to_bytes(self) -> bytes:
        """An Avro file of one record."""
        topic_id = next((it.topic_id for it in self.cursors.values() if it.topic_id), 0)
        record: dict[str, Any] = {
            "settings": _settings(self._job) | {_TOPIC_ID: str(topic_id)},
            "published_until": self._published_until,
            "cursors": [cursor._asdict() for cursor in self.cursors.values()],
            "epochs": [
                {"key": key, "start": start, "tally": it.tally.to_bytes(), "ids": it.seen_bytes()}
                for (key, start), it in self._epochs.items()
            ],
        }
        file = io.BytesIO()
        fastavro.writer(file, _PARSED, [record | {"checksum": _checksum(record)}])
        return file.getvalue()

    @classmethod
    def from_bytes(cls, job: StreamJob, content: bytes, name: str) -> "OpenWindows":
        try:
            record = _read(content, job.windows.size)
            topic_id = int(record["settings"].get(_TOPIC_ID, 0))
        except ValueError:
            raise InputError(
                f"{name} is damaged or of a newer format. Stream into a new folder."
            ) from None
        for setting, value in (_UNALIGNED | _settings(job)).items():
            stored = (_UNALIGNED | record["settings"]).get(setting)
            # A stream may go on under a later version of its collection.
            if stored != value and stored not in job.spec.earlier_cell_counts:
                raise InputError(
                    f"{name} is of a stream whose {setting} was {stored}, not {value}. Use the "
                    "same settings, or stream into a new folder."
                )
        state = cls(job)
        state._published_until = record["published_until"]
        state.cursors = {
            it["partition"]: Cursor(**it, topic_id=topic_id) for it in record["cursors"]
        }
        for stored in record["epochs"]:
            epoch = DistinctTally(job.spec, stored["ids"])
            epoch.tally = Tally.from_bytes(job.spec, stored["tally"])
            state._epochs[KeyEpoch(stored["key"], stored["start"])] = epoch
        return state


def _read(content: bytes, window: int) -> dict[str, Any]:
    reader = BlockReader(io.BytesIO(content), "")
    if reader.form != fastavro.schema.to_parsing_canonical_form(_SCHEMA):
        raise ValueError
    (record,) = chain.from_iterable(reader.records(len(content), _SCHEMA))
    cursors, epochs = record["cursors"], record["epochs"]
    times = [record["published_until"], *(it["clock"] for it in cursors)]
    if (
        record["checksum"] != _checksum(record)
        or any(it["partition"] < 0 or it["offset"] < -1 for it in cursors)
        or not all(0 <= time <= LATEST for time in times)
        or not all(EARLIEST - 2 * window <= it["start"] <= LATEST for it in epochs)
    ):
        raise ValueError
    return record | {"epochs": [it | {"ids": ids_from_bytes(it["ids"])} for it in epochs]}


def _settings(job: StreamJob) -> dict[str, str]:
    """What must stay the same for stored epochs to mean what they meant."""
    assert isinstance(job.source, Topic)
    aligned = {"--align": iso(as_datetime(job.windows.align * 10**6))} if job.windows.align else {}
    return {
        "spec": job.spec.fingerprint,
        "topic": job.source.name,
        "--window": f"{job.windows.size}s",
        "--every": f"{job.windows.every}s",
        "--lateness": f"{job.windows.lateness}s",
        "--per-key": "on" if job.per_key else "off",
        "--deduplicate": "on" if job.deduplicate else "off",
    } | aligned


def _checksum(record: dict[str, Any]) -> int:
    """CRC-32 of the record's Avro encoding, with this field as zero."""
    encoded = io.BytesIO()
    fastavro.schemaless_writer(encoded, _PARSED, record | {"checksum": 0})
    return zlib.crc32(encoded.getbuffer())
