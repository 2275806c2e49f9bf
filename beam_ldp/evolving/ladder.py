"""Thresh's public constants. They steer accuracy only: no threshold enters the privacy argument."""

import math
from statistics import NormalDist

FAILURE = 0.05
# The shares of voters and of estimators, in fifths. The last fifth audits.
VOTERS, ESTIMATORS, ALL = 2, 2, 5

_LOWEST_RUNG, _RUNG = 2.5, 0.5


def upper_quantile(chance: float) -> float:
    return -NormalDist().inv_cdf(chance)


def rung(epoch: int, epochs: int, values: int) -> float:
    """How many deviations a device's share must have moved for it to vote in this epoch.

    Low rungs come seldom. A borderline change thus draws votes from nearly all devices at once,
    where one threshold would drain a few in every epoch.
    """
    lowest = (
        _LOWEST_RUNG if values == 2 else upper_quantile(NormalDist().cdf(-_LOWEST_RUNG) / values)
    )
    return lowest + _RUNG * (epochs.bit_length() - (epoch & -epoch).bit_length())


def deviation(observations: int) -> float:
    """The most that the difference of two epochs' local shares deviates when nothing changes."""
    return 1 / math.sqrt(2 * observations)


def idle_votes(rung: float, values: int) -> float:
    """A bound on the share of devices that vote although nothing changed."""
    return min(1.0, 2 * NormalDist().cdf(-rung) * (1 if values == 2 else values))


def is_audible(votes: float, most_idle_ones: float) -> bool:
    """Whether a unanimous yes would nearly always raise the alarm. A yes is sent half the time."""
    return most_idle_ones < votes / 2 - math.sqrt(votes)
