"""Client state formats 1 and 2: what a RAPPOR device keeps for life."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.hashing import Words
from ..storage.documents import Envelope, call_typed
from ..storage.files import PathLike, open_to_read
from ..storage.store import create_once

_SECRET_BYTES = 32
_MAX_STATE_BYTES = 2**12


def _checksum(document: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()[:16]


_FORMAT = Envelope(
    "client state",
    2,
    "Restore it: a new one would draw the permanent noise again, and spend the lifetime epsilon "
    "again.",
    _checksum,
    ending=b"",
)


class Memo(NamedTuple):
    """A cohort, and a secret from which every value's permanent noise follows.

    So the file is written once, never grows, and does not list the values that the device held.
    """

    cohort: int
    secret: bytes
    simulated: bool
    version: int = _FORMAT.version

    def permanent_words(self, bloom: bytes, value: bytes, count: int) -> Words:
        """Always the same for one value. Changing this would draw every device's noise again.

        The value goes in whole, since the spec's publisher can make its hashes collide. Version 1
        left it out, and its files stay so: new noise would spend the lifetime epsilon again.
        """
        key = self.secret + bloom + (value if self.version > 1 else b"")
        return np.frombuffer(hashlib.shake_256(key).digest(8 * count), "<u8")


def open_memo(path: PathLike, fingerprint: str, cohorts: int, entropy: Entropy) -> Memo:
    """Reads the state, after creating it if there is none. Racing processes all get the same."""
    if not os.path.exists(path):
        fresh = {
            "fingerprint": fingerprint,
            "cohort": int(entropy.below(cohorts, 1)[0]),
            "secret": entropy.uniform("u1", _SECRET_BYTES).tobytes().hex(),
            "simulated": entropy.seeded,
        }
        create_once(path, _FORMAT.dump(fresh))
    with open_to_read(path) as file:
        content = file.read(_MAX_STATE_BYTES)
    with _FORMAT.opened(content, path) as (version, fields):
        owner, memo = call_typed(_parse, fields)
    if owner != fingerprint:
        raise InputError(
            f"{path} belongs to spec {owner}, but this spec is {fingerprint}. "
            "Give each spec a state file of its own."
        )
    if memo.cohort not in range(cohorts) or len(memo.secret) != _SECRET_BYTES:
        raise _FORMAT.damaged(path)
    if memo.simulated and not entropy.seeded:
        raise InputError(
            f"{path} was made from a seed, so it protects nobody. Use a new state file."
        )
    return memo._replace(version=version)


def _parse(fingerprint: str, cohort: int, secret: str, simulated: bool) -> tuple[str, Memo]:
    return fingerprint, Memo(cohort, bytes.fromhex(secret), simulated)
