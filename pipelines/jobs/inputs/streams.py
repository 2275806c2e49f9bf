"""A table's rows as users' observations, epoch by epoch."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.errors import InputError
from beam_ldp.core.times import ABSENT
from beam_ldp.counting.windows import Windows
from beam_ldp.tables.cells import Column

from ...console import progress
from .outside import note_outside
from .source import TableSource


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
    table: TableSource, windows: Windows, encode: Callable[[Column], Ints], domain: Any
) -> Streams:
    """`encode` gives the item of each of a column's distinct texts."""
    parts, users, left_out, seen = [], [], [], Counter[str]()
    with progress("Reading"):
        for file in table.files:
            for rows, counts in table.read(file):
                kept = np.ones(len(counts), bool)
                for role in "user", "time", "value":
                    cells = rows.cells[role]
                    empty = cells == ABSENT if role == "time" else np.array(pc.equal(cells, ""))
                    numbers = rows.numbers[kept & empty].tolist()
                    left_out += [(file.path, number, f"no {role}") for number in numbers]
                    kept &= ~empty
                # A row that is left out may hold anything, so its value is not read.
                values = rows._replace(cells={"value": pc.if_else(kept, rows.cells["value"], "")})
                column = values.column("value")
                seen.update(dict(zip(column.texts, np.bincount(column.codes, counts), strict=True)))
                periods = (rows.cells["time"] - windows.align) // windows.size
                columns = periods, encode(column)[column.codes], counts
                parts.append(np.array(columns)[:, kept])
                users.append(rows.cells["user"].filter(kept))
    if not any(map(len, users)):
        raise InputError(f"{table.pattern} has no row with a user, a time and a value. Add some.")
    note_outside(table.pattern, seen, domain)
    # Users are numbered by name, so that a seeded run does not depend on the order of the rows.
    names, owners = ranked(pa.chunked_array(users))
    entries = np.vstack([owners, np.concatenate(parts, axis=1)])
    owners, periods, items, counts = entries[:, np.argsort(entries[1], kind="stable")]
    return Streams(owners, periods, items, counts, len(names), sorted(left_out))


def ranked(texts: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """The distinct texts in order, and each cell's place among them."""
    distinct = texts.unique().sort()
    return distinct, pc.index_in(texts, distinct).to_numpy().astype(np.int64)
