"""The users or the epsilon that a target error takes. A target under 1 is a share of the users."""

import math
from collections.abc import Callable, Iterator, Sequence

from ...core.errors import InputError, counted
from ...core.limits import MAX_EPSILON, MAX_USERS_PER_TABLE, MIN_EPSILON
from .ranking import Contest
from .round_numbers import least_that, rounded_up

# A limit can make the error jump, so a search tries these in turn, and then bisects between two.
_EPSILONS = (MIN_EPSILON, 1.0, 2.0, 4.0, 6.0, 8.0, 12.0, 16.0, MAX_EPSILON)
_USERS = (1, 10**3, 10**6, 10**9, 10**12, MAX_USERS_PER_TABLE)

_Setting = Callable[[float], tuple[int, float]]


def least_users(contest: Contest, epsilon: float, target: float) -> tuple[int, str]:
    """The answer, and a sentence that gives it."""
    if target >= 1:
        raise InputError(
            "An error in users only grows with the users. To find how many you need, give the "
            "target as a share of them, such as 0.1%."
        )
    users = math.ceil(_least(contest, lambda users: (math.ceil(users), epsilon), _USERS, target))
    return users, f"A standard error of {contest.worded(target)} takes {counted(users, 'user')}."


def least_epsilon(contest: Contest, users: int, target: float) -> tuple[float, str]:
    """The answer, and a sentence that gives it."""
    epsilon = _least(contest, lambda epsilon: (users, epsilon), _EPSILONS, target)
    return epsilon, f"A standard error of {contest.worded(target)} takes epsilon {epsilon:g}."


def _least(contest: Contest, setting: _Setting, trials: Sequence[float], target: float) -> float:
    is_share = target < 1

    def errors(unknown: float) -> Iterator[float]:
        users, epsilon = setting(unknown)
        return (error / (users if is_share else 1) for error in contest.errors(users, epsilon))

    def works(unknown: float) -> bool:
        return any(error <= target for error in errors(unknown))

    nearest: dict[float, float] = {}
    for below, trial in zip((trials[0], *trials), trials, strict=False):
        nearest[trial] = min(errors(trial), default=math.inf)
        if nearest[trial] <= target:
            return least_that(works, below, trial)
    users, epsilon = setting(min(nearest, key=nearest.__getitem__))
    contest.ranked(users, epsilon)  # Refuses if it is the limits that nothing can meet.
    least = rounded_up(min(nearest.values()))
    # A share of 100% or more can only be asked for in users.
    reachable = rounded_up(least * users) if is_share and least >= 1 else least
    raise InputError(
        f"No mechanism reaches a standard error of {contest.worded(target)}. Raise the target to "
        f"{contest.worded(reachable)} (the error of {counted(users, 'user')} at epsilon "
        f"{epsilon:g})."
    )
