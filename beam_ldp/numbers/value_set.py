"""Sets of values: which features a device used, or which hosts it reached."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Floats, Ints, Rows, among
from ..core.domain import NO_VALUE, DomainField, OutsideDomainError
from ..core.entropy import CERTAIN, Entropy
from ..core.errors import InputError, counted, require_flag, require_integer
from ..core.payload import Field
from ..core.spec import BEST
from ..core.values import as_text, distinct_texts
from ..counting.estimates import Counts, Estimates
from ..counting.mechanism import Mechanism
from ..counting.tally import Tally
from ..oracles.forecast import Crowd, Forecast
from ..oracles.oracle import Support, best_near, truthful_tickets
from ..oracles.subset_selection import SubsetSelection

MAX_ITEMS = 256

_CELL = np.dtype("<u4")
# A count at the cap of under two standard errors could be noise, and could bias little.
_STANDS_OUT = 2


@dataclass(frozen=True, kw_only=True)
class ValueSet(Mechanism):
    """Counts the users who hold each item, if each may hold several (PrivSet, Wang et al. 2018).

    A value is a set, a tuple or a list of items, and may be empty. The device maps the items to
    cells, removes repeats, and cuts or pads the set to exactly l = `max_items` cells. It pads with
    the first of l dummy cells, which makes D cells in all. It sends k of the D cells.

    Guarantee: epsilon-local DP, for any two sets of any sizes.
    Unit: one report, which covers the whole set. A device that sends m spends m * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: a padded set owns the k-subsets that meet it. Exactly C(D - l, k) subsets miss it,
    whichever l cells it has, so every padded set owns the same share 1/R of the outputs. The device
    sends a uniform owned subset with chance a, and else a uniform one among all. As in
    `MixtureOracle`, each output then has one of two chances, whose ratio is under e**epsilon. A
    random cut is a mixture of padded sets, so its chances lie between those two as well. Repeats
    must go after the mapping: a set of fewer than l distinct cells would own fewer outputs.

    Args:
        domain: a size, for the integers below it, or the items to count. All the items that a list
            lacks are one item, `(other)`.
        max_items: the cap. A larger set is cut at random, which lowers its items' counts. The
            variance grows in proportion to the cap.
        k: the cells in a report. By default, the number of least variance.
        optional: whether a device may say that it has no value, as privately as any value. It
            does so for None, which is otherwise the empty set.
    """

    name = "set"
    title = "sets of values"
    counts_add_up = False

    domain: DomainField = DomainField()  # noqa: RUF009 - a descriptor, not a default
    max_items: int = BEST
    k: int = BEST
    optional: bool = False

    def _settle(self) -> None:
        if self.max_items is BEST:
            raise InputError(
                "A set needs max_items, the most items that a device reports. Give a size that "
                "nine sets in ten stay within, as in --set max_items=10."
            )
        self._set("max_items", require_integer("max_items", self.max_items, 1, MAX_ITEMS))
        self._set("optional", require_flag("optional", self.optional))
        listed = self.domain.definition
        if isinstance(listed, tuple) and {"", NO_VALUE}.intersection(listed):
            raise InputError(f"A set cannot hold the empty text or {NO_VALUE}. Remove it.")
        half = self._first_dummy // 2
        ideal = self.cell_count / (self.max_items * (math.exp(self.epsilon) + 1))
        best = best_near(ideal, 1, half, self._mean_variance)
        while best < half and self._mean_variance(best + 1) < self._mean_variance(best):
            best += 1 + best // 64
        self._settle_integer("k", 1, half, min(best, half))

    @property
    def _first_dummy(self) -> int:
        """The domain's cells come first, then that of no value if there is one, then dummies."""
        return self.domain.size + self.optional

    @property
    def cell_count(self) -> int:
        return self._first_dummy + self.max_items

    @cached_property
    def subsets(self) -> SubsetSelection:
        """It lays out, checks and adds the same payloads. Its chances are not used."""
        return SubsetSelection(epsilon=self.epsilon, domain=self.cell_count, k=self.k)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return self.subsets.payload_fields

    def malformed(self, rows: Rows) -> Bools:
        return self.subsets.malformed(rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self.subsets.add_payloads(cells, rows)

    @cached_property
    def truthful_tickets(self) -> int:
        return truthful_tickets(self.epsilon, 1 / self._meeting(self.cell_count, self.k))

    @cached_property
    def support(self) -> Support:
        return self._support(self.k)

    def _meeting(self, cells: int, k: int) -> Fraction:
        """The share of the k-subsets of so many cells that meet a padded set."""
        return 1 - Fraction(math.comb(cells - k, self.max_items), math.comb(cells, self.max_items))

    def _support(self, k: int) -> Support:
        """A subset with an own cell is owned. One with another cell is if its other k - 1 meet."""
        cells = self.cell_count
        spread = 1 / self._meeting(cells, k)
        a = Fraction(truthful_tickets(self.epsilon, spread), CERTAIN)
        p, q = (1 - a + a * spread * owned for owned in (1, self._meeting(cells - 1, k - 1)))
        return Support(p * k / cells, q * k / cells)

    def _mean_variance(self, k: int) -> float:
        support = self._support(k)
        return support.noise + support.slope * min(self.max_items / self._first_dummy, 1)

    @property
    def stand_in(self) -> None:
        return None

    def to_items(self, values: Iterable[Any]) -> Ints:
        """An item is the bytes of a set's distinct cells, as sets differ in size until the cut."""
        members, sizes, missing = _flattened(values)
        owners = np.repeat(np.arange(len(sizes)), sizes)
        texts, codes = distinct_texts(members)
        present = np.array(list(map(bool, texts)), bool)[codes]
        owners, codes = owners[present], codes[present]
        try:
            cells = self.domain.encode([text or 0 for text in texts])[codes]
        except OutsideDomainError as error:
            position = int(owners[np.argmax(codes == error.position)])
            raise OutsideDomainError(
                f"values[{position}] has an item outside the domain 0..{self.domain.size - 1}. "
                "Raise the domain's size, or list its values.",
                position,
            ) from None
        keys = owners * self._first_dummy + cells
        if self.optional:
            keys = np.append(keys, np.flatnonzero(missing) * self._first_dummy + self.domain.size)
        owners, cells = np.divmod(np.unique(keys), self._first_dummy)
        edges = (_CELL.itemsize * owners.searchsorted(np.arange(len(sizes) + 1))).tolist()
        packed = cells.astype(_CELL).tobytes()
        return np.fromiter(
            map(packed.__getitem__, map(slice, edges, edges[1:])), object, len(sizes)
        )

    def padded(self, items: Ints, entropy: Entropy) -> Ints:
        """A row of exactly `max_items` distinct cells for each item."""
        cells, sizes = _unpacked(items)
        cells = np.append(cells, cells.dtype.type(0))  # There is then something to take.
        starts = sizes.cumsum() - sizes
        # The first steps of a Fisher-Yates shuffle bring a uniform choice of cells to the front.
        for size in np.unique(sizes[sizes > self.max_items]).tolist():
            firsts = starts[sizes == size]
            for step in range(self.max_items):
                here = firsts + step
                there = here + entropy.below(size - step, len(here))
                cells[here], cells[there] = cells[there], cells[here]
        places = np.arange(self.max_items)
        own = cells.take(starts[:, None] + places, mode="clip")
        dummies = places - sizes[:, None]
        return np.where(dummies < 0, own, self._first_dummy + dummies)

    def holders(self, items: Ints, users: Cells) -> tuple[Floats, Cells]:
        """The true counts if users[i] hold items[i]: on average after the cut, and uncut."""
        cells, sizes = _unpacked(items)
        kept = users * np.minimum(self.max_items / np.maximum(sizes, 1), 1)
        after, uncut = (
            np.bincount(cells, it.repeat(sizes), len(self.values)) for it in (kept, users)
        )
        return after.astype(float), uncut.astype(np.int64)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        """A truthful device plants a uniform own cell among k - 1 uniform others.

        That alone would favour subsets that meet the set twice, and break the guarantee. So it
        starts again unless the planted cell is the least own cell in the subset. Each owned subset
        then arises in exactly one way, and all ways are equally likely.
        """
        sets = self.padded(items, entropy)
        truthful = entropy.coins(self.truthful_tickets, len(sets))
        rows, waiting = np.empty(len(sets), self.payload_dtype), np.arange(len(sets))
        while len(waiting):
            own, planting = sets[waiting], truthful[waiting]
            planted = sets[waiting, entropy.below(self.max_items, len(waiting))]
            drawn = self.subsets.draw_subsets(planted, planting, entropy)
            rows[waiting] = drawn
            # With a row's number in front of each cell, all the subsets are one sorted array.
            bases = np.arange(len(waiting))[:, None] * self.cell_count
            sent, sought = (bases + drawn["items"]).ravel(), bases + own
            met = among(sought, sent)
            waiting = waiting[planting & (met & (own < planted[:, None])).any(axis=1)]
        return rows

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError("A set spec counts its own domain's items. Remove the candidates.")

    @cached_property
    def values(self) -> Any:
        """The value of each cell before the dummies."""
        values = self.domain.values
        return np.append(values.astype(object), NO_VALUE) if self.optional else values

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        return Counts(self.values, self.support.debias(cells[: self._first_dummy], n))

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        cells, n = tally.checked_cells(), tally.n
        counts = self.estimate_counts(cells, n, candidates)
        result = SetEstimates.of(tally, counts, confidence, ask_again)
        if self.max_items >= self.domain.size or not n:
            return result
        # Just the sets that are under the cap hold the first dummy.
        under = [self._first_dummy]
        if self.optional and self.max_items == 1:  # No value then fills a set, and is never cut.
            under.append(self.domain.size)
        estimates, noise, slope = self.support.debias(cells[under], n)
        at_cap = n - float(estimates.sum())
        error = math.sqrt(max(np.sum(noise + slope * estimates.clip(0, n)), 0))
        bias = (
            f"Some users hold {counted(self.max_items, 'item')} or more. A set over that cap was "
            "cut at random, so the counts may be too low. The intervals are for what the cut left."
        )
        stands_out = at_cap > _STANDS_OUT * error
        changes: Any = {"at_cap": (at_cap / n, error / n), "bias": bias if stands_out else None}
        return replace(result, **changes)

    def forecast(self, crowd: Crowd) -> Forecast:
        """For users whose sets are all at the cap."""
        p, q = self.support
        return Forecast(
            variance=crowd.users * self._mean_variance(self.k),
            sway=float(max(q, 1 - q) / (p - q)),
            updates=self.k,
            decoding=self.cell_count,
        )


@dataclass(frozen=True, eq=False, repr=False)
class SetEstimates(Estimates):
    """`at_cap` is the share of users with `max_items` items or more, and its standard error.

    It is None if no set can have been cut.
    """

    at_cap: tuple[float, float] | None = None

    picture_heading = "The items that most users hold"

    def facts(self) -> list[str | None]:
        if self.at_cap is None:
            return super().facts()
        share, error = self.at_cap
        at_cap = f"{min(max(share, 0), 1):.1%} of users at the cap, give or take {error:.1%}"
        return [*super().facts(), at_cap]


def _unpacked(items: Any) -> tuple[Ints, Ints]:
    """The cells of all the sets, end to end, and each set's size."""
    sizes = np.fromiter(map(len, items), np.intp, len(items)) // _CELL.itemsize
    return np.frombuffer(b"".join(items), _CELL), sizes


def _flattened(values: Any) -> tuple[Any, Ints, Bools]:
    """The members of all the sets, end to end; each set's size; and which sets are missing."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InputError("values must be a list of sets, with one set for each user.")
    column: Any = values.combine_chunks() if hasattr(values, "combine_chunks") else values
    if hasattr(column, "value_lengths"):  # An Arrow array of lists.
        sizes = column.value_lengths().fill_null(0)
        return column.flatten(), np.asarray(sizes), np.asarray(column.is_null())
    sets = list(map(_members, column.to_pylist() if hasattr(column, "to_pylist") else column))
    sizes = np.array([len(own or ()) for own in sets], np.intp)
    missing = np.array([own is None for own in sets], bool)
    return list(chain.from_iterable(filter(None, sets))), sizes, missing


def _members(value: Any) -> list[Any] | None:
    """A set's items, or None for a missing value. Text is refused, not taken letter by letter."""
    if isinstance(value, Iterable):
        if not isinstance(value, str | bytes | bytearray | Mapping):
            return list(value)
    elif as_text(value) is None:
        return None
    raise InputError(
        f"A set spec takes a set, a tuple or a list of items, not one {type(value).__name__}. "
        "In a pipeline, where a list holds many users, give a set or a tuple; or apply "
        'Randomise to ReadTable with the columns "user" and "value".'
    )
