"""Simulated devices over many epochs: the cost of one against DE's, and memory by horizon."""

import tracemalloc
from collections import deque

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.evolving.parameters import METHODS
from beam_ldp.evolving.simulation import closed_loop

from .table import Table, verdict
from .workload import cpu_seconds

_USERS, _EPOCHS = 100_000, 64
_ONES = np.random.default_rng(0).binomial(3600, 0.35, _USERS) / 3600
_SHARES = np.column_stack([1 - _ONES, _ONES])


def _play(method: str, epochs: int = _EPOCHS) -> None:
    spec = ldp.EvolvingSpec(epsilon=1, epochs=epochs, observations=3600, method=method)
    deque(closed_loop(spec, lambda epoch: _SHARES, Entropy()), maxlen=0)


def _peak_megabytes(epochs: int) -> float:
    tracemalloc.start()
    _play("thresh", epochs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    direct, values = ldp.DirectEncoding(epsilon=1, domain=2), np.arange(10 * _USERS) % 2
    report = cpu_seconds(lambda: direct.aggregate(direct.randomise(values)), 5) / len(values)
    print(f"\nRandomising and adding a DE report takes {1e9 * report:.1f} ns.\n")
    table = Table("Method", "Nanoseconds for a user-epoch", "In DE reports", "Target")
    for method in METHODS[1:]:
        cost = cpu_seconds(lambda: _play(method)) / _USERS / _EPOCHS  # noqa: B023
        table.row(
            method,
            f"{1e9 * cost:.1f}",
            f"{cost / report:.1f}",
            verdict("at most 20", cost <= 20 * report),
        )
    short, long = map(_peak_megabytes, (_EPOCHS, 64 * _EPOCHS))
    outcome = f"Thresh takes {short:.1f} MB for 64 epochs and {long:.1f} MB for 4,096, against flat"
    print("\n-", verdict(outcome, long <= 1.1 * short))


if __name__ == "__main__":
    main()
