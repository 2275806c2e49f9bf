"""What a mechanism is told of a collection that is yet to be made, and what it predicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..core.arrays import Floats


@dataclass(frozen=True)
class Crowd:
    """Users who each draw one of some values, all of which are then counted.

    Attributes:
        shares, repeats: `repeats[i]` of the values each have the chance `shares[i]`.
        lengths: for each length in bytes, the share of the values that have it.
    """

    users: float
    size: int
    shares: Floats
    repeats: Floats
    lengths: Mapping[int, float]

    @property
    def holders(self) -> float:
        """The users who hold a value, on average over the values."""
        return self.users / self.size

    @property
    def others(self) -> float:
        return self.users - self.holders

    @property
    def other_pairs(self) -> float:
        """The ordered pairs of users who share another value, and so collide with one together."""
        return self.others * max(self.users - 1, 0) * float(self.repeats @ self.shares**2)

    def of(self, users: float) -> "Crowd":
        return replace(self, users=users)


class Forecast(NamedTuple):
    """What a mechanism predicts of its accuracy and its cost.

    Attributes:
        variance: the squared error of a count, on average over the values and over public hashes.
        sway: the most by which one more well-formed report can move a count, up or down.
        updates: the counters that the server visits to add one report.
        decoding: roughly, the counters that it visits to estimate every value.
    """

    variance: float
    sway: float
    updates: int
    decoding: int
