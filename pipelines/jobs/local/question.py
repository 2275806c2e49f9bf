"""What a command asks of a tally: listed values' counts, or the most frequent strings."""

from dataclasses import dataclass

from beam_ldp.analysis.postprocessing import postprocess, require_rule
from beam_ldp.core.errors import InputError, require_integer
from beam_ldp.core.limits import MAX_TOP
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.tally import Tally


@dataclass(frozen=True)
class Question:
    """Make one with `counting` or `discovering`, which refuse before any report is read."""

    candidates: list[str] | None = None
    rule: str | None = None
    top: int | None = None

    @classmethod
    def counting(
        cls, spec: Mechanism, candidates: list[str] | None = None, rule: str | None = None
    ) -> "Question":
        spec.require_countable(candidates is not None)
        return cls(candidates, None if rule is None else require_rule(rule))

    @classmethod
    def discovering(cls, spec: Mechanism, top: int, rule: str | None = None) -> "Question":
        spec.require_searchable()
        if rule is not None:
            raise InputError(
                "--postprocess needs a list of values. Add --candidates, or remove it."
            )
        return cls(top=require_integer("--top", top, 1, MAX_TOP))

    @classmethod
    def suiting(
        cls, spec: Mechanism, candidates: list[str] | None, rule: str | None, top: int
    ) -> "Question":
        """A search if the spec allows one and no candidates are given, else a count."""
        if candidates is None and spec.finds_strings:
            return cls.discovering(spec, top, rule)
        return cls.counting(spec, candidates, rule)

    def __call__(self, tally: Tally) -> Estimates:
        if self.top is not None:
            return tally.discover(self.top)
        result = tally.estimate(candidates=self.candidates)
        return postprocess(result, self.rule) if self.rule else result
