"""The default method: bottom-up selection on exact counts."""

import decimal
import math
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from ...core.arrays import Bools, Cells
from ...core.central.budget import PRECISE, Loss, as_decimal, exp
from ...core.central.noise import Noise
from ...core.entropy import CERTAIN
from ...core.errors import InputError
from ..findings import Findings, from_residuals
from ..lattice import Lattice
from .method import ExactMethod

_SELECTION_SHARE = Fraction(3, 4)
_SPLITS = 20


class Offline(ExactMethod):
    """Selects a node of residual r with chance p[r - t0], and releases r with Laplace noise.

    Comparing r plus noise with the threshold would not be private: every near miss on a record's
    path would leak. The table p spends e1 on a whole path, and the counts spend e2 = epsilon - e1.

    Argument: let X' be X with one more record x. Given the same earlier decisions, residuals differ
    only at the at most h nodes that hold x, up to the first selected one, and there by 1.
    - No rejection is likelier under X'. The one acceptance has p[i+1] <= exp(e1) p[i] + delta/h,
      at one of h places. So P'(O) <= exp(e1) P(O) + delta.
    - No acceptance is likelier under X. With H = -ln(1 - p), a rejection loses H[i+1] - H[i] <=
      g H[i] + u. Under X, the chance that x's nodes are all rejected until their H sum to
      A = ln(1/delta) is at most delta, which covers the last step to p = 1. Otherwise the loss is
      at most g A + h u = e1. So P(O) <= exp(e1) P'(O) + delta.
    - Given the selection, x is in at most one released residual, which loses e2.
    An empty node has p = 0, so the domain need not be known. Nothing here needs a tree: it holds
    for pairs of nodes too, since a selected pair claims its records.
    """

    name = "offline"
    takes_two_dimensions = True

    @cached_property
    def table(self) -> tuple[int, ...]:
        return selection_table(
            Loss(_SELECTION_SHARE * self.loss.epsilon, self.loss.delta), self.height
        )

    @cached_property
    def least_threshold(self) -> int:
        return next(index for index, chance in enumerate(self.table) if 2 * chance >= CERTAIN)

    @property
    def floor(self) -> int:
        return self.threshold - self.least_threshold

    @property
    def scale(self) -> Fraction:
        return 1 / ((1 - _SELECTION_SHARE) * self.loss.epsilon)

    def draw(self, summary: Lattice, noise: Noise) -> Findings:
        chances = np.array(self.table[:-1], np.uint64)

        def choose(residuals: Cells) -> Bools:
            index = residuals - self.floor
            coins = noise.entropy.uniform("<u8", len(index))
            return (coins < chances.take(index, mode="clip")) | (index >= len(chances))

        selection = summary.sweep(choose)
        noisy = selection.residuals + noise.laplace(self.scale, len(selection.residuals))
        columns = from_residuals(selection._replace(residuals=noisy), self.scale)
        certainty = (
            f"Every node shown has a residual over {self.floor:,}, and every other has one under "
            f"{self.floor + len(chances):,}. Between those, selection is by chance."
        )
        return Findings(columns, (certainty,))


@cache
def selection_table(loss: Loss, height: int) -> tuple[int, ...]:
    """p, in units of 2**-64: from 0 to 1 as fast as both bounds of the argument allow."""
    # The last step, from 1 - delta to 1, must obey the first bound too.
    most_delta = 1 - Fraction(exp(-loss.epsilon))
    if not Fraction(16 * height, CERTAIN) <= loss.delta <= most_delta:
        raise InputError(
            f"A record's delta would be {float(loss.delta):.3g}, outside the usable "
            f"{16 * height / CERTAIN:.3g} to {float(most_delta):.3g}. Change delta or epsilon."
        )
    split = Fraction(_best_split(float(loss.epsilon), float(loss.delta), height), _SPLITS)
    with decimal.localcontext(PRECISE):
        delta, growth = as_decimal(loss.delta), exp(loss.epsilon)
        power = 1 + as_decimal(split * loss.epsilon) / -delta.ln()
        fade = exp(-(1 - split) * loss.epsilon / height)
        table = [0]
        while CERTAIN - table[-1] > loss.delta * CERTAIN:
            chance = decimal.Decimal(table[-1]) / CERTAIN
            bound = min(growth * chance + delta / height, 1 - (1 - chance) ** power * fade)
            table.append(math.ceil(bound * CERTAIN - decimal.Decimal("1e-20")) - 1)
            if table[-1] <= table[-2]:
                raise InputError("Epsilon and delta are too small for this height. Raise either.")
    return *table, CERTAIN


def _best_split(epsilon: float, delta: float, height: int) -> int:
    """The share of epsilon for g that makes the table shortest. Floats will do: any is private."""
    splits = np.arange(_SPLITS) / _SPLITS
    power, fade = 1 + splits * epsilon / -math.log(delta), (1 - splits) * epsilon / height
    hazard = np.zeros(_SPLITS)
    while hazard.max() < -math.log(delta):
        chance = np.minimum(math.exp(epsilon) * -np.expm1(-hazard) + delta / height, 1)
        with np.errstate(divide="ignore"):
            hazard = np.minimum(-np.log1p(-chance), power * hazard + fade)
    return int(np.argmax(hazard >= -math.log(delta)))
