"""A table's rows as the clients of federated rounds."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from beam_ldp.core.arrays import Cells, Ints
from beam_ldp.core.central.sampling import sample_by_user
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.limits import MAX_ROUNDS, MAX_USERS_PER_TABLE
from beam_ldp.core.times import as_seconds
from beam_ldp.tables.cells import Column
from beam_ldp.tables.counts import whole_number
from beam_ldp.tables.reading import PRIVATE, folded
from beam_ldp.tables.times import TimeParser

from ...console import note, progress
from .columns import Table
from .population import Values
from .rows import read_rows

_LIKE_A_DATE = re.compile(
    r"""\d{4}[-./]\d\d?[-./]\d | \b\d\d?[-./]\d\d?[-./](\d{4}|\d\d)\b
    | ^(?=.*\d\D+\d) .* \b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)
      (uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y")
_NUMBER, _DATE, _NAME = range(3)

_Users = defaultdict[str, int]


@dataclass(frozen=True)
class Rounds:
    """In round rounds[i], counts[i] items are values[codes[i]].

    They belong to users[i] or, without users, each to a client of its own. An empty value is
    no item: its client takes part, and holds nothing. So does a user whose count is 0.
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
        return self.counts * ((self.codes > 0) | bool(self.values[0]))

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


def with_round_columns(table: Table, round_column: str | None, user_column: str | None) -> Table:
    others = ("round", round_column, "--round-column"), ("user", user_column, "--user-column")
    named = tuple((role, name, flag) for role, name, flag in others if name is not None)
    return replace(table, others=named, mode=PRIVATE, distinct_columns=True)


def read_rounds(table: Table, last: int | None = None) -> Rounds:
    """Sorted by round, user and value, so that a seeded run does not depend on the rows' order."""
    labels, users, values = _Labels(), _Users(count().__next__), Values()
    entries = _read_entries(table, labels, users, values)
    if not any(values.codes):
        raise InputError(
            f"{table.pattern} has only empty values. Name another column with --column."
        )
    if "" in values.codes:
        note(f"{values.places[values.codes['']]}: the value is empty. That is taken as no item.")
    _renumber(entries[0], labels.codes)
    _renumber(entries[1], users)
    _renumber(entries[2], values.codes)
    present = np.unique(entries[0])
    kept = present[-(last or 0) :]
    if len(kept) < len(present) and any(kind == _NAME for kind, _ in labels.codes):
        raise InputError(
            f"--last needs rounds that are numbers or dates; {table.pattern} has names."
        )
    entries = entries[:, entries[0] >= kept[0]]
    entries = entries[:, np.lexsort(entries[2::-1])]
    starts = np.flatnonzero(np.r_[True, np.diff(entries[:3]).any(axis=0)])
    rounds, owners, codes = entries[:3, starts]
    return Rounds(
        np.array(labels.in_order, object)[kept].tolist(),
        sorted(values.codes),
        kept.searchsorted(rounds),
        codes,
        np.add.reduceat(entries[3], starts),
        owners if users else None,
    )


def _read_entries(table: Table, labels: "_Labels", users: _Users, values: Values) -> Cells:
    """Four rows: the codes of each entry's round, user and value, and its count."""
    parts, total = [], 0.0
    with progress("Reading"):
        for path in table.paths:
            clock = TimeParser(table.time_format)
            for batch, counts in read_rows(table, path):
                if (total := total + counts.sum(dtype=float)) > MAX_USERS_PER_TABLE:
                    raise InputError(
                        f"{path} holds over {MAX_USERS_PER_TABLE:,} items, the limit. Check the "
                        "counts."
                    )
                entries = np.zeros((4, len(counts)), np.int64)
                if "round" in table.named:
                    entries[0] = labels.encode(
                        batch.column("round"), clock, bool(table.time_format)
                    )
                if "user" in table.named:
                    column = _filled(batch.column("user"), "user")
                    entries[1] = np.array([users[text] for text in column.texts])[column.codes]
                entries[2:] = values.encode(batch.column("value")), counts
                parts.append(entries if "user" in table.named else entries[:, counts > 0])
    if not any(part.size for part in parts):
        raise InputError(f"{table.pattern} has no rows of values. Add some under its header.")
    return np.concatenate(parts, axis=1)


class _Labels:
    """The rounds so far. Spellings of one number, date or name are one round."""

    def __init__(self) -> None:
        self.codes: dict[tuple[int, Any], int] = {}
        self._texts: dict[tuple[int, Any], str] = {}

    @property
    def in_order(self) -> list[str]:
        return [self._texts[key] for key in sorted(self.codes)] or ["all"]

    def encode(self, column: Column, clock: TimeParser, all_dates: bool) -> Ints:
        texts = _filled(column, "round").texts
        dates = [text if all_dates or _LIKE_A_DATE.search(text) else "" for text in texts]
        times = clock.parse(Column(column.rows, dates, column.codes)).tolist()
        codes = []
        for code, (text, date, time) in enumerate(zip(texts, dates, times, strict=True)):
            key = (_DATE, time) if date else _number_or_name(text)
            self._texts.setdefault(key, text)
            codes.append(self.codes.setdefault(key, len(self.codes)))
            if len(self.codes) > MAX_ROUNDS:
                raise column.error(
                    code, f"a table may hold {MAX_ROUNDS:,} rounds. Name a coarser --round-column."
                )
        return np.array(codes)[column.codes]


def _number_or_name(text: str) -> tuple[int, Any]:
    with suppress(ValueError):
        return _NUMBER, whole_number(text.strip())
    for layout in _MONTHS:
        with suppress(ValueError):
            return _DATE, as_seconds(datetime.strptime(text.strip(), layout))
    return _NAME, folded(text)


def _filled(column: Column, role: str) -> Column:
    if "" in column.texts:
        raise column.error(
            column.texts.index(""), f"the {role} is empty. Fill it in, or remove the row."
        )
    return column


def _renumber(row: Cells, codes: dict[Any, int]) -> None:
    """Puts codes, in place, in the order of what they stand for."""
    if codes:
        row[:] = np.argsort([codes[key] for key in sorted(codes)])[row]
