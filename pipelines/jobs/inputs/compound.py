"""Tables in which a user's value spans several rows, as a set does, or several columns."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.core.arrays import Ints
from beam_ldp.core.domain import OTHER
from beam_ldp.core.errors import InputError, counted
from beam_ldp.core.times import ABSENT, floor_to
from beam_ldp.numbers.crosstab import CrossTab
from beam_ldp.numbers.value_set import ValueSet
from beam_ldp.tables.cells import Column, Rows
from beam_ldp.tables.reading import folded
from beam_ldp.tables.user_sets import sets_by_user

from ...console import note, progress
from .population import Population, Values, read_population
from .source import TableSource


@dataclass(frozen=True)
class SetPopulation(Population):
    """Entry i is the set sets[i]. `rows` holds the items that the sets are made of."""

    sets: Any
    rows: Population

    def domain(self) -> list[str]:
        return self.rows.domain()

    def items(self, spec: Any) -> Ints:
        self.rows.check_against(spec.domain)
        return spec.to_items(self.sets)


@dataclass(frozen=True)
class CrossPopulation(Population):
    """Each of `values` is a JSON list, with one text for each of the `attributes`."""

    attributes: Sequence[str]

    @property
    def tuples(self) -> list[tuple[str | None, ...]]:
        return [tuple(text or None for text in json.loads(value)) for value in self.values]

    def domain(self) -> Any:
        return {
            _attribute_name(name): column.domain()
            for name, column in zip(self.attributes, self._columns(), strict=True)
        }

    def items(self, spec: Any) -> Ints:
        for domain, column in zip(spec.attributes.values(), self._columns(), strict=True):
            column.check_against(domain)
        tuples = self.tuples
        holders = np.bincount(self.codes, self.counts, len(tuples))
        # An optional spec takes a row that is wholly empty as no value.
        gaps = [None in own and (any(own) or not spec.optional) for own in tuples]
        if any(gaps):
            place, users = self.places[gaps.index(True)], counted(int(holders[gaps].sum()), "user")
            self._require_integers(spec, tuples, gaps)
            note(f"{place}: an attribute is empty ({users} in all). It counts as {OTHER}.")
        return spec.to_items(tuples)[self.codes]

    def _require_integers(self, spec: CrossTab, tuples: list[Any], gaps: list[bool]) -> None:
        for code in np.flatnonzero(gaps):
            for (name, listed), text in zip(spec.domains, tuples[code], strict=True):
                if text is None and isinstance(listed, int):
                    raise InputError(f"{self.places[code]}: {name} is empty. Give an integer.")

    def _columns(self) -> list[Population]:
        """Each attribute alone."""
        columns, by_attribute = [], np.array(list(map(json.loads, self.values)), object).T
        for name, own in zip(self.attributes, by_attribute, strict=True):
            texts, firsts, codes = np.unique(own, return_index=True, return_inverse=True)
            places = [self.places[first] for first in firsts]
            entries = codes[self.codes], self.counts, self.times
            columns.append(Population(f"{self.name}, {name}", texts.tolist(), places, *entries))
        return columns


def with_columns(table: Any, mechanism: str, columns: Sequence[str] | None) -> Any:
    """The table, if there is one, with each `--column` that this mechanism reads."""
    if table is None:
        return None
    if mechanism != CrossTab.name:
        if columns and len(set(columns)) > 1:
            note(f"Only the last --column, {columns[-1]}, is read. For all, use a crosstab.")
        return replace(table, column=columns[-1] if columns else None)
    if not columns or len(columns) < 2:
        raise InputError("A crosstab has two or more attributes. Pass --column for each of them.")
    first, *rest = columns
    others = tuple((f"value {place}", name, "--column") for place, name in enumerate(rest, 2))
    return replace(table, column=first, others=others, borrows_column=False, distinct_columns=True)


def columns_for(spec: Any, columns: Sequence[str] | None) -> Sequence[str] | None:
    """A crosstab's columns, in the order of its attributes. By default they have the same names."""
    if not isinstance(spec, CrossTab):
        return columns
    names = list(spec.attributes)
    if not columns:
        return names
    if len(columns) != len(names):
        raise InputError(f"Pass one --column for each attribute: {', '.join(names)}.")
    # A column that has an attribute's name is that attribute. The others follow in order.
    named = {folded(_attribute_name(column)): column for column in columns}
    matched = [named.get(folded(name)) for name in names]
    others = (column for column in columns if column not in matched)
    return [column or next(others, columns[0]) for column in matched]


