"""A client's table as two additive shares, each sealed for one aggregator.

The helper gets a fresh seed, and the leader the table less that seed's AES-CTR key stream. So
either share alone is independent of the table, unless AES is broken. Both travel as ordinary
reports, and the sealing binds the spec, the report's id and flags, the round and the role. It
binds the spec by its fingerprint or, if the spec's `binding` says so, by its whole SHA-256.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ..core.arrays import Ints
from ..core.entropy import Entropy
from ..core.hashing import Words
from ..core.times import ABSENT
from ..counting import wire
from .count_sketch import Residues, places, signs
from .keys import SEALING_BYTES, SUITE, keyed_digest, public_key, unseal
from .parameters import FederatedParameters

LEADER, HELPER = ROLES = "leader", "helper"

# What comes before the sealed share in a record.
CLEAR = wire.record_around(np.dtype([("round", "<u4")]))
CLEAR_BYTES = CLEAR.itemsize
SEED_BYTES = 32

_BLOCK_BYTES = 2**20
# Seeds are expanded many at a time, as taking turns with decryption thrashes the cache.
_WAITING_BYTES = 2**14
_FROM_ZERO = modes.CTR(bytes(16))
_ZERO_NONCE, _TWO_BLOCKS, _TAG_BYTES = bytes(12), bytes(32), 16


class Clients(NamedTuple):
    """Client i holds the items keys[starts[i] : starts[i + 1]]."""

    keys: Words
    starts: Ints


def record_bytes(spec: FederatedParameters, role: str) -> int:
    plain = spec.cell_count * spec.bits // 8 if role == LEADER else SEED_BYTES
    return CLEAR_BYTES + plain + SEALING_BYTES


def payload_bytes(spec: FederatedParameters, role: str) -> int:
    return record_bytes(spec, role) - CLEAR_BYTES + CLEAR["payload"].itemsize


def message_header(spec: FederatedParameters, role: str) -> bytes:
    return wire.header_for(payload_bytes(spec, role))


def upload_bytes(spec: FederatedParameters) -> int:
    return sum(len(message_header(spec, role)) + record_bytes(spec, role) for role in ROLES)


def split(
    spec: FederatedParameters, clients: Clients, round: int, entropy: Entropy
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Blocks of (the leader's records, the helper's), with one of each for every client."""
    spec.require_secure()
    masks = _Masks(spec)
    step = max(1, _BLOCK_BYTES // record_bytes(spec, LEADER))
    for first in range(0, len(clients.starts) - 1, step):
        starts = clients.starts[first : first + step + 1]
        keys, count = clients.keys[starts[0] : starts[-1]], len(starts) - 1
        seeds = entropy.uniform(f"V{SEED_BYTES}", count).tolist()
        masked = np.stack([-masks.expand(seed) for seed in seeds])
        owners = np.arange(count).repeat(np.diff(starts))[:, None]
        marks = signs(spec, keys, round).astype(np.uint32)
        np.add.at(masked, (owners, places(spec, keys, round)), marks)
        packed = masked.astype("<u4", copy=False).view(np.uint8).reshape(count, -1, 4)
        tables = [table.tobytes() for table in packed[:, :, : spec.bits // 8]]
        clear = _clear_parts(spec, count, round, entropy)
        yield (
            _sealed(clear, tables, _label(spec, LEADER), str(spec.leader_key)),
            _sealed(clear, seeds, _label(spec, HELPER), str(spec.helper_key)),
        )


class Opener:
    """Sums the shares that it opens. It holds a secret key, so make it on the worker."""

    def __init__(
        self, spec: FederatedParameters, role: str, round: int, secret: X25519PrivateKey
    ) -> None:
        self._cells = np.zeros(spec.cell_count, np.uint32)
        self._waiting: list[bytes] = []
        self._label, self._secret, self._size = _label(spec, role), secret, spec.bits // 8
        self._first, self._last = bytes.fromhex(spec.fingerprint), round.to_bytes(4, "little")
        self._read = self._unpack if role == LEADER else _Masks(spec).expand
        # So many records fit in the processor's cache between their digests and their opening.
        self.at_once = min(256, 1 + 2**18 // record_bytes(spec, role))
        self.digest = keyed_digest(secret, f"beam-ldp share digest {spec.sha256} {round}".encode())

    def add(self, record: memoryview) -> bool:
        """Adds a share, if it is of this spec and round and can be opened."""
        clear = bytes(record[:CLEAR_BYTES])
        if not (clear.startswith(self._first) and clear.endswith(self._last)):
            return False
        plain = unseal(record[CLEAR_BYTES:], self._secret, self._label + clear)
        if plain is None:
            return False
        self._waiting.append(plain)
        if len(self._waiting) * len(plain) >= _WAITING_BYTES:
            self.total()
        return True

    def total(self) -> Residues:
        for plain in self._waiting:
            self._cells += self._read(plain)
        self._waiting.clear()
        return self._cells

    def _unpack(self, plain: bytes) -> Residues:
        if self._size != 3:
            return np.frombuffer(plain, f"<u{self._size}")
        # Each word runs one byte into the next cell, which the modulus removes.
        return np.ndarray(len(self._cells), "<u4", plain + b"\0", strides=(3,))


class _Masks:
    """Expands seeds into one buffer, so each mask lasts only until the next.

    Under a zero nonce, GCM's key stream is that of CTR from its third block on. OpenSSL makes it
    twice as fast where the processor has vector AES, so CTR gives only the first two blocks.
    """

    def __init__(self, spec: FederatedParameters) -> None:
        self._zeros = bytes(max(0, 4 * spec.cell_count - len(_TWO_BLOCKS)))
        room = np.empty(len(_TWO_BLOCKS) + len(self._zeros) + _TAG_BYTES, np.uint8)
        self._room, self._rest = room.data, room[len(_TWO_BLOCKS) :].data
        self._mask = room.view("<u4")[: spec.cell_count]

    def expand(self, seed: bytes) -> Residues:
        Cipher(algorithms.AES(seed), _FROM_ZERO).encryptor().update_into(_TWO_BLOCKS, self._room)
        AESGCM(seed).encrypt_into(_ZERO_NONCE, self._zeros, None, self._rest)
        return self._mask


def _clear_parts(
    spec: FederatedParameters, count: int, round: int, entropy: Entropy
) -> list[bytes]:
    parts = np.empty(count, CLEAR)
    parts["fingerprint"], parts["id"] = int(spec.fingerprint, 16), entropy.uniform("V16", count)
    parts["time"], parts["flags"] = ABSENT, wire.SIMULATED * entropy.seeded
    parts["payload"]["round"] = round
    return wire.opaque(parts).tolist()


def _sealed(clear: list[bytes], plain: list[bytes], label: bytes, key: str) -> list[bytes]:
    recipient = public_key(key)
    return [
        part + SUITE.encrypt(share, recipient, label + part)
        for part, share in zip(clear, plain, strict=True)
    ]


def _label(spec: FederatedParameters, role: str) -> bytes:
    """HPKE's `info` is this, and then the clear bytes of the record."""
    if spec.is_bound:
        return f"beam-ldp share 2 {role} {spec.sha256} ".encode()
    return f"beam-ldp share 1 {role} ".encode()
