"""The published head list, which is also the spec that clients report against."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..counting.tally import Tally
from .parameters import HeadListParameters

if TYPE_CHECKING:
    from .result import Blended


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HeadList(HeadListParameters):
    """Frequent queries and their frequent items, which `HeadListQuery` finds. It may be published.

    A device's value is a (query, item) pair. An unlisted item is reported as its query's
    wildcard. An unlisted query, a pair with a part missing or empty, and None share one cell.

    Guarantee: epsilon-local DP, for any two records.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else, not even whoever made the list.

    Argument: a record becomes one cell, and any two cells are covered by the oracle's guarantee,
    or under the paper's method by that of `TwoStage`.

    Attributes:
        queries, items: the listed queries, and for each its listed items.
        method: improved or paper.
        oracle: under improved, the clients' oracle; by default the one that `choose` picks.
        query_share: under paper, the share of epsilon that hides the query.
        release: the opt-in users' noisy counts. Devices do not need it.
    """

    def blend(self, tally: Tally, confidence: float = 0.95) -> "Blended":
        """Joins the opt-in users' counts with a tally of clients' reports. Spends no privacy."""
        from .result import Blended  # It needs SciPy, which a device does not.

        return Blended.of(self, tally, confidence)
