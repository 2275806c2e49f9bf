"""A plan for one mechanism that measures a number, where errors are not counts of users."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...catalogue import BUILDERS
from ...core.errors import InputError
from ...counting.mechanism import Mechanism
from ...numbers.mean import Mean
from ...oracles.forecast import Crowd
from .ranking import Choice, Contest
from .result import Plan
from .round_numbers import percent, plain

# These forecasts assume nothing about the values. A figure may err to either of two sides.
ANY_CROWD = Crowd(1, 2, np.full(1, 0.5), np.full(1, 2.0), {})


@dataclass(frozen=True)
class NumberContest(Contest):
    """Its errors are shares times the users, as a count's are, so the same searches serve it."""

    def spec_at(self, epsilon: float) -> Mechanism:
        return BUILDERS.build(self.names[0], {**self.settings, "epsilon": epsilon})

    def _build(self, name: str, users: int, epsilon: float) -> Mechanism:
        return self.spec_at(epsilon)

    def worded(self, target: float) -> str:
        spec = self.spec_at(1)
        return plain(target * spec.span) if isinstance(spec, Mean) else super().worded(target)

    def as_share(self, target: float | None) -> float | None:
        """A mean's target is in its own unit. This also refuses settings that make no spec."""
        spec = self.spec_at(1)
        if target is None or not isinstance(spec, Mean):
            return target
        if target >= spec.span:
            raise InputError("The target error is as wide as the range. Give a smaller one.")
        return target / spec.span


def in_own_unit(choice: Choice, users: int) -> Choice:
    """For a mean, that of its values. For a distribution, a share of the users."""
    unit = (choice.spec.span if isinstance(choice.spec, Mean) else 1) / users
    return choice._replace(
        std_error=choice.std_error * unit, forged_shift=choice.forged_shift * unit
    )


class NumberPlan(Plan):
    column_names = ("std_error", "payload", "message", "tally")

    @property
    def legend(self) -> str:
        if isinstance(self.spec, Mean):
            return "std_error   the largest typical error of the mean, in the values' own unit"
        return "std_error   the typical error of the share of the values below an edge"

    def caveats(self) -> Iterator[str]:
        spec: Any = self.spec
        if isinstance(spec, Mean):
            yield (
                f"The error grows in step with the range, which is {plain(spec.span)}. It leaves "
                "out the bias from clipping, which `simulate` shows on a table."
            )
        else:
            tail = percent(min(4 * self.choices[0].std_error, 0.5))
            yield f"A quantile with less than about {tail} of the values beyond it is out of reach."
        if spec.optional:
            yield "If only some devices have a value, divide the error by their share."
