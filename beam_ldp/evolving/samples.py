"""Debiased reports of devices that were sampled without the data, and their sums over epochs."""

from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..oracles.oracle import Oracle

# A sample is a flat array, so that samples add: epochs, reports, and then each value's count.
EPOCHS, REPORTS = 0, 1


class Shares(NamedTuple):
    estimate: Floats
    std_error: Floats


def sample_of(oracle: Oracle, cells: Any, reports: int) -> Floats:
    return np.concatenate([[1, reports], oracle.debias(cells, reports).estimate])


def shares_of(oracle: Oracle, samples: Floats) -> Shares:
    """Of one sample or of each of several. The error includes sampling devices and observations."""
    reports, counts = _reports_in(samples), samples[..., REPORTS + 1 :]
    # Pulled towards a half, so that a few reports that all agree do not claim certainty.
    held = (counts.clip(0, reports) + 2) / (reports + 4)
    variance = oracle.support.noise + oracle.support.slope * held + held * (1 - held)
    return Shares(counts / reports, np.sqrt(variance / reports))


def differ(oracle: Oracle, one: Floats, other: Floats) -> Floats:
    """The largest gap between two independent samples, over the values, in standard errors.

    Both get the larger variance of a report. A few reports that happen to agree understate theirs.
    """
    (first, first_error), (second, second_error) = (shares_of(oracle, own) for own in (one, other))
    sizes = _reports_in(one), _reports_in(other)
    variance = np.maximum(first_error**2 * sizes[0], second_error**2 * sizes[1])
    return (np.abs(first - second) / np.sqrt(variance * (1 / sizes[0] + 1 / sizes[1]))).max(axis=-1)


def extended(trail: list[Any], sample: Floats) -> Floats:
    """Adds the newest epoch to samples that are kept newest first, in spans that double.

    There are at most two spans of a length, so the state grows only with the log of the epochs.
    """
    spans = [sample, *map(np.array, trail)]
    place = 0
    while place + 2 < len(spans) and spans[place][EPOCHS] == spans[place + 2][EPOCHS]:
        spans[place + 1 : place + 3] = [spans[place + 1] + spans[place + 2]]
        place += 1
    return np.array(spans)


def _reports_in(samples: Floats) -> Floats:
    """Never quite 0, so that it can be divided by."""
    return np.maximum(samples[..., REPORTS, None], 1e-9)
