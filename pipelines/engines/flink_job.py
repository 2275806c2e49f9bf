"""The PyFlink jobs. They share the Beam jobs' readers, tallies and files, but not their graphs.

This module runs only in Flink's Python environment, where `flink.py` sends it.
"""

import importlib
import logging
import pickle
import sys
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from apache_beam.io.filesystems import FileSystems
from pyflink.common import Configuration, Time, Types, WatermarkStrategy
from pyflink.common.watermark_strategy import TimestampAssigner
from pyflink.datastream import (
    AggregateFunction,
    KeyedProcessFunction,
    RuntimeExecutionMode,
    StreamExecutionEnvironment,
    WindowFunction,
)
from pyflink.datastream.state import ValueStateDescriptor
from pyflink.datastream.window import TumblingEventTimeWindows
from pyflink.table import StreamTableEnvironment

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.counting.duplicates import DistinctTally, shards
from beam_ldp.counting.epochs import Addend, KeyEpoch, split_stored
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.period import Coverage, Period
from beam_ldp.counting.report_files import read_reports
from beam_ldp.counting.window_sums import tally_by_epoch

from .grouping import Grouping
from .row_limit import Groups, RowLimit
from .scratch import store_coverage, store_rejections, store_tally
from .streaming.job import StreamJob
from .streaming.open_windows import OpenWindows
from .streaming.partition import Cursor, PartitionReader

_BUCKETS = 16
_BUNDLE_MILLISECONDS = "python.fn-execution.bundle.time"
_PAUSE_MILLISECONDS = 200
_OVERDUE_MILLISECONDS = 3000

# PyFlink's workers replace `print`, and numba cannot be imported unless the replacement is an
# attribute of its own module.
vars(sys.modules[print.__module__]).setdefault("print", print)


def batch(
    spec: Mechanism,
    ranges: list[Any],
    grouping: Grouping,
    period: Period,
    limit: RowLimit | None,
    scratch: str,
) -> Any:
    flink = _environment(
        {
            _BUNDLE_MILLISECONDS: "10000",  # State is encoded after each bundle.
            # With sorted inputs, PyFlink 2.3 deadlocks when it sets a window's timer.
            "execution.sorted-inputs.enabled": "false",
            "execution.batch-state-backend.enabled": "false",
        }
    )
    flink.set_runtime_mode(RuntimeExecutionMode.BATCH)
    # Elements carry their epochs, so one Flink window holds everything.
    at_zero = WatermarkStrategy.for_monotonous_timestamps().with_timestamp_assigner(_Zero())
    groups: Groups = set()  # Each worker gets a copy, in which it keeps those that it has read.
    (
        flink.from_collection(ranges)
        .rebalance()
        .flat_map(lambda part: _read(spec, grouping, period, limit, groups, scratch, *part))
        .name("Read")
        .assign_timestamps_and_watermarks(at_zero)
        .key_by(lambda element: element[0], Types.INT())
        .window(TumblingEventTimeWindows.of(Time.days(1)))
        .aggregate(_TallyAggregate(spec), _Store(scratch))
        .name("Tally")
    )
    return flink


def stream(job: StreamJob, partitions: list[int], mark: str) -> Any:
    flink = _environment({_BUNDLE_MILLISECONDS: "100"})  # A new timer waits for its bundle to end.
    # Readers wake themselves with timers. This source starts them, and keeps the job alive.
    tables = StreamTableEnvironment.create(flink)
    tables.execute_sql(
        "CREATE TABLE ticks (tick INT) WITH ('connector' = 'datagen', 'rows-per-second' = '1')"
    )
    (
        tables.to_data_stream(tables.from_path("ticks"))
        .flat_map(lambda tick: partitions, Types.INT())
        .key_by(lambda partition: partition, Types.INT())
        .process(_ReadPartition(job))
        .name("Read Kafka")
        .uid("read")
        .key_by(lambda reading: 0, Types.INT())
        .process(_PublishWindows(job, partitions, mark))
        .name("Publish windows")
        .uid("publish")
    )
    return flink


def _environment(values: dict[str, str]) -> Any:
    settings = Configuration()
    for name, value in values.items():
        settings.set_string(name, value)
    return StreamExecutionEnvironment.get_execution_environment(settings)


def _read(
    spec: Mechanism,
    grouping: Grouping,
    period: Period,
    limit: RowLimit | None,
    groups: Groups,
    scratch: str,
    key: Any,
    path: str,
    start: int,
    stop: int,
) -> Iterable[tuple[int, list[tuple[KeyEpoch, Addend]]]]:
    """Gives a range's parts in a few buckets, since each Flink key costs a round trip to Java."""

    def parts() -> Iterator[tuple[KeyEpoch, Addend]]:
        windows, covered = grouping.windows, []
        need_time = bool(windows) or period.is_limited
        with storage.open_reports(path, spec) as reader:
            for reports, rejections in read_reports(spec, reader, start, stop, need_time):
                if rejections:
                    store_rejections(rejections, scratch)
                reports, coverage = period.cut(spec, windows, reports)
                covered.append(coverage)
                if coverage.outside and not (len(reports) or reports.rejected):
                    continue
                split = split_stored(spec, windows, reports) if windows else [(None, reports)]
                placed = [(KeyEpoch(key, epoch), part) for epoch, part in split]
                if limit:
                    limit.admit(groups, limit.groups_of(dict(placed)))
                yield from placed
        store_coverage(scratch, [path, start], Coverage.joined(covered))

    buckets = defaultdict(list)
    if grouping.deduplicate:
        for place, part in parts():
            for shard, piece in shards(spec, part):
                buckets[shard].append((place, piece))
    else:
        for place, tally in tally_by_epoch(spec, parts()).items():
            buckets[zlib.crc32(repr(place).encode()) % _BUCKETS].append((place, tally))
    return buckets.items()


