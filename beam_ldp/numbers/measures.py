"""The results for a number: figures in its own unit, where other results have counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Cells, Floats, Ints
from ..counting.estimates import Debiased, Estimates
from ..counting.ratios import Figures, Ratios
from ..counting.tally import Tally
from ..results.result import INTERVAL_COLUMNS, Columns, Section

_SHOWN_DIGITS = 4


@dataclass(frozen=True, eq=False, repr=False)
class Measures(Estimates):
    """`Estimates` whose rows are figures, such as a mean, in an order of their own.

    Attributes:
        share_with_value: the estimated share of the devices that have a value.
    """

    share_with_value: float = 1.0
    with_value_variance: float = 0.0

    unit = "the values' own unit"
    row_noun = "rows"
    is_ranked = False
    # The facts of the summary that differ from group to group.
    group_facts: ClassVar[tuple[str, ...]] = ("share_with_value", "bias")

    @classmethod
    def of_figures(cls, names: Sequence[Any], figures: Figures, **fields: Any) -> Self:
        debiased = Debiased(figures.estimate, figures.std_error**2, 0)
        return cls(value=np.array(names, object), debiased=debiased, **figures._asdict(), **fields)

    def with_figures(self, figures: Figures, **changes: Any) -> Self:
        debiased = Debiased(figures.estimate, figures.std_error**2, 0)
        return replace(self, debiased=debiased, **figures._asdict(), **changes)

    @property
    def figures(self) -> Floats:
        """The four `Figures` of each row."""
        return np.array([self.estimate, self.std_error, self.low, self.high])

    @property
    def spec(self) -> Any:
        return self.tally.spec

    @property
    def bounds_text(self) -> str:
        return f"{self.spec.low:,.15g} to {self.spec.high:,.15g}"

    def exact(self, numbers: Floats, holders: Cells) -> Floats:
        """The true figure of each row, if `holders[i]` devices have `numbers[i]`, which rise."""
        raise NotImplementedError

    def across(self, versions: Sequence["Measures"], devices: Sequence[float]) -> "Measures":
        """This result for all devices, of which `devices[i]` are under a metric's `versions[i]`."""
        raise NotImplementedError

    def columns(self) -> Columns:
        return {name: getattr(self, name) for name in INTERVAL_COLUMNS}

    def shown_columns(self) -> Columns:
        return self.columns()

    @property
    def is_too_small(self) -> bool:
        """Whether every interval takes in over half of the range, so that none says much."""
        return bool((self.high - self.low > self.spec.span / 2).all())

    def row_order(self) -> Ints:
        return np.arange(len(self.value))

    def format_number(self, number: float) -> str:
        """Four digits, or as many more as tell apart the numbers of a narrow range."""
        if math.isnan(number):
            return "unknown"
        if math.isinf(number):
            return str(number)
        size = abs(number) or 10**_SHOWN_DIGITS
        if abs(number - self.spec.low) <= 2 * self.spec.span:
            size = min(size, self.spec.span)
        decimals = _SHOWN_DIGITS - 1 - math.floor(math.log10(size))
        if decimals <= 0:
            return f"{round(number):,}"
        return f"{number:,.{decimals}f}".rstrip("0").rstrip(".")

    def explanation(self) -> list[str]:
        return [
            f"Each interval from low to high holds the true figure, after clipping to "
            f"{self.bounds_text}, about {100 * self.confidence:g} times in 100 or more often."
        ]

    def facts(self) -> list[str | None]:
        present = f"about {self.share_with_value:.0%} with a value"
        return [*super().facts(), present if self.spec.optional and self.n else None]

    @property
    def caveats(self) -> list[str]:
        if np.isnan(self.estimate[0]):
            return ["Too few devices are known to have a value for anything to be estimated."]
        return super().caveats

    def summary(self) -> dict[str, Any]:
        bounds = {"low": self.spec.low, "high": self.spec.high}
        return super().summary() | bounds | {name: getattr(self, name) for name in self.group_facts}

    @classmethod
    def joint_summary(cls, sections: Sequence[Section]) -> dict[str, Any]:
        summary = super().joint_summary(sections)
        if "groups" not in summary:
            return summary
        for group, section in zip(summary["groups"], sections, strict=True):
            group |= {name: getattr(section.result, name) for name in cls.group_facts}
        own = set(cls.group_facts) - {"bias"}
        return {name: fact for name, fact in summary.items() if name not in own}


def shared_fields(
    tally: Tally, confidence: float, ask_again: Any, ratios: Ratios
) -> dict[str, Any]:
    return {
        "tally": tally,
        "confidence": confidence,
        "ask_again": ask_again,
        "share_with_value": float(np.clip(ratios.present, 0, 1)),
        "with_value_variance": float(ratios.present_variance),
    }