def with_users(table: TableSource, mechanism: str, user_column: str | None) -> TableSource:
    """A set is gathered from a user's rows. Under any other mechanism each row is a user."""
    if mechanism != ValueSet.name:
        if user_column is not None:
            raise InputError("--user-column is for a set. Remove it, or use --mechanism set.")
        return table
    if user_column is None:
        raise InputError("A set is made of one user's rows. Name the users with --user-column.")
    if table.count_column is not None:
        raise InputError("With --user-column each user counts once. Remove --count-column.")
    others = (("user", user_column, "--user-column"),)
    return replace(table, others=others, counts_users=False, distinct_columns=True)


def read_users(table: TableSource, time_resolution: int = 1) -> Population:
    """The users of a table that `with_columns` and `with_users` have described."""
    if "user" in table.columns:
        return _read_sets(table, time_resolution)
    names = {role: str(it.name) for role, it in table.columns.items() if role.startswith("value")}
    if len(names) == 1:
        return read_population(table, time_resolution)
    population = read_population(table, time_resolution, partial(_combined, roles=list(names)))
    return CrossPopulation(**vars(population), attributes=list(names.values()))


def _read_sets(table: TableSource, time_resolution: int) -> SetPopulation:
    values, parts, codes, nameless = Values(), [], [], 0
    with progress("Reading"):
        for file in table.files:
            for rows, counts in table.read(file):
                users = rows.texts("user")
                named = pc.not_equal(users, "")
                nameless += named.false_count
                codes.append(values.encode(rows.column("value"))[np.asarray(named)])
                times = rows.cells.get("time", np.full(len(counts), ABSENT))
                times = np.where(times == ABSENT, ABSENT, floor_to(time_resolution, times))
                part = pa.table({"time": times, "user": users, "value": rows.texts("value")})
                parts.append(part.filter(named))
    if not any(parts):
        raise InputError(f"{table.pattern} has no rows that name a user. Check --user-column.")
    if nameless:
        note(
            f"{table.pattern}: the user is empty in {counted(nameless, 'row')}. Those are left out."
        )
    sets = sets_by_user(pa.concat_tables(parts))
    if table.time_column and (again := len(sets) - pc.count_distinct(sets["user"]).as_py()):
        note(
            f"{table.pattern}: a user reports once in every {time_resolution:,} seconds in which "
            f"they have rows. That adds {counted(again, 'report')}, and each spends epsilon."
        )
    texts = sorted(values.codes)
    order = [values.codes[text] for text in texts]
    counts = np.bincount(np.concatenate(codes), minlength=len(texts))[order]
    places = [values.places[code] for code in order]
    items = Population(table.pattern, texts, places, np.arange(len(texts)), counts, 0 * counts)
    entries, times = np.arange(len(sets)), sets["time"].to_numpy()
    once = np.ones(len(sets), np.int64)
    return SetPopulation(table.pattern, texts, places, entries, once, times, sets["value"], items)


def _combined(rows: Rows, roles: list[str]) -> Column:
    columns = [rows.column(role) for role in roles]
    codes = np.zeros(len(rows.numbers), np.int64)
    for column in columns:
        numbered = pa.array(codes * len(column.texts) + column.codes).dictionary_encode()
        codes = numbered.indices.to_numpy().astype(np.int64)
    texts = [
        json.dumps([column.texts[column.codes[first]] for column in columns], ensure_ascii=False)
        for first in np.unique(codes, return_index=True)[1]
    ]
    return Column(rows, texts, codes)


def _attribute_name(column: str) -> str:
    return re.sub(r"[\s.-]+", "_", column.strip())
