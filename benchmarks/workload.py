"""The values, parameters and clock that we and the peers share. Imports only NumPy."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

EPSILON = 3.0
DOMAIN_SIZES = (1024, 65536)
# Servers are compared on a collection of this size: every report added, then every item estimated.
COLLECTION = 1_000_000
# pure-LDP builds FLH's whole table in Python, which rules out the default pool at d = 65,536.
FLH_POOL = 500
HM_COEFFICIENTS = 3
SKETCH_ROWS, SKETCH_COLUMNS = 128, 1024
# The six-letter task of Cormode, Maddock and Maple (2021), at the size of their data.
PEM_USERS, PEM_STRINGS, PEM_ROWS = 1_900_000, 383_467, 32
LETTERS = "abcdefghijklmnopqrstuvwxyz."


def zipf_values(size: int, count: int, seed: int = 1) -> NDArray[np.int64]:
    weights = np.arange(1, size + 1) ** -1.1
    return np.random.default_rng(seed).choice(size, count, p=weights / weights.sum())


def cpu_seconds(work: Callable[[], Any], repeats: int = 3) -> float:
    """The least CPU time of several runs, which also leaves out compiling in the first."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def count_for(work: Callable[[int], Any], seconds: float, most: int) -> int:
    """A number of reports for which `work` takes about that long."""
    count = 4
    work(count)
    while count < most and (taken := cpu_seconds(lambda: work(count), 1)) < seconds / 2:  # noqa: B023
        count = min(most, int(count * min(8, seconds / max(taken, 1e-6))))
    return count


def zipf_strings(size: int, count: int) -> tuple[list[str], list[str]]:
    """Users' strings of six random letters, and the distinct ones from the most frequent down."""
    letters = np.random.default_rng(2).choice(26**6, size, replace=False)[
        :, None
    ] // 26 ** np.arange(6)
    names = (letters % 26 + ord("a")).astype(np.uint8).view("S6").ravel().astype(str).tolist()
    return [names[value] for value in zipf_values(size, count).tolist()], names


def ipv4_addresses(count: int, seed: int) -> list[str]:
    """Each byte is Zipf-distributed, so prefixes of every length are heavy."""
    octets = np.array(list(map(str, range(256))), object)[zipf_values(256, 4 * count, seed)]
    return list(map(".".join, octets.reshape(count, 4).tolist()))
