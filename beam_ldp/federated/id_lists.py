"""The ids that each aggregator can use in a round, and how the two agree on one batch."""

import binascii
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Rows, among
from ..core.errors import InputError, counted, require_one_of
from ..core.spec import canonical_json
from ..counting import wire
from ..storage.documents import Envelope, call_typed, from_base64, read_bytes
from ..storage.files import PathLike
from .count_sketch import require_round
from .shares import HELPER, LEADER, ROLES
from .spec import FederatedSpec

_IDS_FIELD = re.compile(rb'"ids": "([A-Za-z0-9+/]+={0,2})"')


@dataclass(frozen=True, eq=False)
class IdList:
    """The sorted ids of the shares that one aggregator can use. Ids are random, so it is public."""

    fingerprint: str
    round: int
    role: str
    ids: Any
    left_out: dict[str, int]

    @classmethod
    def load(cls, path: PathLike) -> "IdList":
        def parse(
            fingerprint: str, round: int, role: str, ids: str, left_out: dict[str, int]
        ) -> "IdList":
            listed = (
                from_base64(ids, "S16") if ids else np.frombuffer(binascii.a2b_base64(cut), "S16")
            )
            if (listed[1:] <= listed[:-1]).any():
                listed = np.unique(listed)
            role = require_one_of("role", role, ROLES)
            return cls(fingerprint, require_round(round), role, listed, left_out)

        content, cut = read_bytes(path), memoryview(b"")
        if found := _IDS_FIELD.search(content):
            cut = memoryview(content)[found.start(1) : found.end(1)]
            content = content[: found.start(1)] + content[found.end(1) :]
        with _around(cut).opened(content, path) as (_, fields):
            return call_typed(parse, fields)

    def to_json(self) -> bytes:
        cut = binascii.b2a_base64(np.ascontiguousarray(self.ids).data, newline=False)
        before, key, after = _around(cut).dump(vars(self) | {"ids": ""}).partition(b'"ids": "')
        return b"".join([before, key, cut, after])


def _around(cut: bytes | memoryview) -> Envelope:
    """The format of a list whose ids, in base64, are cut out of it, with the whole list's checksum.

    Passing the ids through JSON would hold five copies of them.
    """

    def checksum(document: Any) -> str:
        canonical = canonical_json(document)
        before, key, after = canonical.partition(b'"ids":"')
        whole = hashlib.sha256(before + key)
        whole.update(cut)
        whole.update(after)
        return whole.hexdigest()[:16]

    return Envelope("id list", checksum=checksum)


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


def agree(lists: dict[str, IdList]) -> Any:
    """The batch: the sorted ids that both aggregators can use."""
    return lists[LEADER].ids[among(lists[LEADER].ids, lists[HELPER].ids)]


def require_batch(spec: FederatedSpec, clients: int, where: str) -> None:
    if clients < spec.min_batch:
        lower = f", or use a spec whose minimum batch is {clients:,}" if clients > 1 else ""
        raise InputError(
            f"{where} has {counted(clients, 'usable report')}, under the minimum batch of "
            f"{spec.min_batch:,}. Wait for {spec.min_batch - clients:,} more{lower}."
        )


def digest(rows: Rows) -> str:
    return hashlib.sha256(rows.data).hexdigest()
