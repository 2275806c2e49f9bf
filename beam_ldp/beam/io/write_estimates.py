"""Writing results as an output folder."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter
from apache_beam.transforms.trigger import AccumulationMode
from apache_beam.transforms.window import GlobalWindows, SlidingWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from ...analysis.postprocessing import postprocess
from ...core.errors import InputError
from ...counting.estimates import Estimates
from ...counting.rejections import write_rejections
from ...counting.window_sums import without_cells
from ...evolving.bulletin import Bulletin
from ...evolving.result import Shares
from ...results.folder import DrawPage, write_folder
from ...results.result import Result, Section
from ...storage.files import RELEASE_FILE, PathLike
from ..elements import key_text, split_key, window_bounds
from ..hints import spec_hint, typed
from ..transform import RESULTS, Transform
from .file_systems import Draft

_RESULTS = RESULTS._replace(kinds=(Result, Bulletin, Section))


class WriteEstimates(Transform):
    """Writes bounded results of one kind, or (key, result) pairs, into a folder. Gives its path.

    It takes `Estimates`, `HeavyNodes`, `FederatedEstimates`, `Blended`, or the bulletins that
    `TrackStatistic` gives. The folder gets estimates.csv, .avro and .parquet, summary.json and what
    else the result stores, such as tally.avro, all or nothing. Keys and windows become columns,
    and a window that fired several panes appears once, complete.

    The summary counts a report once, however many sliding windows hold it. That total is null if
    Beam's own windows have a period that does not divide their size, and the reports were also
    de-duplicated or grouped within them.

    Args:
        folder: where to write.
        page: a function that gives the text of report.html. It gets a list of sections, each with
            a `result`, a `key` and a `window`, and the summary. By default there is no page.
        rejections: the dead letters of `ReadReports`. If there are any, rejected.csv lists them.
    """

    # If each key and window is known to come just once, a shuffle of all results can be saved.
    merges_panes = True

    def __init__(
        self,
        folder: PathLike,
        *,
        page: DrawPage | None = None,
        rejections: beam.PCollection | None = None,
    ) -> None:
        super().__init__(_RESULTS, per_key=None)
        self._folder, self._page = os.fspath(folder), page
        self._rejections = rejections

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        if not results.is_bounded:
            raise InputError(
                "WriteEstimates needs bounded input. Send a stream's results to a sink of your own."
            )
        accumulating = results.windowing.accumulation_mode == AccumulationMode.ACCUMULATING
        rejections = () if self._rejections is None else AsIter(self._rejections)
        known = spec_hint(results)
        hint = replace(known, kinds=(Section,)) if known else Section
        if isinstance(sliding := results.windowing.windowfn, SlidingWindows):
            results |= "Drop timeless copies" >> beam.Filter(_is_no_copy, sliding.period.micros)
        sections = typed(results | "Label" >> beam.Map(_label), hint)
        sections = typed(sections | "Leave windows" >> beam.WindowInto(GlobalWindows()), hint)
        if self.merges_panes:
            panes = sections | "Name panes" >> beam.Map(lambda it: (ascii((it.key, it.window)), it))
            # FnApiRunner also needs this grouping: it repeats a side input that comes from timers.
            groups = (
                typed(panes, beam.typehints.Tuple[str, hint]) | "Group panes" >> beam.GroupByKey()
            )
            sections = groups | "Complete" >> beam.MapTuple(
                lambda _, group: _section(list(group), accumulating)
            )
        # As a side input, the results are stored by the runner, and are never one element or key.
        sides = AsIter(typed(sections, hint)), rejections, *self.writer_inputs()
        write = beam.Map(_write, self.writer(), *sides)
        folder = results.pipeline | "Folder" >> beam.Create([os.fsencode(self._folder)])
        return folder | "Write" >> write

    def writer_inputs(self) -> list[Any]:
        """What the writer gets after the draft and the sections."""
        return []

    def writer(self) -> Callable[[Draft, list[Section]], object]:
        """The function that fills the folder, on a worker."""
        page = self._page
        return lambda draft, sections: write_folder(
            draft.create, sections, page=page, kind=Estimates
        )


def _is_no_copy(_: Any, period_micros: int, window: Any = beam.DoFn.WindowParam) -> bool:
    """What has no time is in several windows at the start of time. Only the first one is kept."""
    return not window.start.micros <= MIN_TIMESTAMP.micros < window.end.micros - period_micros


def _label(element: Any, window: Any = beam.DoFn.WindowParam) -> Any:
    return element if isinstance(element, Section) else _as_section(element, window)


def _as_section(element: Any, window: Any) -> Section:
    keyed = isinstance(element, tuple)
    key, result = split_key(element, keyed)
    if not (isinstance(result, Result) or (isinstance(result, Bulletin) and result.spec)):
        raise InputError(
            "WriteEstimates takes Estimates or other results, or bulletins straight from "
            "TrackStatistic. Apply a transform such as EstimateFrequencies first."
        )
    if isinstance(result, Estimates) and result.new_epochs is not None:
        result = without_cells(result)
    return Section(result, key_text(key) if keyed else None, window_bounds(window))


def _section(panes: list[Section], accumulating: bool) -> Section:
    _require_one_kind(panes)
    return panes[0]._replace(result=_complete([pane.result for pane in panes], accumulating))


def _require_one_kind(sections: list[Section]) -> None:
    if len({type(section.result) for section in sections}) > 1:
        raise InputError("These results are of several kinds. Write each kind to its own folder.")


def _write(path: bytes, write: Any, gathered: Any, rejections: Any, *sides: Any) -> str:
    folder = os.fsdecode(path)
    sections = sorted(gathered, key=lambda it: (it.window or (), it.key or "", it.key is None))
    _require_one_kind(sections)
    # A retry or a rerun brings the same release, which the folder may then take again.
    is_release = sections and RELEASE_FILE in sections[0].result.files()
    release = Result.joint_files(sections)[RELEASE_FILE] if is_release else None
    with Draft(folder, release) as draft:
        write(draft, sections, *sides)
        write_rejections(draft.create, rejections)
    return path.decode(errors="backslashreplace")  # Beam can encode only text that is valid UTF-8.


def _complete(panes: list[Any], accumulating: bool) -> Result:
    """The one result that all the elements of a key and window amount to."""
    if isinstance(panes[0], Bulletin):
        return Shares.of(panes[0].spec, sorted(panes, key=lambda bulletin: bulletin.epoch))
    if len(panes) == 1:
        return panes[0]
    if not isinstance(panes[0], Estimates):
        raise InputError(
            "Several results have the same key and window, and only Estimates can be added up. "
            "Give each a key of its own."
        )
    fullest = max(panes, key=lambda pane: pane.tally.counts.total())
    if accumulating:
        return fullest
    total = sum((pane.tally for pane in panes[1:]), panes[0].tally)
    result = fullest.ask_again(total)
    result = postprocess(result, fullest.postprocessed) if fullest.postprocessed else result
    return result.largest(len(fullest)) if fullest.kept else result
