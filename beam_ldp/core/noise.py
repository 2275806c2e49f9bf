"""Integer noise for central releases. Floating-point noise leaks (Mironov 2012)."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache

import numpy as np

from .arrays import Cells, Ints
from .budget import Loss
from .entropy import Entropy


class Noise:
    """OpenDP's exact samplers or, in a simulation, NumPy's generator under the same laws.

    Like `Entropy`, make one inside the call that needs it.
    """

    def __init__(self, seed: int | None = None, purpose: str = "") -> None:
        self.entropy = Entropy(seed, f"noise {purpose}")
        self._generator = None
        if seed is not None:
            self._generator = np.random.default_rng(self.entropy.uniform("<u4", 8))

    def laplace(self, scale: Fraction, count: int) -> Cells:
        """Integers whose chance is proportional to exp(-|z| / scale)."""
        if self._generator is None:
            return _from_opendp(
                "make_laplace", "l1_distance", math.nextafter(scale, math.inf), count
            )
        first, second = self._generator.geometric(-math.expm1(-1 / scale), (2, count))
        return first - second

    def gaussian(self, sigma: float, count: int) -> Cells:
        """Integers whose chance is proportional to exp(-z**2 / (2 sigma**2))."""
        if self._generator is None:
            return _from_opendp("make_gaussian", "l2_distance", sigma, count)
        # Rejection from the Laplace law (Canonne, Kamath and Steinke 2020).
        scale, kept = math.floor(sigma) + 1, np.empty(0, np.int64)
        while len(kept) < count:
            draws = self.laplace(Fraction(scale), 2 * (count - len(kept)))
            chances = np.exp(-((np.abs(draws) - sigma**2 / scale) ** 2) / (2 * sigma**2))
            kept = np.concatenate([kept, draws[self._generator.random(len(draws)) < chances]])
        return kept[:count]

    def gaussian_table(self, sigma: float, size: int) -> Callable[[Ints], Cells]:
        """Looks up one draw for each of `size` cells. Secure draws are slow, so they are lazy."""
        if self._generator is not None:
            return self.gaussian(sigma, size).take
        draws, drawn = np.zeros(size, np.int64), np.zeros(size, bool)

        def look_up(cells: Ints) -> Cells:
            fresh = np.unique(cells[~drawn[cells]])
            draws[fresh], drawn[fresh] = self.gaussian(sigma, len(fresh)), True
            return draws[cells]

        return look_up


def laplace_deviation(scale: Fraction) -> float:
    return math.sqrt(2 * math.exp(-1 / scale)) / -math.expm1(-1 / scale)


def laplace_reach(scale: Fraction, chance: Fraction | float) -> int:
    """The least t, from 0, with P(Z >= t) at most `chance`."""
    exponent = -math.log(chance * (1 + math.exp(-1 / scale)))
    return max(0, math.ceil(scale * exponent * (1 + 1e-12)))


def laplace_margin(scale: Fraction, miss: float = 0.05) -> int:
    """The least a with P(|Z| > a) at most `miss`."""
    return max(0, laplace_reach(scale, miss / 2) - 1)


@cache
def gaussian_multiplier(loss: Loss) -> float:
    """Sigma over the L2 sensitivity, by Renyi accounting, which covers the discrete Gaussian."""
    import dp_accounting

    orders = 1 + np.geomspace(1e-2, 1e7, 600)
    return dp_accounting.calibrate_dp_mechanism(
        lambda: dp_accounting.rdp.RdpAccountant(orders),
        dp_accounting.GaussianDpEvent,
        float(loss.epsilon) * (1 - 1e-12),
        float(loss.delta),
        dp_accounting.ExplicitBracketInterval(1e-2, 1e7),
    )


def _from_opendp(constructor: str, metric: str, scale: float, count: int) -> Cells:
    import opendp.prelude as dp

    if not count:
        return np.empty(0, np.int64)
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), getattr(dp, metric)(T="i64")
    return np.array(getattr(dp.m, constructor)(*space, scale=scale)([0] * count), np.int64)
