"""Writing results as an output folder."""

import os
from collections import defaultdict
from typing import Any

import apache_beam as beam
from apache_beam.transforms.trigger import AccumulationMode
from apache_beam.transforms.window import GlobalWindows

from ...analysis.postprocessing import postprocess
from ...core.errors import InputError
from ...counting.estimates import Estimates
from ...results.result_files import Section, write_results
from ...storage.files import PathLike
from ..elements import Transform, key_text, split_key, window_bounds
from .file_systems import Draft


class WriteEstimates(Transform):
    """Writes bounded `Estimates`, or (key, Estimates) pairs, into a folder. Gives its path.

    The folder gets estimates.csv, estimates.avro, tally.avro and summary.json, all or nothing.
    Keys and windows become columns, and a window that fired several panes appears once, complete.
    """

    def __init__(self, folder: PathLike) -> None:
        super().__init__()
        self._folder = os.fspath(folder)

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        if not results.is_bounded:
            raise InputError(
                "WriteEstimates needs bounded input. Send a stream's results to a sink of your own."
            )
        accumulating = results.windowing.accumulation_mode == AccumulationMode.ACCUMULATING
        return (
            results
            | "Label" >> beam.Map(_label)
            | "Leave windows" >> beam.WindowInto(GlobalWindows())
            | "Gather" >> beam.CombineGlobally(beam.combiners.ToListCombineFn())
            | "Write" >> beam.Map(_write, self._folder, accumulating)
        )


def _label(element: Any, window: Any = beam.DoFn.WindowParam) -> Any:
    keyed = isinstance(element, tuple)
    key, result = split_key(element, keyed)
    if not isinstance(result, Estimates):
        raise InputError("WriteEstimates takes Estimates. Apply EstimateFrequencies first.")
    return Section(result, key_text(key) if keyed else None, window_bounds(window))


def _write(panes: list[Any], folder: str, accumulating: bool) -> str:
    groups: defaultdict[tuple[Any, Any], list[Estimates]] = defaultdict(list)
    for pane in panes:
        groups[pane.key, pane.window].append(pane.estimates)
    sections = [
        Section(_complete(results, accumulating), *place) for place, results in groups.items()
    ]
    sections.sort(key=lambda section: (section.window or (), section.key or ""))
    with Draft(folder) as draft:
        write_results(draft.create, sections)
    return folder


def _complete(panes: list[Estimates], accumulating: bool) -> Estimates:
    fullest = max(panes, key=lambda pane: pane.tally.counts.total())
    if accumulating or len(panes) == 1:
        return fullest
    total = sum((pane.tally for pane in panes[1:]), panes[0].tally)
    result = fullest.ask_again(total)
    return postprocess(result, fullest.postprocessed) if fullest.postprocessed else result
