"""What an aggregator received in a round, and how the two agree on one batch."""

import hashlib
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import wire
from ..core.arrays import Rows
from ..core.errors import InputError, counted, require_one_of
from ..core.files import PathLike
from . import documents
from .count_sketch import require_round
from .share_files import Share
from .shares import CLEAR, CLEAR_BYTES, HELPER, LEADER, ROLES, Opener
from .spec import FederatedSpec

# Fixed words, like those of ordinary reports. A share's verdict is an index into them.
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

# All that is kept of a share. `tag` is the end of its ciphertext, and tells two versions apart.
ENTRY = np.dtype(
    [
        ("id", "S16"),
        ("tag", "<u8"),
        ("file", "<u4"),
        ("block", "<u8"),
        ("record", "<u4"),
        ("flags", "u1"),
        ("verdict", "u1"),
    ]
)


def receive(spec: FederatedSpec, round: int, shares: Iterable[Share], opener: Opener) -> Rows:
    """Has `opener` add every share that it can, and gives their entries, without a file."""
    clear, noted = bytearray(), array("Q")
    for block, number, record in shares:
        clear += record[:CLEAR_BYTES]
        noted.extend((block, number, tag(record), opener.add(record)))
    parts, entries = np.frombuffer(clear, CLEAR), np.zeros(len(clear) // CLEAR_BYTES, ENTRY)
    entries["id"], entries["flags"] = parts["id"].view("S16"), parts["flags"]
    entries["block"], entries["record"], entries["tag"], opened = np.reshape(noted, (-1, 4)).T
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


def tag(record: memoryview) -> int:
    return int.from_bytes(record[-8:], "little")


def without_repeats(entries: Rows) -> Rows:
    """In order of place, with one copy of each id accepted; or none, if its copies differ."""
    entries = entries[np.lexsort([entries[name] for name in ("record", "block", "file")])]
    opened = np.flatnonzero(entries["verdict"] == ACCEPTED)
    _, firsts, groups = np.unique(entries["id"][opened], return_index=True, return_inverse=True)
    originals = opened[firsts][groups]
    entries["verdict"][opened[opened != originals]] = _DUPLICATE
    disputed = groups[entries["tag"][opened] != entries["tag"][originals]]
    entries["verdict"][opened[np.isin(groups, disputed)]] = _CONFLICT
    return entries


def left_out(entries: Rows) -> dict[str, int]:
    counts = np.bincount(entries["verdict"], minlength=len(VERDICTS)).tolist()
    return {
        reason: count for reason, count in list(zip(VERDICTS, counts, strict=True))[1:] if count
    }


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
            listed = np.unique(documents.from_base64(ids, "S16"))
            role = require_one_of("role", role, ROLES)
            return cls(fingerprint, require_round(round), role, listed, left_out)

        return documents.load(path, "id list", parse)

    def to_json(self) -> bytes:
        return documents.dump("id list", **vars(self) | {"ids": documents.as_base64(self.ids)})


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
    spec._require_room(len(batch), where)
    return batch


def require_batch(spec: FederatedSpec, clients: int, where: str) -> None:
    if clients < spec.min_batch:
        lower = f", or use a spec whose minimum batch is {clients:,}" * (clients > 1)
        raise InputError(
            f"{where} has {counted(clients, 'usable report')}, under the minimum batch of "
            f"{spec.min_batch:,}. Wait for {spec.min_batch - clients:,} more{lower}."
        )


def digest(ids: Any) -> str:
    return hashlib.sha256(ids.tobytes()).hexdigest()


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

    @classmethod
    def load(cls, path: PathLike) -> "Receipt":
        def parse(files: list[str], entries: str, sealed_sum: str) -> "Receipt":
            rows = documents.from_base64(entries, ENTRY)
            if (rows["file"] >= len(files)).any() or (rows["verdict"] >= len(VERDICTS)).any():
                raise ValueError
            return cls(files, rows, documents.from_base64(sealed_sum).tobytes())

        return documents.load(path, "receipt", parse)

    def to_json(self) -> bytes:
        entries, sealed_sum = (
            documents.as_base64(self.entries),
            documents.as_base64(self.sealed_sum),
        )
        return documents.dump("receipt", files=self.files, entries=entries, sealed_sum=sealed_sum)

    def judged(self, batch: Any) -> Rows:
        """The entries, with only those of the batch accepted."""
        entries = self.entries.copy()
        unmatched = (entries["verdict"] == ACCEPTED) & ~np.isin(entries["id"], batch)
        entries["verdict"][unmatched] = _UNMATCHED
        return entries


def surplus(entries: Rows) -> Rows:
    """The shares that opened, and so were summed, but are not in the batch."""
    return entries[entries["verdict"] >= _DUPLICATE]
