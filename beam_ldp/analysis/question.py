"""What a job asks of a tally: listed values' counts, or the most frequent strings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..core.errors import InputError, require_integer
from ..core.limits import MAX_TOP
from ..counting.estimates import Estimates
from ..counting.mechanism import Mechanism
from ..counting.tally import Tally
from .postprocessing import postprocess, require_rule


@dataclass(frozen=True)
class Question:
    """Make one with `counting` or `discovering`, which refuse before any report is read."""

    candidates: list[str] | None = None
    rule: str | None = None
    top: int | None = None
    confidence: float = 0.95
    # Decoding parameters to use in place of the spec's.
    settings: Mapping[str, Any] = field(default_factory=dict, hash=False)
    # How many of the largest counts to keep, if not all.
    kept: int | None = None

    @classmethod
    def counting(
        cls, spec: Mechanism, candidates: list[str] | None = None, rule: str | None = None
    ) -> "Question":
        spec.require_countable(candidates is not None)
        if rule is not None:
            spec.require_counts(require_rule(rule))
        return cls(candidates, None if rule is None else require_rule(rule))

    @classmethod
    def discovering(cls, spec: Mechanism, top: int, rule: str | None = None) -> "Question":
        spec.require_searchable()
        if rule is not None:
            raise InputError(
                "--postprocess needs a list of values. Add --candidates, or remove it."
            )
        return cls(top=_checked(top))

    @classmethod
    def suiting(
        cls, spec: Mechanism, candidates: list[str] | None, rule: str | None, top: int
    ) -> "Question":
        """A search if the spec allows one and no candidates are given, else a count."""
        if spec.members:
            return replace(cls.counting(spec, candidates, rule), top=_checked(top))
        if candidates is None and spec.finds_strings:
            return cls.discovering(spec, top, rule)
        return cls.counting(spec, candidates, rule)

    def keeping(self, top: int | None) -> "Question":
        return self if top is None else replace(self, kept=_checked(top))

    def __call__(self, tally: Tally) -> Estimates:
        if self.top is not None:
            result = tally.discover(self.top, confidence=self.confidence)
        else:
            result = tally.estimate(self.confidence, candidates=self.candidates, **self.settings)
        result = postprocess(result, self.rule) if self.rule else result
        return result.largest(self.kept) if self.kept else result


def _checked(top: int) -> int:
    return require_integer("--top", top, 1, MAX_TOP)
