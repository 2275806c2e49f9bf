"""A stream as one Beam pipeline, for runners that have watermarks: Dataflow, Prism and the like."""

import logging
import time
from typing import Any

import apache_beam as beam
from apache_beam.io.restriction_trackers import OffsetRange, OffsetRestrictionTracker
from apache_beam.io.watermark_estimators import ManualWatermarkEstimator
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Duration, Timestamp

from beam_ldp.beam import DecodeReports
from beam_ldp.beam.counting.windows import SplitByEpoch, TallyWindows, in_epoch

from . import kafka
from .job import StreamJob, Subscription, publish_window
from .partition import Cursor, PartitionReader

_PAUSE = Duration(seconds=0.25)


def build(pipeline: beam.Pipeline, job: StreamJob, partitions: list[int]) -> None:
    if isinstance(job.source, Subscription):
        read = beam.io.ReadFromPubSub(subscription=job.source.path, with_attributes=True)
        parts = split_messages(pipeline | read, job)
    else:
        topic_id = kafka.topic_id(job.source, kafka.admin(job.source))
        # Prism keeps one watermark for a step, not the least of its elements'. With all
        # partitions in one step, the fastest would close windows and the others' reports be lost.
        parts = [
            pipeline
            | f"Partition {partition}" >> beam.Create([partition], reshuffle=False)
            | f"Read {partition}" >> beam.ParDo(_ReadKafka(job, topic_id))
            for partition in partitions
        ] | beam.Flatten()
    publish_windows(parts, job)


def split_messages(messages: beam.PCollection, job: StreamJob) -> beam.PCollection:
    """Sorts Pub/Sub messages, whose timestamps are their publish times, into epochs."""
    return (
        messages
        | "Unwrap" >> beam.Map(_unwrap, job.per_key)
        | "Decode" >> DecodeReports(job.spec, per_key=True)
        | SplitByEpoch(job.spec, job.windows, job.deduplicate, delay=job.windows.lateness)
    )


def publish_windows(parts: beam.PCollection, job: StreamJob) -> None:
    _ = (
        parts
        | TallyWindows(job.spec, job.windows, job.deduplicate, once=True)
        | "One group" >> beam.WithKeys(0)
        | "Gather" >> beam.GroupByKey()
        | "Publish" >> beam.Map(_publish, job, time.time())
    )


class _Offsets(beam.RestrictionProvider):
    """Positions are offsets plus one, so that 0 can stand for the oldest message kept."""

    def initial_restriction(self, partition: int) -> OffsetRange:
        return OffsetRange(0, 2**62)

    def create_tracker(self, restriction: OffsetRange) -> OffsetRestrictionTracker:
        return _OnlyCheckpoints(restriction)

    def restriction_size(self, partition: int, restriction: OffsetRange) -> int:
        return 1


class _OnlyCheckpoints(OffsetRestrictionTracker):
    """A partition has one clock, so it may be paused but never shared between workers."""

    def try_split(self, fraction_of_remainder: float) -> Any:
        return None if fraction_of_remainder else super().try_split(0)

    def is_bounded(self) -> bool:
        return False


class _ReadKafka(beam.DoFn):
    """A splittable DoFn. A partition's clock is its watermark, which the runner keeps for it."""

    _OFFSETS = beam.DoFn.RestrictionParam(_Offsets())
    _CLOCK = beam.DoFn.WatermarkEstimatorParam(ManualWatermarkEstimator.default_provider())

    def __init__(self, job: StreamJob, topic_id: int) -> None:
        self._job, self._topic_id = job, topic_id

    def setup(self) -> None:
        self._reader = PartitionReader(self._job)

    @beam.DoFn.unbounded_per_element()
    def process(self, partition: int, offsets: Any = _OFFSETS, clock: Any = _CLOCK) -> Any:
        position, watermark = offsets.current_restriction().start, clock.current_watermark()
        seconds = max(watermark.micros // 10**6, 0) if watermark else 0
        start = Cursor(partition, position - 1, seconds, self._topic_id)
        cursor, parts, at_end = self._reader.read(start)
        if cursor.offset >= position and not offsets.try_claim(cursor.offset):
            return
        windows = self._job.windows
        for (key, epoch), part in parts:
            assert epoch is not None
            # An epoch closes after its reports arrived, so none of them is late to Beam.
            yield in_epoch(windows, windows.lateness, key, epoch, part)
        clock.set_watermark(Timestamp(cursor.clock))
        if at_end and self._job.until_end:
            offsets.try_claim(offsets.current_restriction().stop)
        else:
            offsets.defer_remainder(_PAUSE if at_end else None)

    def teardown(self) -> None:
        self._reader.close()


def _unwrap(message: Any, per_key: bool, timestamp: Any = beam.DoFn.TimestampParam) -> Any:
    """Whole seconds, since only messages of one timestamp are decoded together."""
    key = (message.attributes or {}).get("key", "") if per_key else None
    return TimestampedValue((key, message.data or b""), timestamp.micros // 10**6)


def _publish(group: Any, job: StreamJob, began: float, window: Any = beam.DoFn.WindowParam) -> None:
    start = window.start.micros // 10**6 - job.windows.lateness
    if job.until_end and job.windows.closing_time(start) > began:
        return  # The end of the source fires every window, even one that is still open.
    logging.info(publish_window(job, start, group[1]))
