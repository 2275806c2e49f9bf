"""Hierarchical heavy hitters in a pipeline."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np

from ...core.entropy import optional_seed
from ...core.errors import InputError, require_integer
from ...core.values import is_many
from ...hierarchies.query import HierarchyQuery
from ...hierarchies.result import HeavyNodes
from ...storage.files import PathLike
from ...storage.ledger import Ledger
from ..batch import GatherInLists
from ..elements import Transform
from .hierarchy_summaries import DEFAULT_SHARDS, MOST_SHARDS, BoundContributions, Summarise
from .release import PaidRelease, Release, rerun_facts


class HierarchicalHeavyHitters(Transform):
    """Gives one `HeavyNodes` for bounded input, or for each window in which a node is selected.

    An element is a value, a list or array of values, or a dict with "value" and perhaps "count"
    and "user", each one or an array. The workers see them raw, and are trusted.

    Building the pipeline charges the ledger: once for fixed windows, and once for each sliding
    window that a record is in. Windows and triggers that could release twice are refused, so a
    record that comes after its window has closed is left out; counting those would be a leak.

    Args:
        query: what to release.
        journal: a new folder, on a local disk or NFS, that every worker sees. It keeps each
            window's one draw across retries. It shows which windows had records: keep it private.
        ledger: the budget to charge.
        seed: makes the run repeatable and marks it a simulation.
        shards: into how many parts each level's keys are split. A worker holds one at a time.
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
        super().__init__()
        if not isinstance(query, HierarchyQuery):
            raise InputError(f"Expected a HierarchyQuery, not a {type(query).__name__}.")
        self._query, self._journal, self._ledger = query, journal, ledger
        self._seed = optional_seed(seed)
        self._facts = rerun_facts(input_id, query, self._seed)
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
        release = Release(
            elements,
            query.privacy_loss,
            query.purpose,
            self._journal,
            self._ledger,
            facts=self._facts,
        )
        records = elements | GatherInLists(per_key=False) | "Locate" >> beam.FlatMap(_locate, query)
        return publish(
            release, summarise(records, query, self._seed, self._shards), query, self._seed
        )


def summarise(
    records: beam.PCollection, query: HierarchyQuery, seed: int | None, shards: int
) -> beam.PCollection:
    if query.max_contributions:
        records |= BoundContributions(query.max_contributions, seed, shards)
    return records | Summarise(query, seed, shards)


def publish(
    release: PaidRelease, summaries: beam.PCollection, query: HierarchyQuery, seed: int | None
) -> beam.PCollection:
    return release.publish(summaries, partial(_draw, query, seed), HeavyNodes.load)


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


def _locate(
    batch: Any, query: HierarchyQuery, timestamp: Any = beam.DoFn.TimestampParam
) -> Iterator[Any]:
    rows = []
    for values, counts, users in (_fields(element, query) for element in batch[1]):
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
