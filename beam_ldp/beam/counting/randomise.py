"""Randomising inside a pipeline, for replays and simulations."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from ...blender.head_list import HeadList
from ...core.domain import OutsideDomainError
from ...core.entropy import Entropy, optional_seed
from ...core.errors import InputError
from ...core.reports import Reports
from ...core.roles import require_role
from ...core.times import ABSENT
from ...core.values import is_many
from ...counting.mechanism import Mechanism
from ...numbers.bounded import NotANumberError
from ...numbers.crosstab import CrossTab
from ...numbers.value_set import ValueSet
from ...storage.files import PathLike
from ...tables.counts import repeated_indices
from ..batch import GatherInLists
from ..elements import loaded, upstream, with_key
from ..hints import typed
from ..io.read_table import ReadTable
from ..row_input import all_fields, one_field
from ..transform import RAW_VALUES, Transform
from .user_sets import GatherSets

_TAKE_TUPLES = HeadList, CrossTab, ValueSet

# What leaves a group in the global window has this timestamp, or on Prism one a millisecond later.
_END_OF_TIME = beam.window.GlobalWindow().max_timestamp().micros // 1000 * 1000


class Randomise(Transform):
    """Turns values, or arrays of values, into blocks of reports. Keeps timestamps and windows.

    It also takes the batches of `ReadTable`, with the column "value", or "query" and "item" for a
    head list. A row stands for "count" users, and "time" becomes its timestamp. A crosstab reads
    a column for each attribute. A set reads "user" and "value", and gathers each user's rows.

    A list holds many users' values, so give one user's set or attributes as a set or a tuple.
    A `beam.Row` is one user, with fields named as those columns are, and any key in "key".

    The workers see the raw values, so they are trusted as a device would be. A bundle that is
    retried draws again, and so does each window of a value that was shuffled after sliding
    windows were applied: randomise before windowing.

    Args:
        spec: the mechanism.
        per_key: whether elements are (key, value) pairs. Keys are public.
        seed: makes the run repeatable and marks it a simulation. All values of one key and
            timestamp then pass through one worker.
    """

    def __init__(
        self, spec: Mechanism | PathLike, *, per_key: bool = False, seed: int | None = None
    ) -> None:
        super().__init__(RAW_VALUES, per_key)
        self._spec, self._per_key = require_role(loaded(spec), Mechanism), per_key
        self._seed = optional_seed(seed)

    def expand(self, values: beam.PCollection) -> beam.PCollection:
        spec, per_key = self._spec, self._per_key
        if isinstance(spec, ValueSet) and _comes_from_table(values):
            values |= "By user" >> GatherSets(spec.time_resolution, per_key)
        lists = values | GatherInLists(per_key, partial(_from_row, spec))
        items = lists | "Encode" >> beam.FlatMap(_encode, spec, per_key)
        if self._seed is None:
            return typed(items | "Draw" >> beam.FlatMap(_draw, spec, per_key), Reports, per_key)
        # Bundles are cut differently in every run, so only a whole group can own a seeded stream.
        reports = (
            items
            | "Name stream" >> beam.Map(_name_stream)
            | "Group" >> beam.GroupByKey()
            | "Draw" >> beam.FlatMap(_draw_seeded, spec, per_key, self._seed)
        )
        return typed(reports, Reports, per_key)


def _from_row(spec: Mechanism, fields: dict[str, Any]) -> Any:
    if isinstance(spec, HeadList):
        return all_fields(["query", "item"], fields)
    if isinstance(spec, CrossTab):
        return all_fields(list(spec.attributes), fields)
    value = one_field(["value"], fields)
    return tuple(value) if isinstance(value, list) else value  # A list would be many users.


def _comes_from_table(values: beam.PCollection) -> bool:
    """Only then is a shuffle worth adding. On an endless input it could not finish."""
    steps = upstream(values, with_holders=True)
    return any(isinstance(step.transform, ReadTable) for step in steps)


def _encode(batch: Any, spec: Mechanism, per_key: bool) -> Iterator[Any]:
    key, elements = batch
    singles: list[Any] = []
    arrays: list[Any] = []
    tables: list[Any] = []
    for element in elements:
        if isinstance(element, tuple) and not (per_key or isinstance(spec, _TAKE_TUPLES)):
            raise InputError("Randomise got tuples. For (key, value) pairs, pass per_key=True.")
        many = tables if type(element) is pa.RecordBatch else arrays
        (many if is_many(element) else singles).append(element)
    try:
        if len(tables) < len(elements):
            yield key, np.concatenate([spec.to_items(values) for values in [singles, *arrays]])
        for table in tables:
            yield from _encode_table(table, spec, key)
    except NotANumberError as error:
        raise InputError(f"A value {error.problem}") from None
    except OutsideDomainError:
        raise InputError(
            "A value is outside the spec's integer domain. Raise the domain's size, or list its "
            "values."
        ) from None


def _encode_table(table: pa.RecordBatch, spec: Mechanism, key: Any) -> Iterator[Any]:
    names = ["query", "item"] if isinstance(spec, HeadList) else ["value"]
    if isinstance(spec, CrossTab):
        names = list(spec.attributes)
    if not set(names) <= set(table.column_names):
        raise InputError(f"Randomise needs the columns {names}. Name them in ReadTable's columns.")
    items = spec.to_items(table.select(names) if len(names) > 1 else table["value"])
    counts, times = np.ones(len(items), np.int64), np.full(len(items), ABSENT)
    if "count" in table.column_names:
        counts = table["count"].to_numpy()
    if "time" in table.column_names:
        times = table["time"].cast(pa.timestamp("s")).cast(pa.int64()).fill_null(ABSENT).to_numpy()
    order = np.argsort(times, kind="stable")
    moments, starts = np.unique(times[order], return_index=True)
    for moment, rows in zip(moments.tolist(), np.split(order, starts[1:]), strict=False):
        for users in repeated_indices(counts[rows]):
            pair = key, items[rows[users]]
            yield pair if moment == ABSENT else beam.window.TimestampedValue(pair, moment)


def _block_size(spec: Mechanism) -> int:
    return max(1, 2**22 // spec.payload_dtype.itemsize)


def _draw(batch: Any, spec: Mechanism, per_key: bool) -> Iterator[Any]:
    key, items = batch
    entropy, step = Entropy(), _block_size(spec)
    for start in range(0, len(items), step):
        yield with_key(key, spec.report_items(items[start : start + step], entropy), per_key)


def _row_axis(items: Any) -> int | None:
    """Older versions of NumPy refuse an axis for objects, which the items of sets are."""
    return 0 if items.ndim > 1 else None


def _name_stream(batch: Any, timestamp: Any = beam.DoFn.TimestampParam) -> tuple[str, Any]:
    key, items = batch
    return f"{key!r} {min(timestamp.micros, _END_OF_TIME)}", (
        key,
        timestamp.micros,
        *np.unique(items, axis=_row_axis(items), return_counts=True),
    )


def _draw_seeded(
    group: tuple[str, Iterable[Any]],
    spec: Mechanism,
    per_key: bool,
    seed: int,
    window: Any = beam.DoFn.WindowParam,
) -> Iterator[Any]:
    stream, batches = group
    keys, times, parts, counts = zip(*batches, strict=True)
    items, codes = np.unique(np.concatenate(parts), axis=_row_axis(parts[0]), return_inverse=True)
    ends = np.bincount(codes.ravel(), np.concatenate(counts)).astype(np.int64).cumsum()
    entropy, step = Entropy(seed, stream), _block_size(spec)
    for start in range(0, ends.max(initial=0), step):
        repeats = np.diff(ends.clip(start, start + step), prepend=start)
        reports = spec.report_items(items.repeat(repeats, axis=0), entropy)
        yield WindowedValue(
            with_key(keys[0], reports, per_key), Timestamp(micros=times[0]), [window]
        )
