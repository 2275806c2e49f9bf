"""What a stream is to compute, and how a closed window is published, on any engine."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from apache_beam.io.filesystems import FileSystems

from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.errors import InputError
from beam_ldp.core.times import iso
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.windows import Windows, bounds

from ...jobs.local.sections import Tallies, described, totals, window_sections, write_sections
from ..grouping import Readout


@dataclass(frozen=True)
class Topic:
    """A Kafka topic. Workers read the settings file themselves, as it may hold a password."""

    brokers: str
    name: str
    settings_file: str | None = None


@dataclass(frozen=True)
class Subscription:
    path: str


@dataclass(frozen=True)
class StreamJob:
    spec: Mechanism
    source: Topic | Subscription
    windows: Windows
    readout: Readout
    folder: str
    per_key: bool = False
    deduplicate: bool = False
    until_end: bool = False


def parse_source(address: str, settings_file: str | None) -> Topic | Subscription:
    if found := re.fullmatch(r"kafka://([\w.:,\[\]-]+)/([A-Za-z0-9._-]{1,249})", address):
        return Topic(found[1], found[2], settings_file)
    if found := re.fullmatch(r"pubsub://(projects/[^/]+/subscriptions/[^/]+)", address):
        return Subscription(found[1])
    raise InputError(  # The address is not repeated, as it may hold a password.
        "A stream's address is kafka://HOST:PORT/TOPIC or "
        "pubsub://projects/PROJECT/subscriptions/NAME."
    )


def publish_window(job: StreamJob, start: int, tallies: Tallies, places: Sequence[KeyEpoch]) -> str:
    """Writes one window's folder, all or nothing, and gives a line about it.

    Its tally.avro holds only the epochs that no earlier window held, so that the files of
    overlapping windows add up to each report once.
    """
    windows, window = job.windows, bounds(start, job.windows.size)
    sections = window_sections(job.spec, tallies, places, window, job.readout)
    total = totals(job.spec, (tallies[place] for place in places))
    unseen = start + windows.size - windows.every
    newest = {place: tallies[place] for place in places if (place.epoch or 0) >= unseen}
    with Draft(FileSystems.join(job.folder, f"{window[0]:%Y%m%dT%H%M%SZ}")) as draft:
        write_sections(draft.create, sections, total, newest, windows)
    simulation = ", simulation" if total.simulated else ""
    return f"{iso(window[0])} to {iso(window[1])}: {described(total)}{simulation}"
