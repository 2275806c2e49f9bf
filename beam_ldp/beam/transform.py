"""What all public transforms share: their step names, and the check of what they are applied to."""

import operator
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.typehints import typehints

from ..core.reports import Reports
from ..counting.tally import Tally
from ..results.result import Result
from .hints import WiringError, could_be, value_hints


class Takes(NamedTuple):
    """The classes of a transform's input, and the same in words. Raw values have no classes."""

    kinds: tuple[type, ...]
    words: str


RAW_VALUES = Takes((), "raw values. Apply it before any other transform of beam_ldp but ReadTable")
BLOCKS = Takes((Reports,), "blocks of reports. Randomise values, or decode messages, first")
ADDENDS = BLOCKS._replace(kinds=(Reports, Tally))
RESULTS = Takes(
    (Result,), "Estimates or other results. Apply a transform such as EstimateFrequencies first"
)


class Transform(beam.PTransform):
    """Numbers unlabelled repeats within their own pipeline, and refuses the wrong input.

    Args:
        takes: what the elements must be. A source takes nothing.
        per_key: whether they are the values of pairs. None lets them be either.
    """

    def __init__(self, takes: Takes | None = None, per_key: bool | None = False) -> None:
        super().__init__(type(self).__name__)
        self._takes, self._takes_pairs, self._own_label = takes, per_key, self.label
        if takes and takes.kinds:
            value = typehints.Union[takes.kinds]
            pair = typehints.Tuple[typehints.Any, value]
            self.with_input_types(typehints.Any if per_key is None else pair if per_key else value)

    def __init_subclass__(cls) -> None:
        if "expand" in vars(cls):
            cls.expand = _numbered(cls.expand)

    def __or__(self, other: Any) -> Any:
        return _Chain(self, other) if isinstance(other, beam.PTransform) else NotImplemented

    def type_check_inputs(self, collection: Any) -> None:
        if not self._takes:
            return
        (kinds, words), name = self._takes, type(self).__name__
        if isinstance(collection, beam.pvalue.PBegin):
            raise WiringError(f"{name} cannot begin a pipeline. It takes {words}.")
        hint = getattr(collection, "element_type", None)

        def fits(per_key: bool | None) -> bool:
            return any(could_be(value, kinds) for value in value_hints(hint, per_key))

        if fits(self._takes_pairs):
            return
        if self._takes_pairs and fits(False):
            raise WiringError(f"With per_key=True, {name} takes (key, value) pairs, not {hint}.")
        if fits(True):
            raise WiringError(f"{name} got {hint}. For (key, value) pairs, pass per_key=True.")
        raise WiringError(f"Got {getattr(hint, '__name__', hint)}, but {name} takes {words}.")

    def number_step(self, pipeline: beam.Pipeline) -> None:
        """Beam has claimed the plain label by now, so this frees it for the next repeat."""
        step = pipeline.transforms_stack[-1]
        if step.transform is not self or self.label != self._own_label:
            return
        plain = f"{step.parent.full_label}/{self.label}".lstrip("/")
        taken = {other.full_label for other in step.parent.parts if other is not step}
        step.full_label, number = plain, 1
        while step.full_label in taken:
            number += 1
            step.full_label = f"{plain} {number}"
        pipeline.applied_labels.add(step.full_label)
        pipeline.applied_labels.discard(plain)


def _numbered(expand: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(expand)
    def numbered(self: Transform, source: Any) -> Any:
        if isinstance(source, beam.pvalue.PValue):
            self.number_step(source.pipeline)
        return expand(self, source)

    return numbered


class _Chain(Transform):
    """What `a | b` makes of two transforms. Beam's own chain could not be repeated unlabelled."""

    def __init__(self, *parts: beam.PTransform) -> None:
        super().__init__()
        self._parts = parts
        self.label = self._own_label = "|".join(part.label for part in parts)

    def __or__(self, other: Any) -> Any:
        return _Chain(*self._parts, other) if isinstance(other, beam.PTransform) else NotImplemented

    def expand(self, source: Any) -> Any:
        return reduce(operator.or_, self._parts, source)
