"""The Hadamard mechanism with t coefficients."""

import math

from ..core.arrays import Bools, Ints, Rows
from .walsh import MAX_BITS, ParityHashing


class HadamardMechanism(ParityHashing):
    """Sends t Hadamard coefficients of the item, randomised together (Cormode et al. 2021).

    The device is that of `WalshLocalHashing`. The server adds t terms in place of 2**t - 1, which
    is quicker and, for t over 1, less accurate.

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `LocalHashing`, with g = 2**t.

    Args:
        t: the number of coefficients. By default, that of least variance.
    """

    name = "hm"
    title = "Hadamard mechanism"
    is_signed = True

    def _settle(self) -> None:
        gain = math.expm1(self.epsilon)
        best = min(range(1, MAX_BITS + 1), key=lambda t: (gain + 2**t) ** 2 / t)
        self._settle_integer("t", 1, MAX_BITS, best)

    @property
    def _report_variance(self) -> float:
        return float(1 / (self.t * self._truthfulness**2))

    @property
    def holder_variance(self) -> float:
        return float((self.t - 1) / (self.t * self._truthfulness) - 1)

    @property
    def contribution_range(self) -> tuple[float, float]:
        return float(-1 / self._truthfulness), float(1 / self._truthfulness)

    @property
    def updates_per_report(self) -> int:
        return self.t

    def negate(self, rows: Rows, negative: Bools) -> None:
        """Flips every coefficient. Given the masks, a negated item still owns one bucket of g."""
        rows["bucket"][negative] ^= self.g - 1

    def terms(self, signed: Ints) -> Ints:
        return signed
