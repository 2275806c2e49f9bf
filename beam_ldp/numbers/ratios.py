"""Averages among the devices that have a value, when even their number is an estimate."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats

# Each variance allows for this many more reports of the most telling kind, as Agresti and Coull
# (1998) do for a share. Otherwise a few reports that happen to agree would look certain.
PHANTOM_REPORTS = 2


class Figures(NamedTuple):
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats

    @classmethod
    def unknown(cls, count: int) -> "Figures":
        """Figures of which it is only known that they lie from 0 to 1."""
        return cls(*np.repeat([[np.nan], [np.nan], [0], [1]], count, axis=1))


class Ratios(NamedTuple):
    """Unbiased averages over all devices, and the share `present` of those that have a value.

    A device without a value adds 0 to each average, and any other adds from 0 to 1.
    """

    averages: Floats
    present: float
    variances: Floats
    covariances: Floats
    present_variance: float

    def figures(self, confidence: float) -> Figures:
        """Each average over `present`, with the interval of Fieller (1954).

        It holds every r for which average - r * present is within z standard errors of zero. If
        every device has a value, `present` is exactly 1 and this is the usual normal interval.
        """
        z_squared = deviations(confidence) ** 2
        square = self.present**2 - z_squared * self.present_variance
        if self.present <= 0 or square <= 0:  # It may be that nobody has a value.
            return Figures.unknown(len(self.averages))
        ratio = self.averages / self.present
        # Measured from the estimate, the ends of the interval are the roots of a quadratic.
        lean = ratio * self.present_variance - self.covariances
        variance = np.maximum(self.variances + ratio * (lean - self.covariances), 0)
        shift = z_squared * lean / square
        margin = np.sqrt(shift**2 + z_squared * variance / square)
        std_error = np.sqrt(variance) / self.present
        return Figures(ratio, std_error, ratio + shift - margin, ratio + shift + margin)


def deviations(confidence: float) -> float:
    """The standard errors on each side of a normal interval."""
    return NormalDist().inv_cdf((1 + confidence) / 2)
