"""The shares of an evolving collection over time, as one table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.errors import counted
from ..core.times import iso
from ..counting.windows import bounds
from ..results.result import INTERVAL_COLUMNS, Columns, Result, marked
from .bulletin import Bulletin, Reading
from .spec import EvolvingSpec

_LATER_COLUMNS = ("status", "window_start", "window_end", "since", "drift")


@dataclass(frozen=True, eq=False, repr=False)
class Shares(Result):
    """Each epoch's latest reading: in order of time, and within an epoch largest first.

    The columns are those of a `Reading`, with times for epochs. Of 0 and 1, only 1 has a row.

    Attributes:
        epoch, item: each row's epoch, from 1, and its position among the spec's values.
        counts: the messages of all the rounds: accepted, rejected, late and duplicate.
    """

    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    status: NDArray[Any]
    window_start: NDArray[Any]
    window_end: NDArray[Any]
    since: NDArray[Any]
    drift: Floats
    epoch: Ints
    item: Ints
    spec: EvolvingSpec
    statuses: Counter[str]
    counts: Counter[str]
    simulated: bool

    title = "A share over time"
    unit = "share"
    caveats = ()
    column_names = (*INTERVAL_COLUMNS, *_LATER_COLUMNS)
    leading_columns = (*INTERVAL_COLUMNS, "truth", *_LATER_COLUMNS)
    record_name = "beam_ldp.v1.Share"
    row_noun = "rows"
    nothing_found = "No epoch has a reading yet."

    @classmethod
    def of(
        cls, spec: EvolvingSpec, bulletins: Iterable[Bulletin], simulated: bool = False
    ) -> "Shares":
        """Takes bulletins in order. Pass `simulated` if the truth will be shown beside them."""
        latest: dict[int, Reading] = {}
        counts = Counter[str]()
        for bulletin in bulletins:
            latest |= {reading.epoch: reading for reading in bulletin.readings}
            counts.update(bulletin.counts)
            simulated |= bulletin.simulated
        readings = [latest[epoch] for epoch in sorted(latest)]

        def stacked(name: str, kind: type) -> NDArray[Any]:
            return np.array([getattr(reading, name) for reading in readings], kind)

        def start_of(epochs: Ints) -> NDArray[Any]:
            seconds = spec.start + (epochs - 1) * spec.epoch_seconds
            return np.array([iso(bounds(second, 0)[0]) for second in seconds.tolist()], object)

        shape = len(readings), len(spec.values)
        grids = {name: stacked(name, float).reshape(shape) for name in INTERVAL_COLUMNS[1:]}
        items = np.argsort(-grids["estimate"], axis=1, kind="stable")
        rows, places = np.nonzero((items == 1) | (spec.domain is not None))
        item, epochs = items[rows, places], stacked("epoch", int)
        return cls(
            value=np.array(list(map(str, spec.values)), object)[item],
            **{name: grid[rows, item] for name, grid in grids.items()},
            status=stacked("status", object)[rows],
            window_start=start_of(epochs)[rows],
            window_end=start_of(epochs + 1)[rows],
            since=start_of(stacked("since", int))[rows],
            drift=stacked("drift", float)[rows],
            epoch=epochs[rows],
            item=item,
            spec=spec,
            statuses=Counter(reading.status for reading in readings),
            counts=counts,
            simulated=simulated,
        )

    @property
    def privacy_statement(self) -> str:
        return marked(self.spec.privacy_statement, self.simulated)

    def row_order(self) -> Ints:
        return np.arange(len(self))

    def shown_columns(self) -> Columns:
        return {name: getattr(self, name) for name in ("window_start", "status", *INTERVAL_COLUMNS)}

    def format_number(self, number: float) -> str:
        return f"{number:.3f}"

    def facts(self) -> list[str | None]:
        reports = counted(self.counts["accepted"], "report")
        return [reports, self.spec.method, f"epsilon {self.spec.epsilon:g}, 95% intervals"]

    def summary(self) -> dict[str, Any]:
        return {
            "reports": self.counts["accepted"],
            "rejected": self.counts["rejected"],
            **{name: self.counts[name] for name in ("late", "duplicate") if self.counts[name]},
            "epsilon": self.spec.epsilon,
            "delta": 0,
            "simulated": self.simulated,
            "method": self.spec.method,
            "reason": self.spec.reason or None,
            "users": self.spec.users,
            "epochs": self.spec.epochs,
            "statuses": self.statuses,
            "privacy": self.privacy_statement,
        }
