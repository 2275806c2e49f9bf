"""Unary encodings: one noisy bit for each item."""

import math
from fractions import Fraction
from functools import cached_property

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows
from ..core.entropy import CERTAIN, Entropy, exp_lower_bound
from ..core.payload import Field, pack
from .oracle import Oracle, Support


class UnaryEncoding(Oracle):
    """Sends d independent bits: the item's own is 1 with chance p, and each other with chance q.

    Argument: changing the item changes the law of two bits, one from p to q and one from q to p,
    so no output's chance moves by more than the factor p(1 - q) / (q(1 - p)). That grows with p
    and shrinks with q, so rounding p down and q up only adds privacy.
    """

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return (Field("bits", 256, self._bytes),)

    @property
    def _bytes(self) -> int:
        return -(-self.item_count // 8)

    @property
    def _last_byte_mask(self) -> int:
        return 0xFF >> (-self.item_count % 8)

    @property
    def updates_per_report(self) -> int:
        return self.item_count

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        p, q = (int(chance * CERTAIN) for chance in self.support)
        size = len(items) * self._bytes
        bits = entropy.biased_bits(q, -(-size // 8)).view(np.uint8)[:size]
        # The own bit replaces the background bit. Setting it on top would raise p.
        places = np.arange(0, size, self._bytes) + (items >> 3)
        own = (1 << (items & 7)).astype(np.uint8)
        bits[places] = (bits[places] & ~own) | (own * entropy.coins(p, len(items)))
        table = bits.reshape(len(items), self._bytes)
        table[:, -1] &= self._last_byte_mask
        return pack(self.payload_dtype, bits=table)

    def malformed(self, rows: Rows) -> Bools:
        return rows["bits"][:, -1] > self._last_byte_mask

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        from .kernels import add_bit_columns

        add_bit_columns(cells, rows["bits"])


class SymmetricUnaryEncoding(UnaryEncoding):
    """Flips every bit of the item's one-hot vector with the same chance (basic RAPPOR).

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `UnaryEncoding`. With q = 1/(s + 1) and p = 1 - q the factor is s**2, and s
    is under e**(epsilon/2).
    """

    name = "sue"
    title = "symmetric unary encoding"

    @cached_property
    def support(self) -> Support:
        q = _rounded_up(1 / (exp_lower_bound(self.epsilon / 2) + 1))
        return Support(p=1 - q, q=q)


class OptimisedUnaryEncoding(UnaryEncoding):
    """The unary encoding of least variance (Wang, Blocki, Li and Jha 2017).

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `UnaryEncoding`. With p = 1/2 and q = 1/(E + 1) the factor is E, and E is
    under e**epsilon.
    """

    name = "oue"
    title = "optimised unary encoding"

    @cached_property
    def support(self) -> Support:
        return Support(p=Fraction(1, 2), q=_rounded_up(1 / (exp_lower_bound(self.epsilon) + 1)))


def _rounded_up(chance: Fraction) -> Fraction:
    return Fraction(math.ceil(chance * CERTAIN), CERTAIN)
