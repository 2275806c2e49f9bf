"""How a result of counts with intervals is printed, tabulated and drawn."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NOTHING_FOUND = "No string stands out from the noise."

_PRINTED_ROWS = 15


class CountTable(ABC):
    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    confidence: float
    postprocessed: str | None = None
    bias: str | None = None

    @property
    def raw(self) -> Floats:
        return self.estimate

    @property
    def unit(self) -> str:
        return "users"

    @property
    @abstractmethod
    def simulated(self) -> bool: ...

    @abstractmethod
    def _facts(self) -> list[str | None]:
        """What the line under the table says of the collection."""

    @abstractmethod
    def caveats(self) -> list[str]:
        """What a reader must know besides the numbers."""

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each value, in the order of the arrays."""
        import pandas as pd

        return pd.DataFrame(self.columns())

    def plot(self, top: int = 20, ax: "Axes | None" = None) -> "Figure":
        """Draws the largest estimates with their intervals, on `ax` or in a new figure."""
        from .plotting import plot_estimates

        return plot_estimates(self, top, ax)

    def __len__(self) -> int:
        return len(self.value)

    def __repr__(self) -> str:
        return self.format_table(_PRINTED_ROWS)

    def columns(self) -> dict[str, NDArray[Any]]:
        names = ("value", "estimate", "std_error", "low", "high")
        return {name: getattr(self, name) for name in names}

    def ranking(self) -> Ints:
        """Positions from the largest estimate down. The unbiased counts break ties."""
        return np.lexsort((-self.raw, -self.estimate))

    def format_table(self, top: int, **more: NDArray[Any]) -> str:
        shown = self.ranking()[:top]
        numbers = {name: column[shown] for name, column in (self.columns() | more).items()}
        numbers.pop("truncated", None)  # The value shows it.
        values = {"value": map(label, numbers.pop("value"))}
        lines = aligned(values, {name: whole(column) for name, column in numbers.items()})
        facts = [
            f"{len(shown):,} of {len(self):,} values",
            *self._facts(),
            f"{100 * self.confidence:g}% intervals",
            self.postprocessed,
            "simulation" if self.simulated else None,
        ]
        if not len(self):
            lines = [NOTHING_FOUND]
        return "\n".join([*lines, f"({', '.join(filter(None, facts))})", *self.caveats()])


def aligned(left: Mapping[str, Iterable[str]], right: Mapping[str, Iterable[str]]) -> list[str]:
    """A table's lines, from named columns that lean to the left and then those to the right."""
    columns = []
    for group, align in (left, str.ljust), (right, str.rjust):
        for name, cells in group.items():
            texts = [name, *cells]
            width = max(map(len, texts))
            columns.append([align(text, width) for text in texts])
    return ["  ".join(row) for row in zip(*columns, strict=True)]


def whole(numbers: Iterable[Any]) -> list[str]:
    return [f"{round(number):,}" for number in numbers]


def label(value: Any, width: int = 40) -> str:
    """A value on one short line, with nothing in it that a terminal would obey."""
    text = "".join(
        char if char.isprintable() else repr(char)[1:-1] for char in str(value)[: width + 1]
    )
    if not text.strip():
        return f'"{text}"'
    return text if len(text) <= width else text[: width - 1] + "…"
