"""The files in which a batch job's workers hand their results to the command.

Each is named after what it holds, so a retry overwrites it.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.core.errors import InputError
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.period import Coverage
from beam_ldp.counting.report_files import Rejection
from beam_ldp.counting.tally import Tally


def store_tally(scratch: str, place: KeyEpoch, tally: Tally, shard: int = 0) -> None:
    _store(
        scratch,
        _name("tally", [place, shard]),
        json.dumps(place).encode() + b"\n" + tally.to_bytes(),
    )


def load_tallies(scratch: str, spec: Mechanism) -> Iterator[tuple[KeyEpoch, Tally]]:
    with ThreadPoolExecutor(16) as pool:  # Remote files take a round trip each.
        for content in pool.map(_read, storage.files_in(scratch, "tally-")):
            place, _, message = content.partition(b"\n")
            yield KeyEpoch(*json.loads(place)), Tally.from_bytes(spec, message)


def store_rejections(rejections: Sequence[Any], scratch: str) -> None:
    _store(scratch, _name("rejected", rejections[0]), json.dumps(rejections).encode())


def load_rejections(scratch: str) -> Iterator[Rejection]:
    for path in storage.files_in(scratch, "rejected-"):
        yield from (Rejection(*fields) for fields in json.loads(_read(path)))


def store_coverage(scratch: str, source: Any, coverage: Coverage) -> None:
    starts = [(length, own.tolist()) for length, own in coverage.starts.items()]
    content = json.dumps([coverage.outside, starts])
    _store(scratch, _name("coverage", source), content.encode())


def load_coverage(scratch: str) -> Iterator[Coverage]:
    for path in storage.files_in(scratch, "coverage-"):
        outside, starts = json.loads(_read(path))
        yield Coverage(outside, {length: np.array(own) for length, own in starts})


def store_text(scratch: str, text: str) -> None:
    _store(scratch, "text", json.dumps(text).encode())


def load_text(scratch: str) -> str:
    return json.loads(_read(*storage.files_in(scratch, "text")))


def _store(scratch: str, name: str, content: bytes) -> None:
    if storage.is_local(scratch) and not os.path.isdir(scratch):
        # To make it here would lose the content without a trace.
        raise InputError("A worker cannot see the output folder. Put it on storage that all share.")
    with storage.create(scratch, name) as file:
        file.write(content)


def _name(kind: str, identity: Any) -> str:
    return f"{kind}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()}"


def _read(path: str) -> bytes:
    with storage.open_file(path) as file:
        return file.read()
