"""A table's rows as the clients of federated rounds."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.central.sampling import sample_by_user
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.limits import MAX_ROUNDS, MAX_USERS_PER_TABLE, MAX_VALUE_BYTES
from beam_ldp.core.times import ABSENT, as_seconds
from beam_ldp.tables.cells import Column, Rows, as_texts
from beam_ldp.tables.counts import whole_number
from beam_ldp.tables.reading import PRIVATE, PUBLIC, UNATTENDED, folded
from beam_ldp.tables.times import TimeParser

from ...console import note, progress
from .source import TableSource
from .streams import ranked

_LIKE_A_DATE = re.compile(
    r"""\d{4}[-./]\d\d?[-./]\d | \b\d\d?[-./]\d\d?[-./](\d{4}|\d\d)\b
    | ^(?=.*\d\D+\d) .* \b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)
      (uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y")
_NUMBER, _DATE, _NAME = range(3)
_TOO_LONG = f"the value is over the limit of {MAX_VALUE_BYTES:,} bytes. Shorten it."
_TOO_MANY = f"the table holds over {MAX_USERS_PER_TABLE:,} items, the limit. Check the counts."
_ROWS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Rounds:
    """In round rounds[i], counts[i] items are values[codes[i]].

    They belong to users[i] or, without users, each to a client of its own. The first value
    is empty, and is no item: its client takes part, and holds nothing. So does a user whose
    count is 0.
    """

    labels: list[str]
    values: list[str]
    rounds: Ints
    codes: Ints
    counts: Cells
    users: Ints | None

    @cached_property
    def clients(self) -> Ints:
        """For each entry, a number that it shares with those of its user in its round."""
        if self.users is None:
            return np.arange(len(self.codes))
        return np.unique(self.users * len(self.labels) + self.rounds, return_inverse=True)[1]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of clients in each round."""
        sizes = np.zeros(len(self.labels), np.int64)
        if self.users is None:
            np.add.at(sizes, self.rounds, self.counts)
        else:
            np.add.at(sizes, self.rounds[self._firsts()], 1)
        return sizes.tolist()

    @property
    def held(self) -> Cells:
        """The counts, but 0 for the empty value, which sorts first."""
        return np.where(self.codes > 0, self.counts, 0)

    def take(self, entries: Any, counts: Ints | None = None) -> "Rounds":
        return replace(
            self,
            rounds=self.rounds[entries],
            codes=self.codes[entries],
            counts=self.counts[entries] if counts is None else counts.astype(np.int64),
            users=None if self.users is None else self.users[entries],
        )

    def bounded(self, items: int, rounds: int, entropy: Entropy) -> "Rounds":
        """A uniform sample of each user's rounds, and of its items in each."""
        if self.users is None:
            return self
        firsts = self._firsts()
        joined, _ = sample_by_user(self.users[firsts], np.ones_like(firsts), rounds, entropy)
        some = self.take(np.isin(self.clients, joined))
        entries, sampled = sample_by_user(some.clients, some.counts, items, entropy)
        counts = np.zeros_like(some.counts)
        counts[entries] = sampled
        kept = (counts > 0) | (some.counts == 0)
        return some.take(kept, counts[kept])

    def thinned(self, share: float, entropy: Entropy) -> "Rounds":
        """Keeps each client with that chance, whatever it holds."""
        generator = np.random.default_rng(entropy.uniform("<u4", 8))
        if self.users is None:
            return replace(self, counts=generator.binomial(self.counts, share))
        return self.take((generator.random(len(self.codes)) < share)[self.clients])

    def pooled(self) -> "Rounds":
        """Every client of every round, in one round."""
        users = None if self.users is None else self.clients
        return replace(self, labels=["all"], rounds=np.zeros_like(self.rounds), users=users)

    def _firsts(self) -> Ints:
        return np.unique(self.clients, return_index=True)[1]


def with_round_columns(
    table: TableSource, round_column: str | None, user_column: str | None, unattended: bool = False
) -> TableSource:
    others = ("round", round_column, "--round-column"), ("user", user_column, "--user-column")
    named = tuple((role, name, flag) for role, name, flag in others if name is not None)
    mode = UNATTENDED if unattended else PRIVATE
    return replace(table, others=named, mode=mode, distinct_columns=True)


def read_rounds(
    table: TableSource, last: int | None = None, round_list: str | None = None
) -> Rounds:
    """Sorted by round, user and value, so that a seeded run does not depend on the rows' order."""
    names = _RoundNames(table, round_list)
    with progress("Reading"):
        totals = _totals(_entries(table, names))
    values, codes = ranked(pa.chunked_array([[""], *totals["value"].chunks], pa.large_string()))
    if table.mode != UNATTENDED and not len(totals):
        raise InputError(f"{table.pattern} has no rows of values. Add some under its header.")
    if table.mode != UNATTENDED and len(values) == 1:
        raise InputError(
            f"{table.pattern} has only empty values. Name another column with --column."
        )
    rounds, codes, counts = totals["round"].to_numpy(), codes[1:], totals["count"].to_numpy()
    labels, places = names.chosen(rounds, last)
    rounds, users = places[rounds], ranked(totals["user"])[1]
    order = np.lexsort((codes, users, rounds))
    owners = users if "user" in table.columns else None
    whole = Rounds(labels, values.to_pylist(), rounds, codes, counts, owners)
    return whole.take(order[rounds[order] >= 0])


def _totals(parts: Iterator[pa.Table]) -> pa.Table:
    """The count of each round, user and value. Rows are summed as they come, and not kept."""
    text, keys = pa.large_string(), ["round", "user", "value"]
    schema = pa.schema({"round": pa.int64(), "user": text, "value": text, "count": pa.int64()})

    def summed(tables: list[pa.Table]) -> pa.Table:
        groups = pa.concat_tables(tables).group_by(keys, use_threads=False)
        return groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})

    held, waiting = [schema.empty_table()], 0
    for part in parts:
        held.append(part.cast(schema))
        if (waiting := waiting + len(part)) > _ROWS_AT_ONCE + 4 * len(held[0]):
            held, waiting = [summed(held)], 0
    return summed(held)


