"""An aggregator's own record of what it received in a round."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Rows
from ..core.errors import InputError
from ..storage.documents import (
    Envelope,
    as_base64,
    from_base64,
    path_as_text,
    path_from_text,
    read_bytes,
    short_digest,
    typed,
)
from ..storage.files import Location, write_atomically
from .entries import ENTRY, VERDICTS

_RECEIPT = Envelope("receipt", 2, "Receive the round's shares again.", checksum=short_digest)
_PART_NAME = re.compile(r"receipt-\d+-[0-9a-f]{64}\.bin")

# Version 1 kept the last 8 bytes of the tag.
_ENTRY_1 = np.dtype(
    [
        ("id", "S16"),
        ("tag", "V8"),
        ("file", "<u4"),
        ("block", "<u8"),
        ("record", "<u4"),
        ("flags", "u1"),
        ("verdict", "u1"),
    ]
)


def store_part(folder: Location, round: int, content: bytes) -> str:
    """Names a file by its content, so that no retry or later `receive` can change it.

    A pipeline passes on only the name, because a runner keeps several copies of whatever goes
    through it.
    """
    name = f"receipt-{round}-{hashlib.sha256(content).hexdigest()}.bin"
    with write_atomically(folder / name) as file:
        file.write(content)
    return name


def read_part(folder: Location, name: str) -> bytes:
    if (path := folder / name).exists():
        content = read_bytes(path)
        if name.endswith(f"-{hashlib.sha256(content).hexdigest()}.bin"):
            return content
    raise InputError(f"{path} is missing or damaged. {_RECEIPT.mend}")


def as_entries(content: bytes) -> Rows:
    return np.frombuffer(content, ENTRY, len(content) // ENTRY.itemsize)


@dataclass(frozen=True)
class StoredEntries:
    """Each pass over them reads one part at a time."""

    folder: Location
    parts: Sequence[str]

    def __iter__(self) -> Iterator[Rows]:
        return (as_entries(read_part(self.folder, part)) for part in self.parts)


@dataclass(frozen=True, eq=False)
class Receipt:
    """An aggregator's own record of a round, kept until it answers.

    To open a share is the costly step, so each is opened once: `sealed_sum` has all that opened,
    and the answer takes out the few that are not in the batch. That sum has no noise yet, so it
    is sealed for the aggregator's own key, as the shares were.
    """

    files: Sequence[str]
    pieces: Iterable[Rows]
    sealed_sum: bytes
    version: int = 2

    @classmethod
    def load(cls, folder: Location, name: str) -> "Receipt":
        with _RECEIPT.opened(read_bytes(folder / name), folder / name) as (version, fields):
            files = list(map(path_from_text, typed(fields["files"], list[str])))
            sealed = from_base64(fields["sealed_sum"]).tobytes()
            if version > 1:
                if not all(map(_PART_NAME.fullmatch, parts := typed(fields["parts"], list[str]))):
                    raise ValueError
                return cls(files, StoredEntries(folder, parts), sealed, version)
            rows = from_base64(fields["entries"], _ENTRY_1)
            if (rows["file"] >= len(files)).any() or (rows["verdict"] >= len(VERDICTS)).any():
                raise ValueError
            entries = np.zeros(len(rows), ENTRY)
            for field in ENTRY.names or ():
                entries[field] = rows["tag" if field == "digest" else field]
            return cls(files, [entries], sealed, version)


def dump_receipt(files: Sequence[str], parts: Iterable[str], sealed_sum: bytes) -> bytes:
    return _RECEIPT.dump(
        {
            "files": list(map(path_as_text, files)),
            "parts": sorted(parts),
            "sealed_sum": as_base64(sealed_sum),
        }
    )
