"""Privacy losses as exact fractions, so that ten times 0.1 is 1."""

import decimal
from fractions import Fraction
from typing import NamedTuple

from ..errors import require_between
from ..limits import MAX_DELTA, MAX_EPSILON, MIN_DELTA, MIN_EPSILON

PRECISE = decimal.Context(prec=60)


class Loss(NamedTuple):
    epsilon: Fraction
    delta: Fraction

    @classmethod
    def checked(cls, epsilon: float, delta: float) -> "Loss":
        """Of one release."""
        return cls(
            as_written(require_between("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)),
            as_written(require_between("delta", delta, MIN_DELTA, MAX_DELTA)),
        )

    def times(self, count: int) -> "Loss":
        return Loss(count * self.epsilon, count * self.delta)

    def for_each_of(self, records: int) -> "Loss":
        """What one record may lose if a group of them is to lose no more than this.

        By group privacy, m records at (e, d) lose (m e, d (exp(m e) - 1) / (exp(e) - 1)).
        """
        if records == 1:
            return self
        each = self.epsilon / records
        share = Fraction(exp(each) - 1) / Fraction(exp(self.epsilon) - 1)
        return Loss(each, self.delta * share * (1 - Fraction(1, 10**20)))

    def __str__(self) -> str:
        return f"epsilon {float(self.epsilon):.12g} and delta {float(self.delta):.12g}"


def as_written(number: float) -> Fraction:
    """0.1 is a tenth, not the float nearest to it."""
    return Fraction(repr(float(number)))


def as_decimal(number: Fraction) -> decimal.Decimal:
    return PRECISE.divide(number.numerator, number.denominator)


def exp(number: Fraction) -> decimal.Decimal:
    return PRECISE.exp(as_decimal(number))
