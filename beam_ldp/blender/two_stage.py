"""The paper's randomiser for clients: randomised response on the query, and then on its item."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ..core.arrays import Bools, Cells, Floats, Ints, Rows, group_positions
from ..core.entropy import CERTAIN, Entropy, exp_lower_bound
from ..core.payload import Field, out_of_range, pack, payload_dtype
from ..counting.estimates import Debiased
from .listing import Listing


class Shares(NamedTuple):
    """Estimated shares of a population, whose variances include the sampling of its users."""

    value: Floats
    variance: Floats


class TwoStage:
    """Reports one cell. It has as much of an oracle's interface as a head list uses.

    The query is kept with chance t, and is otherwise a uniform other one, with a uniform item. A
    kept query's item is kept with chance t_q, and is otherwise a uniform other one.

    Argument: each stage is direct encoding, whose chances differ by at most E_Q and E_U, rationals
    whose product is under e**epsilon. Two records of one query differ only in the second stage.
    Under two queries, a cell's chances differ by at most E_Q in the first stage; in the second,
    a uniform item's 1/k_q lies between the least and the greatest chance, so within E_U of both.
    Thresholds are rounded down, which only adds privacy. The paper's delta terms are left at 0.
    """

    def __init__(self, listing: Listing, epsilon: float, query_share: float) -> None:
        self.listing = listing
        self.payload_fields = (Field("cell", max(2, len(listing))),)
        self.cell_count = len(listing)
        for_queries = exp_lower_bound(epsilon * query_share)
        for_items = exp_lower_bound(epsilon) / for_queries
        self._query_threshold = _threshold(for_queries, len(listing.sizes))
        self._item_thresholds = {
            size: _threshold(for_items, size) for size in set(listing.sizes.tolist())
        }

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        listing, count = self.listing, len(items)
        own = listing.owners[items]
        kept = entropy.coins(self._query_threshold, count)
        queries = np.where(kept, own, entropy.below(len(listing.sizes), count))
        cells, truthful = listing.starts[queries], queries == own
        for size, positions in group_positions(listing.sizes[queries]):
            cells[positions] += entropy.below(size, len(positions))
            truthful[positions] &= entropy.coins(self._item_thresholds[size], len(positions))
        return pack(payload_dtype(self.payload_fields), cell=np.where(truthful, items, cells))

    def malformed(self, rows: Rows) -> Bools:
        return out_of_range([Field("cell", self.cell_count)], rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        np.add.at(cells, rows["cell"], 1)

    def debias(self, cells: Cells, n: int) -> Debiased:
        share, variance = self.denoise(cells, n)[0]
        held = share.clip(0, 1)
        return Debiased(n * share, np.maximum(n * n * variance - n * held * (1 - held), 0), 0.0)

    def denoise(self, cells: Cells, n: int) -> tuple[Shares, Shares]:
        """Unbiased shares of the cells and of the queries, from n reports."""
        listing, owners = self.listing, self.listing.owners
        first = self._query_threshold / CERTAIN
        stray = (1 - first) / len(listing.sizes)
        kept, sizes = first + stray, listing.sizes[owners]
        second = np.array([self._item_thresholds[size] / CERTAIN for size in sizes.tolist()])
        seen, freedom = cells / max(n, 1), max(n - 1, 1)
        seen_queries = listing.by_query(seen)
        queries = Shares(
            (seen_queries - stray) / first, seen_queries * (1 - seen_queries) / freedom / first**2
        )
        # A cell's mean is kept * second * its share + spill * its query's share + stray / k_q.
        spill = (kept * (1 - second) - stray) / sizes
        value = (seen - spill * queries.value[owners] - stray / sizes) / (kept * second)
        slope, around = spill / first, seen_queries[owners]
        spread = seen * (1 - seen) + (slope**2 * around - 2 * slope * seen) * (1 - around)
        return Shares(value, np.maximum(spread, 0) / freedom / (kept * second) ** 2), queries


def _threshold(odds: Fraction, size: int) -> int:
    """How often the truth is sent in place of a uniform one of `size` things."""
    return math.floor(CERTAIN * (odds - 1) / (odds - 1 + size))
