"""What frequency oracles share: a domain, the usual estimator, and the exact mixture sampler."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Bools, Cells, Ints, Rows, group_positions
from ..core.domain import NO_VALUE, DomainField
from ..core.entropy import CERTAIN, Entropy, exp_lower_bound
from ..core.errors import InputError, require_flag
from ..core.payload import opaque
from ..core.spec import added_later
from ..counting.estimates import Counts, Debiased
from ..counting.mechanism import Mechanism
from .forecast import Crowd, Forecast


@dataclass(frozen=True)
class Support:
    """A report supports its sender's item with chance p, and any other with chance q.

    The estimator and its variance are those of Wang, Blocki, Li and Jha (2017).
    """

    p: Fraction
    q: Fraction

    def __iter__(self) -> Iterator[Fraction]:
        return iter((self.p, self.q))

    @cached_property
    def noise(self) -> float:
        """The variance that each report adds to every estimate."""
        return float(self.q * (1 - self.q) / (self.p - self.q) ** 2)

    @cached_property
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
        optional: whether a device may say that it has no value, as privately as any value. It
            does so for None, NaN or empty text. Results then have a last row, `(no value)`.
    """

    # The defaults that differ when this oracle is one of a sketch's many rows.
    row_defaults: ClassVar[dict[str, Any]] = {}
    # Whether it has `negate`, and so can count a user as -1.
    is_signed: ClassVar[bool] = False

    domain: DomainField = DomainField()  # noqa: RUF009 - a descriptor, not a default
    optional: bool = added_later(False)

    def __post_init__(self) -> None:
        self._set("optional", require_flag("optional", self.optional))
        listed = self.domain.definition
        if self.optional and isinstance(listed, tuple) and {"", NO_VALUE}.intersection(listed):
            raise InputError(
                f"An optional domain may not list the empty text or {NO_VALUE}, which both stand "
                "for no value. Remove it."
            )
        super().__post_init__()

    @property
    @abstractmethod
    def support(self) -> Support:
        """From the chances that are really sampled, so that estimates are exactly unbiased."""

    @property
    def _report_variance(self) -> float:
        """The variance that each report adds to every estimate."""
        return self.support.noise

    @property
    def mean_variance(self) -> float:
        """The mean squared error that each report adds, over the domain."""
        return self._report_variance + self.holder_variance / self.item_count

    @property
    def updates_per_report(self) -> int:
        """How many counters the server visits to add one report."""
        return 1

    @property
    def decoding_steps(self) -> int:
        return self.cell_count

    @property
    def holder_variance(self) -> float:
        """The further variance that each report adds to its own item's estimate."""
        return self.support.slope

    @property
    def contribution_range(self) -> tuple[float, float]:
        """The least and the most that a well-formed report adds to an item's estimate."""
        p, q = self.support
        return float(-q / (p - q)), float((1 - q) / (p - q))

    def forecast(self, crowd: Crowd) -> Forecast:
        return Forecast(
            variance=crowd.users * self.mean_variance,
            sway=max(map(abs, self.contribution_range)),
            updates=self.updates_per_report,
            decoding=self.decoding_steps,
        )

    @property
    def item_count(self) -> int:
        """d, the number of items: the domain's cells, and then no value if that is allowed."""
        return self.domain.size + self.optional

    @property
    def item_values(self) -> NDArray[Any]:
        values = self.domain.values
        return np.append(values.astype(object), NO_VALUE) if self.optional else values

    @property
    def stand_in(self) -> Any:
        return None if self.optional else super().stand_in

    @property
    def cell_count(self) -> int:
        return self.item_count

    @property
    def item_bits(self) -> int:
        return (self.item_count - 1).bit_length()

    def to_items(self, values: Iterable[Any]) -> Ints:
        return self.domain.encode_optional(values) if self.optional else self.domain.encode(values)

    def shown_as(self, values: Sequence[str]) -> list[Any]:
        return self.item_values[self.to_items([value or None for value in values])].tolist()

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError(
                f"A {self.name} spec counts the values of its own domain. Remove the candidates."
            )

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        return Counts(self.item_values, self.debias(cells, n))

    def debias(self, cells: Cells, n: int) -> Debiased:
        """Estimates every item's count, and its variance, from the cells of n reports."""
        return self.support.debias(cells, n)

    def add_by_slot(self, cells: Cells, slots: Ints, rows: Rows) -> None:
        """Adds each payload to its slot's row of `cells`."""
        for slot, positions in group_positions(slots):
            self.add_payloads(cells[slot], opaque(rows).take(positions).view(rows.dtype))

    def negate(self, rows: Rows, negative: Bools) -> None:
        """Makes these payloads count as -1, at no cost in privacy."""
        raise NotImplementedError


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
    def truthful_tickets(self) -> int:
        return truthful_tickets(self.epsilon, self._spread)

    @property
    def _truthfulness(self) -> Fraction:
        return Fraction(self.truthful_tickets, CERTAIN)

    @cached_property
    def support(self) -> Support:
        a = self._truthfulness
        by_chance = (1 - a) / self._spread
        return Support(p=a + by_chance, q=a * self._overlap + by_chance)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self._draw(items, entropy.coins(self.truthful_tickets, len(items)), entropy)


class CountingOracle(MixtureOracle):
    """An oracle whose tally counts how often each cell was named."""

    @abstractmethod
    def _named_cells(self, rows: Rows) -> Ints:
        """One cell, or one row of cells, for each payload."""

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        np.add.at(cells, self._named_cells(rows).ravel(), 1)

    def add_by_slot(self, cells: Cells, slots: Ints, rows: Rows) -> None:
        starts = slots.astype(np.intp)[:, None] * self.cell_count
        np.add.at(
            cells.ravel(), (self._named_cells(rows).reshape(len(rows), -1) + starts).ravel(), 1
        )


def truthful_tickets(epsilon: float, spread: Fraction | int) -> int:
    """The chance a of `MixtureOracle`, out of 2**64, where R is `spread`."""
    gain = exp_lower_bound(epsilon) - 1
    threshold = math.floor(CERTAIN * gain / (gain + spread))
    if threshold == 0:
        raise InputError("Reports under this spec would say nothing. Raise epsilon.")
    return threshold


def best_near(ideal: float, low: int, high: int, cost: Callable[[int], float]) -> int:
    """The cheaper of the integers on either side of `ideal`, kept from low to high."""
    return min((min(max(side(ideal), low), high) for side in (math.floor, math.ceil)), key=cost)
