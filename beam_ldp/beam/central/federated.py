"""Federated sketches in a pipeline: one window, one table and one draw of noise for each round."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from apache_beam.transforms.window import FixedWindows, TimestampedValue

from ...core.arrays import Ints, group_positions
from ...core.errors import InputError, counted
from ...core.limits import MAX_USERS_PER_TABLE
from ...core.values import is_array, is_many
from ...federated.client import require_spec
from ...federated.count_sketch import ExactSum, keys_of, require_round, sketch
from ...federated.round_sum import RoundSum, load_sum
from ...federated.spec import FederatedSpec
from ...storage.files import PathLike
from ...storage.ledger import Ledger
from ..batch import GatherInLists
from ..elements import loaded
from ..hints import typed
from ..row_input import as_record
from .release import PaidRelease, ReleaseTransform


class SumRounds(ReleaseTransform):
    """Gives one noisy sum for each window that has clients, for `FederatedSpec.estimate`.

    The input is in fixed windows, and a window's start over its size is the round's number. An
    element is one client's item, or a list or tuple of its items; or many clients of one item
    each, as an array or a dict with "value" and "count". The workers see them raw, and are
    trusted. No id is read, so the caller must keep a client to the spec's `rounds_per_client`.

    An element may also be an Arrow batch from `ReadTable`, with "value" and perhaps "count". A row
    is then that many clients, who hold nothing if the value is empty. Where a client has several
    items, a further column "clients" says how many clients each row adds to the round's size.

    Building the pipeline charges the ledger once, for all the rounds.

    Args:
        spec: the sketch and its guarantee.
        journal: a new folder, on a disk or in a bucket, that every worker sees. It keeps each
            round's one draw across retries.
        ledger: the budget to charge.
        seed: makes the noise repeatable, and marks the sums as a simulation.
        input_id: names the input, as its SHA-256 would. A pipeline that is built again with the
            same arguments then resumes the journal, with no second charge or draw.
        round_column: the batches' column of round numbers, for bounded input without windows.
    """

    def __init__(
        self,
        spec: FederatedSpec | PathLike,
        journal: PathLike,
        *,
        ledger: Ledger | None = None,
        seed: int | None = None,
        input_id: str | None = None,
        round_column: str | None = None,
    ) -> None:
        super().__init__(require_spec(loaded(spec)), journal, ledger, seed, input_id)
        self._round_column = round_column

    def expand(self, clients: beam.PCollection) -> beam.PCollection:
        spec = self._query
        if self._round_column and clients.is_bounded:
            sketches = in_rounds(clients | beam.FlatMap(_sketch_rounds, spec, self._round_column))
        elif not self._round_column and type(clients.windowing.windowfn) is FixedWindows:
            sketches = (
                clients
                | GatherInLists(False, partial(as_record, ["value"]))
                | "Sketch" >> beam.Map(_sketch_window, spec)
            )
        else:
            raise InputError(
                "A round is a fixed window. Apply WindowInto(FixedWindows(...)) first or, if the "
                "input is bounded, pass round_column."
            )
        return publish(self._release(sketches), sketches, spec, self._seed)


class TableFn(beam.CombineFn):
    """A wrapping sum, which refuses tables of another spec or round. Draws nothing."""

    def create_accumulator(self) -> ExactSum | None:
        return None

    def add_input(self, total: ExactSum | None, table: ExactSum | None) -> ExactSum | None:
        if table is None:
            return total
        if total is None:
            return replace(table, cells=table.cells.copy())
        total.merge(table)
        return total

    def merge_accumulators(self, tables: Iterable[ExactSum | None]) -> ExactSum | None:
        total = None
        for table in tables:
            total = self.add_input(total, table)
        return total

    def extract_output(self, total: ExactSum | None) -> ExactSum | None:
        return total


def in_rounds(tables: beam.PCollection) -> beam.PCollection:
    """Puts each table in the window of its round."""
    stamped = tables | "Stamp" >> beam.Map(lambda table: TimestampedValue(table, table.round))
    return stamped | "One window a round" >> beam.WindowInto(FixedWindows(1))


def publish(
    release: PaidRelease,
    tables: beam.PCollection,
    spec: FederatedSpec,
    seed: int | None,
    **facts: Any,
) -> beam.PCollection:
    sums = tables | "Sum" >> beam.CombineGlobally(TableFn()).without_defaults()
    return typed(release.publish(sums, partial(_draw, spec, seed, facts), load_sum), RoundSum)


def _draw(
    spec: FederatedSpec, seed: int | None, facts: Any, table: ExactSum, window: str, accounting: str
) -> RoundSum:
    return RoundSum.with_noise(spec, table, seed, **{"accounting": accounting} | facts)


def _sketch_rounds(batch: Any, spec: FederatedSpec, column: str) -> Iterator[ExactSum]:
    if not isinstance(batch, pa.RecordBatch) or column not in batch.column_names:
        raise InputError(f"The input needs a column {column!r}. Have ReadTable read it.")
    for round, rows in group_positions(_whole_numbers(batch, column)):
        values, counts, clients = _rows(batch.drop_columns(column).take(rows))
        yield sketch(spec, keys_of(spec, values), counts, require_round(round), clients)


def _sketch_window(
    batch: Any, spec: FederatedSpec, window: Any = beam.DoFn.WindowParam
) -> ExactSum:
    round = require_round(window.start.micros // (window.end.micros - window.start.micros))
    table = ExactSum.empty(spec, round)
    for values, counts, clients in _blocks(batch[1], spec):
        table.merge(sketch(spec, keys_of(spec, values), counts, round, clients))
    return table


def _blocks(elements: list[Any], spec: FederatedSpec) -> Iterator[tuple[Any, Any, int]]:
    """(values, how often each is held, clients). Single clients are gathered into one block."""
    items: list[Any] = []
    clients = 0
    for element in elements:
        if isinstance(element, pa.RecordBatch):
            yield _rows(element)
        elif isinstance(element, Mapping) or is_array(element):
            yield _crowd(element if isinstance(element, Mapping) else {"value": element})
        else:
            held = element if isinstance(element, list | tuple) else (element,)
            if len(held) > spec.items_per_client:
                raise InputError(
                    f"A client has more than the spec's {counted(spec.items_per_client, 'item')}. "
                    "Keep that many, or raise items_per_client. For many clients, pass an array."
                )
            items += held
            clients += 1
    yield items, np.ones(len(items), np.int64), clients


def _rows(batch: pa.RecordBatch) -> tuple[Any, Any, int]:
    names = set(batch.column_names)
    if "value" not in names or not names <= {"value", "count", "clients"}:
        raise InputError('A batch must have "value", may have "count" and "clients", and no more.')
    values = batch["value"].cast(pa.large_string()).fill_null("")
    counts = _whole_numbers(batch, "count") if "count" in names else np.ones(len(values), np.int64)
    clients = _whole_numbers(batch, "clients") if "clients" in names else counts
    return values, counts * pc.not_equal(values, "").to_numpy(False), int(clients.sum())


def _whole_numbers(batch: pa.RecordBatch, column: str) -> Ints:
    with suppress(pa.ArrowException):  # Its message would quote the cell.
        numbers = batch[column].cast(pa.uint64()).to_numpy()
        if numbers.sum(dtype=float) < 2**63:
            return numbers.astype(np.int64)
    raise InputError(f"The column {column!r} must hold whole numbers, 0 or more. Mend its rows.")


def _crowd(row: Mapping[str, Any]) -> tuple[Any, Any, int]:
    if "value" not in row or not set(row) <= {"value", "count"}:
        raise InputError('A dict must have the key "value", may have "count", and has no other.')
    values, counts = row["value"], np.asarray(row.get("count", 1))
    values = values if is_many(values) else [values]
    if (
        counts.dtype.kind not in "iu"
        or counts.shape not in ((), (len(values),))
        or not 0 <= counts.min(initial=0) <= counts.sum(dtype=float) <= MAX_USERS_PER_TABLE
    ):
        raise InputError('"count" must be a whole number, 0 or more, or one for each value.')
    counts = np.broadcast_to(counts.astype(np.int64), len(values))
    return values, counts, int(counts.sum())
