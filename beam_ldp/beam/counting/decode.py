"""Decoding devices' single messages."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from ...core.reports import Reports
from ...counting import wire
from ...counting.mechanism import Mechanism
from ...counting.report_files import Rejection
from ...storage.files import PathLike
from ..batch import GatherInLists
from ..elements import (
    REJECTED,
    is_stamped,
    key_text,
    require_spec,
    stamp_with_report_times,
    with_key,
)
from ..hints import typed
from ..row_input import one_field
from ..transform import Takes, Transform

_MESSAGES = Takes(
    (bytes, bytearray, memoryview, type(None), beam.Row),
    "messages, each the bytes that Client.report returns",
)


class DecodeReports(Transform):
    """Turns messages from `Client.report` into blocks of reports.

    A message keeps its timestamp and windows; one that has neither takes the time in its report.
    A malformed message, or one of another spec, is left out and counted in the result. So is
    None. A `beam.Row` holds its message in "message" or "payload", and any key in "key".

    Args:
        spec: the spec that the devices used.
        per_key: whether elements are (key, message) pairs.
        dead_letters: whether to give (reports, rejections) and not just the reports. A rejection
            has a `source` and a `reason`, and never the message's bytes.
    """

    def __init__(
        self, spec: Mechanism | PathLike, *, per_key: bool = False, dead_letters: bool = False
    ) -> None:
        super().__init__(_MESSAGES, per_key)
        self._spec, self._per_key, self._dead_letters = require_spec(spec), per_key, dead_letters

    def expand(self, messages: beam.PCollection) -> Any:
        unwindowed = isinstance(messages.windowing.windowfn, GlobalWindows)
        decode = _Decode(self._spec, self._per_key, unwindowed)
        lists = messages | GatherInLists(self._per_key, partial(one_field, ["message", "payload"]))
        decoded = lists | "Decode" >> beam.ParDo(decode).with_outputs(REJECTED, main="reports")
        reports = typed(decoded.reports, Reports, self._per_key)
        return (reports, typed(decoded[REJECTED], Rejection)) if self._dead_letters else reports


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
        if self._unwindowed and not is_stamped(timestamp):
            yield from stamp_with_report_times(key, reports, self._per_key)
        else:
            yield with_key(key, reports, self._per_key)
