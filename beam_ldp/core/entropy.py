"""The library's only source of randomness, and exact samplers built on it.

A chance is an integer threshold T, standing for T / 2**64. No float decides a draw.
"""

import decimal
import hashlib
import os
from fractions import Fraction
from itertools import groupby
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

from .arrays import Bools, Ints, unsigned_for
from .errors import require_integer

CERTAIN = 2**64

_ZEROS = memoryview(bytes(2**16))
_ALL_BITS = np.uint64(CERTAIN - 1)


def exp_lower_bound(exponent: float) -> Fraction:
    """A rational just under e**exponent. `math.exp` may round up, which would overspend."""
    nearest = decimal.Context(prec=60).exp(decimal.Decimal(exponent))
    return Fraction(nearest) * (1 - Fraction(1, 10**50))


def require_seed(seed: Any) -> int:
    return require_integer("seed", seed, 0, 2**64 - 1)


def optional_seed(seed: Any) -> int | None:
    return None if seed is None else require_seed(seed)


class Entropy:
    """The AES-256-CTR key stream of a key from the operating system, or of a simulation's seed.

    Make one inside the call that needs it and never store it: a copy that outlived a fork would
    repeat its noise. It cannot be pickled. One seed gives an unrelated stream for each `purpose`.
    """

    def __init__(self, seed: int | None = None, purpose: str = "") -> None:
        self.seeded = seed is not None
        if seed is None:
            key = os.urandom(32)
        else:
            key = hashlib.sha256(f"beam-ldp {require_seed(seed)} {purpose}".encode()).digest()
        self._stream = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def uniform(self, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """`count` items of `dtype`, all of whose bits are fair coins."""
        buffer = np.empty(count * np.dtype(dtype).itemsize, np.uint8)
        for start in range(0, len(buffer), len(_ZEROS)):
            piece = buffer[start : start + len(_ZEROS)]
            self._stream.update_into(_ZEROS[: len(piece)], piece.data)
        return buffer.view(dtype)

    def coins(self, threshold: int, count: int) -> Bools:
        """Independent events of chance threshold / 2**64."""
        return self.uniform("<u8", count) < np.uint64(threshold)

    def below(self, bound: int, count: int) -> Ints:
        """Exactly uniform integers under `bound`, in the narrowest type that holds them."""
        narrow = unsigned_for(bound)
        if bound & (bound - 1) == 0:
            return self.uniform(narrow, count) & (bound - 1)
        # Every result owns the same number of words. The rest, under 1 in 16, are drawn again.
        wide = unsigned_for(16 * bound)
        draws = self.uniform(wide, count)
        draws //= 256**wide.itemsize // bound
        rejected = np.flatnonzero(draws >= bound)
        if len(rejected):
            draws[rejected] = self.below(bound, len(rejected))
        return draws.astype(narrow, copy=False)

    def biased_bits(self, threshold: int, count: int) -> NDArray[np.uint64]:
        """`count` words whose bits are independent events of chance threshold / 2**64."""
        ones = np.full(count, _ALL_BITS)
        return (
            ones if threshold == CERTAIN else self._compare(f"{threshold:064b}".rstrip("0"), ones)
        )

    def _compare(self, digits: str, undecided: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Sets each undecided bit with the chance whose binary fraction is 0.`digits`.

        A fair coin at each digit either settles a bit to that digit or passes it on, so digit i
        decides with chance 2**-i. After eight digits most words are settled and drop out.
        """
        result = np.zeros_like(undecided)
        for digit, run in groupby(digits[:8]):
            # A run of ones settles the bits that were undecided before it and are not after it.
            if digit == "1":
                result ^= undecided
            for _ in run:
                undecided &= self.uniform("<u8", len(undecided))
            if digit == "1":
                result ^= undecided
        if digits[8:] and len(live := np.flatnonzero(undecided != 0)):
            result[live] |= self._compare(digits[8:], undecided[live])
        return result