class _Zero(TimestampAssigner):
    def extract_timestamp(self, value: Any, record_timestamp: int) -> int:
        return 0


class _TallyAggregate(AggregateFunction):
    """Keeps a tally for each place in a bucket."""

    def __init__(self, spec: Mechanism) -> None:
        self._spec = spec

    def create_accumulator(self) -> Any:
        return {}

    def add(self, element: Any, tallies: Any) -> Any:
        for place, part in element[1]:
            if place not in tallies:
                tallies[place] = DistinctTally(self._spec)
            tallies[place].add(part)
        return tallies

    def get_result(self, tallies: Any) -> Any:
        return tallies

    def merge(self, one: Any, other: Any) -> Any:
        raise TypeError("Flink merges accumulators only for session windows.")


class _Store(WindowFunction):
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch

    def apply(self, bucket: int, window: Any, results: Any) -> list[Any]:
        for tallies in results:
            for place, distinct in tallies.items():
                store_tally(self._scratch, place, distinct.tally, bucket)
        return []


class _ReadPartition(KeyedProcessFunction):
    """A partition's cursor is Flink state, so a checkpoint holds it together with the tallies."""

    def __init__(self, job: StreamJob) -> None:
        self._job = job

    def open(self, runtime: Any) -> None:
        self._cursor = runtime.get_state(ValueStateDescriptor("cursor", Types.LIST(Types.LONG())))
        self._readers: dict[int, PartitionReader] = {}
        self._due: dict[int, int] = {}

    def process_element(self, partition: int, context: Any) -> None:
        """Starts a partition's chain of timers, and again after a restore, which may lose it."""
        now = context.timer_service().current_processing_time()
        if now > self._due.get(partition, 0) + _OVERDUE_MILLISECONDS:
            self._wake(context, 1)

    def on_timer(self, timestamp: int, context: Any) -> Iterator[Any]:
        if timestamp != self._due.get(context.get_current_key()):
            return  # A chain that has been replaced.
        cursor = Cursor(*self._cursor.value() or [context.get_current_key()])
        if cursor.partition not in self._readers:
            self._readers[cursor.partition] = PartitionReader(self._job)
        reading = self._readers[cursor.partition].read(cursor)
        self._cursor.update(list(reading.cursor))
        self._wake(context, _PAUSE_MILLISECONDS if reading.at_end else 1)
        yield reading

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def _wake(self, context: Any, milliseconds: int) -> None:
        timers = context.timer_service()
        due = self._due[context.get_current_key()] = timers.current_processing_time() + milliseconds
        timers.register_processing_time_timer(due)


class _PublishWindows(KeyedProcessFunction):
    """Keeps the open windows in the format of a local stream's state file."""

    def __init__(self, job: StreamJob, partitions: list[int], mark: str) -> None:
        self._job, self._partitions, self._mark = job, partitions, mark

    def open(self, runtime: Any) -> None:
        as_bytes = Types.PRIMITIVE_ARRAY(Types.BYTE())
        self._stored = runtime.get_state(ValueStateDescriptor("open windows", as_bytes))
        self._state: OpenWindows | None = None
        self._ended: set[int] = set()

    def process_element(self, reading: Any, context: Any) -> None:
        if self._state is None:
            stored = self._stored.value()
            self._state = (
                OpenWindows.from_bytes(self._job, bytes(stored), "Flink's checkpoint")
                if stored
                else OpenWindows(self._job)
            )
            self._state.include(self._partitions)
        self._state.add(reading)
        for line in self._state.publish_closed():
            logging.info(line)
        self._stored.update(self._state.to_bytes())
        if reading.at_end and self._job.until_end and reading.cursor.partition not in self._ended:
            self._ended.add(reading.cursor.partition)
            if len(self._ended) == len(self._partitions):
                storage.create(*FileSystems.split(self._mark)).close()


def main(path: str) -> None:
    """Runs the job that a file plans, and cancels it if the file is removed."""
    kind, *plan = pickle.loads(Path(path).read_bytes())
    jobs: dict[str, Any] = {"batch": batch, "stream": stream}
    client = jobs[kind](*plan).execute_async(f"beam-ldp {kind}")
    outcome = client.get_job_execution_result()
    while not outcome.done():
        if not Path(path).exists():
            client.cancel().result()
            return
        time.sleep(0.1)
    outcome.result()


if __name__ == "__main__":
    # Under its real name, so that workers import this module and do not get copies of its classes.
    importlib.import_module(__spec__.name).main(sys.argv[1])
