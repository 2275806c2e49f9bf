"""What frequency oracles share: a domain, the usual estimator, and the exact mixture sampler."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ..core.arrays import Bools, Cells, Ints, Rows
from ..core.domain import DomainField
from ..core.entropy import CERTAIN, Entropy, exp_lower_bound
from ..core.errors import InputError
from ..core.estimates import Debiased
from ..core.spec import Mechanism


class Support(NamedTuple):
    """A report supports its sender's item with chance p, and any other with chance q.

    The estimator and its variance are those of Wang, Blocki, Li and Jha (2017).
    """

    p: Fraction
    q: Fraction

    @property
    def noise(self) -> float:
        """The variance that each report adds to every estimate."""
        return float(self.q * (1 - self.q) / (self.p - self.q) ** 2)

    @property
    def slope(self) -> float:
        """The further variance that each report adds to its own item's estimate."""
        return float((1 - self.p - self.q) / (self.p - self.q))

    def debias(self, supporters: Cells, n: int) -> Debiased:
        estimate = (supporters - float(n * self.q)) / float(self.p - self.q)
        return Debiased(estimate, n * self.noise, self.slope)


@dataclass(frozen=True, kw_only=True)
class Oracle(Mechanism):
    """A mechanism whose items are the cells of a public domain.

    Args:
        domain: a size D, for the integers below it, or the values to count. Any value that a
            list lacks is reported as `(other)`.
    """

    domain: DomainField = DomainField()  # noqa: RUF009 - a descriptor, not a default

    @property
    @abstractmethod
    def _support(self) -> Support:
        """From the chances that are really sampled, so that estimates are exactly unbiased."""

    @property
    def _mean_variance(self) -> float:
        """The mean squared error that each report adds, over the domain."""
        return self._support.noise + self._support.slope / self._size

    @property
    def _updates_per_report(self) -> int:
        """How many counters the server visits to add one report."""
        return 1

    @property
    def _size(self) -> int:
        """d, the number of items."""
        return self.domain.size

    @property
    def _cell_count(self) -> int:
        return self._size

    @property
    def _values(self) -> NDArray[Any]:
        return self.domain.values

    @property
    def _item_bits(self) -> int:
        return (self._size - 1).bit_length()

    def _encode(self, values: Iterable[Any]) -> Ints:
        return self.domain.encode(values)

    def _debias(self, cells: Cells, n: int) -> Debiased:
        return self._support.debias(cells, n)


class MixtureOracle(Oracle):
    """An oracle in which each item owns 1/R of the outputs.

    With chance a the device is truthful and sends a uniform output that its item owns. Otherwise
    it sends a uniform output among all N of them.

    Argument: an output has chance (1 - a)/N under an item that does not own it, and
    (1 - a)/N + aR/N under one that does. No two chances differ by more than the factor
    1 + aR/(1 - a), which is E when a = (E - 1)/(E - 1 + R). E is a rational under e**epsilon and
    a is rounded down to a multiple of 2**-64, so rounding only adds privacy.
    """

    @property
    @abstractmethod
    def _spread(self) -> Fraction | int:
        """R: all outputs, over those that one item owns."""

    @property
    @abstractmethod
    def _overlap(self) -> Fraction | int:
        """The share of one item's outputs that another item owns too."""

    @abstractmethod
    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        """Uniform outputs: among the item's own where `truthful`, else among all."""

    @cached_property
    def _threshold(self) -> int:
        gain = exp_lower_bound(self.epsilon) - 1
        threshold = math.floor(CERTAIN * gain / (gain + self._spread))
        if threshold == 0:
            raise InputError("Reports under this spec would say nothing. Raise epsilon.")
        return threshold

    @property
    def _truthfulness(self) -> Fraction:
        return Fraction(self._threshold, CERTAIN)

    @cached_property
    def _support(self) -> Support:
        a = self._truthfulness
        by_chance = (1 - a) / self._spread
        return Support(p=a + by_chance, q=a * self._overlap + by_chance)

    def _randomise(self, items: Ints, entropy: Entropy) -> Rows:
        return self._draw(items, entropy.coins(self._threshold, len(items)), entropy)


def best_near(ideal: float, low: int, high: int, cost: Callable[[int], float]) -> int:
    """The cheaper of the integers on either side of `ideal`, kept from low to high."""
    return min((min(max(side(ideal), low), high) for side in (math.floor, math.ceil)), key=cost)
