"""Public pseudo-random constants that devices in any language can derive from a spec's seed."""

import numpy as np
from numpy.typing import NDArray

from .arrays import Ints

MAX_HASH_SEED = 2**53 - 1  # The largest integer that every JSON reader keeps exact.


def splitmix64(seed: int, positions: Ints) -> NDArray[np.uint64]:
    """The outputs of SplitMix64 (Steele, Lea and Flood 2014) at `positions`, counted from 0."""
    state = (positions.astype(np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> 31)
