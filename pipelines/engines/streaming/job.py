"""What a stream is to compute, and how a closed window is published, on any engine."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from beam_ldp.beam.io.file_systems import Draft, join
from beam_ldp.core.errors import InputError
from beam_ldp.core.times import iso
from beam_ldp.counting.estimates import described
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.window_sums import Readout, WindowSum, without_cells
from beam_ldp.counting.windows import Windows, bounds
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section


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
    skip_deleted: bool = False


def parse_source(address: str, settings_file: str | None) -> Topic | Subscription:
    if found := re.fullmatch(r"kafka://([\w.:,\[\]-]+)/([A-Za-z0-9._-]{1,249})", address):
        return Topic(found[1], found[2], settings_file)
    if found := re.fullmatch(r"pubsub://(projects/[^/]+/subscriptions/[^/]+)", address):
        return Subscription(found[1])
    raise InputError(  # The address is not repeated, as it may hold a password.
        "A stream's address is kafka://HOST:PORT/TOPIC or "
        "pubsub://projects/PROJECT/subscriptions/NAME."
    )


def publish_window(job: StreamJob, start: int, sums: Iterable[tuple[str | None, WindowSum]]) -> str:
    """Writes one window's folder, all or nothing, and gives a line about it.

    Its tally.avro holds only the epochs that no earlier window held, so that the files of
    overlapping windows add up to each report once.
    """
    window = bounds(start, job.windows.size)
    results = {key: without_cells(total.read_out(job.readout)) for key, total in sums}
    sections = [Section(results[key], key, window) for key in sorted(results, key=str)]
    with Draft(join(job.folder, f"{window[0]:%Y%m%dT%H%M%SZ}")) as draft:
        summary = write_folder(draft.create, sections)
    simulation = ", simulation" if summary["simulated"] else ""
    line = f"{iso(window[0])} to {iso(window[1])}: {described(summary)}{simulation}"
    return " Warning: ".join([f"{line}." if summary["warnings"] else line, *summary["warnings"]])
