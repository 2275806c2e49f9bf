"""Which columns a command wants, and the batches in which every format delivers them."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from beam_ldp.core.arrays import Ints
from beam_ldp.core.count_table import label
from beam_ldp.core.errors import InputError
from beam_ldp.core.values import distinct_texts

BATCH_ROWS = 2**16
DEFAULT_COLUMN = "value"

_FLAGS = {"value": "--column", "count": "--count-column", "time": "--time-column"}


@dataclass(frozen=True)
class Table:
    """A path or a glob, and how to read it."""

    pattern: str
    column: str | None = None
    count_column: str | None = None
    time_column: str | None = None
    encoding: str = "utf-8"
    time_format: str | None = None
    counts_users: bool = True  # False for a table that only lists values.
    borrows_column: bool = False  # True if `column` was named for another table, and may be absent.
    fixed_names: bool = False  # True if a format, and not the user, names the columns.
    # True where a release's privacy rests on no row changing how another is read.
    independent_rows: bool = False
    # Further columns as (role, name, the flag that names it). The role "value" replaces `column`.
    others: tuple[tuple[str, str, str], ...] = ()
    distinct_columns: bool = False  # True if no column may have two roles.
    optional: tuple[str, ...] = ()  # The roles whose cells a short row may leave out.
    is_log: bool = False  # True to read delimited text as `logs` does.
    quiet: bool = False  # True if an earlier reading has given the notes.

    @property
    def named(self) -> dict[str, str]:
        """The column that the user named for each role."""
        names = {"value": self.column, "count": self.count_column, "time": self.time_column}
        names |= {role: name for role, name, _ in self.others}
        return {role: name for role, name in names.items() if name is not None}

    def flag(self, role: str) -> str:
        return (_FLAGS | {role: flag for role, _, flag in self.others})[role]


def listing(
    pattern: str | None,
    column: str | None,
    encoding: str,
    count_column: str | None = None,
    *,
    borrowed: bool = False,
) -> Table | None:
    """A table that only lists values, if one was named."""
    if pattern is None:
        return None
    return Table(
        pattern,
        column,
        count_column,
        encoding=encoding,
        counts_users=False,
        borrows_column=borrowed,
    )


class Batch(NamedTuple):
    """Some rows of one file: their numbers, the cells of each role, and every column's name."""

    path: str
    rows: Ints
    cells: dict[str, Any]
    header: Sequence[str]
    unit: str = "row"

    def place(self, position: int) -> str:
        return f"{self.path}, {self.unit} {self.rows[position]}"

    def column(self, role: str) -> "Column":
        try:
            texts, codes = distinct_texts(self.cells[role])
        except InputError:
            raise InputError(
                f"{self.path}: from {self.unit} {self.rows[0]} on, the {role} column holds lists "
                f"or records. Name a column of text or numbers with {_FLAGS.get(role, 'its flag')}."
            ) from None
        first = np.full(len(texts), len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        # In order of appearance, so that an error is about the earliest row that has one.
        order = np.argsort(first)[: np.count_nonzero(first < len(codes))]
        renumbered = np.empty(len(texts), np.intp)
        renumbered[order] = np.arange(len(order))
        return Column(
            self, [texts[code] or "" for code in order.tolist()], renumbered[codes], first[order]
        )


class Column(NamedTuple):
    """Row i holds texts[codes[i]], and texts[j] first occurs at position first[j]."""

    batch: Batch
    texts: list[str]
    codes: Ints
    first: Ints

    def error(self, code: int, problem: str) -> InputError:
        return InputError(f"{self.batch.place(int(self.first[code]))}: {problem}")


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def pick_columns(
    table: Table, path: str, header: Sequence[str], quotable: bool = True
) -> dict[str, int]:
    """The position of each role's column.

    Errors list the header only if it is `quotable`: what looks like one might be a row of values.
    """
    names = ", ".join(label(name) for name in header[:30] if name)
    known = f"Its columns are: {names}." if quotable else "Check that it has a header row."
    picked, named = {}, table.named
    if table.borrows_column and folded(table.column or "") not in map(folded, header):
        named = {}
    for role, name in ({"value": DEFAULT_COLUMN} | named).items():
        matches = [place for place, cell in enumerate(header) if cell == name]
        matches = matches or [
            place for place, cell in enumerate(header) if folded(cell) == folded(name)
        ]
        if len(matches) > 1:
            raise InputError(
                f"{path} has {len(matches)} columns named {name!r}. Rename all but one."
            )
        if matches:
            picked[role] = matches[0]
        elif role in named and table.fixed_names:
            raise InputError(f"{path} has no column {name!r}. {known}")
        elif role in named:
            raise InputError(
                f"{path} has no column {name!r}, which {table.flag(role)} names. {known}"
            )
    if "value" not in picked:
        others = [
            place for place, cell in enumerate(header) if cell and place not in picked.values()
        ]
        if len(others) != 1:
            raise InputError(
                f"{path} has no column 'value'. Name the values' column with --column. {known}"
            )
        picked["value"] = others[0]
    for first, second in combinations(picked if table.distinct_columns else (), 2):
        if picked[first] == picked[second]:
            raise InputError(
                f"{path}: {table.flag(first)} and {table.flag(second)} name the same column. Give "
                "each its own."
            )
    return picked
