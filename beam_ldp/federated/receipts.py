"""What an aggregator received in a round, and how the two agree on one batch."""

import hashlib
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from ..core.arrays import Rows
from ..core.errors import InputError, counted, require_one_of
from ..counting import wire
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
from ..storage.files import PathLike
from .count_sketch import require_round
from .share_files import Share
from .shares import CLEAR, CLEAR_BYTES, HELPER, LEADER, ROLES, Opener
from .spec import FederatedSpec

_ID_LIST = Envelope("id list", checksum=short_digest)
_RECEIPT = Envelope("receipt", 2, checksum=short_digest)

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

_PLACE_AND_VERDICT = [
    ("file", "<u4"),
    ("block", "<u8"),
    ("record", "<u4"),
    ("flags", "u1"),
    ("verdict", "u1"),
]
# All that is kept of a share. Its sender knows the cipher's key and so can choose the tag: only a
# digest of the whole record tells two versions apart.
ENTRY = np.dtype([("id", "S16"), ("digest", "V32"), *_PLACE_AND_VERDICT])
# Version 1 kept the last 8 bytes of the tag.
_ENTRY_1 = np.dtype([("id", "S16"), ("tag", "V8"), *_PLACE_AND_VERDICT])


def receive(spec: FederatedSpec, round: int, shares: Iterable[Share], opener: Opener) -> Rows:
    """Has `opener` add every share that it can, and gives their entries, without a file."""
    clear, digests, noted = bytearray(), bytearray(), array("Q")
    for block, number, record in shares:
        clear += record[:CLEAR_BYTES]
        digests += hashlib.sha256(record).digest()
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


def describes(entry: np.void, record: memoryview) -> bool:
    if entry.dtype == ENTRY:
        return bool(entry["digest"].tobytes() == hashlib.sha256(record).digest())
    (clear,) = np.frombuffer(record[:CLEAR_BYTES], CLEAR)
    found = clear["id"].tobytes().rstrip(b"\0"), clear["flags"], bytes(record[-8:])
    return bool(entry[["id", "flags", "tag"]].item() == found)


def without_repeats(entries: Rows) -> Rows:
    """In order of place, with one copy of each id accepted; or none, if its copies differ."""
    entries = entries[np.lexsort([entries[name] for name in ("record", "block", "file")])]
    opened = np.flatnonzero(entries["verdict"] == ACCEPTED)
    _, firsts, groups = np.unique(entries["id"][opened], return_index=True, return_inverse=True)
    originals = opened[firsts][groups]
    entries["verdict"][opened[opened != originals]] = _DUPLICATE
    disputed = groups[entries["digest"][opened] != entries["digest"][originals]]
    entries["verdict"][opened[np.isin(groups, disputed)]] = _CONFLICT
    return entries


def left_out(entries: Rows) -> dict[str, int]:
    counts = np.bincount(entries["verdict"], minlength=len(VERDICTS)).tolist()
    return {why: count for why, count in zip(VERDICTS[1:], counts[1:], strict=True) if count}


@dataclass(frozen=True, eq=False)
class IdList:
    """The sorted ids of the shares that one aggregator can use. Ids are random, so it is public."""

    fingerprint: str
    round: int
    role: str
    ids: Any
    left_out: dict[str, int]

    @classmethod
    def of(cls, spec: FederatedSpec, round: int, role: str, entries: Rows) -> "IdList":
        ids = np.sort(entries["id"][entries["verdict"] == ACCEPTED])
        return cls(spec.fingerprint, round, role, ids, left_out(entries))

    @classmethod
    def load(cls, path: PathLike) -> "IdList":
        def parse(
            fingerprint: str, round: int, role: str, ids: str, left_out: dict[str, int]
        ) -> "IdList":
            listed = np.unique(from_base64(ids, "S16"))
            role = require_one_of("role", role, ROLES)
            return cls(fingerprint, require_round(round), role, listed, left_out)

        return _ID_LIST.load(path, parse)

    def to_json(self) -> bytes:
        return _ID_LIST.dump(vars(self) | {"ids": as_base64(self.ids)})


def read_lists(spec: FederatedSpec, paths: Iterable[PathLike]) -> dict[str, IdList]:
    """The leader's and the helper's list of one round, by role."""
    lists = []
    for path in paths:
        lists.append(IdList.load(path))
        wire.require_same_spec(spec, lists[-1].fingerprint, str(path))
    if sorted(one.role for one in lists) != sorted(ROLES) or lists[0].round != lists[1].round:
        given = " and ".join(f"the {one.role}'s of round {one.round}" for one in lists)
        raise InputError(
            f"The id lists are {given or 'missing'}. Pass the leader's and the helper's, both of "
            "one round."
        )
    return {one.role: one for one in lists}


def agree(spec: FederatedSpec, lists: dict[str, IdList]) -> Any:
    """The batch: the ids that both aggregators can use."""
    batch = np.intersect1d(lists[LEADER].ids, lists[HELPER].ids, assume_unique=True)
    where = f"Round {lists[LEADER].round}"
    require_batch(spec, len(batch), where)
    spec.require_room(len(batch), where)
    return batch


def require_batch(spec: FederatedSpec, clients: int, where: str) -> None:
    if clients < spec.min_batch:
        lower = f", or use a spec whose minimum batch is {clients:,}" if clients > 1 else ""
        raise InputError(
            f"{where} has {counted(clients, 'usable report')}, under the minimum batch of "
            f"{spec.min_batch:,}. Wait for {spec.min_batch - clients:,} more{lower}."
        )


def digest(rows: Rows) -> str:
    return hashlib.sha256(rows.data).hexdigest()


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
    def load(cls, path: PathLike) -> "Receipt":
        header, _, packed = read_bytes(path).partition(b"\0")

        with _RECEIPT.opened(header, path) as (version, fields):
            if version == 1:
                rows = from_base64(fields["entries"], _ENTRY_1)
            elif digest(rows := np.frombuffer(packed, ENTRY)) != fields["entries_sha256"]:
                raise ValueError
            files = list(map(path_from_text, typed(fields["files"], list[str])))
            if (rows["file"] >= len(files)).any() or (rows["verdict"] >= len(VERDICTS)).any():
                raise ValueError
            return cls(files, rows, from_base64(fields["sealed_sum"]).tobytes(), version)

    def write(self, file: IO[bytes]) -> None:
        """A JSON header, a zero byte, and the entries as they are in memory."""
        fields = {
            "files": list(map(path_as_text, self.files)),
            "entries_sha256": digest(self.entries),
            "sealed_sum": as_base64(self.sealed_sum),
        }
        file.writelines([_RECEIPT.dump(fields, self.version), b"\0", self.entries.data])

    def judged(self, batch: Any) -> Rows:
        """The entries, with only those of the batch accepted."""
        entries = self.entries.copy()
        unmatched = (entries["verdict"] == ACCEPTED) & ~np.isin(entries["id"], batch)
        entries["verdict"][unmatched] = _UNMATCHED
        return entries


def surplus(entries: Rows) -> Rows:
    """The shares that opened, and so were summed, but are not in the batch."""
    return entries[entries["verdict"] >= _DUPLICATE]
