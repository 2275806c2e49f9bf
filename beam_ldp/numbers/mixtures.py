"""One figure for all devices, from those of a metric's versions, whose bounds may differ."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats
from ..counting.ratios import Figures, deviations
from .measures import Measures


class Mixture:
    """A metric's versions, and how many devices each one stands for."""

    def __init__(self, versions: Sequence[Measures], devices: Sequence[float]) -> None:
        self._devices, self._confidence = np.array(devices, float), versions[-1].confidence
        self._reports = np.array([max(version.n, 1) for version in versions])
        self._present = np.array([version.share_with_value for version in versions])
        self._present_variances = np.array([version.with_value_variance for version in versions])

    @property
    def share_with_value(self) -> float:
        return float(self._devices @ self._present / max(self._devices.sum(), 1))

    def total(self, sums: Sequence[Floats]) -> Figures:
        """Scales each version's figures, which are sums over its reports, and adds them."""
        averages = np.array(sums) / self._reports[:, None, None]
        mixed = self._mixed(averages, self._devices, self._devices**2 / self._reports)
        return Figures(*np.array(mixed) * self._devices.sum())

    def among_present(self, figures: Sequence[Floats]) -> Figures:
        """Weighs each version's figures by its devices that have a value."""
        relative = self._present**2 / self._reports + self._present_variances
        weights = self._devices * self._present
        return self._mixed(np.array(figures), weights, self._devices**2 * relative)

    def _mixed(self, figures: Floats, weights: Floats, weight_variances: Floats) -> Figures:
        """A weighted mean, without any version in which nobody is known to have a value.

        To average the intervals' ends errs wide. The weights are estimates too, which widens the
        interval as far as the versions differ.
        """
        known = ~np.isnan(figures[:, 0]).any(axis=1) & (weights > 0)
        if not known.any():
            return Figures(*figures[-1])
        estimates, errors, lows, highs = figures[known].swapaxes(0, 1)
        total = weights[known].sum()
        shares = weights[known] / total
        estimate = shares @ estimates
        between = weight_variances[known] @ (estimates - estimate) ** 2 / total**2
        margin = deviations(self._confidence) * np.sqrt(between)
        std_error = np.sqrt(shares**2 @ errors**2 + between)
        return Figures(estimate, std_error, shares @ lows - margin, shares @ highs + margin)
