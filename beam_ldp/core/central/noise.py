"""Integer noise for central releases. Floating-point noise leaks (Mironov 2012)."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache

import numpy as np

from ..arrays import Cells, Ints, slices
from ..entropy import Entropy
from .budget import Loss
from .calibration import require_agreement, require_calibrated

RENYI_ORDERS = 1 + np.geomspace(1e-2, 1e7, 600)

_DRAWS_AT_ONCE = 2**16  # OpenDP takes and gives Python lists, which are large.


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
            return _from_opendp("laplace", math.nextafter(scale, math.inf), count)
        first, second = self._generator.geometric(-math.expm1(-1 / scale), (2, count))
        return first - second

    def laplace_in_parts(self, scale: Fraction, sizes: Sequence[int]) -> Iterator[Cells]:
        """What `laplace` gives for the sum of the sizes, with one part in memory at a time."""
        if self._generator is None:
            yield from (self.laplace(scale, size) for size in sizes)
            return
        first, second, chance = (
            copy.deepcopy(self._generator),
            self._generator,
            -math.expm1(-1 / scale),
        )
        for size in sizes:  # `laplace` draws all its first terms before any second one.
            second.geometric(chance, size)
        yield from (
            first.geometric(chance, size) - second.geometric(chance, size) for size in sizes
        )

    def gaussian(self, sigma: float, count: int) -> Cells:
        """Integers whose chance is proportional to exp(-z**2 / (2 sigma**2))."""
        if self._generator is None:
            return _from_opendp("gaussian", sigma, count)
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
    """Sigma over the L2 sensitivity, by Renyi accounting, which covers the discrete Gaussian.

    A multiplier m has divergence a / (2 m**2) at order a, and epsilon is at most that plus a
    cost that depends on a and delta alone (Canonne, Kamath and Steinke 2020, Proposition 12).
    So each order gives m in closed form, with no search whose tolerance could matter.
    """
    orders = RENYI_ORDERS
    costs = np.log1p(-1 / orders) - np.log(float(loss.delta) * orders) / (orders - 1)
    largest_divergence_per_order = np.max((float(loss.epsilon) - costs) / orders)
    if largest_divergence_per_order <= 0:
        raise ValueError(f"No Gaussian noise can be calibrated to {loss}. Raise epsilon.")
    multiplier = (1 + 1e-9) / math.sqrt(2 * largest_divergence_per_order)  # Rounded up.
    require_calibrated(
        f"Gaussian noise for {loss}",
        multiplier,
        lambda tried: _accounted_epsilon(tried, loss.delta) <= loss.epsilon,
    )
    return multiplier


def _accounted_epsilon(multiplier: float, delta: Fraction) -> float:
    import dp_accounting

    # Under this relation the accountant takes the sensitivity as given. Callers for whom
    # a neighbour replaces a record have put that into their sensitivity.
    relation = dp_accounting.NeighboringRelation.ADD_OR_REMOVE_ONE
    accountant = dp_accounting.rdp.RdpAccountant(RENYI_ORDERS, neighboring_relation=relation)
    accountant.compose(dp_accounting.GaussianDpEvent(multiplier), count=1)
    return float(accountant.get_epsilon(float(delta)))


def _from_opendp(law: str, scale: float, count: int) -> Cells:
    """Draws only if OpenDP's own account of the loss shows that it reads `scale` as we do."""
    import opendp.prelude as dp

    if not count:
        return np.empty(0, np.int64)
    dp.enable_features("contrib")
    make, metric, measure, loss = {
        "laplace": (dp.m.make_laplace, dp.l1_distance, "MaxDivergence", 1 / scale),
        "gaussian": (
            dp.m.make_gaussian,
            dp.l2_distance,
            "ZeroConcentratedDivergence",
            1 / (2 * scale**2),
        ),
    }[law]
    space = dp.vector_domain(dp.atom_domain(T="i64")), metric(T="i64")
    add_noise = make(*space, scale=scale, MO=measure)
    require_agreement(f"The loss of OpenDP's {law} noise", add_noise.map(1), loss, 1e-9 * loss)
    draws = np.zeros(count, np.int64)
    for some in slices(count, _DRAWS_AT_ONCE):
        draws[some] = add_noise(draws[some])
    return draws
