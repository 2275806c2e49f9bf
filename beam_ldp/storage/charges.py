"""What both formats of a ledger hold."""

import re
from fractions import Fraction
from typing import NamedTuple

from ..core.central.budget import Loss

MAX_EPSILON = 10**6
DAMAGE_MEND = "Restore it: a new one would forget what was spent."

# Every loss is a float as written, or a multiple of one, so it has fewer decimal places than this.
_PLACES = 400
_FRACTION = re.compile(rf"[0-9]{{1,{_PLACES}}}(/[1-9][0-9]{{0,{_PLACES}}})?")


class Charge(NamedTuple):
    time: str
    purpose: str
    loss: Loss


def total(charges: list[Charge]) -> Loss:
    return Loss(*(sum((it.loss[part] for it in charges), Fraction()) for part in (0, 1)))


def parse_loss(epsilon: str, delta: str) -> Loss:
    return Loss(_fraction(epsilon), _fraction(delta))


def _fraction(text: str) -> Fraction:
    """Only what we write: a negative charge would be a refund, and 1e999999999 would take hours."""
    if not _FRACTION.fullmatch(text):
        raise ValueError
    fraction = Fraction(text)
    if fraction > MAX_EPSILON or 10**_PLACES % fraction.denominator:
        raise ValueError
    return fraction
