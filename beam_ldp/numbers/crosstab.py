"""A table of two or more private attributes, such as browser by country."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Bools, Cells, Ints, Rows, unsigned_for
from ..core.domain import NO_VALUE, Domain
from ..core.entropy import Entropy
from ..core.errors import InputError, require_flag
from ..core.payload import Field
from ..core.spec import BEST
from ..core.values import as_text, distinct_texts
from ..counting.estimates import Counts, Estimates
from ..counting.mechanism import Mechanism
from ..counting.tally import Tally
from ..oracles.by_name import ORACLES
from ..oracles.forecast import Crowd, Forecast
from ..oracles.oracle import Oracle
from ..results.result import Columns
from ..sketches.sketch import OracleChoice

MAX_CELLS = 2**20

# A name becomes a field of an Avro record, which allows nothing else.
_FIT_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# The columns of results, of their rows in Beam, and of `ReadTable`'s batches.
_TAKEN_NAMES = {
    *Estimates.leading_columns,
    *("share", "share_low", "share_high", "significant"),
    *("reports", "epsilon", "fingerprint", "simulated", "count", "time", "partial", "metric"),
}
_BY = " / "


@dataclass(frozen=True, kw_only=True)
class CrossTab(Mechanism):
    """Counts the users who hold each combination of several attributes, all of them private.

    A value is a tuple in the attributes' order, or a mapping from their names. The combinations
    are numbered, with the last attribute changing fastest, and an oracle reports that number.

    Guarantee: epsilon-local DP, for any two values, however many attributes they differ in.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: a value only picks the item of one oracle, whose guarantee covers any two items.

    Args:
        domains: for each attribute's name, in order, a size or the values to count. A value that
            is missing, or that a list lacks, is `(other)`.
        oracle: an oracle's name, or a mapping such as {"name": "ss", "k": 4}. By default, what
            `choose` picks.
        optional: whether a device may say that it has no value, as privately as any value. It
            does so for None, or if every attribute is missing.
    """

    name = "crosstab"
    title = "cross-tabulation"

    domains: Any = BEST
    oracle: str | Mapping[str, Any] = BEST
    optional: bool = False

    def _settle(self) -> None:
        self._set("optional", require_flag("optional", self.optional))
        # Pairs keep their order in the fingerprint, which sorts the keys of a mapping.
        self._set("domains", _checked_pairs(self.domains))
        if math.prod(self._shape) > MAX_CELLS:
            raise InputError(
                f"This table has {math.prod(self._shape):,} cells; the limit is {MAX_CELLS:,}. "
                "Use fewer attributes or fewer values."
            )
        self._set("oracle", OracleChoice.of(self.inner_oracle))

    @cached_property
    def attributes(self) -> dict[str, Domain]:
        return {name: Domain(definition) for name, definition in self.domains}

    @property
    def _shape(self) -> tuple[int, ...]:
        return tuple(domain.size for domain in self.attributes.values())

    @cached_property
    def inner_oracle(self) -> Oracle:
        """Its items are the combinations, and then no value if that is allowed."""
        size = math.prod(self._shape) + self.optional
        own = OracleChoice.given(self.oracle)
        return ORACLES.build(own.pop("name"), own | {"epsilon": self.epsilon, "domain": size})

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return self.inner_oracle.payload_fields

    @property
    def cell_count(self) -> int:
        return self.inner_oracle.cell_count

    def malformed(self, rows: Rows) -> Bools:
        return self.inner_oracle.malformed(rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self.inner_oracle.add_payloads(cells, rows)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self.inner_oracle.draw_payloads(items, entropy)

    def forecast(self, crowd: Crowd) -> Forecast:
        return self.inner_oracle.forecast(crowd)

    @property
    def stand_in(self) -> Any:
        if self.optional:
            return None
        return tuple(0 if isinstance(listed, int) else None for _, listed in self.domains)

    def to_items(self, values: Iterable[Any]) -> Ints:
        """It also takes a pandas or Arrow table that has a column for each attribute."""
        columns, size = self._columns(values), self.inner_oracle.item_count
        absent = np.zeros(len(columns[0]), bool)
        if self.optional:
            columns = [
                np.array(texts, object)[codes] for texts, codes in map(distinct_texts, columns)
            ]
            absent = ~np.any([column.astype(bool) for column in columns], axis=0)
            columns = [np.where(absent, "0", column) for column in columns]  # Any domain takes 0.
        cells = [it.encode(own) for it, own in zip(self.attributes.values(), columns, strict=True)]
        items = np.where(absent, size - 1, np.ravel_multi_index(cells, self._shape))
        return items.astype(unsigned_for(size))

    def _columns(self, values: Any) -> list[Any]:
        if hasattr(values, "columns"):
            if not set(self.attributes) <= set(getattr(values, "column_names", values.columns)):
                raise InputError(f"The table needs the columns {', '.join(self.attributes)}.")
            return [values[name] for name in self.attributes]
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise InputError("values must be a list with one tuple for each user, or a table.")
        rows = list(map(self._row, values.to_pylist() if hasattr(values, "to_pylist") else values))
        return [list(map(itemgetter(place), rows)) for place in range(len(self.domains))]

    def _row(self, value: Any) -> Any:
        """A value's attributes, in order."""
        if isinstance(value, tuple | list | np.ndarray):
            if len(value) == len(self.domains):
                return value
        elif isinstance(value, Mapping):
            if value.keys() <= self.attributes.keys():
                return [value.get(name) for name in self.attributes]
        elif not isinstance(value, Iterable) and as_text(value) is None:
            return [None] * len(self.domains)
        raise InputError(
            f"This crosstab takes a tuple of ({', '.join(self.attributes)}), or a mapping with no "
            "other keys than those."
        )

    @cached_property
    def value_columns(self) -> Columns:
        """For each attribute, its value in each row of a result."""
        places = np.indices(self._shape).reshape(len(self._shape), -1)
        last = np.array([NO_VALUE] if self.optional else [], object)
        return {
            name: np.append(domain.values.astype(object)[own], last)
            for (name, domain), own in zip(self.attributes.items(), places, strict=True)
        }

    @cached_property
    def values(self) -> NDArray[Any]:
        """Each row's label, such as "JFK / UA"."""
        texts = (
            map(_part_of_label, map(str, domain.values)) for domain in self.attributes.values()
        )
        labels = list(map(_BY.join, product(*texts)))
        return np.array([*labels, NO_VALUE] if self.optional else labels, object)

    def shown_as(self, values: Sequence[Any]) -> list[Any]:
        return self.values[self.to_items(values)].tolist()

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError("A crosstab counts its own domains' values. Remove the candidates.")

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        return Counts(self.values, self.inner_oracle.debias(cells, n))

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        counts = self.estimate_counts(tally.checked_cells(), tally.n, candidates)
        return TableEstimates.of(tally, counts, confidence, ask_again)


