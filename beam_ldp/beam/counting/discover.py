"""Finding frequent strings in a pipeline."""

from typing import Any

import apache_beam as beam

from ...analysis.question import Question
from ...core.errors import require_integer
from ...core.limits import MAX_TOP
from ...core.roles import Decoder, require_role
from ...counting.estimates import require_confidence
from ...counting.mechanism import Mechanism
from ...counting.windows import Windows
from ...storage.files import PathLike
from ..elements import loaded, require_spec
from ..hints import typed
from ..transform import ADDENDS, Transform
from .combine import TallyReports, read_out, result_hint


class FindHeavyHitters(Transform):
    """Gives one `Estimates` of frequent strings for each pane of each non-empty window.

    Takes reports or tallies, and treats windows and keys as `EstimateFrequencies` does. Spends no
    privacy. A result has no rows if no string stands out from the noise.

    Args:
        spec: the heavy-hitter protocol that the devices used.
        top: the most strings in a result.
        per_key: whether input and output are (key, ...) pairs.
        confidence: the level of the intervals.
        windows, deduplicate: as in `EstimateFrequencies`.
        settings: decoding parameters to use in place of the spec's, such as `alphabet`.
    """

    # Side inputs that must be complete before any tally is decoded.
    awaited: tuple[Any, ...] = ()

    def __init__(
        self,
        spec: Mechanism | PathLike,
        top: int = 10,
        *,
        per_key: bool = False,
        confidence: float = 0.95,
        windows: Windows | None = None,
        deduplicate: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__(ADDENDS, per_key)
        spec = require_spec(require_role(loaded(spec), Decoder))
        spec.require_searchable()
        top = require_integer("top", top, 1, MAX_TOP)
        self._question = Question(top=top, confidence=require_confidence(confidence))
        self._per_key, self._spec = per_key, spec.decoded_with(settings)
        self._tally = TallyReports(self._spec, per_key, windows, deduplicate)

    def expand(self, reports: beam.PCollection) -> beam.PCollection:
        search = beam.Map(read_out, self._per_key, self._question, None, *self.awaited)
        results = reports | self._tally | "Search" >> search
        return typed(results, result_hint(self._spec, self._question), self._per_key)
