"""A distribution's results: the share of the values below each edge, and quantiles from those."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Cells, Floats, Ints
from ..counting.ratios import Figures, deviations
from ..results.pictures import Bars
from ..results.result import Files, Section
from .measures import Measures
from .mixtures import Mixture

_SHARED_FIELDS = ("tally", "confidence", "ask_again", "share_with_value", "with_value_variance")


@dataclass(frozen=True, eq=False, repr=False)
class SharesBelow(Measures):
    """For each inner edge, the share of the values that lie below it.

    The shares are not adjusted, so by chance they may fall from one edge to the next, or lie
    outside 0 to 1. Clipping does not change them.
    """

    unit = "share of the values"
    row_noun = "edges"
    picture_heading = "The share below each edge"

    @property
    def title(self) -> str:
        return "Cumulative distribution"

    def exact(self, numbers: Floats, holders: Cells) -> Floats:
        below = np.append(0, holders.cumsum())
        return below[numbers.searchsorted(self.value.astype(float))] / below[-1]

    def figures_at(self, edges: Floats) -> Floats:
        """The `figures` at other edges. Between two of its own, a share lies between theirs."""
        own = self.value.astype(float)
        ends = np.array(self.spec.edges, float)
        return np.array(
            [
                np.interp(edges, ends, np.r_[0, self.estimate, 1]),
                np.interp(edges, own, self.std_error),
                np.r_[0, self.low][own.searchsorted(edges, "right")],
                np.r_[self.high, 1][own.searchsorted(edges, "left")],
            ]
        )

    def shown_rows(self, top: int) -> Ints:
        """Evenly spaced edges, which show the whole shape."""
        return np.unique(np.linspace(0, len(self) - 1, min(top, len(self))).round().astype(int))

    def row_label(self, row: int) -> str:
        return f"below {self.value[row]:,}"

    def format_number(self, number: float) -> str:
        return "unknown" if np.isnan(number) else f"{number:.4f}"


@dataclass(frozen=True, eq=False, repr=False)
class Quantiles(Measures):
    """A distribution's `Estimates`, with a row for each quantile, such as `p90`.

    Attributes:
        cdf: `Estimates` of the share of the values below each inner edge.
        out_of_reach: the names of the quantiles that these reports cannot place.
        std_error: what a normal interval of the same width would have.
    """

    cdf: SharesBelow = field(kw_only=True)
    out_of_reach: list[str] = field(kw_only=True)

    picture_heading = "Quantiles"
    printed_rows = 100
    group_facts = (*Measures.group_facts, "out_of_reach")

    @classmethod
    def read_from(cls, cdf: SharesBelow) -> "Quantiles":
        """Each interval closes in from both bounds, past every edge that is surely on that side.

        To miss the true quantile it must pass one of the two edges around it. So only two
        one-sided tests can fail, however many edges there are, and ties do no harm.
        """
        edges, wanted = np.array(cdf.spec.edges, float), np.array(cdf.spec.quantiles)
        names = np.array([f"p{100 * quantile:.12g}" for quantile in wanted], object)
        from_low = np.cumprod(cdf.high < wanted[:, None], axis=1).sum(axis=1)
        from_high = np.cumprod(cdf.low[::-1] >= wanted[:, None], axis=1).sum(axis=1)
        low, high = edges[from_low], edges[-1 - from_high]
        estimate = _interpolated(cdf, edges, wanted).clip(low, high)
        # A tail that is thinner than the shares' intervals may pass for an empty one.
        noise = np.interp(estimate, edges[1:-1], cdf.high - cdf.low)
        is_lost = noise >= np.minimum(wanted, 1 - wanted)
        at_bound = (from_low == 0) | (from_high == 0)
        bias = (
            f"Clipping may bias {', '.join(names[at_bound])}: where an interval ends on a bound, "
            "the true quantile may lie beyond it."
        )
        return cls.of_figures(
            names.tolist(),
            Figures(estimate, (high - low) / (2 * deviations(cdf.confidence)), low, high),
            cdf=cdf,
            out_of_reach=names[is_lost | at_bound].tolist(),
            bias=bias if at_bound.any() else None,
            **{name: getattr(cdf, name) for name in _SHARED_FIELDS},
        )

    @property
    def title(self) -> str:
        return "Distribution"

    def exact(self, numbers: Floats, holders: Cells) -> Floats:
        return numbers[(holders.cumsum() / holders.sum()).searchsorted(self.spec.quantiles)]

    def across(self, versions: Sequence[Any], devices: Sequence[float]) -> Measures:
        mixture, edges = Mixture(versions, devices), self.cdf.value.astype(float)
        figures = mixture.among_present([version.cdf.figures_at(edges) for version in versions])
        cdf = self.cdf.with_figures(figures, share_with_value=mixture.share_with_value)
        return self.read_from(cdf)

    @property
    def caveats(self) -> list[str]:
        lost = (
            f"Out of reach: {', '.join(self.out_of_reach)}. Trust the interval and not the "
            "estimate. More reports, a larger epsilon or other bounds would help."
        )
        return [*([lost] if self.out_of_reach else []), *super().caveats]

    def further_pictures(self) -> dict[str, Bars]:
        return {self.cdf.picture_heading: self.cdf.picture(self.drawn_rows)}

    @classmethod
    def joint_files(cls, sections: Sequence[Section]) -> Files:
        # These need Arrow, which a device that only loads the spec must not import.
        from ..results.folder import tabulate
        from ..results.table_files import write_csv_table

        shares = [Section(it.result.cdf, it.key, it.window) for it in sections]
        table, _ = tabulate(shares, SharesBelow)
        return {**super().joint_files(sections), "cdf.csv": partial(write_csv_table, table=table)}


def _interpolated(cdf: SharesBelow, edges: Floats, wanted: Floats) -> Floats:
    """Where the nearest rising curve to the shares, straight within each bin, meets each level."""
    if np.isnan(cdf.estimate).any():
        return np.full(len(wanted), np.nan)
    rising = _isotonic(cdf.estimate).clip(0, 1)
    return np.interp(wanted, np.r_[0, rising, 1], edges)


def _isotonic(shares: Floats) -> Floats:
    """Isotonic regression by the max-min formula. To import SciPy's takes longer than most runs."""
    totals = np.append(0, shares.cumsum())
    first, last = np.ogrid[: len(shares), : len(shares)]
    means = (totals[last + 1] - totals[first]) / np.maximum(last + 1 - first, 1)
    least_onwards = np.minimum.accumulate(means[:, ::-1], axis=1)[:, ::-1]
    return np.where(first <= last, least_onwards, -np.inf).max(axis=0)
