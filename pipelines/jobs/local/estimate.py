"""The `estimate` and `discover` jobs: report files and stored tallies become an output folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import apache_beam as beam

from beam_ldp.analysis.question import Question
from beam_ldp.beam import EstimateFrequencies, FindHeavyHitters, ReadReports, WriteEstimates
from beam_ldp.beam.io.file_systems import Draft, exists, join, open_file
from beam_ldp.beam.io.input_files import input_files, read_tallies
from beam_ldp.core.errors import counted
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.period import Coverage, Period
from beam_ldp.counting.rejections import REJECTIONS_FILE, require_few, write_rejections
from beam_ldp.counting.window_sums import all_sections, tally_by_epoch
from beam_ldp.results.result import Section

from ...console import note
from ...engines import flink, scratch
from ...engines.grouping import Grouping
from ...engines.row_limit import LimitRows, RowLimit
from ...engines.runner import Engine, running
from .output import publish_groups

# It fills an output folder from the sections and their coverage, and gives the terminal's text.
Publish = Callable[[Draft, list[Section], Coverage], str]


@dataclass(frozen=True)
class BatchJob:
    spec: Mechanism
    inputs: Sequence[str]
    question: Question
    grouping: Grouping = field(default_factory=Grouping)
    max_rejected: float = 0
    since: str | None = None
    until: str | None = None


def run_batch(job: BatchJob, draft: Draft, engine: Engine, publish: Publish | None = None) -> str:
    """Fills the draft, and gives the text for the terminal."""
    publish = publish or partial(publish_groups, job.spec, job.question, job.grouping.windows)
    if engine.is_pyflink:
        text = publish(draft, *_sections_from_flink(job, draft, engine))
    else:
        with running(engine) as pipeline:
            build(pipeline, job, draft, publish)
        text = scratch.load_text(draft.scratch)
    if exists(listing := join(draft.path, REJECTIONS_FILE)):
        with open_file(listing) as file:
            rejected = counted(file.read().count(b"\n") - 1, "report")
        note(f"rejected {rejected}; {REJECTIONS_FILE} says where and why.")
    return text


def build(pipeline: beam.Pipeline, job: BatchJob, draft: Draft, publish: Publish) -> None:
    spec, question, grouping = job.spec, job.question, job.grouping
    reports, rejections, coverage = pipeline | _ReadAll(
        job.inputs,
        spec,
        timestamps=False,
        per_key=grouping.per_key,
        stored_tallies=True,
        windows=grouping.windows,
        max_rejected=job.max_rejected,
        warn=note,
        since=job.since,
        until=job.until,
    )
    estimate = (
        FindHeavyHitters(spec, question.top, **vars(grouping))
        if question.top
        else EstimateFrequencies(
            spec,
            postprocess=question.rule,
            candidates=question.candidates,
            top=question.kept,
            **vars(grouping),
        )
    )
    if limit := RowLimit.of(spec, question, grouping):
        estimate.awaited = (beam.pvalue.AsIter(reports | LimitRows(limit)),)
    _ = reports | estimate | _WriteAndDescribe(draft, publish, rejections, coverage)


class _ReadAll(ReadReports):
    def default_label(self) -> str:
        return "ReadReports"

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        return self.all_outputs(begin)


class _WriteAndDescribe(WriteEstimates):
    """Also leaves the terminal's text in the draft's scratch folder."""

    merges_panes = False

    def __init__(
        self,
        draft: Draft,
        publish: Publish,
        rejections: beam.PCollection,
        coverage: beam.PCollection,
    ) -> None:
        super().__init__(draft.path, rejections=rejections)
        self._scratch, self._publish, self._coverage = draft.scratch, publish, coverage

    def writer_inputs(self) -> list[Any]:
        return [beam.pvalue.AsIter(self._coverage)]

    def writer(self) -> Any:
        folder, publish = self._scratch, self._publish
        return lambda draft, sections, covered: scratch.store_text(
            folder, publish(draft, sections, Coverage.joined(covered))
        )


def _sections_from_flink(
    job: BatchJob, draft: Draft, engine: Engine
) -> tuple[list[Section], Coverage]:
    """PyFlink's workers only tally the reports, so this process does the rest."""
    spec, per_key, windows = job.spec, job.grouping.per_key, job.grouping.windows
    files = input_files(spec, job.inputs, per_key, stored_tallies=True, warn=note)
    period, covered = Period.of(spec, job.since, job.until), list[Coverage]()
    stored = (
        read_tallies(spec, file, per_key, windows, period, covered)
        for file in files
        if file.holds_tallies
    )
    earlier = list(chain.from_iterable(stored))
    reports = [file for file in files if not file.holds_tallies]
    grouping = replace(job.grouping, deduplicate=job.grouping.deduplicate or bool(spec.members))
    limit = RowLimit.of(spec, job.question, grouping)
    groups = limit.admit(set(), limit.groups_of(dict(earlier))) if limit else set()
    flink.run_batch(engine.arguments, spec, reports, grouping, period, limit, draft.scratch)
    fresh = list(scratch.load_tallies(draft.scratch, spec))
    if limit:
        limit.admit(groups, limit.groups_of(dict(fresh)))
    rejections = list(scratch.load_rejections(draft.scratch))
    read = Coverage.joined(scratch.load_coverage(draft.scratch))
    total = read.outside + sum(tally.counts.total() for _, tally in fresh)
    require_few(rejections, total, job.max_rejected)
    write_rejections(draft.create, rejections)
    sections = all_sections(spec, tally_by_epoch(spec, fresh + earlier), windows, job.question)
    return sections, Coverage.joined([read, *covered])