def _entries(table: TableSource, names: "_RoundNames") -> Iterator[pa.Table]:
    total, has_noted = 0.0, False
    for file in table.files:
        # Rounds are published, so their rows may show whether the day or the month comes first.
        clock = TimeParser(table.time_format, UNATTENDED if table.mode == UNATTENDED else PUBLIC)
        for rows, counts in table.read(file):
            values, users = rows.cells["value"], rows.cells.get("user", pa.repeat("", len(counts)))
            rounds, lengths = names.encode(rows, clock), pc.binary_length(values).to_numpy()
            is_client = np.array(pc.not_equal(users, "")) if "user" in rows.cells else counts > 0
            if table.mode == UNATTENDED:
                values = pc.if_else(lengths > MAX_VALUE_BYTES, "", values)
            else:
                _refuse(rows, rounds < 0, "the round is not in --round-list. Add it there.")
                _refuse(rows, lengths > MAX_VALUE_BYTES, _TOO_LONG)
                _refuse(rows, total + counts.cumsum(dtype=float) > MAX_USERS_PER_TABLE, _TOO_MANY)
                if "user" in rows.cells:
                    _refuse(rows, ~is_client, "the user is empty. Fill it in, or remove the row.")
                if not (has_noted or lengths.all()):
                    place, has_noted = rows.place(lengths.argmin()), True
                    note(f"{place}: the value is empty. That is taken as no item.")
            total += counts.sum(dtype=float)
            entries = pa.table({"round": rounds, "user": users, "value": values, "count": counts})
            yield entries.filter(is_client & (rounds >= 0))


def _refuse(rows: Rows, is_bad: Any, problem: str) -> None:
    if is_bad.any():
        raise rows.error(is_bad.argmax(), problem)


class _RoundNames:
    """Numbers the rounds as they come. Spellings of one number, date or name are one round."""

    def __init__(self, table: TableSource, round_list: str | None) -> None:
        self._table, self._is_listed = table, False
        self._codes: dict[tuple[int, Any], int] = {}
        self._labels: list[str] = []
        if round_list is not None:
            texts = as_texts(round_list.split(","))
            listed = Rows("--round-list", np.arange(len(texts)) + 1, {"round": texts}, [], "entry")
            self.encode(listed, TimeParser(table.time_format))
            self._is_listed = True

    def encode(self, rows: Rows, clock: TimeParser) -> Ints:
        """Each row's round, or -1 for a row that is left out."""
        if "round" not in rows.cells:
            return np.zeros(len(rows.numbers), np.int64)
        column, all_dates = rows.column("round"), self._table.time_format
        dates = [text if all_dates or _LIKE_A_DATE.search(text) else "" for text in column.texts]
        times = clock.parse(Column(rows, dates, column.codes)).tolist()
        codes = []
        for code, (text, date, time) in enumerate(zip(column.texts, dates, times, strict=True)):
            key = (_DATE, time) if date else _number_or_name(text)
            is_left_out = self._table.mode == UNATTENDED and (not text or key == (_DATE, ABSENT))
            if key not in self._codes and not (self._is_listed or is_left_out):
                if not text:
                    raise column.error(code, "the round is empty. Fill it in, or remove it.")
                if len(self._codes) == MAX_ROUNDS:
                    mend = "Name a coarser --round-column."
                    raise column.error(code, f"a table may hold {MAX_ROUNDS:,} rounds. {mend}")
                self._codes[key] = len(self._codes)
                self._labels.append(text)
            codes.append(self._codes.get(key, -1))
        return np.array(codes)[column.codes]

    def chosen(self, used: Ints, last: int | None) -> tuple[list[str], Ints]:
        """The names of the rounds to replay, in order, and each code's place there, or -1."""
        if not self._codes:
            return ["all"], np.zeros(1, np.int64)
        keeps_empty = self._is_listed or self._table.mode == UNATTENDED
        present = set(self._codes.values() if keeps_empty else np.unique(used).tolist())
        kept = [code for _, code in sorted(self._codes.items()) if code in present][-(last or 0) :]
        if len(kept) < len(present) and any(kind == _NAME for kind, _ in self._codes):
            raise InputError("--last needs rounds that are numbers or dates, and these are names.")
        places = np.full(len(self._codes), -1)
        places[kept] = range(len(kept))
        return [self._labels[code] for code in kept], places


def _number_or_name(text: str) -> tuple[int, Any]:
    with suppress(ValueError):
        return _NUMBER, whole_number(text.strip())
    for layout in _MONTHS:
        with suppress(ValueError):
            return _DATE, as_seconds(datetime.strptime(text.strip(), layout))
    return _NAME, folded(text)
