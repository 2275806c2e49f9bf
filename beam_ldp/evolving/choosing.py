"""Picks a method from public quantities alone."""

import math
from collections.abc import Callable

from . import tuning

_READABLE = 0.1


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
    estimators = users * tuning.ESTIMATORS / tuning.ALL / slots
    mean_drift = sum(map(drift, range(1, epochs + 1))) / epochs
    thresh = 1.96 * math.sqrt(variance / estimators) + mean_drift
    figures = (
        f"With {users:,} users and {epochs:,} epochs, an interval's half-width is about "
        f"{thresh:.3g} under Thresh and {split:.3g} if each user reports once"
    )
    # There are as many voters as estimators. This many of them send a 1 when nothing changes.
    idle = estimators / (math.exp(epsilon) + 1)
    deviation = math.sqrt(idle * (1 - idle / estimators))
    spread = tuning.upper_quantile(tuning.FAILURE / epochs) * deviation
    if thresh < split and tuning.can_raise_alarm(estimators, idle + spread):
        return "thresh", f"{figures}, so Thresh was chosen."
    passed_over = f"{figures}: the horizon is too short, or observations too few, for Thresh"
    if thresh < split:
        passed_over = f"{figures}, but Thresh would have too few voters to notice a change"
    if split <= _READABLE:
        return "split", f"{passed_over}, so split was chosen."
    return "pooled", f"{passed_over}. One epoch alone is too noisy to read, so pooled was chosen."
