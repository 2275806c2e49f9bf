"""What an aggregator notes of each share, and how it judges which shares count."""

from array import array
from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from ..core.arrays import Rows, among
from .share_files import Share
from .shares import CLEAR, CLEAR_BYTES, Opener
from .spec import FederatedSpec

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


def receive(spec: FederatedSpec, round: int, shares: Iterable[Share], opener: Opener) -> Rows:
    """Has `opener` add every share that it can, and gives their entries, without a file."""
    clear, digests, opened = bytearray(), bytearray(), bytearray()
    blocks, numbers, shares = array("Q"), array("Q"), iter(shares)
    while some := list(islice(shares, opener.at_once)):
        some_blocks, some_numbers, records = zip(*some, strict=True)
        blocks.extend(some_blocks)
        numbers.extend(some_numbers)
        digests += b"".join(map(opener.digest, records))
        opened.extend(map(opener.add, records))
        clear += b"".join([record[:CLEAR_BYTES] for record in records])
    parts, entries = np.frombuffer(clear, CLEAR), np.zeros(len(clear) // CLEAR_BYTES, ENTRY)
    entries["id"], entries["flags"] = parts["id"].view("S16"), parts["flags"]
    entries["digest"] = np.frombuffer(digests, "V32")
    entries["block"], entries["record"] = blocks, numbers
    entries["verdict"] = np.select(
        [
            np.frombuffer(opened, bool),
            parts["fingerprint"] != int(spec.fingerprint, 16),
            parts["payload"]["round"] != round,
        ],
        [ACCEPTED, _SPEC, _ROUND],
        _UNDECRYPTABLE,
    )
    return entries


def describes(entry: np.void, record: memoryview, opener: Opener, version: int) -> bool:
    """In a receipt of version 1, the digest begins with the last 8 bytes of the share's tag."""
    if version > 1:
        return bool(entry["digest"].tobytes() == opener.digest(record))
    (clear,) = np.frombuffer(record[:CLEAR_BYTES], CLEAR)
    found = clear["id"].tobytes().rstrip(b"\0"), clear["flags"], bytes(record[-8:]) + bytes(24)
    return bool(entry[["id", "flags", "digest"]].item() == found)


def judge(pieces: Iterable[Rows], batch: Any = None) -> tuple[Any, Rows]:
    """The sorted ids that can be used, and the entries that are left out, in order of place.

    An id's first copy counts, unless its copies differ or it is missing from a given `batch`.
    `pieces` is read twice, so that only ids and doubtful entries are ever held together.
    """
    ids = _joined((piece["id"][piece["verdict"] == ACCEPTED] for piece in pieces), "S16")
    ids.sort()
    is_first = np.ones(len(ids), bool)
    is_first[1:] = ids[1:] != ids[:-1]
    repeated = ids[~is_first]

    def doubtful(piece: Rows) -> Rows:
        chosen = (piece["verdict"] != ACCEPTED) | among(piece["id"], repeated)
        return piece[chosen if batch is None else chosen | ~among(piece["id"], batch)]

    entries = _joined(map(doubtful, pieces), ENTRY)
    disputed, verdicts = _mark_repeats(entries), entries["verdict"]
    usable = is_first & ~among(ids, disputed)
    if batch is not None:
        verdicts[(verdicts == ACCEPTED) & ~among(entries["id"], batch)] = _UNMATCHED
        usable &= among(ids, batch)
    order = np.lexsort([entries[name] for name in ("record", "block", "file")])
    return ids if usable.all() else ids[usable], entries[order[verdicts[order] != ACCEPTED]]


def surplus(entries: Rows) -> Rows:
    """The shares that opened, and so were summed, but are not in the batch."""
    return entries[entries["verdict"] >= _DUPLICATE]


def left_out(entries: Rows) -> dict[str, int]:
    counts = np.bincount(entries["verdict"], minlength=len(VERDICTS)).tolist()
    return {why: count for why, count in zip(VERDICTS[1:], counts[1:], strict=True) if count}


def _mark_repeats(entries: Rows) -> Any:
    """Sorts and marks the entries in place. Gives the sorted ids whose copies differ."""
    entries.view(f"S{ENTRY.itemsize}").sort()
    ids, digests, verdicts = entries["id"], entries["digest"], entries["verdict"]
    opened = verdicts == ACCEPTED
    # An id's copies that opened are side by side, before those that did not.
    again = opened[1:] & (ids[1:] == ids[:-1])
    verdicts[1:][again] = _DUPLICATE
    disputed = ids[1:][again & (digests[1:] != digests[:-1])]
    verdicts[opened & among(ids, disputed)] = _CONFLICT
    return disputed


def _joined(arrays: Iterable[Any], dtype: Any) -> Any:
    """Unlike `np.concatenate`, it does not hold everything twice."""
    data = bytearray()
    for one in arrays:
        data += one.tobytes()
    return np.frombuffer(data, dtype)
