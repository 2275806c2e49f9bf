"""A table's rows as users' observations, epoch by epoch."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.errors import InputError
from beam_ldp.core.times import ABSENT
from beam_ldp.tables.cells import Column

from ...console import progress
from .columns import Table
from .outside import note_outside
from .rows import read_rows


@dataclass(frozen=True)
class Streams:
    """Row i is counts[i] observations of items[i] by users[i] in periods[i], in order of period.

    `left_out` has the file, the row and the reason of each row that could not be used.
    """

    users: Ints
    periods: Cells
    items: Ints
    counts: Cells
    user_count: int
    left_out: list[tuple[str, int, str]]

    def counts_in(self, period: int, size: int) -> Cells:
        """For each user, the observations of each item."""
        rows = slice(*self.periods.searchsorted([period, period + 1]))
        counts = np.zeros((self.user_count, size), np.int64)
        np.add.at(counts, (self.users[rows], self.items[rows]), self.counts[rows])
        return counts

    def typical_observations(self) -> int:
        """The median, over the users and periods that have any."""
        pairs = np.unique(
            (self.periods - self.periods[0]) * self.user_count + self.users, return_inverse=True
        )[1]
        sums = np.bincount(pairs, self.counts)
        return int(np.median(sums[sums > 0])) if sums.any() else 1


def read_streams(
    table: Table, period: int, encode: Callable[[Column], Ints], domain: Any
) -> Streams:
    """`encode` gives the item of each of a column's distinct texts."""
    numbers: dict[str, int] = {}
    parts, left_out, seen = [], [], Counter[str]()
    with progress("Reading"):
        for path in table.paths:
            for batch, counts in read_rows(table, path):
                users, values = batch.column("user"), batch.column("value")
                times, kept = batch.cells["time"], np.ones(len(counts), bool)
                for reason, empty in (
                    ("no user", _empty(users)),
                    ("no time", times == ABSENT),
                    ("no value", _empty(values)),
                ):
                    left_out += [
                        (path, row, reason) for row in batch.numbers[kept & empty].tolist()
                    ]
                    kept &= ~empty
                # A row that is left out may hold anything.
                used = np.bincount(values.codes[kept], minlength=len(values.texts))
                texts = [
                    text if count else "" for text, count in zip(values.texts, used, strict=True)
                ]
                sums = np.bincount(values.codes, counts * kept).astype(np.int64).tolist()
                seen.update(dict(zip(values.texts, sums, strict=True)))
                values = Column(batch, texts, values.codes)
                codes = np.array([numbers.setdefault(text, len(numbers)) for text in users.texts])
                columns = codes[users.codes], times // period, encode(values)[values.codes], counts
                parts.append(np.array(columns)[:, kept])
    rows = np.concatenate([np.empty((4, 0), np.int64), *parts], axis=1)
    if not rows.size:
        raise InputError(f"{table.pattern} has no row with a user, a time and a value. Add some.")
    note_outside(table.pattern, seen, domain)
    owners, periods, items, counts = rows[:, np.argsort(rows[1], kind="stable")]
    # Numbered by name, so that a seeded run does not depend on the order of the rows.
    ranks = np.argsort(np.argsort(np.array(list(numbers), object)))
    distinct, owners = np.unique(ranks[owners], return_inverse=True)
    return Streams(owners, periods, items, counts, len(distinct), sorted(left_out))


def _empty(column: Column) -> np.ndarray:
    return np.array([not text for text in column.texts])[column.codes]
