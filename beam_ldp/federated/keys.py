"""Aggregators' keys, and HPKE (RFC 9180) with X25519, HKDF-SHA256 and AES-256-GCM."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, hpke, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ..core.errors import InputError
from ..storage.files import Location, PathLike, open_to_read
from ..storage.store import Store, create_once

SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SEALING_BYTES = 32 + 16  # The sender's one-time key, and the tag.
SECRET_FILE, PUBLIC_FILE = "secret.pem", "public.key"

_MAX_KEY_FILE_BYTES = 2**12


def create_keys(folder: Location) -> str:
    """Makes a key pair in a folder that has none, and gives the public key in hex."""
    if not create_once(folder / SECRET_FILE, _new_secret()):
        raise InputError(f"{folder} already has a key, which is never replaced. Name a new folder.")
    return keep_keys(folder)


def keep_keys(folder: Location) -> str:
    """Makes whichever of a folder's two keys it lacks, and gives the public one in hex."""
    store = Store(str(folder))

    def public() -> bytes:
        secret: Any = serialization.load_pem_private_key(store.keep(SECRET_FILE, _new_secret), None)
        return f"{secret.public_key().public_bytes_raw().hex()}\n".encode()

    store.keep(PUBLIC_FILE, public)
    return read_public_key(folder / PUBLIC_FILE)


def _new_secret() -> bytes:
    return X25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def read_public_key(path: PathLike) -> str:
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder. Name the {PUBLIC_FILE} in it.")
    return _checked(_read(path).decode("utf-8-sig", errors="replace"), str(path))


def read_secret_key(folder: Location) -> X25519PrivateKey:
    """Call this on the worker, and keep the key in a local: an attribute would enter the graph."""
    path, pem = folder / SECRET_FILE, _read(folder / SECRET_FILE)
    try:
        secret = serialization.load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        secret = None
    if not isinstance(secret, X25519PrivateKey) or (
        secret.public_key().public_bytes_raw().hex() != read_public_key(folder / PUBLIC_FILE)
    ):
        raise InputError(f"{path} is damaged, or does not match {PUBLIC_FILE}. Restore it.")
    return secret


def require_public_keys(leader: Any, helper: Any) -> tuple[str, str] | tuple[None, None]:
    if leader is None and helper is None:
        return None, None
    pair = _checked(leader, "leader_key"), _checked(helper, "helper_key")
    if pair[0] == pair[1]:
        raise InputError("One key for both aggregators would open both shares. Give each its own.")
    return pair


def public_key(text: str) -> X25519PublicKey:
    return X25519PublicKey.from_public_bytes(bytes.fromhex(text))


def unseal(sealed: Any, secret: X25519PrivateKey, context: bytes) -> bytes | None:
    """None unless it was sealed, unchanged, for this key and this context."""
    try:
        return SUITE.decrypt(sealed, secret, context)
    except (InvalidTag, ValueError):
        return None


def keyed_digest(secret: X25519PrivateKey, context: bytes) -> Callable[[Any], bytes]:
    """A digest of every byte of a record, which only the holder of `secret` can compute.

    Guarantee: whoever lacks the secret key gives two different records of n 16-byte blocks one
    digest with a chance of at most (n + 1) / 2**128, unless AES, BLAKE2 or HKDF is broken. That
    is 2**-115 for 82 kB, and no pair can be tried out beforehand.

    Argument: this is a universal hash followed by a pseudorandom function (Boneh and Shoup,
    section 7.3). GMAC reads the record and its length as a polynomial of degree n + 1, and
    evaluates it at a secret point of GF(2**128). Two different polynomials agree on at most n + 1
    points. A share's own tag fails as a digest because its sender knows that point, whereas this
    one comes from the aggregator's secret key. Two GMACs under one nonce would give the point
    away, so none leaves this function: keyed BLAKE2 shows only whether two are equal.

    SHA-256 would need no key, but on a large share it takes as long as the decryption.
    """
    derived = HKDF(hashes.SHA256(), 64, None, context).derive(secret.private_bytes_raw())
    gmac, nonce, outer_key = AESGCM(derived[:32]).encrypt, bytes(12), derived[32:]
    return lambda record: hashlib.blake2s(gmac(nonce, b"", record), key=outer_key).digest()


def _checked(text: Any, name: str) -> str:
    try:
        key = public_key(text.strip())
        X25519PrivateKey.generate().exchange(key)  # Refuses the points that give no secret.
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"{name} is not a public key. Use the 64 hex digits of an aggregator's {PUBLIC_FILE}."
        ) from None
    return key.public_bytes_raw().hex()


def _read(path: PathLike) -> bytes:
    with open_to_read(path) as file:
        return file.read(_MAX_KEY_FILE_BYTES)
