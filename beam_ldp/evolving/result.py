"""The shares of an evolving collection over time, as one table."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.errors import counted
from ..core.times import iso
from ..counting.windows import bounds
from ..results.pictures import Line, Lines
from ..results.result import INTERVAL_COLUMNS, Columns, Result, marked
from ..results.text import label
from .bulletin import Bulletin, Reading
from .spec import EvolvingSpec

_LATER_COLUMNS = ("status", "window_start", "window_end", "since", "drift")
_STATUSES = {
    "current": "measured in this epoch",
    "pooled": "the mean since the last change that showed; the band also covers this epoch alone",
    "updated": "measured afresh, after a vote or an audit",
    "steady": "no change was noticed; the band allows for one too small to notice",
    "pending": "a change was noticed; only this epoch's few audit reports are shown",
    "exhausted": "there were more changes than planned; only the few audit reports are left",
    "unknown": "too few messages came to notice a change; the band says how little is known",
}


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
    times = (*Result.times, "since")
    record_name = "beam_ldp.v1.Share"
    row_noun = "rows"
    nothing_found = "No epoch has a reading yet."
    drawn_rows = 6
    picture_heading = "The share in each epoch"
    highlights: ClassVar = {"users": "Users", "epochs": "Epochs", "rejected": "Left out"}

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

    def listed_rows(self, top: int) -> tuple[Ints, None]:
        return self.row_order()[-top:], None

    def shown_columns(self) -> Columns:
        return {name: getattr(self, name) for name in ("window_start", "status", *INTERVAL_COLUMNS)}

    def format_number(self, number: float) -> str:
        return f"{number:.3f}"

    @property
    def byline(self) -> str:
        return f"By the method {self.spec.method}. {self.spec.reason}"

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Lines:
        """A line for each of the `top` values with the largest shares."""
        totals = np.bincount(self.item, self.estimate)
        items = sorted(set(self.item.tolist()), key=lambda item: -totals[item])[:top]
        edges = self.spec.start + self.spec.epoch_seconds * np.arange(self.epoch.max(initial=0) + 1)
        return Lines(edges=edges, lines=[self._line(item, truth) for item in items])

    def _line(self, item: int, truth: NDArray[Any] | None) -> Line:
        rows = self.item == item

        def by_epoch(column: NDArray[Any]) -> Floats:
            figures = np.full(self.epoch.max(), np.nan)
            figures[self.epoch[rows] - 1] = column[rows]
            return figures

        what = "that are true" if self.spec.domain is None else f"with {label(self.value[rows][0])}"
        return Line(
            title=f"Share of observations {what}",
            estimate=by_epoch(self.estimate),
            band=(by_epoch(self.low), by_epoch(self.high)),
            truth=None if truth is None else by_epoch(truth),
            updated=by_epoch(self.status == "updated") == 1,
            flagged=by_epoch(np.isin(self.status, ("pending", "exhausted", "unknown"))) == 1,
        )

    def explanation(self) -> list[str]:
        return [
            "This is each user's own share of their observations, averaged over all users. A user "
            "with no observations in an epoch counts as 0, or as (other).",
            *(
                f"The status is {status} in {counted(count, 'epoch')}: {_STATUSES[status]}."
                for status, count in self.statuses.items()
            ),
        ]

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
