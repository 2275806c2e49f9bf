"""A table's rows as private records at the nodes of one or two hierarchies."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from beam_ldp.core.errors import InputError
from beam_ldp.core.times import ABSENT, as_datetime
from beam_ldp.hierarchies.hierarchy import Hierarchy
from beam_ldp.hierarchies.names import Columns, Date
from beam_ldp.hierarchies.query import HierarchyQuery
from beam_ldp.hierarchies.records import Records
from beam_ldp.tables.cells import Column, Rows
from beam_ldp.tables.dates import YEAR_OR_MONTH
from beam_ldp.tables.reading import PRIVATE
from beam_ldp.tables.times import COMPACT, TimeParser

from .columns import Table
from .rows import read_rows

_LAYOUTS = (("^unix$|%[HIcX]", None), ("%[djxuw]", 10), ("%[mbB]", 7), ("", 4))
_HAS_HOUR = re.compile(r":|[0-9]T[0-9]|[0-9] ?[AaPp][Mm]\b|[0-9]{9}")


def with_hierarchy_columns(
    table: Table, query: HierarchyQuery, columns: Sequence[str], user_column: str | None
) -> Table:
    """Adds the roles "value", "value 2" and so on, in the hierarchies' order, and "user"."""
    if "" in (*columns, user_column):
        raise InputError("A column's name is empty. Give --column and --user-column a name.")
    needed = sum(not isinstance(tree, Columns) for tree in query.trees)
    if len(columns) != needed and (columns or len(query.trees) == 2):
        raise InputError(
            f"These hierarchies take {needed} --column, not {len(columns)}: one for each that is "
            "not columns:A,B,C."
        )
    given = iter(columns)
    named = [
        (name, "--hierarchy") if isinstance(tree, Columns) else (name, "--column")
        for tree in query.trees
        for name in (tree.names if isinstance(tree, Columns) else [next(given, None)])
    ]
    others = [(_role(place), name, flag) for place, (name, flag) in enumerate(named) if name]
    others += [("user", user_column, "--user-column")] if user_column else []
    return replace(table, others=tuple(others), mode=PRIVATE)


def read_records(table: Table, path: str, query: HierarchyQuery) -> Iterator[Records]:
    clocks = [TimeParser(table.time_format, table.mode) for _ in query.trees]
    for batch, counts in read_rows(table, path):
        roles = map(_role, range(len(batch.cells)))
        columns = [
            _values(batch, tree, roles, clock, table.time_format)
            for tree, clock in zip(query.trees, clocks, strict=True)
        ]
        users = batch.cells["user"] if query.max_contributions else None
        yield Records.of(query.trees, columns, counts, users)


def _role(place: int) -> str:
    return f"value {place + 1}" if place else "value"


def _values(
    batch: Rows, tree: Hierarchy, roles: Iterator[str], clock: TimeParser, layout: str | None
) -> Any:
    if isinstance(tree, Columns):
        return list(zip(*(batch.cells[next(roles)].to_pylist() for _ in tree.names), strict=True))
    if isinstance(tree, Date):
        return _as_iso(batch.column(next(roles)), clock, layout)
    return batch.cells[next(roles)]


def _as_iso(column: Column, clock: TimeParser, layout: str | None) -> pa.Array:
    """Dates in any spelling. One without an hour, a day or a month stays at its inner node."""
    full = ["" if YEAR_OR_MONTH.fullmatch(text) and not layout else text for text in column.texts]
    seconds = clock.parse(Column(column.rows, full, column.codes)).tolist()
    texts = [
        text
        if time == ABSENT
        else as_datetime(time * 10**6).isoformat()[: _iso_length(text, layout)]
        for text, time in zip(column.texts, seconds, strict=True)
    ]
    return pa.array(texts).take(column.codes)


def _iso_length(text: str, layout: str | None) -> int | None:
    if layout is None and len(text) == 6 and COMPACT.fullmatch(text):
        return 7
    if layout is None:
        return None if _HAS_HOUR.search(text) else 10
    return next(length for finest, length in _LAYOUTS if re.search(finest, layout))
