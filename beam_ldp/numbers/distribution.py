"""The distribution of a bounded number: its bins, and the share of the values below each edge."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Floats, Ints, Rows
from ..core.entropy import Entropy
from ..core.errors import InputError, require_between
from ..core.payload import Field
from ..core.spec import BEST, decoding, plain, sizing
from ..counting.estimates import require_confidence
from ..counting.tally import Tally
from ..oracles.forecast import Crowd, Forecast
from ..oracles.oracle import Oracle
from ..sketches.sketch import OracleChoice
from .bounded import MAX_BOUND, BoundedNumber, listed_numbers
from .measures import shared_fields
from .quantiles import Quantiles, SharesBelow
from .views import BRANCHES, VIEW_ORACLES, Tree, View

MAX_BINS, MAX_QUANTILES = 1024, 1000
_BINS = 64
_SCALES_IN_RANGE = 200


@dataclass(frozen=True, kw_only=True)
class Distribution(BoundedNumber):
    """Estimates the quantiles of a number from `low` to `high`, and the share below each edge.

    Guarantee: epsilon-local DP, for any two values, of which "no value" is one.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: the device draws one view of the bins without looking at its value. Given the view,
    any two values become two items of its oracle, whose guarantee covers every pair. The zeros
    that fill the payload depend on the view alone.

    Args:
        bins: how many bins the range is cut into, from 2 to 1,024; 64 by default.
        scale: bins are about equally wide within this distance of zero, and beyond it they widen
            in proportion to the number. By default it is a 200th of the range.
        edges: in place of `bins` and `scale`, the bins' edges, rising from `low` to `high`.
        oracles: each view's oracle, from the finest view up. By default, the most accurate.
        quantiles: those that a result gives. They may be changed after collection.
    """

    name = "distribution"
    title = "a tree of bins"

    bins: int = BEST
    scale: float = sizing(BEST)
    edges: Sequence[float] = BEST
    oracles: Sequence[Mapping[str, Any]] = BEST
    quantiles: Sequence[float] = decoding((0.5, 0.9, 0.99))

    def _settle(self) -> None:
        super()._settle()
        self._settle_edges()
        if self.oracles is BEST:
            self._set("oracles", _best_oracles(self.epsilon, self.bins, self.optional))
        try:
            self._set("oracles", tuple(map(OracleChoice, self.oracles)))
            is_sound = 0 < len(self.oracles) <= _most_views(self.bins) and self.tree
        except (KeyError, TypeError, ValueError):
            is_sound = False
        if not is_sound:
            raise InputError(
                f"oracles must give each view one of {', '.join(VIEW_ORACLES)}, with its "
                "parameters. Leave it out to get the best."
            )
        quantiles = sorted(set(listed_numbers("quantiles", self.quantiles, 0, 1)))
        if not 0 < len(quantiles) <= MAX_QUANTILES or quantiles[0] == 0 or quantiles[-1] == 1:
            raise InputError(
                f"Give 1 to {MAX_QUANTILES:,} quantiles, above 0 and below 1, such as 0.5,0.95."
            )
        self._set("quantiles", tuple(quantiles))

    def _settle_edges(self) -> None:
        self._settle_integer("bins", 2, MAX_BINS, _BINS if self.edges is BEST else BEST)
        given = self._spaced_edges() if self.edges is BEST else self.edges
        edges = listed_numbers("edges", given, -MAX_BOUND, MAX_BOUND)
        bins = len(edges) - 1
        is_sound = 2 <= bins <= MAX_BINS and self.bins in (BEST, bins) and min(np.diff(edges)) > 0
        if not is_sound or (edges[0], edges[-1]) != (self.low, self.high):
            raise InputError(
                f"The edges must rise from low to high, and make 2 to {MAX_BINS:,} bins. Mend "
                "them, or leave them out and give bins and scale that suit the range."
            )
        self._set("bins", bins)
        self._set("edges", tuple(map(plain, edges)))

    def _spaced_edges(self) -> list[float]:
        """The spec stores these, since the last digits of sinh differ between platforms."""
        scale = self.span / _SCALES_IN_RANGE
        if self.scale is not BEST:
            scale = require_between("scale", self.scale, 1e-15, MAX_BOUND)
        ends = np.arcsinh(np.array([self.low, self.high]) / scale)
        edges = scale * np.sinh(np.linspace(ends[0], ends[1], self.bins + 1))
        # Round numbers are easier to read, and a tenth of a bin is precise enough.
        widths = np.diff(edges).clip(1e-300).tolist()
        inner = [
            round(edge, 1 - math.floor(math.log10(width)))
            for edge, width in zip(edges[1:-1].tolist(), widths, strict=False)
        ]
        return [self.low, *inner, self.high]

    @cached_property
    def tree(self) -> Tree:
        return _tree(self.epsilon, self.bins, self.optional, tuple(self.oracles))

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return self.tree.fields

    @property
    def cell_count(self) -> int:
        return self.tree.cell_count

    def to_items(self, values: Iterable[Any]) -> Ints:
        """A number's bin is the count of inner edges at or below it."""
        numbers = self.to_numbers(values)
        bins = np.searchsorted(np.array(self.edges[1:-1], float), numbers, "right")
        return np.where(np.isnan(numbers), self.bins, bins).astype(np.uint16)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self.tree.randomise(items, entropy)

    def malformed(self, rows: Rows) -> Bools:
        return self.tree.malformed(rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self.tree.add(cells, rows)

    def sender_cells(self, cells: Cells) -> list[Cells]:
        return [cells[-len(self.oracles) :]]

    def forecast(self, crowd: Crowd) -> Forecast:
        oracles = [view.oracle for view in self.tree.views]
        sway = len(oracles) * max(map(_most_sway, oracles, self.tree.weights))
        updates = 1 + max(oracle.updates_per_report for oracle in oracles)
        return Forecast(crowd.users * self.tree.even_variance, sway, updates, self.bins**2)

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        confidence = require_confidence(confidence)
        ratios = self.tree.below_edges(tally.checked_cells())
        shared = shared_fields(tally, confidence, ask_again, ratios)
        cdf = SharesBelow.of_figures(self.edges[1:-1], ratios.figures(confidence), **shared)
        return Quantiles.read_from(cdf)


def _most_sway(oracle: Oracle, weights: Floats) -> float:
    """A bound on how far one report can lie from its view's part in any share."""
    supported = {"de": 1, "ss": getattr(oracle, "k", 0)}.get(oracle.name, oracle.item_count)
    heaviest = np.sort(np.abs(weights))[:, -supported:]
    least, most = oracle.contribution_range
    return float(((most - least) * heaviest.sum(axis=1) + heaviest[:, -1]).max())


def _most_views(bins: int) -> int:
    """Views go on for as long as they have more than one run."""
    return next(depth for depth in range(1, MAX_BINS) if BRANCHES**depth >= bins)


# Each window's tally gets a copy of the spec, and all of them can share one solved tree.
@lru_cache(maxsize=16)
def _tree(epsilon: float, bins: int, optional: bool, choices: tuple[Any, ...]) -> Tree:
    views = [View(epsilon, bins, optional, *numbered) for numbered in enumerate(choices)]
    return Tree(views, bins)


def _best_oracles(epsilon: float, bins: int, optional: bool) -> list[dict[str, Any]]:
    """Each further view takes reports from the others, so it stays only if it lowers the error."""
    views = [View(epsilon, bins, optional, depth, None) for depth in range(_most_views(bins))]
    trees = (Tree(views[:count], bins) for count in range(1, len(views) + 1))
    return [
        {"name": view.oracle.name}
        | {key: getattr(view.oracle, key) for key in ("k", "t") if hasattr(view.oracle, key)}
        for view in min(trees, key=lambda tree: tree.even_variance).views
    ]
