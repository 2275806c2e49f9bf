"""Thresh's public constants. They steer accuracy only: no threshold enters the privacy argument."""

import math
from statistics import NormalDist

FAILURE = 0.05
# The shares of voters and of estimators, in fifths. The last fifth audits.
VOTERS, ESTIMATORS, ALL = 2, 2, 5

_LOWEST, _STEP = 2.5, 0.5


def upper_quantile(chance: float) -> float:
    return -NormalDist().inv_cdf(chance)


def least_move(epoch: int, epochs: int, values: int) -> float:
    """How many deviations a device's share must have moved for it to vote yes in this epoch.

    The number is highest in odd epochs, and one step lower for each time that 2 divides the epoch.
    A borderline change thus draws votes from nearly all devices in one rare epoch, where a fixed
    number would use up a few of their votes in every epoch.
    """
    lowest = _LOWEST if values == 2 else upper_quantile(NormalDist().cdf(-_LOWEST) / values)
    return lowest + _STEP * (epochs.bit_length() - (epoch & -epoch).bit_length())


def deviation(observations: int) -> float:
    """The most that the difference of two epochs' local shares deviates when nothing changes."""
    return 1 / math.sqrt(2 * observations)


def idle_votes(move: float, values: int) -> float:
    """A bound on the share of devices that vote although nothing changed."""
    return min(1.0, 2 * NormalDist().cdf(-move) * (1 if values == 2 else values))


def can_raise_alarm(votes: float, most_idle_ones: float) -> bool:
    """Whether a unanimous yes would nearly always raise the alarm. A yes is sent half the time."""
    return most_idle_ones < votes / 2 - math.sqrt(votes)
