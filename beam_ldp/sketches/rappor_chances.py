"""RAPPOR's three probabilities, and the two epsilons that they give."""

import math
from fractions import Fraction
from typing import NamedTuple

from ..core.central.calibration import require_calibrated
from ..core.entropy import CERTAIN, exp_lower_bound
from ..core.errors import InputError, require_between

_DIGITS = 10**6


class Chances(NamedTuple):
    """f, p and q as they are really sampled: multiples of 2**-64, with f/2 one too."""

    f: Fraction
    p: Fraction
    q: Fraction

    @classmethod
    def of(cls, f: float, p: float, q: float) -> "Chances":
        f, p, q = (require_between(*named, 0, 1) for named in zip("fpq", (f, p, q), strict=True))
        if f == 1 or p >= q:
            raise InputError("Reports would say nothing. RAPPOR needs f under 1, and p under q.")
        return cls(2 * _sampled(f / 2), _sampled(p), _sampled(q))

    @property
    def overall(self) -> tuple[Fraction, Fraction]:
        """p* and q*: the chances that a clear bit and a set bit are reported as 1."""
        noise = self.f * (self.p + self.q) / 2
        return noise + (1 - self.f) * self.p, noise + (1 - self.f) * self.q

    def spend_at_most(self, epsilon: float, hashes: int) -> bool:
        """Exactly, for one report."""
        p, q = self.overall
        return (q * (1 - p)) ** hashes <= exp_lower_bound(epsilon) * (p * (1 - q)) ** hashes

    def epsilon(self, hashes: int) -> float:
        """Of one report, rounded up."""
        p, q = self.overall
        return _rounded_up(hashes, q * (1 - p), p * (1 - q))

    def lifetime_epsilon(self, hashes: int) -> float:
        """Of any number of reports of one value, rounded up."""
        return _rounded_up(2 * hashes, 1 - self.f / 2, self.f / 2)


def solve(
    epsilon: float, hashes: int, f: float | None, p: float | None, q: float | None
) -> tuple[float, float, float]:
    """Fills in f, or p and q, or all three, so that one report spends just under epsilon."""
    from scipy.optimize import brentq

    if (p is None) != (q is None):
        raise InputError("RAPPOR's p and q go together. Give both, or neither.")
    target = epsilon * (1 - 1e-9)
    if p is not None and q is not None:
        if Chances.of(0, p, q).spend_at_most(epsilon, hashes):
            return 0.0, p, q

        given = p, q

        def excess(f: float) -> float:
            low, high = Chances.of(f, *given).overall
            return hashes * math.log(high * (1 - low) / (low * (1 - high))) - target

        # f goes into the fingerprint, so its last digit must not follow SciPy's defaults.
        f = float(brentq(excess, 1e-15, 1 - 1e-9, xtol=1e-18, rtol=2**-50, maxiter=100))
        found = Chances.of(f, p, q)
        require_calibrated("RAPPOR's epsilon", epsilon, lambda e: found.spend_at_most(e, hashes))
        return f, p, q
    # By default the lifetime epsilon is twice that of one report.
    f = 2 / (1 + math.exp(epsilon / hashes)) if f is None else require_between("f", f, 0, 0.999999)
    overall_p = 1 / (1 + math.exp(target / (2 * hashes)))
    p = max(0.0, (overall_p - f / 2) / (1 - f))
    return f, p, 1 - p


def _sampled(chance: float) -> Fraction:
    return Fraction(math.ceil(Fraction(chance) * CERTAIN), CERTAIN)


def _rounded_up(power: int, numerator: Fraction, denominator: Fraction) -> float:
    if not denominator:
        return math.inf
    return math.ceil(power * math.log(numerator / denominator) * (1 + 1e-13) * _DIGITS) / _DIGITS
