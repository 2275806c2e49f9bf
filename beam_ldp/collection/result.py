"""A collection's result: one for each of its metrics."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..counting.estimates import Counts, Debiased, Estimates
from ..counting.tally import Tally
from ..results.result import Section
from .versions import Stratum, combined

if TYPE_CHECKING:
    import pandas as pd

_UNEVEN = (
    "Versions of the collection drew this metric with different chances, or not at all. While "
    "several are in use, the devices of some count for more than those of others."
)


@dataclass(frozen=True, eq=False, repr=False)
class CollectionEstimates(Estimates):
    """What a collection's tally gives. Its own rows only say how many reports each metric had.

    Attributes:
        metrics: each metric's `Estimates` by name, with its versions combined and its counts
            scaled to all devices. To merge or store tallies, use that of the whole collection.
    """

    metrics: dict[str, Any] = field(default_factory=dict)

    unit = "reports"
    row_noun = "metrics"

    @classmethod
    def of_tally(cls, tally: Tally, confidence: float, top: int, ask_again: Any) -> Self:
        spec: Any = tally.spec
        tally.checked_cells()
        tallies = list(map(Tally.from_stored, spec.members, spec.split(tally.to_stored())))
        metrics = {}
        for name, numbers in spec.versions.items():
            chances = spec.chances[:, numbers]
            strata = _strata([tallies[number] for number in numbers], chances, tally.n)
            result = combined(strata, confidence, top, spec.candidates.get(name))
            bias = [result.bias, _UNEVEN if _is_uneven(chances) else None]
            metrics[name] = replace(result, bias=" ".join(filter(None, bias)) or None)
        reports = Debiased(np.array([result.n for result in metrics.values()], float), 0.0, 0.0)
        whole = cls.of(
            tally, Counts(np.array(list(metrics), object), reports), confidence, ask_again
        )
        return replace(whole, metrics=metrics)

    @property
    def title(self) -> str:
        return "A collection's metrics"

    def largest(self, top: int) -> Self:
        return replace(self, metrics={name: it.largest(top) for name, it in self.metrics.items()})

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"metrics": list(self.metrics)}

    def format_table(self, top: int | None = None, **more: Any) -> str:
        tables = [f"{name}\n{result.format_table(top)}" for name, result in self.metrics.items()]
        return "\n\n".join([*tables, f"(In all: {', '.join(filter(None, self.facts()))})"])

    def to_pandas(self) -> "pd.DataFrame":
        """All the metrics' rows in one data frame, with the metric's name as its first column."""
        import pandas as pd

        frames = {name: result.to_pandas() for name, result in self.metrics.items()}
        return pd.concat(frames, names=["metric"]).reset_index(0).reset_index(drop=True)

    @classmethod
    def subfolders(cls, sections: Sequence[Section]) -> dict[str, list[Section]]:
        folders: dict[str, list[Section]] = {}
        for section in sections:
            whole = section.result
            spec, epochs = whole.tally.spec, whole.new_epochs
            stored = [whole.tally.to_stored(None, section.window)] if epochs is None else epochs
            by_member = list(map(spec.split, stored))
            for name, result in whole.metrics.items():
                numbers = spec.versions[name]
                if epochs is not None or len(numbers) > 1:
                    own = [parts[number] for parts in by_member for number in numbers]
                    result = replace(result, new_epochs=[it for it in own if it.counts["accepted"]])
                folders.setdefault(name, []).append(section._replace(result=result))
        return folders


def _strata(tallies: list[Tally], chances: Any, devices: int) -> list[Stratum]:
    """Shares all the devices among a metric's specs, by their reports over their chances."""
    latest = [column[column > 0][-1] if column.any() else 1 for column in chances.T]
    sizes = np.divide([tally.n for tally in tallies], latest)
    sizes *= devices / max(sizes.sum(), 1)
    return list(map(Stratum, tallies, sizes.tolist()))


def _is_uneven(chances: Any) -> bool:
    """A report names its spec but not its collection, so `_strata` cannot allow for this."""
    is_always_drawn = chances.any(axis=1).all()
    return not is_always_drawn or any(len(set(column[column > 0])) > 1 for column in chances.T)
