"""What a result's picture shows, as plain data. The page and `.plot()` each draw it their way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from ..core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Bars:
    """A bar for each of some rows of a result, from the top down.

    Attributes:
        rows: the positions of those rows in the result.
        estimate, low, high: a bar's length, and the interval that belongs to that very figure.
        name: what the legend calls the bars.
        truth: the true figures, in a simulation.
        adjusted: a name, and a biased figure for each row, which may lie outside its interval.
        indents: each row's depth, if the rows form a tree.
        muted: the rows that only stand for whatever is not listed.
    """

    rows: Ints
    labels: Sequence[str]
    estimate: Floats
    low: Floats
    high: Floats
    unit: str
    name: str = "estimate"
    confidence: float = 0.95
    truth: NDArray[Any] | None = None
    adjusted: tuple[str, Floats] | None = None
    threshold: float | None = None
    indents: Sequence[int] | None = None
    muted: Bools | None = None

    @property
    def interval_name(self) -> str:
        return f"{100 * self.confidence:g}% interval"


@dataclass(frozen=True, kw_only=True)
class Line:
    """One figure in each period, on a scale of its own. NaN leaves a gap.

    Attributes:
        band: the low and the high end of each period's 95% interval.
        updated: the periods at whose start the figure was measured afresh.
        flagged: the periods whose figure deserves less trust.
    """

    title: str
    estimate: Floats
    band: tuple[Floats, Floats] | None = None
    truth: Floats | None = None
    updated: Bools | None = None
    flagged: Bools | None = None


@dataclass(frozen=True, kw_only=True)
class Lines:
    """Lines over the same periods, whose `edges` are in seconds since 1970."""

    edges: Ints
    lines: Sequence[Line]
