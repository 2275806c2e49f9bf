"""The prefix extending method."""

import numpy as np

from ..core.arrays import Cells, Ints, Rows
from ..core.entropy import Entropy
from ..oracles.forecast import Crowd, Forecast
from .levels import Tables
from .protocol import Protocol


class PrefixExtending(Protocol):
    """PEM (Wang, Li and Jha 2019): each device spends all of epsilon on one prefix. The best here.

    A short string is reported whole at every deeper level, so those levels can test it.
    `Protocol` describes the parameters.

    Guarantee: epsilon-local DP, for any two strings of any lengths.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: the level is drawn without looking at the string. Given it, the report is one of a
    `Sketch`, whose guarantee covers any two prefixes.
    """

    name = "pem"
    title = "prefix extending"

    def _last_weight(self, geometric: float) -> float:
        """What all longer prefixes would have had, and a share with which to test long strings."""
        return 10 * geometric / self.step + 0.5

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self._report_level(items, entropy)

    def forecast(self, crowd: Crowd) -> Forecast:
        """For listed candidates. Each is counted in the levels that hold it whole, and scaled."""
        weights = np.asarray(self.weights, float)
        shares = weights / weights.sum()
        levels = [self._sketch.forecast(crowd.of(crowd.users * share)) for share in shares]
        firsts = self.stops.searchsorted(np.minimum(list(crowd.lengths), self.max_length) + 1)
        scales = 1 / np.cumsum(shares[::-1])[::-1][firsts]
        pooled = np.cumsum([level.variance for level in levels[::-1]])[::-1][firsts]
        sampling = (scales - 1) * crowd.holders * (1 - crowd.repeats @ crowd.shares**2)
        return Forecast(
            variance=float(np.dot(scales**2 * pooled + sampling, list(crowd.lengths.values()))),
            sway=float(scales.max()) * levels[0].sway,
            updates=levels[0].updates,
            decoding=sum(level.decoding for level in levels),
        )

    def _tables(self, cells: Cells, n: int) -> Tables:
        *prefixes, last = levels = self._stack.decode(cells)
        # No level follows the last, so most of its rows are kept back to test the longest strings.
        seen = len(last.senders) // 3
        guides, unseen = [*prefixes, last.rows(slice(seen))], last.rows(slice(seen, None))
        witnesses = [(table, level) for level, table in enumerate(guides) if level and table.n]
        if unseen.n:
            witnesses.append((unseen, len(levels)))
        wholes = [(table, level + 1) for level, table in enumerate(levels) if table.n]
        return Tables(levels, guides, witnesses, wholes, n)
