"""Writing blocks of reports as Avro files."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any
from urllib.parse import quote, unquote

import apache_beam as beam
import numpy as np
from apache_beam.transforms.window import GlobalWindows

from ...core.entropy import Entropy
from ...core.errors import InputError
from ...core.reports import Reports
from ...core.times import EARLIEST, LATEST, floor_to
from ...counting.mechanism import Mechanism
from ...counting.report_files import ReportWriter
from ...storage.files import PathLike
from ..elements import (
    key_text,
    require_spec,
    split_key,
    window_bounds,
)
from ..transform import BLOCKS, Transform
from . import file_systems as storage

_MAX_OPEN_FILES = 64
_DRAFT = ".reports-"
_KEYED_NAME = re.compile(r"reports-([^-]*)((-[0-9]{8}T[0-9]{6}Z){2})?-[0-9]{5,}\.avro")


class WriteReports(Transform):
    """Writes a bounded collection of blocks, or (key, block) pairs, into a folder. Gives the paths.

    Files are named `reports[-KEY][-WINDOW]-SHARD.avro`, and appear only once all are written. The
    key is also in the file's header, where `--per-key` reads it. A report in several sliding
    windows is in the files of each. A decoded report keeps its id and time; a new one gets a random
    id and its element's timestamp, floored.

    A folder that already holds report files is refused, since a glob would mix the two runs.
    """

    def __init__(self, folder: PathLike, spec: Mechanism | PathLike) -> None:
        super().__init__(BLOCKS, per_key=None)
        self._folder, self._spec = os.fspath(folder), require_spec(spec)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        if not reports.is_bounded:
            raise InputError("WriteReports needs bounded input. Store a stream at its collector.")
        if storage.files_in(self._folder, "reports-"):
            raise InputError(
                f"{self._folder} already holds report files. Move them, or use another folder."
            )
        _remove_drafts(self._folder, _DRAFT)  # A run that was killed may have left some.
        prefix = f"{_DRAFT}{uuid.uuid4().hex}-"
        return (
            reports
            | "Name" >> beam.Map(_name, self._spec.time_resolution)
            | "Leave windows" >> beam.WindowInto(GlobalWindows())
            | "Write" >> beam.ParDo(_WriteDrafts(self._folder, prefix, self._spec))
            | "Await all" >> beam.CombineGlobally(beam.combiners.ToListCombineFn())
            | "Publish" >> beam.FlatMap(_publish, self._folder, prefix)
        )


def key_in_name(path: str) -> str | None:
    """The key in the name of a file that `WriteReports` made."""
    found = _KEYED_NAME.fullmatch(os.path.basename(path))
    return unquote(found[1]) if found else None


def _name(
    element: Any,
    resolution: int,
    timestamp: Any = beam.DoFn.TimestampParam,
    window: Any = beam.DoFn.WindowParam,
) -> tuple[str, Any, Any]:
    key, reports = split_key(element, isinstance(element, tuple))
    if not isinstance(reports, Reports):
        raise InputError(
            "WriteReports takes blocks of reports. Apply Randomise or DecodeReports first."
        )
    parts = ["reports"]
    if isinstance(element, tuple):
        key = key_text(key)
        parts.append(quote(key, safe="").replace("-", "%2D"))
    if bounds := window_bounds(window):
        parts += [f"{moment:%Y%m%dT%H%M%SZ}" for moment in bounds]
    seconds = timestamp.micros // 10**6
    if reports.times is None and EARLIEST <= seconds <= LATEST:
        reports = replace(reports, times=np.full(len(reports), floor_to(resolution, seconds)))
    return "-".join(parts), key, reports


class _WriteDrafts(beam.DoFn):
    """Writes hidden files, and gives (name, hidden name) for each once it is whole."""

    def __init__(self, folder: str, prefix: str, spec: Mechanism) -> None:
        self._folder, self._prefix, self._spec = folder, prefix, spec
        self._open: dict[str, tuple[str, IO[bytes], ReportWriter]] = {}

    def process(self, element: tuple[str, Any, Any]) -> Iterator[tuple[str, str]]:
        name, key, reports = element
        if name not in self._open:
            if len(self._open) == _MAX_OPEN_FILES:
                yield self._close(next(iter(self._open)))
            draft = f"{self._prefix}{uuid.uuid4().hex}.partial"
            file = storage.create(self._folder, draft)
            self._open[name] = draft, file, ReportWriter(file, self._spec, Entropy(), key)
        self._open[name][2].write(reports)

    def finish_bundle(self) -> Iterator[Any]:
        for name in list(self._open):
            yield GlobalWindows.windowed_value(self._close(name))

    def teardown(self) -> None:
        """Only a failed bundle leaves files open."""
        for name in list(self._open):
            storage.remove(storage.join(self._folder, self._close(name)[1]))

    def _close(self, name: str) -> tuple[str, str]:
        draft, file, _ = self._open.pop(name)
        file.close()
        return name, draft


def _publish(drafts: Iterable[tuple[str, str]], folder: str, prefix: str) -> list[str]:
    targets = []
    for shard, (name, draft) in enumerate(sorted(drafts)):
        targets.append(target := storage.join(folder, f"{name}-{shard:05}.avro"))
        if not storage.exists(target):  # A retry finds some already moved.
            storage.rename(storage.join(folder, draft), target)
    _remove_drafts(folder, prefix)
    return targets


def _remove_drafts(folder: str, prefix: str) -> None:
    """The draft of a bundle that was run again holds a second randomisation of the same users."""
    for path in storage.files_in(folder, prefix):
        storage.remove(path)
