"""An aggregator's own record of what it received in a round."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Rows
from ..core.errors import InputError, require_integer
from ..core.limits import MAX_SHARES_PER_ROUND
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
from .id_lists import digest

_RECEIPT = Envelope("receipt", 2, "Receive the round's shares again.", checksum=short_digest)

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


class Part(NamedTuple):
    """Names a file of entries by its content, so no retry or later `receive` can change it.

    Workers store entries in parts and pass on only these names, because a runner keeps several
    copies of whatever goes through it.
    """

    name: str
    shares: int

    @classmethod
    def store(cls, folder: Location, round: int, entries: Rows) -> "Part":
        part = cls(f"receipt-{round}-{digest(entries)}.bin", len(entries))
        with write_atomically(folder / part.name) as file:
            file.write(entries.tobytes())
        return part

    def load(self, folder: Location) -> Rows:
        if (path := folder / self.name).exists():
            content = read_bytes(path)
            if len(content) == self.shares * ENTRY.itemsize:
                entries = np.frombuffer(content, ENTRY)
                if self.name.endswith(f"-{digest(entries)}.bin"):
                    return entries
        raise InputError(f"{path} is missing or damaged. {_RECEIPT.mend}")


@dataclass(frozen=True)
class StoredEntries:
    """Each pass over them reads one part at a time."""

    folder: Location
    parts: Sequence[Part]

    def __iter__(self) -> Iterator[Rows]:
        return (part.load(self.folder) for part in self.parts)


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
                parts = [_checked(Part(**part)) for part in fields["parts"]]
                return cls(files, StoredEntries(folder, parts), sealed, version)
            rows = from_base64(fields["entries"], _ENTRY_1)
            if (rows["file"] >= len(files)).any() or (rows["verdict"] >= len(VERDICTS)).any():
                raise ValueError
            entries = np.zeros(len(rows), ENTRY)
            for field in ENTRY.names or ():
                entries[field] = rows["tag" if field == "digest" else field]
            return cls(files, [entries], sealed, version)


def dump_receipt(files: Sequence[str], parts: Iterable[Part], sealed_sum: bytes) -> bytes:
    return _RECEIPT.dump(
        {
            "files": list(map(path_as_text, files)),
            "parts": [part._asdict() for part in sorted(parts)],
            "sealed_sum": as_base64(sealed_sum),
        }
    )


def _checked(part: Part) -> Part:
    if not re.fullmatch(r"receipt-\d+-[0-9a-f]{64}\.bin", part.name):
        raise ValueError
    return Part(part.name, require_integer("shares", part.shares, 0, MAX_SHARES_PER_ROUND))
