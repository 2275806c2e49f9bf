"""Public hashes that devices in any language can derive from a spec's seed."""

from collections.abc import Sequence
from typing import Any

import mmh3
import numpy as np
from numpy.typing import ArrayLike, NDArray

from .entropy import Entropy

MAX_HASH_SEED = 2**53 - 1  # The largest integer that every JSON reader keeps exact.

Words = NDArray[np.integer[Any]]  # Always uint64, which NumPy's type stubs lose track of.


def fresh_hash_seed(seed: int | None = None, purpose: str = "hashes") -> int:
    return int(Entropy(seed, purpose).below(2**32, 1)[0])


def splitmix64(seed: ArrayLike, positions: ArrayLike) -> Words:
    """The outputs of SplitMix64 (Steele, Lea and Flood 2014) at `positions`, counted from 0."""
    steps = np.atleast_1d(positions).astype(np.uint64) + 1
    state = steps * np.uint64(0x9E3779B97F4A7C15) + np.asarray(seed, np.uint64)
    state ^= state >> 30
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> 27
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> 31
    return state


def hash_strings(strings: Sequence[bytes], seed: int) -> Words:
    """64 bits of MurmurHash3 (x64, 128) over the seed's 8 bytes and then each string's.

    Murmur's own seed has only 32 bits, and weakens the hash when it equals the string's length.
    """
    salted = map(seed.to_bytes(8, "little").__add__, strings)
    return np.frombuffer(b"".join(map(mmh3.mmh3_x64_128_digest, salted)), "<u8")[::2].copy()
