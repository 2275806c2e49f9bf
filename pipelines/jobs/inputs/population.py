"""A table's rows, summed into how many users hold each value at each time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_ldp.core.arrays import Cells, Floats, Ints
from beam_ldp.core.domain import OTHER, Domain, OutsideDomainError
from beam_ldp.core.errors import InputError, counted
from beam_ldp.core.limits import MAX_DOMAIN, MAX_USERS_PER_TABLE, MAX_VALUE_BYTES
from beam_ldp.core.times import ABSENT, floor_to
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.numbers.bounded import BoundedNumber, NotANumberError
from beam_ldp.tables.cells import Column, Rows

from ...console import note, progress
from .numbers import plainly_written
from .outside import note_outside
from .source import TableSource


@dataclass(frozen=True)
class Population:
    """counts[i] users hold values[codes[i]] at times[i]. The value of an empty cell is ""."""

    name: str
    values: list[str]
    places: list[str]
    codes: Ints
    counts: Cells
    times: Cells

    @property
    def users(self) -> int:
        return int(self.counts.sum())

    def domain(self) -> list[str]:
        """The distinct values. They are sorted, so a spec does not show which are frequent."""
        if OTHER in self.values:
            place = self.places[self.values.index(OTHER)]
            raise InputError(
                f"{place}: {OTHER} is the name for unlisted values. Rename or remove it."
            )
        if not any(self.values):
            raise InputError(
                f"{self.name} has only empty values. Name another column with --column."
            )
        return list(filter(None, self.values))

    def numbers(self, spec: BoundedNumber) -> Floats:
        """Each of `values` as a number, or NaN if it is missing."""
        try:
            return spec.to_numbers(plainly_written(self.values, self.places))
        except NotANumberError as error:
            raise InputError(f"{self.places[error.position]}: the value {error.problem}") from None

    def items(self, spec: Mechanism) -> Ints:
        """What `spec` randomises for each entry."""
        if isinstance(spec, BoundedNumber):
            numbers = self.numbers(spec)[self.codes]
            self._note_total(numbers)
            if clipped := int(self.counts[(numbers < spec.low) | (numbers > spec.high)].sum()):
                note(
                    f"{self.name}: the value is clipped to a bound for {counted(clipped, 'user')}."
                )
            return spec.to_items(numbers)
        values = [value or None for value in self.values]
        return self._encoded(getattr(spec, "domain", None), spec.to_items, values)[self.codes]

    def _note_total(self, numbers: Floats) -> None:
        """A total's label may be in a column that is not read, so only its size gives it away."""
        finite = np.where(np.isfinite(numbers), numbers, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            is_sum = np.isclose(finite, finite @ self.counts / 2, rtol=1e-9, atol=0) & (finite != 0)
        if self.counts[finite != 0].sum() > 3 and self.counts[is_sum].sum() == 1:
            place = self.places[self.codes[is_sum][0]]
            note(f"{place}: the value is the sum of all the others. If it is a total, remove it.")

    def check_against(self, domain: Domain) -> None:
        """Notes or refuses the values that the domain lacks, leaving aside empty ones."""
        self._encoded(domain, domain.encode, [value or 0 for value in self.values])

    def _encoded(self, domain: Any, encode: Callable[[Any], Ints], values: list[Any]) -> Ints:
        if domain:
            holders = np.bincount(self.codes, self.counts, len(self.values))
            note_outside(self.name, dict(zip(self.values, holders, strict=True)), domain)
        try:
            return encode(values)
        except OutsideDomainError as error:
            raise InputError(
                f"{self.places[error.position]}: the value is not one of the integers below the "
                "domain's size. Raise --domain-size, or list the values with --domain."
            ) from None


def read_population(
    table: TableSource,
    time_resolution: int = 1,
    column_of: Callable[[Rows], Column] = lambda rows: rows.column("value"),
) -> Population:
    values = Values()
    parts = []
    users = 0.0
    with progress("Reading"):
        for file in table.files:
            for rows, counts in table.read(file):
                codes = values.encode(column_of(rows))
                times = rows.cells.get("time", np.full(len(counts), ABSENT))
                users += counts.sum(dtype=float)
                if users > MAX_USERS_PER_TABLE:
                    raise InputError(
                        f"{file.path} holds over {MAX_USERS_PER_TABLE:,} users, the limit. Check "
                        "the counts."
                    )
                floored = np.where(times == ABSENT, ABSENT, floor_to(time_resolution, times))
                parts.append(_summed(codes, counts, floored))
    if not parts:
        raise InputError(f"{table.pattern} has no rows of values. Add some under its header.")
    codes, counts, times = map(np.concatenate, zip(*parts, strict=True))
    if "" in values.codes:
        blank = values.codes[""]
        rest = counted(int(counts[codes == blank].sum()), "user")
        note(
            f"{values.places[blank]}: the value is empty ({rest} in all). It counts as "
            "(other) in a listed domain, as no value for a number, and as the empty string "
            "elsewhere."
        )
    if table.time_column and (untimed := int(counts[times == ABSENT].sum())):
        note(
            f"{table.pattern}: the time is empty for {counted(untimed, 'user')}. Their reports "
            "carry no time."
        )
    # Sorted, so that a seeded run does not depend on the order of the rows.
    texts = sorted(values.codes)
    order = [values.codes[text] for text in texts]
    places = [values.places[code] for code in order]
    return Population(
        table.pattern, texts, places, *_summed(np.argsort(order)[codes], counts, times)
    )


class Values:
    """The distinct values so far, and where each first stood."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}
        self.places: list[str] = []

    def encode(self, column: Column) -> Ints:
        firsts = np.maximum.accumulate(column.codes).searchsorted(range(len(column.texts)))
        for code, text in enumerate(column.texts):
            if text in self.codes:
                continue
            if len(text.encode(errors="replace")) > MAX_VALUE_BYTES:
                raise column.error(
                    code, f"the value is over the limit of {MAX_VALUE_BYTES:,} bytes. Shorten it."
                )
            if len(self.codes) == MAX_DOMAIN:
                raise column.error(
                    code, f"a table may hold {MAX_DOMAIN:,} distinct values. Split it."
                )
            self.codes[text] = len(self.codes)
            self.places.append(column.rows.place(firsts[code]))
        return np.array([self.codes[text] for text in column.texts], np.int64)[column.codes]


def _summed(codes: Ints, counts: Cells, times: Cells) -> tuple[Ints, Cells, Cells]:
    """One entry for each time and value, in that order."""
    order = np.lexsort((codes, times))
    codes, times = codes[order], times[order]
    starts = np.flatnonzero(np.r_[True, (codes[1:] != codes[:-1]) | (times[1:] != times[:-1])])
    return codes[starts], np.add.reduceat(counts[order], starts), times[starts]
