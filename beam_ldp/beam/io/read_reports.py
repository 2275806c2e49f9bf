"""Reading report files, in byte ranges that workers share."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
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
from ...counting.report_files import Rejection, read_reports, read_small_files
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
_FILES = "beam_ldp_files"
# Small files travel together, but not so many that workers would be left idle.
_MOST_FILES_IN_A_SHARE, _FEWEST_SHARES = 256, 64


class _Range(NamedTuple):
    key: Any
    path: str | bytes
    start: int
    stop: int


@dataclass(frozen=True)
class _Share:
    """What a worker reads at a time: whole files, or a range of bytes in a single one."""

    files: list[InputFile]
    start: int = 0
    stop: int | None = None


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
        split_bytes: how much of a file, or of many small ones, one worker reads at a time.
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
        """The reports, the rejections, and a `Coverage` for each share that was read."""
        files = self._files()
        shares = list(_shares(files, self._split_bytes))
        read = (
            begin
            | "Files" >> beam.Create(shares, reshuffle=False)
            | "Split" >> beam.FlatMap(_split, self._split_bytes)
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
        setattr(reports, _FILES, files)
        return reports, typed(rejections, Rejection), read[_COVERAGE]


def files_behind(reports: beam.PCollection) -> list[InputFile]:
    """The files of a collection that comes straight from `ReadReports`. Any other has none."""
    return getattr(reports, _FILES, [])


def split_file(file: Any, split_bytes: int) -> Iterator[Any]:
    (key, path), size = file
    for start in range(0, size, split_bytes):
        yield _Range(key, path, start, min(start + split_bytes, size))


def _shares(files: list[InputFile], split_bytes: int) -> Iterator[_Share]:
    most_files = min(len(files) // _FEWEST_SHARES, _MOST_FILES_IN_A_SHARE)
    together: list[InputFile] = []
    size = 0
    for file in files:
        if together and (len(together) >= most_files or size + file.size > split_bytes):
            yield _Share(together)
            together, size = [], 0
        together.append(file)
        size += file.size
    if together:
        yield _Share(together)


def _split(share: _Share, split_bytes: int) -> Iterator[_Share]:
    first = share.files[0]
    if first.size <= split_bytes or first.holds_tallies:
        yield share
        return
    for part in split_file(((first.key, first.path), first.size), split_bytes):
        yield _Share([first], part.start, part.stop)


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

    def process(self, share: Any) -> Iterator[Any]:
        covered: list[Coverage] = []
        total = 0
        for file in share.files:
            if file.holds_tallies:
                yield from self._tallies(file, covered)
        for key, reports, rejections in self._blocks(share):
            total += len(reports) + len(rejections)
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
        coverage = Coverage.joined(covered)
        Metrics.counter("beam_ldp", "reports_outside").inc(coverage.outside)
        yield TaggedOutput(_COUNTS, total)
        yield TaggedOutput(_COVERAGE, coverage)

    def _blocks(self, share: _Share) -> Iterator[tuple[Any, Reports, list[Rejection]]]:
        spec, need_time = self._spec, bool(self._windows) or self._period.is_limited
        files = (file for file in share.files if not file.holds_tallies)
        for key, own in groupby(files, lambda file: file.key):
            paths = [file.path for file in own]
            if len(paths) > 1:
                openers = (open_reports(path, spec) for path in paths)
                yield from ((key, *block) for block in read_small_files(spec, openers, need_time))
                continue
            with open_reports(paths[0], spec) as reader:
                blocks = read_reports(spec, reader, share.start, share.stop, need_time)
                yield from ((key, *block) for block in blocks)

    def _tallies(self, file: InputFile, covered: list[Coverage]) -> Iterator[Any]:
        stored = read_tallies(self._spec, file, self._per_key, self._windows, self._period, covered)
        for (key, epoch), tally in stored:
            element = with_key(key, tally, self._is_keyed)
            yield element if epoch is None else TimestampedValue(element, epoch)
