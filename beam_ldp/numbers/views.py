"""Views of a row of bins, from single bins to long runs of them, and their joint estimate.

This is the tree of Cormode, Kulkarni and Srivastava (2019). A share below an edge is a sum of a
few long runs, so it has far less noise than the sum of all the bins under that edge.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Floats, Ints, Rows, unsigned_for
from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.payload import Field, opaque, payload_dtype
from ..counting.ratios import PHANTOM_REPORTS, Ratios
from ..oracles.direct import DirectEncoding
from ..oracles.oracle import Oracle
from ..oracles.subset_selection import SubsetSelection
from ..oracles.walsh import WalshLocalHashing

BRANCHES = 4
# The oracles whose covariances `View.noise` knows.
VIEW_ORACLES = {kind.name: kind for kind in (DirectEncoding, SubsetSelection, WalshLocalHashing)}

# A subset that is longer than this costs bytes and time, and hashing is then nearly as accurate.
_LONGEST_SUBSET = 8
_MOST_HASH_BITS = 7


class View:
    """The bins in runs of 4**depth. Each run is an item, and "no value" is one more.

    `choice` names the oracle and its own parameters. By default it is the most accurate.
    """

    def __init__(self, epsilon: float, bins: int, optional: bool, depth: int, choice: Any) -> None:
        runs = np.arange(bins) // BRANCHES**depth
        items = np.append(runs, runs[-1] + 1) if optional else runs
        size = int(items[-1]) + 1
        self.item_of = items.astype(unsigned_for(size))
        if choice is None:
            self.oracle = min(_oracles(epsilon, size), key=lambda oracle: oracle.mean_variance)
        else:
            own = {key: value for key, value in choice.items() if key != "name"}
            self.oracle = VIEW_ORACLES[choice["name"]](epsilon=epsilon, domain=size, **own)

    @cached_property
    def members(self) -> Floats:
        """For each item, 1 for the bins that it holds."""
        return np.eye(self.oracle.item_count)[:, self.item_of]

    @cached_property
    def noise(self) -> tuple[float, float]:
        """A and B, for weights c on the items that sum to 0.

        The weighted sum of one report's estimates has the variance A * sum(c**2) + B * c[x]**2,
        where x is the sender's item. Under hashing, the estimates are uncorrelated. Otherwise they
        sum to 1, which fixes x's covariance with another item, and that between two others.
        """
        base, slope = self.oracle.support.noise, self.oracle.support.slope
        if isinstance(self.oracle, WalshLocalHashing):
            return base, slope
        size = self.oracle.item_count
        with_own = -(base + slope) / (size - 1)
        between = -(base + with_own) / (size - 2) if size > 2 else with_own
        return base - between, slope - 2 * (with_own - between)


def _oracles(epsilon: float, size: int) -> Iterator[Oracle]:
    yield DirectEncoding(epsilon=epsilon, domain=size)
    for t in range(1, _MOST_HASH_BITS + 1):
        with suppress(InputError):
            yield WalshLocalHashing(epsilon=epsilon, domain=size, t=t)
    for k in range(2, min(_LONGEST_SUBSET, size // 2) + 1):
        yield SubsetSelection(epsilon=epsilon, domain=size, k=k)


class Tree:
    """Views from the finest up, of which each report uses one.

    A payload is the view's slot, and then its oracle's payload, filled with zeros to the longest.
    The cells are those of each view's oracle, and then the number of reports in each view.
    """

    def __init__(self, views: Sequence[View], bins: int) -> None:
        self.views, self._bins = views, bins
        self._oracles = [view.oracle for view in views]
        self._longest = max(oracle.payload_dtype.itemsize for oracle in self._oracles)
        self.fields = Field("slot", len(views)), Field("report", 256, self._longest)
        self._ends = np.cumsum([oracle.cell_count for oracle in self._oracles])
        self.cell_count = int(self._ends[-1]) + len(views)

    def randomise(self, bins: Ints, entropy: Entropy) -> Rows:
        rows = np.zeros(len(bins), payload_dtype(self.fields))
        rows["slot"] = entropy.below(len(self.views), len(bins))
        for view, (own, sent, _) in zip(self.views, self._by_view(rows), strict=True):
            sent[own] = opaque(view.oracle.draw_payloads(view.item_of[bins[own]], entropy))
        return rows

    def malformed(self, rows: Rows) -> Bools:
        bad = rows["slot"] >= len(self.views)
        for oracle, (own, sent, filling) in zip(self._oracles, self._by_view(rows), strict=True):
            faults = oracle.malformed(sent[own].view(oracle.payload_dtype))
            for byte in filling:
                faults |= byte[own] != 0
            if faults.any():
                bad[own[faults]] = True
        return bad

    def add(self, cells: Cells, rows: Rows) -> None:
        *parts, senders = np.split(cells, self._ends)
        for slot, (own, sent, _) in enumerate(self._by_view(rows)):
            if len(own):
                oracle = self._oracles[slot]
                oracle.add_payloads(parts[slot], sent[own].view(oracle.payload_dtype))
                senders[slot] += len(own)

    def _by_view(self, rows: Rows) -> Iterator[tuple[Ints, Rows, Ints]]:
        """For each view: its rows' positions, and where all rows have its payload and its zeros."""
        slots, reports = rows["slot"].copy(), rows["report"]
        for slot, oracle in enumerate(self._oracles):
            size = oracle.payload_dtype.itemsize
            sent = reports[:, :size].view(f"V{size}")[:, 0]
            yield np.flatnonzero(slots == slot), sent, reports[:, size:].T

    @cached_property
    def _least_squares(self) -> tuple[Floats, list[Floats]]:
        """The bins' shares as a constant, plus a matrix for each view times its items' shares.

        They are the shares that sum to 1 and best fit all the views, each weighed by its
        precision. No weight depends on the reports, so the shares are unbiased.
        """
        pulls = []
        for view in self.views:
            flat, own = view.noise
            centred = view.members - view.members.mean(axis=0)
            pulls.append(centred.T / (flat + (own + 1) / len(centred)))
        normal = sum(pull @ view.members for pull, view in zip(pulls, self.views, strict=True))
        constrained = np.pad(normal, (0, 1), constant_values=1)
        constrained[-1, -1] = 0
        inverse = np.linalg.inv(constrained)[:-1]
        return inverse[:, -1], [inverse[:, :-1] @ pull for pull in pulls]

    @cached_property
    def weights(self) -> list[Floats]:
        """For each view, its items' weights in the share of devices up to the end of each bin."""
        return [gain[: self._bins].cumsum(axis=0) for gain in self._least_squares[1]]

    def below_edges(self, cells: Cells) -> Ratios:
        """The shares below each inner edge, from the cells of a tally."""
        *parts, senders = np.split(cells, self._ends)
        if not senders.all():
            nothing = np.zeros(self._bins - 1)
            return Ratios(nothing, 0, nothing, nothing, 0)
        shares, gains = self._least_squares
        for oracle, gain, part, n in zip(
            self._oracles, gains, parts, senders.tolist(), strict=True
        ):
            shares = shares + gain @ oracle.debias(part, n).estimate / n
        return self._with_variances(shares, senders.astype(float))

    @cached_property
    def even_variance(self) -> float:
        """The variance that one report gives an edge's share, on average, if all bins are alike."""
        shares = np.zeros(len(self.views[0].item_of))
        shares[: self._bins] = 1 / self._bins
        many = 1e12  # Among so many reports, the phantom ones count for nothing.
        ratios = self._with_variances(shares, np.full(len(self.views), many / len(self.views)))
        below = ratios.averages
        among_present = below * (below * ratios.present_variance - 2 * ratios.covariances)
        return many * float(np.mean(ratios.variances + among_present))

    def _with_variances(self, shares: Floats, senders: Floats) -> Ratios:
        """The variances count the noise, and which devices drew each view."""
        likely = shares.clip(0) / shares.clip(0).sum()
        variances, covariances = np.zeros((2, self._bins))
        for view, weights, n in zip(self.views, self.weights, senders, strict=True):
            (flat, own), held = view.noise, view.members @ likely
            scaled = weights * (flat + (own + 1) * held)
            means = weights @ held
            variances += ((scaled * weights).sum(axis=1) - means**2) / n
            variances += PHANTOM_REPORTS * (np.ptp(weights, axis=1) / n) ** 2
            covariances += (scaled @ weights[-1] - means * means[-1]) / n
        below = shares[: self._bins].cumsum()
        return Ratios(below[:-1], below[-1], variances[:-1], covariances[:-1], variances[-1])
