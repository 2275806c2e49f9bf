"""An aggregator's own record of what it received in a round."""

import re
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from .id_lists import among, digest
from .share_files import Share
from .shares import CLEAR, CLEAR_BYTES, Opener
from .spec import FederatedSpec

_RECEIPT = Envelope("receipt", 2, "Receive the round's shares again.", checksum=short_digest)

# A share's verdict is an index into these fixed words, which quote nothing from the share.
VERDICTS = (
    "accepted",
    "of another spec",
    "of another round",
    "undecryptable",
    "duplicate",
    "in conflict over one id",
    "at one aggregator only",
)
ACCEPTED, _SPEC, _ROUND, _UNDECRYPTABLE, _DUPLICATE, _CONFLICT, _UNMATCHED = range(len(VERDICTS))

# All that is kept of a share. Its sender knows the cipher's key and so can choose the tag: only a
# digest of the whole record tells two versions apart. The fields' order and the big-endian numbers
# let entries be sorted as plain bytes, which needs no second array.
ENTRY = np.dtype(
    [
        ("id", "S16"),
        ("verdict", "u1"),
        ("digest", "V32"),
        ("file", ">u4"),
        ("block", ">u8"),
        ("record", ">u4"),
        ("flags", "u1"),
    ]
)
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


def receive(spec: FederatedSpec, round: int, shares: Iterable[Share], opener: Opener) -> Rows:
    """Has `opener` add every share that it can, and gives their entries, without a file."""
    clear, digests, noted = bytearray(), bytearray(), array("Q")
    for block, number, record in shares:
        clear += record[:CLEAR_BYTES]
        digests += opener.digest(record)
        noted.extend((block, number, opener.add(record)))
    parts, entries = np.frombuffer(clear, CLEAR), np.zeros(len(clear) // CLEAR_BYTES, ENTRY)
    entries["id"], entries["flags"] = parts["id"].view("S16"), parts["flags"]
    entries["digest"] = np.frombuffer(digests, "V32")
    entries["block"], entries["record"], opened = np.reshape(noted, (-1, 3)).T
    entries["verdict"] = np.select(
        [
            opened == 1,
            parts["fingerprint"] != int(spec.fingerprint, 16),
            parts["payload"]["round"] != round,
        ],
        [ACCEPTED, _SPEC, _ROUND],
        _UNDECRYPTABLE,
    )
    return entries


def describes(entry: np.void, record: memoryview, opener: Opener) -> bool:
    if entry.dtype == ENTRY:
        return bool(entry["digest"].tobytes() == opener.digest(record))
    (clear,) = np.frombuffer(record[:CLEAR_BYTES], CLEAR)
    found = clear["id"].tobytes().rstrip(b"\0"), clear["flags"], bytes(record[-8:])
    return bool(entry[["id", "flags", "tag"]].item() == found)


def mark_repeats(entries: Rows) -> None:
    """Sorts by id, and leaves the first copy of each accepted; or none, if its copies differ."""
    entries.view(f"S{ENTRY.itemsize}").sort()
    ids, digests, verdicts = entries["id"], entries["digest"], entries["verdict"]
    opened = verdicts == ACCEPTED
    # An id's copies that opened are now side by side, before those that did not.
    again = opened[1:] & (ids[1:] == ids[:-1])
    verdicts[1:][again] = _DUPLICATE
    disputed = ids[1:][again & (digests[1:] != digests[:-1])]
    verdicts[opened & among(ids, disputed)] = _CONFLICT


def mark_unmatched(entries: Rows, batch: Any) -> None:
    """Leaves only the entries of the batch accepted."""
    entries["verdict"][(entries["verdict"] == ACCEPTED) & ~among(entries["id"], batch)] = _UNMATCHED


def rejected(entries: Rows) -> Rows:
    """The entries that are not accepted, in order of place."""
    some = entries[entries["verdict"] != ACCEPTED]
    return some[np.lexsort([some[name] for name in ("record", "block", "file")])]


def surplus(entries: Rows) -> Rows:
    """The shares that opened, and so were summed, but are not in the batch."""
    return entries[entries["verdict"] >= _DUPLICATE]


def left_out(entries: Rows) -> dict[str, int]:
    # `np.bincount` would first widen every verdict to 8 bytes.
    counts = {why: int((entries["verdict"] == n).sum()) for n, why in enumerate(VERDICTS) if n}
    return {why: count for why, count in counts.items() if count}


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


def entries_in(folder: Location, parts: Sequence[Part]) -> Rows:
    """The entries of all the parts, in one array, sorted by id and with repeats marked."""
    entries, start = np.empty(sum(part.shares for part in parts), ENTRY), 0
    for part in parts:
        entries[start : start + part.shares] = part.load(folder)
        start += part.shares
    mark_repeats(entries)
    return entries


@dataclass(frozen=True, eq=False)
class Receipt:
    """An aggregator's own record of a round, kept until it answers.

    To open a share is the costly step, so each is opened once: `sealed_sum` has all that opened,
    and the answer takes out the few that are not in the batch. That sum has no noise yet, so it
    is sealed for the aggregator's own key, as the shares were.
    """

    files: Sequence[str]
    entries: Rows
    sealed_sum: bytes
    version: int = 2

    @classmethod
    def load(cls, folder: Location, name: str) -> "Receipt":
        with _RECEIPT.opened(read_bytes(folder / name), folder / name) as (version, fields):
            files = list(map(path_from_text, typed(fields["files"], list[str])))
            sealed = from_base64(fields["sealed_sum"]).tobytes()
            if version == 1:
                rows = from_base64(fields["entries"], _ENTRY_1).copy()
            else:
                parts = [_checked(Part(**part)) for part in fields["parts"]]
        if version > 1:
            rows = entries_in(folder, parts)
        if (rows["file"] >= len(files)).any() or (rows["verdict"] >= len(VERDICTS)).any():
            raise _RECEIPT.damaged(folder / name)
        return cls(files, rows, sealed, version)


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
