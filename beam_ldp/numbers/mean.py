"""The mean of a bounded number: round it at random, and send the level by direct encoding."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Cells, Floats, Ints, Rows
from ..core.entropy import Entropy
from ..core.payload import Field, pack
from ..core.spec import BEST
from ..counting.estimates import require_confidence
from ..counting.ratios import PHANTOM_REPORTS, Figures, Ratios, deviations
from ..counting.tally import Tally
from ..oracles.direct import DirectEncoding
from ..oracles.forecast import Crowd, Forecast
from ..results.pictures import Bars
from .bounded import BoundedNumber
from .measures import Measures, shared_fields
from .mixtures import Mixture

DITHER_BITS, SLOT_BITS = 32, 4
SLOTS = 2**SLOT_BITS
# The levels and "no value" then fit in one byte.
MAX_STEPS = 254
# With fewer reports than this in some slot, a plain average is steadier than one by slot.
_FEWEST_IN_SLOT = 10
# Values are said to crowd a bound if their share near it is this many standard errors above zero.
_CROWDED_DEVIATIONS = 3


@dataclass(frozen=True, kw_only=True)
class Mean(BoundedNumber):
    """Estimates the mean and the sum of a number from `low` to `high`.

    Guarantee: epsilon-local DP, for any two values, of which "no value" is one.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    The range is cut into m steps. The clipped number becomes an integer u from 0 to m * 2**32,
    and "no value" becomes (m + 1) * 2**32. The device draws a dither r uniformly below 2**32, and
    rounds to the level j(u, r) = (u + r) >> 32. It sends the slot r >> 28 as it is, and the level
    by direct encoding.

    Argument: the chance of sending (s, y) is the sum, over the dithers r of slot s, of
    2**-32 * D(y | j(u, r)), where D is direct encoding's chance. Which r are in the sum does not
    depend on u, and under another u each term changes by a factor of at most e**epsilon. So the
    sum does too. The guarantee would hold even if all of r were sent.

    No bias: write u = q * 2**32 + f. Exactly f dithers give the level q + 1 and the rest give q, so
    the level's expectation is u / 2**32. Slots are equally likely and blind to the values, so the
    plain mean of the 16 slots' own means has that expectation too. It has less variance than the
    mean of all reports, since it does not matter how many devices happened to round up.

    Args:
        steps: m. By default, the number whose worst error is least.
    """

    name = "mean"
    title = "dithered rounding"

    steps: int = BEST

    def _settle(self) -> None:
        super()._settle()
        self._settle_integer("steps", 1, MAX_STEPS, BEST)
        if self.steps is BEST:
            self._set("steps", min(range(1, MAX_STEPS + 1), key=self._worst_variance))

    def _worst_variance(self, steps: int) -> float:
        """About the most that one report adds, over all crowds, if the range is 1."""
        gain = np.expm1(self.epsilon)
        truthful = gain / (gain + steps + 1 + self.optional)
        noise = 1 / (4 * truthful) + (steps + 2) / (12 * steps * truthful**2)
        return float((1 - truthful) * noise + 1 / (12 * steps**2))

    @cached_property
    def level_oracle(self) -> DirectEncoding:
        return DirectEncoding(epsilon=self.epsilon, domain=self.steps + 1 + self.optional)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return Field("slot", SLOTS), Field("level", self.level_oracle.item_count)

    @property
    def cell_count(self) -> int:
        return SLOTS * self.level_oracle.item_count

    def to_items(self, values: Iterable[Any]) -> Ints:
        places = (self.to_numbers(values).clip(self.low, self.high) - self.low) / self.span
        places *= self.steps << DITHER_BITS
        places[np.isnan(places)] = (self.steps + 1) << DITHER_BITS
        return places.astype(np.int64)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        dithers = entropy.uniform("<u4", len(items))
        levels = ((items + dithers) >> DITHER_BITS).astype(np.uint8)
        sent = self.level_oracle.draw_payloads(levels, entropy)["item"]
        return pack(self.payload_dtype, slot=dithers >> (DITHER_BITS - SLOT_BITS), level=sent)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        places = rows["slot"] * np.uint16(self.level_oracle.item_count) + rows["level"]
        cells += np.bincount(places, minlength=len(cells))

    def sender_cells(self, cells: Cells) -> list[Cells]:
        return [cells]

    @cached_property
    def _worths(self) -> Floats:
        """For each level sent, unbiased guesses at the place in the range and at having a value."""
        p, q = map(float, self.level_oracle.support)
        levels = np.arange(self.level_oracle.item_count)
        has_value = levels <= self.steps
        truths = np.c_[has_value * levels / self.steps, has_value]
        return (truths - q * truths.sum(axis=0)) / (p - q)

    def forecast(self, crowd: Crowd) -> Forecast:
        # Results also count the spread between devices, which is widest if all are at the bounds.
        places = self._worths[:, 0] - self._worths[:, 1] / 2
        p, q = map(float, self.level_oracle.support)
        variance = q * places @ places + (p - q) * places[0] ** 2
        return Forecast(crowd.users * float(variance), 0.5 - float(places[0]), 1, self.cell_count)

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        confidence = require_confidence(confidence)
        by_slot = tally.checked_cells().reshape(SLOTS, -1)
        averages, spread = self._averages(by_slot)
        ratios = Ratios(averages[:1], averages[1], spread[0, :1], spread[1, :1], spread[1, 1])
        place, place_error, *ends = np.ravel(ratios.figures(confidence))
        mean, low, high = self.low + self.span * np.array([place, *ends])
        # The sum needs no ratio, since a device without a value adds nothing to it.
        weights = tally.n * np.array([self.span, self.low])
        total, error = weights @ averages, np.sqrt(max(weights @ spread @ weights, 0))
        margin = deviations(confidence) * error
        pairs = [mean, total], [self.span * place_error, error]
        figures = Figures(*np.array([*pairs, [low, total - margin], [high, total + margin]]))
        shared = shared_fields(tally, confidence, ask_again, ratios)
        return MeanEstimates.of_figures(
            ["mean", "sum"], figures, bias=self._bias(by_slot), **shared
        )

    def _averages(self, by_slot: Cells) -> tuple[Floats, Floats]:
        """The two `_worths` on average over the devices, and the covariance of those averages."""
        if not by_slot.any():
            return np.zeros(2), np.zeros((2, 2))
        if by_slot.sum(axis=1).min() < _FEWEST_IN_SLOT:
            by_slot = by_slot.sum(axis=0, keepdims=True)
        senders = by_slot.sum(axis=1, keepdims=True, dtype=float)
        means = by_slot @ self._worths / senders
        gaps = self._worths - means[:, None]
        weights = by_slot / (senders * np.maximum(senders - 1, 1) * len(senders) ** 2)
        spread = np.einsum("sl,sli,slj->ij", weights, gaps, gaps)
        extremes = self._worths[self.steps :] - self._worths[0]
        return means.mean(
            axis=0
        ), spread + PHANTOM_REPORTS * extremes.T @ extremes / senders.sum() ** 2

    def _bias(self, by_slot: Cells) -> str:
        """The first slot nearly always rounds down, so only values near high reach its top level.

        In the same way, the bottom level of the last slot shows the values near low.
        """
        sentences = [
            f"Values outside {self.low:,.15g} to {self.high:,.15g} were clipped. If there were "
            "any, that biases the mean and the sum by an amount that the intervals leave out."
        ]
        for name, slot, level in ("low", -1, 0), ("high", 0, self.steps):
            senders = int(by_slot[slot].sum())
            near, noise, _ = self.level_oracle.debias(by_slot[slot], senders)
            if senders >= _FEWEST_IN_SLOT and near[level] > _CROWDED_DEVIATIONS * np.sqrt(noise):
                sentences.append(f"Some values lie near {name} or beyond it.")
        return " ".join(sentences)


@dataclass(frozen=True, eq=False, repr=False)
class MeanEstimates(Measures):
    """The rows `mean` and `sum`."""

    picture_heading = "The mean"

    @property
    def title(self) -> str:
        return "Mean and sum"

    def exact(self, numbers: Floats, holders: Cells) -> Floats:
        return numbers @ holders / np.array([holders.sum(), 1])

    def across(self, versions: Sequence[Measures], devices: Sequence[float]) -> Measures:
        mixture = Mixture(versions, devices)
        mean = mixture.among_present([version.figures[:, :1] for version in versions])
        total = mixture.total([version.figures[:, 1:] for version in versions])
        figures = Figures(*np.hstack([mean, total]))
        bias = " ".join(dict.fromkeys(version.bias or "" for version in versions))
        return self.with_figures(figures, share_with_value=mixture.share_with_value, bias=bias)

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars:
        """The sum would dwarf the mean, so it is left out."""
        return self.bars(np.arange(1), truth)
