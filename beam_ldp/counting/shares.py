"""Counts as shares of the users who have a value."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from .ratios import Ratios


class Crowd(NamedTuple):
    """Unbiased counts among some users, of whom all or a random few sent the reports.

    If users `may_lack` a value, the last count is of those who do, and it has no share.
    """

    users: int
    reports: int
    counts: Floats
    variances: Floats
    may_lack: bool

    def shares(self, shown: Floats, confidence: float, rows: slice | Ints = slice(None)) -> Floats:
        """For some rows, the `shown` counts as shares, and the ends of the unbiased intervals."""
        shown, present, present_variance = shown[rows], float(self.users), 0.0
        covariances: Floats = np.zeros(len(shown))
        if self.may_lack and self.reports:
            present, present_variance = self.users - self.counts[-1], self.variances[-1]
            covariances = -self._covariances_with_last()[rows]
        if present <= 0 or not self.reports:
            return np.full((3, len(shown)), np.nan)
        counts, variances = self.counts[rows], self.variances[rows]
        ratios = Ratios(counts, present, variances, covariances, present_variance)
        estimate, _, low, high = ratios.figures(confidence)
        shares = np.array([np.where(np.isnan(estimate), np.nan, shown / present), low, high])
        if self.may_lack:
            shares[:, np.arange(len(self.counts))[rows] == len(self.counts) - 1] = np.nan
        return shares

    def _covariances_with_last(self) -> Floats:
        """The part from who was drawn is multinomial.

        With it, a share s among m reports that have a value gains the variance
        (1 - w) s (1 - s) / m, for the drawing chance w.
        """
        size, held = len(self.counts), (self.counts / self.users).clip(0, 1)
        drawing = self.users * max(self.users / self.reports - 1, 0)
        covariances = -drawing * held * held[-1]
        # Counts that always add up to the users share their noise evenly, as each one's
        # covariances cancel its variance. To take other counts as independent errs wide.
        if size > 2 and np.isclose(self.counts.sum(), self.users, rtol=1e-9):
            noise = np.maximum(self.variances - drawing * held * (1 - held), 0)
            covariances += (noise.sum() / (size - 1) - noise - noise[-1]) / (size - 2)
        return covariances
