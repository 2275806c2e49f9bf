"""Client state formats 1 and 2: what a RAPPOR device keeps for life."""

import hashlib
import json
import os
from typing import NamedTuple

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.hashing import Words
from ..storage.documents import MALFORMED, parse_object, typed
from ..storage.files import PathLike, create_once, open_to_read

STATE_FORMAT = "beam-ldp client state"
STATE_FORMAT_VERSION = 2

_SECRET_BYTES = 32
_MAX_STATE_BYTES = 2**12


class Memo(NamedTuple):
    """A cohort, and a secret from which every value's permanent noise follows.

    So the file is written once, never grows, and does not list the values that the device held.
    """

    cohort: int
    secret: bytes
    simulated: bool
    version: int = STATE_FORMAT_VERSION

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
        cohort, secret = entropy.below(cohorts, 1)[0], entropy.uniform("u1", _SECRET_BYTES)
        fresh = Memo(int(cohort), secret.tobytes(), entropy.seeded)
        create_once(path, json.dumps(_document(fingerprint, fresh), indent=2).encode())
    memo = _read(path, fingerprint, cohorts)
    if memo.simulated and not entropy.seeded:
        raise InputError(
            f"{path} was made from a seed, so it protects nobody. Use a new state file."
        )
    return memo


def _document(fingerprint: str, memo: Memo) -> dict[str, object]:
    fields = {
        "format": STATE_FORMAT,
        "format_version": memo.version,
        "fingerprint": fingerprint,
        "cohort": memo.cohort,
        "secret": memo.secret.hex(),
        "simulated": memo.simulated,
    }
    checksum = hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:16]
    return fields | {"checksum": checksum}


def _read(path: PathLike, fingerprint: str, cohorts: int) -> Memo:
    damaged = InputError(
        f"{path} is damaged or is not a client's state. Restore it: a new one would draw the "
        "permanent noise again, and spend the lifetime epsilon again."
    )
    with open_to_read(path) as file:
        text = file.read(_MAX_STATE_BYTES)
    try:
        document = parse_object(text)
        version = typed(document["format_version"], int)
        if document["format"] == STATE_FORMAT and version > STATE_FORMAT_VERSION:
            raise InputError(f"{path} has a format that this release lacks. Upgrade beam-ldp.")
        cohort, secret = typed(document["cohort"], int), bytes.fromhex(document["secret"])
        memo = Memo(cohort, secret, typed(document["simulated"], bool), version)
        stated = typed(document["fingerprint"], str)
        if version < 1 or len(secret) != _SECRET_BYTES or document != _document(stated, memo):
            raise damaged
    except InputError:
        raise
    except MALFORMED:
        raise damaged from None
    if document["fingerprint"] != fingerprint:
        raise InputError(
            f"{path} belongs to spec {document['fingerprint']}, but this spec is {fingerprint}. "
            "Give each spec a state file of its own."
        )
    if memo.cohort not in range(cohorts):
        raise damaged
    return memo
