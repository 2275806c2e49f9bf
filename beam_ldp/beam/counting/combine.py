"""Combining reports into tallies and estimates."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import FixedWindows, SlidingWindows

from ...analysis.postprocessing import require_rule
from ...analysis.question import Question
from ...core.errors import InputError
from ...core.roles import Decoder, require_role
from ...core.values import listed_candidates
from ...counting.estimates import require_confidence
from ...counting.mechanism import Mechanism
from ...counting.window_sums import Readout, WindowSum
from ...counting.windows import Windows
from ..elements import Transform, require_windows, split_key, with_key
from ..io.endless import require_streaming_runner
from .tally_fn import TallyFn
from .windows import SplitByEpoch, TallyParts, TallyWindows


class EstimateFrequencies(Transform):
    """Gives one `Estimates` for each pane of each non-empty window, from reports or tallies.

    Spends no privacy. Without `windows` it keeps the caller's windows and triggers; unbounded
    input needs one or the other. Without keys or windows, empty input gives a result with n = 0.

    Args:
        spec: the spec that the devices used. A collection gives `CollectionEstimates`.
        per_key: whether input and output are (key, ...) pairs.
        postprocess: the name of a post-processing rule.
        confidence: the level of the intervals.
        candidates: the values to count, under a spec that lists none.
        windows: groups reports by the time in each. A message's own timestamp is taken as its
            arrival, which decides whether it is late, and stands in for a time that is absent.
            On a stream, each pane holds all that its window has had so far.
        deduplicate: whether a report that is delivered twice, with one id, counts only once.
            Under a collection it always does.
        quantiles: those to give of a distribution, in place of the spec's own.
    """

    def __init__(
        self,
        spec: Mechanism,
        *,
        per_key: bool = False,
        postprocess: str | None = None,
        confidence: float = 0.95,
        candidates: Iterable[Any] | None = None,
        windows: Windows | None = None,
        deduplicate: bool = False,
        quantiles: Iterable[float] | None = None,
    ) -> None:
        super().__init__()
        rule = None if postprocess is None else require_rule(postprocess)
        require_role(spec, Decoder).require_countable(candidates is not None)
        if rule is not None:
            spec.require_counts(rule)
        listed = None if candidates is None else listed_candidates(candidates)
        settings = {} if quantiles is None else {"quantiles": quantiles}
        settings = spec.decoded_with(settings).stored_parameters("decoding") if settings else {}
        self._question = Question(listed, rule, None, require_confidence(confidence), settings)
        self._per_key, self._tally = per_key, TallyReports(spec, per_key, windows, deduplicate)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        return reports | self._tally | "Debias" >> beam.Map(read_out, self._per_key, self._question)


class TallyReports(beam.PTransform):
    """Gives a tally for each key, window and pane. With `windows`, it is a `WindowSum`."""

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
        if self._windows:
            sums = (
                reports
                | "Pair" >> beam.Map(split_key, self._per_key)
                | SplitByEpoch(self._spec, self._windows, self._deduplicate)
                | TallyWindows(self._spec, self._windows, self._deduplicate)
            )
            return sums if self._per_key else sums | beam.Values()
        has_default = reports.windowing.is_default()
        if not reports.is_bounded and (has_default or self._deduplicate):
            raise InputError("A stream never ends, so it needs windows. Pass windows=Windows(...).")
        resolution, windowfn = self._spec.time_resolution, reports.windowing.windowfn
        cuts_finer = _cuts_finer(windowfn, resolution)
        reports = reports | "Check" >> beam.Map(
            _checked, self._per_key, resolution if cuts_finer else None
        )
        if self._deduplicate:
            pairs = reports | "Pair" >> beam.Map(split_key, self._per_key)
            pairs |= "Distinct" >> TallyParts(self._spec, deduplicate=True)
            reports = pairs if self._per_key else pairs | beam.Values()
        if self._per_key:
            return reports | "Tally" >> beam.CombinePerKey(TallyFn(self._spec))
        return reports | "Tally" >> beam.CombineGlobally(TallyFn(self._spec)).with_defaults(
            has_default
        )


def read_out(element: Any, per_key: bool, readout: Readout) -> Any:
    key, total = split_key(element, per_key)
    result = total.read_out(readout) if isinstance(total, WindowSum) else readout(total)
    return with_key(key, result, per_key)


def _cuts_finer(windowfn: Any, resolution: int) -> bool:
    if not isinstance(windowfn, FixedWindows | SlidingWindows):
        return False
    edges = windowfn.size, windowfn.offset, getattr(windowfn, "period", windowfn.size)
    return any(edge.micros % (resolution * 10**6) for edge in edges)


def _checked(element: Any, per_key: bool, too_coarse: int | None) -> Any:
    _, reports = split_key(element, per_key)
    if too_coarse and getattr(reports, "coarse_timestamp", False):
        raise InputError(
            f"These reports' times are floored to {too_coarse:,} seconds, so a window's size, "
            "period and offset must be multiples of that. Use wider windows, or a finer "
            "time_resolution."
        )
    return element
