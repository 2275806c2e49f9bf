"""The cells of a head list, and the one mapping from records to cells that every group uses."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..core.values import as_text, distinct_texts

_NOT_A_RECORD = 'A record must be a (query, item) pair, or a dict with "query" and "item".'

OTHER_ITEMS = "(other items)"


class Record(NamedTuple):
    """A cell's query and item. None is a wildcard."""

    query: str | None
    item: str | None

    def __str__(self) -> str:
        if self.query is None:
            return "(other queries)"
        return f"{self.query} → {self.item or OTHER_ITEMS}"


class Listing:
    """Each query has a cell for each of its items and then a wildcard, for any other item.

    The last cell is the wildcard of the wildcard query: it takes every unlisted query, and users
    who hold no record. Wildcards are positions, so no text can name one.

    Attributes:
        sizes, starts: how many cells each query has, and its first; the wildcard query is last.
        owners: each cell's query.
        named: whether each cell is a record, and not a wildcard.
        query_numbers, item_numbers: the distinct texts, numbered.
    """

    def __init__(self, queries: Sequence[str], items: Sequence[Sequence[str]]) -> None:
        self.queries, self.items = queries, items
        self.sizes = np.array([*map(len, items), 0]) + 1
        self.starts = self.sizes.cumsum() - self.sizes
        self.owners = np.arange(len(self.sizes)).repeat(self.sizes)
        self.wildcards = self.starts + self.sizes - 1
        self.named = np.ones(len(self.owners), bool)
        self.named[self.wildcards] = False
        flat = [item for own in items for item in own]
        self.query_numbers = {query: number for number, query in enumerate(queries)}
        self.item_numbers = {item: number for number, item in enumerate(dict.fromkeys(flat))}
        numbers = np.array([self.item_numbers[item] for item in flat], np.int64)
        keys = self._keys(self.owners[self.named], numbers)
        order = np.argsort(keys)
        self._sorted_keys, self._sorted_cells = keys[order], np.flatnonzero(self.named)[order]

    def __len__(self) -> int:
        return len(self.owners)

    def cells(self, queries: Ints, items: Ints) -> Ints:
        """The cells of records whose texts are numbered, with -1 for any that is not listed."""
        cells = self.wildcards[queries]
        known = np.flatnonzero((queries >= 0) & (items >= 0))
        keys = self._keys(queries[known], items[known])
        places = self._sorted_keys.searchsorted(keys).clip(max=len(self._sorted_keys) - 1)
        listed = self._sorted_keys[places] == keys
        cells[known[listed]] = self._sorted_cells[places[listed]]
        return cells

    def encode(self, records: Any) -> Ints:
        columns = as_columns(records)
        (queries, query_codes), (items, item_codes) = (
            distinct_texts(columns[name], name) for name in ("query", "item")
        )
        if len(query_codes) != len(item_codes):
            raise InputError("There must be one item for each query.")
        clicked = np.array(list(map(bool, items)), bool)[item_codes]
        return self.cells(
            np.where(clicked, _numbered(queries, self.query_numbers)[query_codes], -1),
            _numbered(items, self.item_numbers)[item_codes],
        )

    def by_query(self, by_cell: Ints | Floats) -> Floats:
        return np.add.reduceat(by_cell, self.starts, dtype=float)

    def labels(self) -> list[Record]:
        """Each cell's (query, item), with None for a wildcard."""
        pairs = zip([*self.queries, None], [*self.items, ()], strict=True)
        return [Record(query, item) for query, items in pairs for item in (*items, None)]

    def keeping(self, queries: Ints) -> tuple["Listing", Ints]:
        """The listing of these queries alone, and the cell here of each of its own but the last."""
        kept = Listing([self.queries[q] for q in queries], [self.items[q] for q in queries])
        shifts = (self.starts[queries] - kept.starts[:-1]).repeat(kept.sizes[:-1])
        return kept, np.arange(len(kept) - 1) + shifts

    def _keys(self, queries: Ints, items: Ints) -> Ints:
        return queries.astype(np.int64) * len(self.item_numbers) + items


def is_table(records: Any) -> bool:
    """Whether this is a pandas or Arrow table, told without importing either."""
    return hasattr(records, "columns")


def as_columns(records: Any) -> dict[str, Any]:
    """The columns "query" and "item", with "count" and "user" if the records have them."""
    if is_table(records) or isinstance(records, Mapping):
        names = getattr(records, "column_names", records)
        if "query" not in names or "item" not in names:
            raise InputError('Records need the columns "query" and "item". Rename yours.')
        return {name: records[name] for name in ("query", "item", "count", "user") if name in names}
    if not isinstance(records, Iterable):
        raise InputError(f"records must be a list or a table, not one {type(records).__name__}.")
    rows = records.tolist() if isinstance(records, np.ndarray) else list(records)
    more = {}
    if not set(map(type, rows)) <= {tuple, list}:
        dicts = [row if isinstance(row, Mapping) else {} for row in rows]
        for name, default in ("count", 1), ("user", None):
            if any(name in row for row in dicts):
                more[name] = [row.get(name, default) for row in dicts]
        rows = list(map(_as_pair, rows))
    if set(map(len, rows)) - {2}:
        raise InputError(_NOT_A_RECORD)
    return {"query": [row[0] for row in rows], "item": [row[1] for row in rows]} | more


def checked_texts(texts: Any, name: str) -> tuple[str, ...]:
    if not (
        isinstance(texts, list | tuple)
        and all(isinstance(text, str) and text and text == as_text(text) for text in texts)
        and len(set(texts)) == len(texts)
    ):
        raise InputError(f"{name} must be lists of distinct texts, in NFC and none of them empty.")
    return tuple(texts)


def _as_pair(row: Any) -> Sequence[Any]:
    if row is None:
        return None, None
    if isinstance(row, Mapping) and "query" in row:
        return row["query"], row.get("item")
    if isinstance(row, tuple | list):
        return row
    raise InputError(_NOT_A_RECORD)


def _numbered(texts: list[str | None], numbers: Mapping[Any, int]) -> Ints:
    return np.array([numbers.get(text, -1) for text in texts], np.int64)
