"""Decoding devices' single messages."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ...counting import wire
from ...counting.mechanism import Mechanism
from ...counting.report_files import Rejection
from ..batch import GatherInLists
from ..elements import (
    REJECTED,
    Transform,
    key_text,
    require_spec,
    stamp_with_report_times,
    with_key,
)


class DecodeReports(Transform):
    """Turns messages from `Client.report` into blocks of reports.

    A message keeps its timestamp and windows; one that has neither takes the time in its report.
    A malformed message, or one of another spec, is left out and counted in the result.

    Args:
        spec: the spec that the devices used.
        per_key: whether elements are (key, message) pairs.
        dead_letters: whether to give (reports, rejections) and not just the reports. A rejection
            has a `source` and a `reason`, and never the message's bytes.
    """

    def __init__(
        self, spec: Mechanism, *, per_key: bool = False, dead_letters: bool = False
    ) -> None:
        super().__init__()
        self._spec, self._per_key, self._dead_letters = require_spec(spec), per_key, dead_letters

    def expand(self, messages: beam.PCollection) -> Any:
        unwindowed = isinstance(messages.windowing.windowfn, GlobalWindows)
        decode = _Decode(self._spec, self._per_key, unwindowed)
        lists = messages | GatherInLists(self._per_key)
        decoded = lists | "Decode" >> beam.ParDo(decode).with_outputs(REJECTED, main="reports")
        return (decoded.reports, decoded[REJECTED]) if self._dead_letters else decoded.reports


class _Decode(beam.DoFn):
    def __init__(self, spec: Mechanism, per_key: bool, unwindowed: bool) -> None:
        self._spec, self._per_key, self._unwindowed = spec, per_key, unwindowed

    def process(self, batch: Any, timestamp: Any = beam.DoFn.TimestampParam) -> Iterator[Any]:
        key, messages = batch
        reports, _, reasons = wire.decode_messages(self._spec, messages)
        source = f"message with key {key_text(key)}" if self._per_key else "message"
        for reason in reasons.tolist():
            yield beam.pvalue.TaggedOutput(
                REJECTED, Rejection(source, None, None, wire.REASONS[reason])
            )
        if self._unwindowed and timestamp == MIN_TIMESTAMP:
            yield from stamp_with_report_times(key, reports, self._per_key)
        else:
            yield with_key(key, reports, self._per_key)
