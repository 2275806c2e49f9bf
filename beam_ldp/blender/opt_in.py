"""What a release says of the opt-in users. All of it is private already, or public."""

from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from ..core.central.budget import Loss
from ..core.central.noise import laplace_reach
from ..core.errors import InputError
from ..core.limits import MAX_TOP, MAX_USERS_PER_RUN
from ..storage.documents import MALFORMED, call_typed


def noise_scale(loss: Loss) -> Fraction:
    """Replacing one user's record moves two counts by 1."""
    return 2 / loss.epsilon


def threshold(loss: Loss) -> int:
    """The least noisy count that is listed: one user's record reaches it with chance <= delta."""
    return 1 + max(1, laplace_reach(noise_scale(loss), loss.delta))


@dataclass(frozen=True, kw_only=True)
class OptIn:
    """The two opt-in groups' sizes, and their noisy counts.

    Attributes:
        head: how many queries were asked for.
        discovery_counts, estimation_counts: one for each cell. Discovery's wildcards are 0.
        least_total: if the list was cut by queries' summed discovery counts, the best left out.
        accounting: the ledger's sentence.
    """

    head: int
    delta: float
    discovery_users: int
    estimation_users: int
    discovery_counts: tuple[int, ...]
    estimation_counts: tuple[int, ...]
    least_total: int
    simulated: bool
    accounting: str

    @classmethod
    def checked(cls, stored: Any, cells: int) -> "OptIn":
        with suppress(*MALFORMED):
            made = call_typed(cls, stored)
            counts = made.least_total, *made.discovery_counts, *made.estimation_counts
            if (
                len(made.discovery_counts) == len(made.estimation_counts) == cells
                and 1 <= made.head <= MAX_TOP
                # Neither group is empty unless the list is.
                and min(made.discovery_users, made.estimation_users) >= (cells > 1)
                and max(made.users, *map(abs, counts)) <= 2 * MAX_USERS_PER_RUN
            ):
                return made
        raise InputError("The opt-in users' counts do not fit this head list. Restore its file.")

    @property
    def users(self) -> int:
        return self.discovery_users + self.estimation_users
