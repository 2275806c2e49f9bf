"""Reading report files, in byte ranges that workers share."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.pvalue import AsIter, TaggedOutput
from apache_beam.transforms.window import TimestampedValue

from ...core.errors import InputError, require_between, require_integer
from ...core.reports import Reports
from ...counting.mechanism import Mechanism
from ...counting.period import Coverage, Period
from ...counting.rejections import require_few
from ...counting.report_files import Rejection, read_reports
from ...counting.tally import Tally
from ...counting.windows import Windows
from ...storage.files import PathLike
from ..coders import Under
from ..elements import (
    REJECTED,
    require_spec,
    require_windows,
    stamp_with_report_times,
    with_key,
)
from ..hints import typed
from ..transform import Transform
from .file_systems import open_reports
from .input_files import InputFile, Patterns, input_files, read_tallies

SPLIT_BYTES = 2**24

_COUNTS, _COVERAGE = "counts", "coverage"


class _Range(NamedTuple):
    key: Any
    path: str | bytes
    start: int
    stop: int


class ReadReports(Transform):
    """Reads Avro files of reports into blocks.

    Files are matched and their headers checked when the pipeline is built. A glob that matches
    nothing, another schema or a file wholly of another spec is an `InputError` then; a truncated
    file is one when it is read. A malformed or stray record is left out and counted in the result.
    A file named twice is read once.

    Args:
        files: a path or a glob, or several. A mapping from keys to those gives (key, block) pairs.
        spec: the spec that the devices used.
        dead_letters: whether to give (reports, rejections) and not just the reports. A rejection
            has a `source`, `block_offset`, `record` and `reason`, and never the record's bytes.
        timestamps: whether blocks are split by their reports' time and stamped with it. Without
            windows, False is quicker when a file's times are out of order.
        split_bytes: how much of a file one worker reads at a time.
        per_key: whether to give (key, block) pairs, with the key from each file's header or else
            the name of its folder.
        stored_tallies: whether a file may also be a tally.avro, whose tallies are then given.
        windows: those that the next transform will count by. A report with no time is then
            rejected, a stored tally must fit into one epoch, and `timestamps` is not needed.
        max_rejected: the share of the reports that may be rejected before the pipeline fails.
            Pass the rejections to `WriteEstimates`, so that it writes nothing in that case.
        warn: is told of files whose name and folder suggest different keys. By default they are
            logged.
        since: a time. Reports that are dated before it are left out, and any with no time are
            rejected. The counter `reports_outside` says how many were left out.
        until: the same for reports that are dated at this time or later.
    """

    def __init__(
        self,
        files: Patterns | Mapping[Any, Patterns],
        spec: Mechanism | PathLike,
        *,
        dead_letters: bool = False,
        timestamps: bool = True,
        split_bytes: int = SPLIT_BYTES,
        per_key: bool = False,
        stored_tallies: bool = False,
        windows: Windows | None = None,
        max_rejected: float = 1,
        warn: Callable[[str], object] | None = None,
        since: Any = None,
        until: Any = None,
    ) -> None:
        super().__init__()
        spec = require_spec(spec)
        if per_key and isinstance(files, Mapping):
            raise InputError("A mapping gives the files' keys already. Drop per_key=True.")
        warn = warn or logging.warning
        self._files = partial(input_files, spec, files, per_key, stored_tallies, warn)
        is_keyed = per_key or isinstance(files, Mapping)
        self._read = _Read(
            spec,
            is_keyed,
            per_key,
            timestamps,
            require_windows(spec, windows),
            Period.of(spec, since, until),
        )
        self._dead_letters, self._is_keyed = dead_letters, is_keyed
        self._hint = Under((Reports, Tally), spec) if stored_tallies else Reports
        self._split_bytes = require_integer("split_bytes", split_bytes, 2**10, 2**40)
        self._max_rejected = require_between("max_rejected", max_rejected, 0, 1)

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        reports, rejections, _ = self.all_outputs(begin)
        return (reports, rejections) if self._dead_letters else reports

    def all_outputs(self, begin: beam.pvalue.PBegin) -> tuple[Any, Any, Any]:
        """The reports, the rejections, and a `Coverage` for each range that was read."""
        # Paths travel as bytes, since Beam cannot encode a name that is not UTF-8. A file of
        # tallies is read whole, so it is given the size of a single range.
        files = [
            (((key, holds_tallies), os.fsencode(path)), 1 if holds_tallies else size)
            for key, path, size, holds_tallies in self._files()
        ]
        read = (
            begin
            | "Files" >> beam.Create(files, reshuffle=False)
            | "Split" >> beam.FlatMap(split_file, self._split_bytes)
            | "Spread" >> beam.Reshuffle()
            | "Decode"
            >> beam.ParDo(self._read).with_outputs(REJECTED, _COUNTS, _COVERAGE, main="reports")
        )
        if self._max_rejected < 1:
            total = read[_COUNTS] | "Count" >> beam.CombineGlobally(sum)
            within_limit = beam.FlatMap(_within_limit, AsIter(read[REJECTED]), self._max_rejected)
            rejections = total | "Limit rejections" >> within_limit
        else:
            rejections = read[REJECTED] | "Dead letters" >> beam.FlatMap(iter)
        reports = typed(read.reports, self._hint, self._is_keyed)
        return reports, typed(rejections, Rejection), read[_COVERAGE]


def split_file(file: Any, split_bytes: int) -> Iterator[Any]:
    (key, path), size = file
    for start in range(0, size, split_bytes):
        yield _Range(key, path, start, min(start + split_bytes, size))


def _within_limit(total: int, lists: Iterable[Any], max_rejected: float) -> list[Any]:
    """Stored tallies met their own run's limit, so `total` counts only the new reports."""
    rejections = list(chain.from_iterable(lists))
    require_few(rejections, total, max_rejected)
    return rejections


