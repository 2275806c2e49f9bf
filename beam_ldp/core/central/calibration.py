"""Checks a privacy parameter where it is made, so that no change in a library moves it unseen."""

from collections.abc import Callable

SLACK = 0.001


class CalibrationError(ValueError):
    """Two computations of one privacy parameter disagree. The input is not at fault."""


def require_calibrated(name: str, scale: float, is_enough: Callable[[float], bool]) -> None:
    """Raises unless `scale` is enough and 0.1% less is not.

    `is_enough` should not share its working with whatever found `scale`.
    """
    if not is_enough(scale):
        raise _disagreement(name, scale, "too small")
    if is_enough(scale * (1 - SLACK)):
        raise _disagreement(name, scale, "larger than it need be")


def require_agreement(name: str, value: float, second: float, tolerance: float) -> None:
    """Raises unless a library's `value` is within `tolerance` of one that was found without it."""
    if not abs(value - second) <= tolerance:
        raise _disagreement(name, value, f"to be {second:.9g}")


def _disagreement(name: str, value: float, fault: str) -> CalibrationError:
    return CalibrationError(
        f"{name} came out as {value:.9g}, which a second computation finds {fault}. "
        "Install the versions in beam-ldp's constraints.txt, and report this as a bug."
    )
