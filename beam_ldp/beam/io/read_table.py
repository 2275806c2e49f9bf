"""Reading users' tables, in shares that workers divide."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from ...core.errors import InputError, require_integer, require_one_of
from ...core.times import ABSENT
from ...storage.files import PathLike
from ...storage.globs import without_output
from ...tables.files import TableFile, data_files, local_files
from ...tables.reader import quietly, read_file, split_file
from ...tables.reading import COUNT, DEFAULT_COLUMN, MODES, PRIVATE, TIME, Reading, Wanted
from ..hints import typed
from ..transform import Transform
from .file_systems import absolute, is_local, match_remote, open_file, remote_files_in


class Origin(NamedTuple):
    """Where a batch stands in its table, which every reading and every retry agrees on."""

    file: int
    files: int
    share_start: int
    rows_before: int  # These two count from the start of the share.
    records_before: int

    @classmethod
    def of(cls, batch: Any) -> "Origin":
        if not isinstance(batch, pa.RecordBatch) or b"origin" not in (batch.schema.metadata or {}):
            raise InputError("Expected the batches of ReadTable. Apply this transform to those.")
        return cls(*json.loads(batch.schema.metadata[b"origin"]))


class ReadTable(Transform):
    """Reads CSV, TSV, JSON, Parquet or Avro files into Arrow record batches, in no set order.

    The wanted columns are text, trimmed and in Unicode NFC, with "" for a missing cell. Files are
    matched, and the first one's header is checked, when the pipeline is built. A file that cannot
    be read is an `InputError`. Workers share a large Parquet file, or a large CSV file in UTF-8.

    Args:
        pattern: a path, a glob or a folder, on any of Beam's file systems. Under a folder, those
            named key=value are columns, and files such as `_SUCCESS` are skipped.
        columns: a name or several, in any letter case, or a mapping from the batch's names to the
            table's. By default the batch has "value": the column of that name, or the only one.
        count_column: a column of whole numbers, which becomes the integer column "count".
        time_column: a column of times, which becomes "time", in UTC seconds and null where empty.
        time_format: a `strptime` layout, or "unix".
        encoding: the encoding of text files.
        mode: with "private", no row can change how another is read, but one can cause an error or
            a logged note. With "unattended" it cannot do that either, and a bad row follows a
            fixed rule. With "public", a quoted cell may span lines.
        split_bytes: about how much of a file one worker reads at a time.
    """

    def __init__(
        self,
        pattern: PathLike,
        columns: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        count_column: str | None = None,
        time_column: str | None = None,
        time_format: str | None = None,
        encoding: str = "utf-8",
        mode: str = PRIVATE,
        split_bytes: int = 2**26,
    ) -> None:
        super().__init__()
        names: Any = [columns] if isinstance(columns, str) else columns or {DEFAULT_COLUMN: None}
        pairs = names.items() if isinstance(names, Mapping) else zip(names, names, strict=True)
        wanted = [Wanted(role, name, "columns=") for role, name in pairs]
        for kind, name in (COUNT, count_column), (TIME, time_column):
            wanted += [Wanted(kind, name, f"{kind}_column=", kind)] if name else []
        if len({column.role for column in wanted}) < len(wanted):
            raise InputError("Two columns would have one name. Rename one with a mapping.")
        mode = require_one_of("mode", mode, MODES)
        self._reading = Reading(tuple(wanted), mode, encoding, time_format)
        self._pattern = os.fspath(pattern)
        self._split_bytes = require_integer("split_bytes", split_bytes, 2**10, 2**40)

    @classmethod
    def of(cls, pattern: str, reading: Reading) -> "ReadTable":
        """For a command, whose messages name its flags."""
        table = cls(pattern)
        table._reading = reading
        return table

    def in_order(self) -> Iterator[pa.RecordBatch]:
        """The batches in this process: the files by name, and each from top to bottom."""
        files = table_files(self._pattern)
        for numbered in enumerate(files):
            yield from _batches(numbered, len(files), self._reading)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        files = table_files(self._pattern)
        next(read_file(files[0], quietly(self._reading)), None)
        batches = (
            begin
            | "Files" >> beam.Create(enumerate(files))
            | "Split" >> beam.FlatMap(_shares, self._reading, self._split_bytes)
            | "Spread" >> beam.Reshuffle()
            | "Read" >> beam.FlatMap(_batches, len(files), self._reading)
        )
        return typed(batches, pa.RecordBatch)


def table_files(pattern: str) -> list[TableFile]:
    """The data files that a path, a glob or a folder names, on any of Beam's file systems."""
    if is_local(pattern):
        paths = local_files(pattern)
    else:
        sizes = remote_files_in(pattern, "**") or match_remote(pattern)
        sizes = {path: sizes[path] for path in without_output(pattern, list(sizes))}
        paths = data_files(pattern, {path: n for path, n in sizes.items() if path[-1] != "/"})
    folder = absolute(os.path.expanduser(pattern))
    return [TableFile(absolute(path), folder, open_file) for path in paths]


def _shares(numbered: tuple[int, TableFile], reading: Reading, size: int) -> Iterator[Any]:
    number, file = numbered
    return ((number, share) for share in split_file(file, reading, size))


def _batches(numbered: tuple[int, TableFile], files: int, reading: Reading) -> Iterator[Any]:
    number, file = numbered
    rows_before = records_before = 0
    is_counted = any(column.kind == COUNT for column in reading.columns)
    timed = [column.role for column in reading.columns if column.kind == TIME]
    for rows in read_file(file, reading):
        cells = dict(rows.cells)
        for role in timed:
            cells[role] = pa.array(cells[role], pa.timestamp("s", "UTC"), cells[role] == ABSENT)
        origin = Origin(number, files, file.start, rows_before, records_before)
        yield pa.record_batch(cells, metadata={"origin": json.dumps(origin)})
        rows_before += len(rows.numbers)
        records_before += int(cells[COUNT].sum()) if is_counted else len(rows.numbers)
