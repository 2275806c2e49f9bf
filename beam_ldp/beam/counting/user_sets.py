"""Brings each user's rows together, wherever in a table they stand, to make their set."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from ...core.arrays import group_positions
from ...core.errors import InputError
from ...core.times import ABSENT, floor_to
from ...tables.user_sets import sets_by_user
from ..elements import split_key, with_key

_SHARDS = 16


class GatherSets(beam.PTransform):
    """Turns batches with "user" and "value" into batches with one list of values for each user.

    With "time", a user has one set for each `time_resolution` in which they have rows. Rows with
    no user are left out. Any other element passes as it is.
    """

    def __init__(self, time_resolution: int, per_key: bool) -> None:
        super().__init__()
        self._time_resolution, self._per_key = time_resolution, per_key

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        others, batches = elements | beam.Partition(_has_users, 2, self._per_key)
        sets = (
            batches
            | "Shard" >> beam.FlatMap(_shards, self._time_resolution, self._per_key)
            | "Group" >> beam.GroupByKey()
            | "Gather" >> beam.Map(_gathered, self._per_key)
        )
        return (others, sets) | beam.Flatten()


def _has_users(element: Any, partitions: int, per_key: bool) -> int:
    batch = split_key(element, per_key)[1]
    return int(isinstance(batch, pa.RecordBatch) and {"user", "value"} <= set(batch.column_names))


def _shards(
    element: Any, time_resolution: int, per_key: bool, timestamp: Any = beam.DoFn.TimestampParam
) -> Iterator[tuple[str, Any]]:
    key, batch = split_key(element, per_key)
    if "count" in batch.column_names:
        raise InputError("Under a set spec each user counts once. Remove count_column.")
    times = np.full(len(batch), ABSENT)
    if "time" in batch.column_names:
        times = batch["time"].cast(pa.timestamp("s")).cast(pa.int64()).fill_null(ABSENT).to_numpy()
        times = np.where(times == ABSENT, ABSENT, floor_to(time_resolution, times))
    users, values = (batch[name].cast(pa.string()).fill_null("") for name in ("user", "value"))
    rows, numbered = (
        pa.table({"time": times, "user": users, "value": values}),
        users.dictionary_encode(),
    )
    ids = numbered.dictionary.to_pylist()
    shards = np.array([zlib.crc32(user.encode()) % _SHARDS if user else -1 for user in ids], int)
    for shard, positions in group_positions(shards[numbered.indices.to_numpy()]):
        if shard < 0:
            Metrics.counter("beam_ldp", "rows_without_user").inc(len(positions))
        else:
            yield f"{key!r} {shard}", (key, timestamp.micros, rows.take(positions))


def _gathered(shard: tuple[str, Iterable[Any]], per_key: bool) -> Any:
    keys, stamps, tables = zip(*shard[1], strict=True)
    sets = sets_by_user(pa.concat_tables(tables))
    times = sets["time"].to_numpy()
    columns = {
        "value": sets["value"].combine_chunks(),
        "time": pa.array(times, pa.timestamp("s"), times == ABSENT),
    }
    element = with_key(keys[0], pa.record_batch(columns), per_key)
    return TimestampedValue(element, Timestamp(micros=min(stamps)))