class _Read(beam.DoFn):
    def __init__(
        self,
        spec: Mechanism,
        is_keyed: bool,
        per_key: bool,
        timestamps: bool,
        windows: Windows | None,
        period: Period,
    ) -> None:
        self._period = period
        self._spec, self._is_keyed, self._per_key = spec, is_keyed, per_key
        self._timestamps, self._windows = timestamps and not windows, windows

    def process(self, part: Any) -> Iterator[Any]:
        (key, holds_tallies), path = part.key, os.fsdecode(part.path)
        covered: list[Coverage] = []
        if holds_tallies:
            yield from self._tallies(InputFile(key, path, 0, True), covered)
        else:
            yield from self._reports(key, path, part, covered)
        coverage = Coverage.joined(covered)
        Metrics.counter("beam_ldp", "reports_outside").inc(coverage.outside)
        yield TaggedOutput(_COVERAGE, coverage)

    def _reports(self, key: Any, path: str, part: _Range, covered: list[Coverage]) -> Iterator[Any]:
        need_time = bool(self._windows) or self._period.is_limited
        with open_reports(path, self._spec) as reader:
            blocks = read_reports(self._spec, reader, part.start, part.stop, need_time)
            for reports, rejections in blocks:
                yield TaggedOutput(_COUNTS, len(reports) + len(rejections))
                if rejections:
                    yield TaggedOutput(REJECTED, rejections)
                reports, coverage = self._period.cut(self._spec, self._windows, reports)
                covered.append(coverage)
                if coverage.outside and not (len(reports) or reports.rejected):
                    continue
                if self._timestamps:
                    yield from stamp_with_report_times(key, reports, self._is_keyed)
                else:
                    yield with_key(key, reports, self._is_keyed)

    def _tallies(self, file: InputFile, covered: list[Coverage]) -> Iterator[Any]:
        stored = read_tallies(self._spec, file, self._per_key, self._windows, self._period, covered)
        for (key, epoch), tally in stored:
            element = with_key(key, tally, self._is_keyed)
            yield element if epoch is None else TimestampedValue(element, epoch)
