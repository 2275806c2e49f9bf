"""Which columns are wanted from a table, and what its rows may decide."""

import logging
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

from ..core.errors import InputError
from ..results.text import label

DEFAULT_COLUMN = "value"
MODES = PUBLIC, PRIVATE, UNATTENDED = "public", "private", "unattended"
TEXT, COUNT, TIME, DATE = "text", "count", "time", "date"


class Wanted(NamedTuple):
    """A column, which `flag` names. Without a name it is `value`, or the only other column."""

    role: str
    name: str | None
    flag: str | None = None
    kind: str = TEXT
    optional: bool = False  # A short row may leave it out.
    borrowed: bool = False  # The name was given for another table, and may be absent here.


@dataclass(frozen=True)
class Reading:
    """How to read a table.

    The rows of a public table may help to settle how it is read. In a private one, the header and
    these options alone do: a row can get the table refused, but cannot change how another is read.
    In an unattended one, no row causes a refusal or a note either, and a bad one follows a rule.
    """

    columns: tuple[Wanted, ...]
    mode: str = PUBLIC
    encoding: str = "utf-8"
    time_format: str | None = None
    distinct_columns: bool = False  # No column may have two roles.
    is_log: bool = False  # Between tabs, quotes are text unless the header has some.
    note: Callable[[str], None] = logging.getLogger("beam_ldp").warning

    @property
    def attended(self) -> bool:
        return self.mode != UNATTENDED

    @property
    def names(self) -> set[str]:
        """The folded names that a header must have."""
        named = (column for column in self.columns if column.name or not self.attended)
        return {folded(column.name or DEFAULT_COLUMN) for column in named if not column.borrowed}

    def pick(self, path: str, header: Sequence[str], quotable: bool = True) -> dict[str, int]:
        """The position of each role's column.

        Errors list the header only if it is `quotable`: what looks like one might be a row.
        """
        names = ", ".join(label(name) for name in header[:30] if name)
        known = f"Its columns are: {names}." if quotable else "Check that it has a header row."
        picked: dict[str, int] = {}
        for column in sorted(self.columns, key=lambda column: column.name is None):
            name = column.name or DEFAULT_COLUMN
            places, guesses = _places(header, name), column.borrowed or not column.name
            if not places and guesses and self.attended:
                name = DEFAULT_COLUMN
                others = [i for i, cell in enumerate(header) if cell and i not in picked.values()]
                places = _places(header, name) or (others if len(others) == 1 else [])
            if len(places) > 1:
                raise InputError(
                    f"{path} has {len(places)} columns named {name!r}. Rename all but one."
                )
            if not places:
                mend = f", which {column.flag} names" if column.flag else ""
                mend = f". Name the values' column with {column.flag}" if guesses else mend
                raise InputError(f"{path} has no column {name!r}{mend}. {known}")
            picked[column.role] = places[0]
        for one, other in combinations(self.columns if self.distinct_columns else (), 2):
            if picked[one.role] == picked[other.role]:
                raise InputError(
                    f"{path}: {one.flag} and {other.flag} name the same column. Give each its own."
                )
        return picked


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _places(header: Sequence[str], name: str) -> list[int]:
    exact = [place for place, cell in enumerate(header) if cell == name]
    return exact or [place for place, cell in enumerate(header) if folded(cell) == folded(name)]
