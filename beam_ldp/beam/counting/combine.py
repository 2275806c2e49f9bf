"""Combining reports into tallies and estimates."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsIter, AsSideInput
from apache_beam.transforms.window import FixedWindows, SlidingWindows

from ...analysis.postprocessing import require_rule
from ...analysis.question import Question
from ...core.errors import InputError
from ...core.reports import Reports
from ...core.roles import Decoder, require_role
from ...core.values import is_many, listed_candidates
from ...counting.estimates import Estimates, require_confidence
from ...counting.mechanism import Mechanism
from ...counting.tally import Tally
from ...counting.window_sums import WindowSum
from ...counting.windows import Windows
from ...storage.files import PathLike
from ..batch import GatherInLists
from ..coders import Under
from ..elements import loaded, require_spec, require_windows, split_key, with_key
from ..hints import typed
from ..io.endless import require_streaming_runner
from ..io.read_reports import files_behind
from ..row_input import one_field
from ..transform import ADDENDS, Transform
from .counters import count
from .distinct import TallyParts
from .overlaps import TallyWithNewCounts, overlap_unevenly, with_new_counts
from .shard_plan import plan_shards
from .tally_fn import TallyFn
from .windows import SplitByEpoch, TallyWindows


class EstimateFrequencies(Transform):
    """Gives one `Estimates` for each pane of each non-empty window, from reports or tallies.

    Spends no privacy. Without `windows` it keeps the caller's windows and triggers; unbounded
    input needs one or the other. Without keys or windows, empty input gives a result with n = 0.

    Args:
        spec: the spec that the devices used. A collection gives `CollectionEstimates`.
        per_key: whether input and output are (key, ...) pairs.
        postprocess: the name of a post-processing rule.
        confidence: the level of the intervals.
        candidates: the values to count, under a spec that lists none. They may be a bounded
            PCollection of values, rows or `ReadTable`'s batches, and are then sorted.
        windows: groups reports by the time in each. A message's own timestamp is taken as its
            arrival, which decides whether it is late, and stands in for a time that is absent.
            On a stream, each pane holds all that its window has had so far.
        deduplicate: whether a report that is delivered twice, with one id, counts only once.
            Under a collection it always does.
        quantiles: those to give of a distribution, in place of the spec's own.
        top: how many of each result's largest counts to keep. By default all are kept.
    """

    # Side inputs that must be complete before any tally is decoded.
    awaited: tuple[Any, ...] = ()

    def __init__(
        self,
        spec: Mechanism | PathLike,
        *,
        per_key: bool = False,
        postprocess: str | None = None,
        confidence: float = 0.95,
        candidates: Iterable[Any] | beam.PCollection | None = None,
        windows: Windows | None = None,
        deduplicate: bool = False,
        quantiles: Iterable[float] | None = None,
        top: int | None = None,
    ) -> None:
        super().__init__(ADDENDS, per_key)
        spec = require_spec(require_role(loaded(spec), Decoder))
        rule = None if postprocess is None else require_rule(postprocess)
        spec.require_countable(candidates is not None)
        if rule is not None:
            spec.require_counts(rule)
        given = candidates.pvalue if isinstance(candidates, AsSideInput) else candidates
        self._side = given if isinstance(given, beam.PCollection) else None
        listed = None if given is None or self._side else listed_candidates(given)
        self._spec = spec
        settings = {} if quantiles is None else {"quantiles": quantiles}
        settings = spec.decoded_with(settings).stored_parameters("decoding") if settings else {}
        question = Question(listed, rule, None, require_confidence(confidence), settings)
        self._question = question.keeping(top)
        self._per_key, self._tally = per_key, TallyReports(spec, per_key, windows, deduplicate)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        candidates = None
        if self._side:
            if not (self._side.is_bounded and self._side.windowing.is_default()):
                raise InputError("The candidates must be bounded, and in the global window.")
            lists = self._side | GatherInLists(False, partial(one_field, ["value"]))
            candidates = AsIter(lists | "Candidates" >> beam.Map(_as_texts))
        debias = beam.Map(read_out, self._per_key, self._question, candidates, *self.awaited)
        results = reports | self._tally | "Debias" >> debias
        return typed(results, result_hint(self._spec, self._question), self._per_key)


class TallyReports(beam.PTransform):
    """Gives a tally for each key, window and pane. For a window, it may be a `WindowSum`."""

    def __init__(
        self,
        spec: Mechanism,
        per_key: bool,
        windows: Windows | None = None,
        deduplicate: bool = False,
    ) -> None:
        super().__init__()
        self._spec, self._per_key = spec, per_key
        self._windows = require_windows(spec, windows)
        # Under a collection, a device repeats its report each time that it is used.
        self._deduplicate = deduplicate or bool(spec.members)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        require_streaming_runner(reports)
        files = files_behind(reports) if self._deduplicate else []
        plan = plan_shards(self._spec, files, self._windows)
        if self._windows:
            sums = (
                reports
                | "Pair" >> beam.Map(split_key, self._per_key)
                | SplitByEpoch(self._spec, self._windows, self._deduplicate)
                | TallyWindows(self._spec, self._windows, self._deduplicate, plan=plan)
            )
            sums = sums if self._per_key else sums | beam.Values()
            return typed(sums, Under((WindowSum,), self._spec), self._per_key)
        has_default = reports.windowing.is_default()
        if not reports.is_bounded and (has_default or self._deduplicate):
            raise InputError("A stream never ends, so it needs windows. Pass windows=Windows(...).")
        resolution, windowfn = self._spec.time_resolution, reports.windowing.windowfn
        cuts_finer = _cuts_finer(windowfn, resolution)
        spec, per_key, too_coarse = self._spec, self._per_key, resolution if cuts_finer else None
        parts = reports | "Check" >> beam.Map(_checked, per_key, too_coarse, not self._deduplicate)
        parts = typed(parts, Under((Reports, Tally), spec), per_key)
        if self._deduplicate:
            pairs = parts | "Pair" >> beam.Map(split_key, per_key)
            pairs |= "Distinct" >> TallyParts(spec, deduplicate=True, plan=plan)
            parts = pairs | "Count" >> beam.Map(_counted, per_key)
            parts = typed(parts, Under((Tally,), spec), per_key)
        add: beam.CombineFn = TallyFn(spec)
        if reports.is_bounded and not self._deduplicate and overlap_unevenly(windowfn):
            parts |= "Count new" >> beam.Map(with_new_counts, per_key, windowfn.period.micros)
            add = TallyWithNewCounts(spec)
        if per_key:
            return parts | "Tally" >> beam.CombinePerKey(add)
        return parts | "Tally" >> beam.CombineGlobally(add).with_defaults(has_default)


def read_out(
    element: Any, per_key: bool, question: Question, candidates: Any, *_awaited: Any
) -> Any:
    key, total = split_key(element, per_key)
    if candidates is not None:
        question = replace(question, candidates=sorted(set(chain.from_iterable(candidates))))
    result = total.read_out(question) if isinstance(total, WindowSum) else question(total)
    return with_key(key, result, per_key)


def result_hint(spec: Mechanism, question: Question) -> Under:
    return Under((Estimates,), spec, question.candidates, partial(_example, spec, question))


def _example(spec: Mechanism, question: Question) -> Estimates:
    if question.top is None:
        try:
            spec.require_countable(has_candidates=False)
        except InputError:
            question = replace(question, candidates=(question.candidates or [""])[:1])
    return question(Tally(spec))


def _as_texts(gathered: Any) -> list[str]:
    values: list[Any] = []
    for element in gathered[1]:
        if isinstance(element, pa.RecordBatch):
            element = one_field(["value"], element.to_pydict())
        values.extend(element if is_many(element) else [element])
    return listed_candidates(values) if values else []


def _counted(pair: Any, per_key: bool) -> Any:
    key, tally = pair
    count(tally)
    return with_key(key, tally, per_key)


def _cuts_finer(windowfn: Any, resolution: int) -> bool:
    if not isinstance(windowfn, FixedWindows | SlidingWindows):
        return False
    edges = windowfn.size, windowfn.offset, getattr(windowfn, "period", windowfn.size)
    return any(edge.micros % (resolution * 10**6) for edge in edges)


def _checked(element: Any, per_key: bool, too_coarse: int | None, counts: bool) -> Any:
    key, reports = split_key(element, per_key)
    if too_coarse and getattr(reports, "coarse_timestamp", False):
        raise InputError(
            f"These reports' times are floored to {too_coarse:,} seconds, so a window's size, "
            "period and offset must be multiples of that. Use wider windows, or a finer "
            "time_resolution."
        )
    if counts:
        count(reports)
    return with_key(key, reports, per_key)
