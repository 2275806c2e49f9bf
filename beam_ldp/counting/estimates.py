"""Estimated counts with their error bars."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Bools, Floats
from ..core.errors import require_between
from ..results.count_table import CountTable

if TYPE_CHECKING:
    from .tally import Tally

SIMULATION_NOTICE = (
    "This result is a simulation and protects nobody: it holds true counts, or noise that anyone "
    "who knows the seed can undo. A real collection would have this guarantee:"
)


class Debiased(NamedTuple):
    """Unbiased counts. An item that f users hold has variance `noise + slope * f`."""

    estimate: Floats
    noise: Floats | float
    slope: float


class Counts(NamedTuple):
    """What a mechanism makes of a tally. See `Estimates` for the fields."""

    value: NDArray[Any]
    debiased: Debiased
    bias: str | None = None
    truncated: Bools | None = None
    searched: bool = False

    @classmethod
    def of_nobody(cls, value: NDArray[Any]) -> "Counts":
        return cls(value, Debiased(np.zeros(len(value)), 0.0, 0.0))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(CountTable):
    """How many users hold each value, as arrays.

    Attributes:
        value: the domain's values or the candidates, in order; or the strings that were found,
            largest first.
        estimate: the counts. They are not clipped, so may be negative, unless post-processed.
        raw: the counts before any post-processing.
        bias: None if `raw` is unbiased; else a sentence that says how it is biased.
        truncated: under a protocol that cuts long strings, whether each value was cut. Such a
            value ends in "…", and counts every string that starts so.
        std_error: the standard error of `raw`.
        low, high: the normal interval round `raw`, for each value on its own.
        confidence: the interval's level.
        postprocessed: the name of the rule that made `estimate`, if any did.
        tally: what all this was computed from.
    """

    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    confidence: float
    tally: "Tally"
    debiased: Debiased
    # Puts the same question, before post-processing, to another tally.
    ask_again: "Callable[[Tally], Estimates]"
    postprocessed: str | None = None
    bias: str | None = None
    truncated: Bools | None = None
    searched: bool = False

    @classmethod
    def _of(cls, tally: "Tally", counts: Counts, confidence: float, again: Any) -> "Estimates":
        confidence = require_confidence(confidence)
        estimate, noise, slope = counts.debiased
        std_error = np.sqrt(np.maximum(noise + slope * np.clip(estimate, 0, tally.n), 0))
        margin = NormalDist().inv_cdf((1 + confidence) / 2) * std_error
        low, high = estimate - margin, estimate + margin
        return cls(
            *(
                counts.value,
                estimate,
                std_error,
                low,
                high,
                confidence,
                tally,
                counts.debiased,
                again,
            ),
            bias=counts.bias,
            truncated=counts.truncated,
            searched=counts.searched,
        )

    @property
    def raw(self) -> Floats:
        return self.debiased.estimate

    @property
    def n(self) -> int:
        """The number of reports accepted."""
        return self.tally.n

    @property
    def rejected(self) -> int:
        return self.tally.rejected

    @property
    def late(self) -> int:
        return self.tally.late

    @property
    def duplicate(self) -> int:
        return self.tally.duplicate

    @property
    def simulated(self) -> bool:
        return self.tally.simulated

    @property
    def privacy_statement(self) -> str:
        statement = self.tally.spec.privacy_statement
        return f"{SIMULATION_NOTICE} {statement}" if self.simulated else statement

    def columns(self) -> dict[str, NDArray[Any]]:
        more = ["raw"] * bool(self.postprocessed) + ["truncated"] * (self.truncated is not None)
        return super().columns() | {name: getattr(self, name) for name in more}

    def _facts(self) -> list[str | None]:
        return [
            f"{self.n:,} reports",
            f"{self.rejected:,} rejected",
            f"{self.late:,} late" if self.late else None,
            f"{self.duplicate:,} duplicate" if self.duplicate else None,
            f"epsilon {self.tally.spec.epsilon:g}",
        ]

    def caveats(self) -> list[str]:
        """What a reader must know besides the numbers."""
        caveats = [self.bias] if self.bias and len(self) else []
        if self.truncated is not None and self.truncated.any():
            limit = self.tally.spec.stored_parameters()["max_length"]
            caveats.append(f"A value that ends in … was cut at the limit of {limit} bytes.")
        return caveats


def require_confidence(confidence: float) -> float:
    return require_between("confidence", confidence, 0.5, 0.999999)
