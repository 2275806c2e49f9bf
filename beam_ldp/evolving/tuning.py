"""Thresh's public constants, and the choice of a method. None enters the privacy argument."""

import math
from collections.abc import Callable
from statistics import NormalDist

FAILURE = 0.05
# The shares of voters and of estimators, in fifths. The last fifth audits.
VOTERS, ESTIMATORS, ALL = 2, 2, 5

_LOWEST, _STEP = 2.5, 0.5
# The widest half of an interval with which one epoch's estimate is still worth reading.
_READABLE = 0.1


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


def choose_method(
    epsilon: float,
    variance: float,
    users: int,
    epochs: int,
    slots: int,
    drift: Callable[[int], float],
) -> tuple[str, str]:
    """The method with the narrowest interval, and why. `variance` is that of one report."""
    split = 1.96 * math.sqrt(variance * epochs / users)
    estimators = users * ESTIMATORS / ALL / slots
    mean_drift = sum(map(drift, range(1, epochs + 1))) / epochs
    thresh = 1.96 * math.sqrt(variance / estimators) + mean_drift
    figures = (
        f"With {users:,} users and {epochs:,} epochs, an interval's half-width is about "
        f"{thresh:.3g} under Thresh and {split:.3g} if each user reports once"
    )
    # There are as many voters as estimators. This many of them send a 1 when nothing changes.
    idle = estimators / (math.exp(epsilon) + 1)
    deviation = math.sqrt(idle * (1 - idle / estimators))
    spread = upper_quantile(FAILURE / epochs) * deviation
    if thresh < split and can_raise_alarm(estimators, idle + spread):
        return "thresh", f"{figures}, so Thresh was chosen."
    passed_over = f"{figures}: the horizon is too short, or observations too few, for Thresh"
    if thresh < split:
        passed_over = f"{figures}, but Thresh would have too few voters to notice a change"
    if split <= _READABLE:
        return "split", f"{passed_over}, so split was chosen."
    return "pooled", f"{passed_over}. One epoch alone is too noisy to read, so pooled was chosen."
