"""Hierarchical heavy hitters in a pipeline."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from ...core.errors import InputError, require_integer
from ...core.values import is_many
from ...hierarchies.methods.ordered import Ordered
from ...hierarchies.names import Columns
from ...hierarchies.query import HierarchyQuery
from ...hierarchies.records import Records
from ...hierarchies.result import HeavyNodes
from ...storage.files import PathLike
from ...storage.ledger import Ledger
from ..batch import GatherInLists
from ..hints import typed
from ..io.read_table import ReadTable
from ..row_input import as_record
from .hierarchy_summaries import DEFAULT_SHARDS, MOST_SHARDS, BoundContributions, Summarise
from .release import PaidRelease, ReleaseTransform

# Few enough that unattended counts cannot pass the limit on a block's sum.
_ROWS_AT_ONCE = 2**19


class HierarchicalHeavyHitters(ReleaseTransform):
    """Gives one `HeavyNodes` for bounded input, or for each window in which a node is selected.

    An element is a value, a list or array of values, or a dict with "value" and perhaps "count"
    and "user", each one or an array. It may also be a batch of `ReadTable` with those columns,
    where a second hierarchy reads "value 2", and columns:A,B,C reads the columns that it names.
    The workers see them raw, and are trusted.

    Building the pipeline charges the ledger: once for fixed windows, and once for each sliding
    window that a record is in. Windows and triggers that could release twice are refused, so a
    record that comes after its window has closed is left out; counting those would be a leak.

    Args:
        query: what to release.
        journal: a new folder, on a disk or in a bucket, that every worker sees. It keeps each
            window's one draw across retries. It shows which windows had records: keep it private.
        ledger: the budget to charge.
        seed: makes the run repeatable and marks it a simulation.
        shards: into how many parts the distinct values are split. A worker holds one at a time.
        input_id: names the input, as its SHA-256 would. A pipeline that is built again with the
            same arguments then resumes the journal, with no second charge or draw.
    """

    def __init__(
        self,
        query: HierarchyQuery,
        journal: PathLike,
        *,
        ledger: Ledger | None = None,
        seed: int | None = None,
        shards: int = DEFAULT_SHARDS,
        input_id: str | None = None,
    ) -> None:
        if not isinstance(query, HierarchyQuery):
            raise InputError(f"Expected a HierarchyQuery, not a {type(query).__name__}.")
        super().__init__(query, journal, ledger, seed, input_id)
        self._shards = require_integer("shards", shards, 1, MOST_SHARDS)

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        query = self._query
        if query.max_contributions and not elements.is_bounded:
            raise InputError(
                "A user's contributions to an endless stream cannot be bounded. Use bounded "
                "input, or leave out max_contributions and protect single rows."
            )
        if query.max_contributions and self._facts and not elements.windowing.is_default():
            raise InputError(
                "A rerun would sample each user's records again, for the windows that are left. "
                "Leave out input_id, or release without windows."
            )
        release = self._release(elements)
        records = (
            elements
            | GatherInLists(False, partial(as_record, ["value"]))
            | "Locate" >> beam.FlatMap(_locate, query)
        )
        if query.max_contributions:
            records |= BoundContributions(query.max_contributions, self._seed, self._shards)
        return self._publish(release, records | Summarise(query, self._seed, self._shards))

    def apply_to(self, pipeline: beam.Pipeline, table: ReadTable) -> beam.PCollection:
        """Like `pipeline | table | self`, but `ordered` streams the rows in their order."""
        if self._query.max_contributions or not isinstance(self._query.algorithm, Ordered):
            return pipeline | table | self
        start = pipeline | "Start" >> beam.Create([None])
        summary = start | "Read in order" >> beam.Map(_summarise_in_order, table, self._query)
        return self._publish(self._release(start), summary)

    def _publish(self, release: PaidRelease, summaries: beam.PCollection) -> beam.PCollection:
        draw = partial(_draw, self._query, self._seed)
        return typed(release.publish(summaries, draw, HeavyNodes.load), HeavyNodes)


def value_column(place: int) -> str:
    return f"value {place + 1}" if place else "value"


def _draw(
    query: HierarchyQuery, seed: int | None, summary: Any, window: str, accounting: str
) -> HeavyNodes:
    return query.draw(summary, seed, window, accounting)


def _fields(element: Any, query: HierarchyQuery) -> tuple[Any, Any, Any]:
    row = element if isinstance(element, Mapping) else {"value": element}
    if "value" not in row:
        raise InputError('A dict must have the key "value", and may have "count" and "user".')
    query.require_users("user" in row)
    return row["value"], row.get("count", 1), row.get("user")


def _batch_records(batch: pa.RecordBatch, query: HierarchyQuery, time: int) -> Iterator[Records]:
    query.require_users("user" in batch.column_names)
    names = _value_columns(query, batch.column_names)
    for start in range(0, len(batch), _ROWS_AT_ONCE):
        part = batch.slice(start, _ROWS_AT_ONCE)
        cells = iter(part.select(names).columns)
        columns = [
            pa.StructArray.from_arrays([next(cells) for _ in tree.names], tree.names)
            if isinstance(tree, Columns)
            else next(cells)
            for tree in query.trees
        ]
        counts, users = (part[n] if n in part.column_names else None for n in ("count", "user"))
        yield Records.of(query.trees, columns, counts, users, time)


def _value_columns(query: HierarchyQuery, present: list[str]) -> list[str]:
    """The columns that the hierarchies read: "value", "value 2" and so on, or their own names."""
    plain = map(value_column, range(2))
    own = [
        name
        for tree in query.trees
        for name in (tree.names if isinstance(tree, Columns) else [next(plain)])
    ]
    for names in list(map(value_column, range(len(own)))), own:
        if set(names) <= set(present):
            return names
    raise InputError(f"The batches need the columns {', '.join(own)}. Name them in ReadTable.")


def _summarise_in_order(_: None, table: ReadTable, query: Any) -> Any:
    blocks = (block for batch in table.in_order() for block in _batch_records(batch, query, 0))
    return query.algorithm.summarise(blocks)


def _locate(
    batch: Any, query: HierarchyQuery, timestamp: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    rows = []
    for element in batch[1]:
        if isinstance(element, pa.RecordBatch):
            yield from _batch_records(element, query, timestamp.micros)
            continue
        values, counts, users = _fields(element, query)
        if not is_many(values):
            rows.append((values, counts, users))
            continue
        counts = counts if is_many(counts) else np.full(len(values), counts)
        if query.max_contributions and not is_many(users):
            users = [users] * len(values)
        yield query.records_of(values, counts, users, timestamp.micros)
    if rows:
        values, counts, users = map(list, zip(*rows, strict=True))
        yield query.records_of(
            values, counts, users if query.max_contributions else None, timestamp.micros
        )