class TableEstimates(Estimates):
    """Tables and files have a column for each attribute, in place of the label `value`."""

    picture_heading = "The most frequent combinations"
    row_noun = "cells"

    @property
    def _value_columns(self) -> Columns:
        spec: Any = self.tally.spec
        rows = self.kept.rows if self.kept else slice(None)
        return {name: column[rows] for name, column in spec.value_columns.items()}

    def shown_columns(self) -> Columns:
        figures = super().shown_columns()
        del figures["value"]
        return self._value_columns | figures

    def row_label(self, row: int) -> str:
        return self.format_text("value", self.value[row])

    @property
    def value_names(self) -> tuple[str, ...]:
        return tuple(self._value_columns)


def _part_of_label(text: str) -> str:
    """Quotes keep two rows from having one label, by which results are matched."""
    is_confusing = " /" in text or "/ " in text or text.startswith('"')
    return json.dumps(text, ensure_ascii=False) if is_confusing else text


def _checked_pairs(domains: Any) -> tuple[tuple[str, int | tuple[str, ...]], ...]:
    pairs = list(domains.items()) if isinstance(domains, Mapping) else domains
    if not (
        isinstance(pairs, list | tuple)
        and len(pairs) > 1
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
    ):
        raise InputError(
            "A crosstab needs two or more attributes. Pass --column for each with --domain TABLE, "
            'or domains={"browser": [...], "country": [...]}.'
        )
    checked, taken = [], set(_TAKEN_NAMES)
    for name, values in pairs:
        if not (isinstance(name, str) and _FIT_NAME.fullmatch(name)):
            raise InputError(
                f"The attribute {name!r} cannot name a column. Use ASCII letters, digits and _, "
                "with no digit first."
            )
        if name.lower() in taken:
            raise InputError(f"The attribute {name!r} has the name of another column. Rename it.")
        taken.add(name.lower())
        try:
            checked.append((name, Domain(values).definition))
        except InputError as error:
            raise InputError(f"The attribute {name}: {error}") from None
    return tuple(checked)
