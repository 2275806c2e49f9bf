"""The `estimate` and `discover` jobs: report files and stored tallies become an output folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import apache_beam as beam
from apache_beam.io.filesystems import FileSystems

from beam_ldp.analysis.question import Question
from beam_ldp.beam import EstimateFrequencies, FindHeavyHitters, ReadReports, WriteEstimates
from beam_ldp.beam.io.file_systems import Draft, open_file
from beam_ldp.beam.io.input_files import input_files, read_tallies
from beam_ldp.core.errors import counted
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.rejections import REJECTIONS_FILE, require_few, write_rejections
from beam_ldp.counting.window_sums import all_sections, tally_by_epoch
from beam_ldp.results.result import Section

from ...console import note
from ...engines import flink, scratch
from ...engines.grouping import Grouping
from ...engines.runner import Engine, running
from .output import publish_groups

# It fills an output folder from the sections, and gives the text for the terminal.
Publish = Callable[[Draft, list[Section]], str]


@dataclass(frozen=True)
class BatchJob:
    spec: Mechanism
    inputs: Sequence[str]
    question: Question
    grouping: Grouping = field(default_factory=Grouping)
    max_rejected: float = 0


def run_batch(job: BatchJob, draft: Draft, engine: Engine, publish: Publish | None = None) -> str:
    """Fills the draft, and gives the text for the terminal."""
    publish = publish or partial(publish_groups, job.spec, job.question, job.grouping.windows)
    if engine.is_pyflink:
        text = publish(draft, _sections_from_flink(job, draft, engine))
    else:
        with running(engine) as pipeline:
            build(pipeline, job, draft, publish)
        text = scratch.load_text(draft.scratch)
    if FileSystems.exists(listing := FileSystems.join(draft.path, REJECTIONS_FILE)):
        with open_file(listing) as file:
            rejected = counted(file.read().count(b"\n") - 1, "report")
        note(f"rejected {rejected}; {REJECTIONS_FILE} says where and why.")
    return text


def build(pipeline: beam.Pipeline, job: BatchJob, draft: Draft, publish: Publish) -> None:
    spec, question, grouping = job.spec, job.question, job.grouping
    reports, rejections = pipeline | ReadReports(
        job.inputs,
        spec,
        dead_letters=True,
        timestamps=False,
        per_key=grouping.per_key,
        stored_tallies=True,
        windows=grouping.windows,
        max_rejected=job.max_rejected,
        warn=note,
    )
    estimate = (
        FindHeavyHitters(spec, question.top, **vars(grouping))
        if question.top
        else EstimateFrequencies(
            spec, postprocess=question.rule, candidates=question.candidates, **vars(grouping)
        )
    )
    _ = reports | estimate | _WriteAndDescribe(draft, publish, rejections)


class _WriteAndDescribe(WriteEstimates):
    """Also leaves the terminal's text in the draft's scratch folder."""

    def __init__(self, draft: Draft, publish: Publish, rejections: beam.PCollection) -> None:
        super().__init__(draft.path, rejections=rejections)
        self._scratch, self._publish = draft.scratch, publish

    def writer(self) -> Any:
        folder, publish = self._scratch, self._publish
        return lambda draft, sections: scratch.store_text(folder, publish(draft, sections))


def _sections_from_flink(job: BatchJob, draft: Draft, engine: Engine) -> list[Section]:
    """PyFlink's workers only tally the reports, so this process does the rest."""
    spec, per_key, windows = job.spec, job.grouping.per_key, job.grouping.windows
    files = input_files(spec, job.inputs, per_key, stored_tallies=True, warn=note)
    stored = (read_tallies(spec, file, per_key, windows) for file in files if file.holds_tallies)
    earlier = list(chain.from_iterable(stored))
    reports = [file for file in files if not file.holds_tallies]
    flink.run_batch(engine.arguments, spec, reports, job.grouping, draft.scratch)
    fresh = list(scratch.load_tallies(draft.scratch, spec))
    rejections = list(scratch.load_rejections(draft.scratch))
    require_few(rejections, sum(tally.counts.total() for _, tally in fresh), job.max_rejected)
    write_rejections(draft.create, rejections)
    return all_sections(spec, tally_by_epoch(spec, fresh + earlier), windows, job.question)
