"""The result of a comparison."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ...core.arrays import Bools, Floats, Ints
from ...counting.ratios import deviations
from ...results.pictures import Bars
from ...results.result import Columns, Result, marked

_FIGURES = ("estimate", "std_error", "low", "high", "significant", "a", "b", "p_value")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` gives: a row for each value that both sides have, as arrays.

    Attributes:
        estimate: `b` less `a`.
        std_error, low, high: its standard error, and its interval for this row alone.
        significant: whether the difference stands out, allowing for how many rows there are.
        a, b: the share on each side, or the mean or the quantile.
        p_value: the chance of so large a difference in this row, if nothing has changed.
        metric: each row's metric, if the sides are collections.
        caveats: sentences on what was left out, and on biases.
    """

    labels: list[tuple[str, ...]]
    metric: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    significant: Bools
    a: Floats
    b: Floats
    p_value: Floats
    confidence: float
    false_discovery_rate: float
    noise_only: bool
    # What the summary says of A and B, for each metric or else under None.
    sides: dict[str | None, tuple[dict[str, Any], dict[str, Any]]]
    attributes: tuple[str, ...]
    caveats: list[str]

    title = "Comparison"
    record_name = "beam_ldp.v1.Difference"
    picture_heading = "The clearest differences"
    highlights: ClassVar = {
        "reports_a": "Reports in A",
        "reports_b": "Reports in B",
        "significant": "Significant",
    }

    @cached_property
    def value(self) -> NDArray[Any]:
        """Each row's value. A crosstab's attributes are joined, as in "JFK / UA"."""
        return np.array(list(map(" / ".join, self.labels)), object)

    @property
    def _is_collection(self) -> bool:
        return None not in self.sides

    @property
    def _all_sides(self) -> list[dict[str, Any]]:
        return [side for pair in self.sides.values() for side in pair]

    @property
    def unit(self) -> str:
        kinds = {"shares" if it["of_shares"] else "the values' unit" for it in self._all_sides}
        return f"B less A, in {' or '.join(sorted(kinds))}"

    @property
    def simulated(self) -> bool:
        return any(side["simulated"] for side in self._all_sides)

    @property
    def privacy_statement(self) -> str:
        statement = (
            "A comparison is computed from results that are private already, so it spends no "
            "privacy. Each side keeps the guarantee that its own summary states."
        )
        return marked(statement, self.simulated)

    def columns(self) -> Columns:
        names = {"value": self.value}
        if len(self.attributes) > 1:
            names = dict(zip(self.attributes, np.array(self.labels, object).T, strict=True))
        # An attribute of a crosstab keeps its name, even if that is "a" or "b".
        figures = {f"{it}_" if it in names else it: getattr(self, it) for it in _FIGURES}
        return names | figures | ({"metric": self.metric} if self._is_collection else {})

    def shown_columns(self) -> Columns:
        metric = {"metric": self.metric} if self._is_collection else {}
        verdict = np.where(self.significant, "yes", "no")
        figures = {name: getattr(self, name) for name in ("a", "b", "estimate", "low", "high")}
        return metric | {"value": self.value, "significant": verdict} | figures

    @property
    def _scores(self) -> Floats:
        return self.estimate / np.maximum(self.std_error, 1e-100)

    def row_order(self) -> Ints:
        """The clearest difference comes first."""
        return np.argsort(-abs(self._scores), kind="stable")

    def row_label(self, row: int) -> str:
        metric = f"{self.metric[row]}: " if self._is_collection else ""
        return self.format_text("value", metric + self.value[row])

    @cached_property
    def _decimals(self) -> int:
        return int(np.clip(1 - math.floor(math.log10(self.std_error.min() or 1e-3)), 0, 6))

    def format_number(self, number: float) -> str:
        return f"{number:z,.{self._decimals}f}"

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars:
        rows = self.shown_rows(top)
        scale = np.maximum(self.std_error[rows], 1e-100) if self._is_collection else 1
        margin = deviations(self.confidence) * self.std_error[rows]
        return Bars(
            rows=rows,
            labels=list(map(self.row_label, rows)),
            estimate=self.estimate[rows] / scale,
            low=(self.estimate[rows] - margin) / scale,
            high=(self.estimate[rows] + margin) / scale,
            # Metrics have different units, so they share a picture only in standard errors.
            unit="B less A, in standard errors" if self._is_collection else self.unit,
            name="significant difference",
            confidence=self.confidence,
            muted=~self.significant[rows],
        )

    @property
    def byline(self) -> str:
        names = [side["name"] for side in self._all_sides[:2]]
        if self._is_collection:
            names = ["".join(it.rsplit(f"/{self.metric[0]}", 1)) for it in names]
        return "A is {}. B is {}.".format(*names)

    def facts(self) -> list[str | None]:
        return [
            f"{self.significant.sum():,} significant at a false discovery rate of "
            f"{100 * self.false_discovery_rate:g}%",
            f"{100 * self.confidence:g}% intervals",
        ]

    def explanation(self) -> list[str]:
        luck = "" if self.noise_only else " and the luck of who reported"
        return [
            f"A grey bar is a difference that privacy noise{luck} could explain. Of the rows "
            f"marked significant, at most {100 * self.false_discovery_rate:g}% are expected to be "
            "chance. Each interval is for its own row, so among many rows some miss zero by chance."
        ]

    def summary(self) -> dict[str, Any]:
        sides = {name: {"a": a, "b": b} for name, (a, b) in self.sides.items()}
        return {
            "compared": len(self),
            "significant": int(self.significant.sum()),
            "reports_a": sum(a["reports"] for a, _ in self.sides.values()),
            "reports_b": sum(b["reports"] for _, b in self.sides.values()),
            "false_discovery_rate": self.false_discovery_rate,
            "confidence": self.confidence,
            "noise_only": self.noise_only,
            "simulated": self.simulated,
            **({"metrics": sides} if self._is_collection else sides[None]),
            "caveats": self.caveats,
            "privacy": self.privacy_statement,
        }
