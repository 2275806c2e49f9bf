"""Reading report files, in byte ranges that workers share."""

import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import apache_beam as beam

from ...core.errors import require_integer
from ...counting.mechanism import Mechanism
from ...counting.report_files import read_reports, require_reports_of
from ...storage.files import PathLike
from ..elements import (
    REJECTED,
    Transform,
    require_spec,
    split_outputs,
    stamp_with_report_times,
    with_key,
)
from .file_systems import match_files, open_avro

Patterns = PathLike | Iterable[PathLike]

SPLIT_BYTES = 2**24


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
    """

    def __init__(
        self,
        files: Patterns | Mapping[Any, Patterns],
        spec: Mechanism,
        *,
        dead_letters: bool = False,
        timestamps: bool = True,
        split_bytes: int = SPLIT_BYTES,
    ) -> None:
        super().__init__()
        self._read = ReadBlocks(files, spec, timestamps, split_bytes)
        self._dead_letters = dead_letters

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        reports, rejections = begin | self._read
        return (
            (reports, rejections | "Dead letters" >> beam.FlatMap(iter))
            if self._dead_letters
            else reports
        )


class ReadBlocks(beam.PTransform):
    """Gives (reports, lists of rejections). Every attempt cuts the lists in the same places."""

    def __init__(
        self,
        files: Patterns | Mapping[Any, Patterns],
        spec: Mechanism,
        timestamps: bool,
        split_bytes: int = SPLIT_BYTES,
        need_time: bool = False,
    ) -> None:
        super().__init__()
        self._spec = require_spec(spec)
        self._per_key = isinstance(files, Mapping)
        by_key = files if isinstance(files, Mapping) else {None: files}
        self._patterns = {
            key: [patterns] if isinstance(patterns, str | os.PathLike) else list(patterns)
            for key, patterns in by_key.items()
        }
        self._timestamps, self._need_time = timestamps, need_time
        self._split_bytes = require_integer("split_bytes", split_bytes, 2**10, 2**40)

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        # Paths travel as bytes, since Beam cannot encode a name that is not UTF-8.
        files = [
            (key, os.fsencode(path))
            for key, patterns in self._patterns.items()
            for path in match_files(patterns)
        ]
        sizes = checked_sizes(self._spec, [os.fsdecode(path) for _, path in files])
        ranges = (
            begin
            | "Files" >> beam.Create(list(zip(files, sizes, strict=True)), reshuffle=False)
            | "Split" >> beam.FlatMap(split_file, self._split_bytes)
            | "Spread" >> beam.Reshuffle()
        )
        read = _Read(self._spec, self._per_key, self._timestamps, self._need_time)
        return split_outputs(ranges, read)


def checked_sizes(spec: Mechanism, paths: Iterable[str]) -> list[int]:
    """The size of each file, which must hold reports of the spec."""

    def checked_size(path: str) -> int:
        with open_avro(path) as reader:
            require_reports_of(spec, reader)
            return reader.size

    with ThreadPoolExecutor(16) as pool:  # Remote headers take a round trip each.
        return list(pool.map(checked_size, paths))


def split_file(file: Any, split_bytes: int) -> Iterator[Any]:
    (key, path), size = file
    for start in range(0, size, split_bytes):
        yield _Range(key, path, start, min(start + split_bytes, size))


class _Read(beam.DoFn):
    def __init__(self, spec: Mechanism, per_key: bool, timestamps: bool, need_time: bool) -> None:
        self._spec, self._per_key = spec, per_key
        self._timestamps, self._need_time = timestamps, need_time

    def process(self, part: Any) -> Iterator[Any]:
        with open_avro(os.fsdecode(part.path)) as reader:
            blocks = read_reports(self._spec, reader, part.start, part.stop, self._need_time)
            for reports, rejections in blocks:
                if rejections:
                    yield beam.pvalue.TaggedOutput(REJECTED, rejections)
                if self._timestamps:
                    yield from stamp_with_report_times(part.key, reports, self._per_key)
                else:
                    yield with_key(part.key, reports, self._per_key)
