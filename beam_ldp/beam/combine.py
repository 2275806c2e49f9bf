"""Combining reports into tallies and estimates."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import FixedWindows, GlobalWindows, SlidingWindows

from ..analysis.postprocessing import postprocess, require_rule
from ..core.errors import InputError
from ..core.estimates import Estimates, require_confidence
from ..core.spec import Mechanism
from ..core.tally import Tally
from ..core.values import listed_candidates
from .elements import Transform, require_spec, split_key


class TallyFn(beam.CombineFn):
    """Sums blocks of reports, or tallies, of any spec. Draws nothing, so retries are safe."""

    def __init__(self, spec: Mechanism) -> None:
        self._spec = require_spec(spec)

    def create_accumulator(self) -> Tally:
        return Tally.empty(self._spec)

    def add_input(self, tally: Tally, element: Any) -> Tally:
        if isinstance(element, Tally):
            tally.merge(element)
        elif isinstance(element, tuple):
            raise InputError(
                "Got (key, reports) pairs. Pass per_key=True to estimate for each key."
            )
        else:
            tally.add(element)
        return tally

    def merge_accumulators(self, tallies: Iterable[Tally]) -> Tally:
        total = self.create_accumulator()
        for tally in tallies:  # One at a time: each may be megabytes.
            total.merge(tally)
        return total

    def extract_output(self, tally: Tally) -> Tally:
        return tally.copy()  # A later pane may add to the original.

    def get_accumulator_coder(self) -> beam.coders.Coder:
        return _TallyCoder(self._spec)


class _TallyCoder(beam.coders.Coder):
    """Ships the stored format, which is sparse or narrow, and leaves the spec out."""

    def __init__(self, spec: Mechanism) -> None:
        self._spec = spec

    def encode(self, tally: Tally) -> bytes:
        return tally.to_bytes()

    def decode(self, message: bytes) -> Tally:
        return Tally.from_bytes(self._spec, message)

    def to_type_hint(self) -> type:
        return Tally


class EstimateFrequencies(Transform):
    """Gives one `Estimates` for each pane of each non-empty window, from reports or tallies.

    Keeps the caller's windows and triggers; unbounded input needs them. Spends no privacy. A
    report delivered twice counts twice. Without keys or windows, empty input gives a result with
    n = 0.

    Args:
        spec: the spec that the devices used.
        per_key: whether input and output are (key, ...) pairs.
        postprocess: the name of a post-processing rule.
        confidence: the level of the intervals.
        candidates: the values to count, under a spec that lists none.
    """

    def __init__(
        self,
        spec: Mechanism,
        *,
        per_key: bool = False,
        postprocess: str | None = None,
        confidence: float = 0.95,
        candidates: Iterable[Any] | None = None,
    ) -> None:
        super().__init__()
        self._spec, self._per_key = require_spec(spec), per_key
        self._rule = None if postprocess is None else require_rule(postprocess)
        self._confidence = require_confidence(confidence)
        spec._require_countable(candidates is not None)
        self._candidates = None if candidates is None else listed_candidates(candidates)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        tallies = reports | TallyReports(self._spec, self._per_key)
        return tallies | "Debias" >> beam.Map(
            _debias, self._per_key, self._confidence, self._rule, self._candidates
        )


class TallyReports(beam.PTransform):
    """One tally for each key, window and pane."""

    def __init__(self, spec: Mechanism, per_key: bool) -> None:
        super().__init__()
        self._spec, self._per_key = spec, per_key

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        resolution, windowfn = self._spec.time_resolution, reports.windowing.windowfn
        cuts_finer = _cuts_finer(windowfn, resolution)
        reports = reports | "Check" >> beam.Map(
            _checked, self._per_key, resolution if cuts_finer else None
        )
        if self._per_key:
            return reports | "Tally" >> beam.CombinePerKey(TallyFn(self._spec))
        has_default = isinstance(windowfn, GlobalWindows) and reports.windowing.is_default()
        return reports | "Tally" >> beam.CombineGlobally(TallyFn(self._spec)).with_defaults(
            has_default
        )


def estimate(
    tally: Tally, confidence: float, rule: str | None, candidates: list[str] | None = None
) -> Estimates:
    result = tally.estimate(confidence, candidates=candidates)
    return postprocess(result, rule) if rule else result


def _debias(
    element: Any, per_key: bool, confidence: float, rule: str | None, candidates: list[str] | None
) -> Any:
    key, tally = split_key(element, per_key)
    result = estimate(tally, confidence, rule, candidates)
    return (key, result) if per_key else result


def _cuts_finer(windowfn: Any, resolution: int) -> bool:
    if not isinstance(windowfn, FixedWindows | SlidingWindows):
        return False
    edges = windowfn.size, windowfn.offset, getattr(windowfn, "period", windowfn.size)
    return any(edge.micros % (resolution * 10**6) for edge in edges)


def _checked(element: Any, per_key: bool, too_coarse: int | None) -> Any:
    _, reports = split_key(element, per_key)
    if too_coarse and getattr(reports, "_coarse_timestamp", False):
        raise InputError(
            f"These reports' times are floored to {too_coarse:,} seconds, so a window's size, "
            "period and offset must be multiples of that. Use wider windows, or a finer "
            "time_resolution."
        )
    return element
