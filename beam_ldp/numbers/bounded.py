"""What the specs of a number share: its public bounds, and the rules for what is not a number."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.domain import OutsideDomainError
from ..core.errors import InputError, require_between, require_flag
from ..core.spec import BEST
from ..core.values import distinct_texts, is_array
from ..counting.mechanism import Mechanism
from ..oracles.forecast import Crowd, Forecast

# Up to here every language writes a whole number in the same way, which the fingerprint needs.
MAX_BOUND = 1e15
MISSING_TEXTS = frozenset(["", "nan", "na", "n/a", "#n/a", "null", "none"])

_NARROWEST = 1e-12
_NUMBER = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)")


@dataclass(frozen=True, kw_only=True)
class BoundedNumber(Mechanism):
    """A mechanism for one number, which the device first clips to public bounds.

    Args:
        low, high: the bounds. A number outside them, even infinity, counts as the nearer one.
        optional: whether a device may say that it has no value, as privately as any value. It
            does so for None, NaN or empty text, which are otherwise errors.
    """

    gives_counts = False

    low: float = BEST
    high: float = BEST
    optional: bool = False

    def _settle(self) -> None:
        if self.low is BEST or self.high is BEST:
            raise InputError(
                f"{self.name} needs public bounds for its numbers. Give low and high, as in "
                "--set low=0 --set high=600."
            )
        for name in "low", "high":
            self._set(name, require_between(name, getattr(self, name), -MAX_BOUND, MAX_BOUND))
        if self.span < _NARROWEST:
            raise InputError(f"high must be above low, by {_NARROWEST:g} or more. Raise high.")
        self._set("optional", require_flag("optional", self.optional))

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def stand_in(self) -> float | None:
        return None if self.optional else self.low

    def to_numbers(self, values: Iterable[Any]) -> Floats:
        """The values before clipping, with NaN for each one that is missing."""
        numbers = _as_floats(values)
        if not self.optional and np.isnan(numbers).any():
            raise NotANumberError(
                "is missing. To let devices say so privately, make the spec with optional=True "
                "(--set optional=true).",
                int(np.isnan(numbers).argmax()),
            )
        return numbers

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError(f"A {self.name} spec measures numbers. Remove the candidates.")

    @abstractmethod
    def forecast(self, crowd: Crowd) -> Forecast:
        """What to expect of the users times a share: of the range, or of the values."""


class NotANumberError(OutsideDomainError):
    """A value that cannot be measured. `problem` completes a sentence about it."""

    def __init__(self, problem: str, position: int = 0) -> None:
        super().__init__(problem, position)
        self.problem = problem

    def __str__(self) -> str:
        return f"values[{self.position}] {self.problem}"


def listed_numbers(name: str, given: Any, low: float, high: float) -> list[float]:
    """A public parameter that is one number, several, or text with commas between them."""
    parts = re.split(r"[,;\s]+", given.strip(", ")) if isinstance(given, str) else given
    numbers = []
    for part in parts if isinstance(parts, Iterable) else [parts]:
        is_spelled = isinstance(part, str) and _NUMBER.fullmatch(part)
        number = float(part) if is_spelled else part
        numbers.append(require_between(f"Each of the {name}", number, low, high))
    return numbers


def _as_floats(values: Any) -> Floats:
    is_plain = isinstance(values, Sequence) and set(map(type, values)) <= {int, float}
    if is_array(values) or (is_plain and not isinstance(values, bytes | str)):
        array = np.asarray(values)
        if array.dtype.kind in "iuf" and array.ndim == 1:
            return array.astype(float)
    texts, codes = distinct_texts(values)
    numbers = list(map(_parsed, texts))
    refused = np.array([number is None for number in numbers], bool)[codes]
    if refused.any():
        raise NotANumberError(
            "is not a number. Write it in digits, such as -12.5, with no unit.",
            int(refused.argmax()),
        )
    return np.array(numbers, float)[codes]


def _parsed(text: str | None) -> float | None:
    text = (text or "").strip().lower()
    if text in MISSING_TEXTS:
        return math.nan
    return float(text) if _NUMBER.fullmatch(text) else None
