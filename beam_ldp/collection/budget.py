"""A device's budget under a collection, which its state file enforces.

Argument: a message leaves `Budget.spend` only after the transaction that charged for it is on
disk, and the file is locked from reading to writing. A kill before that point has sent nothing,
and after it the message is stored, so the same bytes come again. Spent time is kept as intervals
that are never forgotten, so no clock and no new period can make a moment unspent.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from ..core.errors import InputError
from ..core.times import floor_to
from ..counting.windows import spelled
from ..storage.documents import Envelope, as_base64, call_typed, from_base64
from ..storage.state_files import StateFile

_FORMAT = Envelope(
    "collection state",
    mend="The device must stop reporting: a new state file would be a new budget.",
    indent=None,
    ending=b"",
)
# Epsilon is counted in whole millionths, so that ten reports at 0.1 come to exactly 1.
_MILLIONTHS = 10**6


class Limits(NamedTuple):
    epsilon: float
    period: int
    lifetime_epsilon: float | None

    def loosened_by(self, new: "Limits") -> str | None:
        """A sentence that names the first limit that `new` would loosen, if there is one."""
        if new.epsilon > self.epsilon:
            return f"epsilon was {self.epsilon:g}, and is now {new.epsilon:g}."
        if new.period < self.period:
            return f"period was {spelled(self.period)}, and is now {spelled(new.period)}."
        if (new.lifetime_epsilon or math.inf) > (self.lifetime_epsilon or math.inf):
            now = f"{new.lifetime_epsilon:g}" if new.lifetime_epsilon else "absent"
            return f"lifetime_epsilon was {self.lifetime_epsilon:g}, and is now {now}."
        return None


@dataclass
class _Span:
    start: int
    end: int

    def __post_init__(self) -> None:
        if self.start >= self.end:
            raise ValueError


@dataclass
class _Unacknowledged(_Span):
    message: str

    def __post_init__(self) -> None:
        from_base64(self.message)


@dataclass
class _State:
    epsilon: float
    period: int
    lifetime_epsilon: float | None
    spent_millionths: int
    spent: list[_Span]
    unacknowledged: list[_Unacknowledged]

    def __post_init__(self) -> None:
        if self.spent_millionths < 0 or self.period < 1:
            raise ValueError


class Budget:
    """The state file of a device that reports under these limits. Its first use creates it."""

    def __init__(self, path: str, limits: Limits) -> None:
        self._file, self._limits = StateFile(Path(path), _FORMAT), limits

    def open(self) -> None:
        if not self._file.path.exists():
            self._file.create(asdict(_State(*self._limits, 0, [], [])))
        with self._changing():
            pass

    def spend(self, now: int, draw: Callable[[int], bytes]) -> bytes | None:
        """The message to send now, if any. `draw` makes a new one, given its period's start."""
        epsilon, period, lifetime = self._limits
        start = floor_to(period, now)
        end = start + period
        with self._changing() as state:
            for waiting in state.unacknowledged:
                if waiting.start <= now < waiting.end:
                    return from_base64(waiting.message).tobytes()
            total = state.spent_millionths + math.ceil(_in_millionths(epsilon))
            is_spent = any(span.start < end and start < span.end for span in state.spent)
            if is_spent or (lifetime is not None and total > _in_millionths(lifetime)):
                return None
            message = draw(start)
            state.spent_millionths = total
            state.spent = _merged([*state.spent, _Span(start, end)])
            state.unacknowledged.append(_Unacknowledged(start, end, as_base64(message)))
        return message

    def unacknowledged(self) -> list[bytes]:
        with self._changing() as state:
            return [from_base64(it.message).tobytes() for it in state.unacknowledged]

    def acknowledge(self, message: bytes) -> None:
        text = as_base64(message)
        with self._changing() as state:
            state.unacknowledged = [it for it in state.unacknowledged if it.message != text]

    @contextmanager
    def _changing(self) -> Iterator[_State]:
        """Another process may have tightened the limits, so every change checks them again."""
        with self._file.changing(lambda _, fields: call_typed(_State, fields)) as (document, state):
            held = Limits(state.epsilon, state.period, state.lifetime_epsilon)
            if loosened := held.loosened_by(self._limits):
                raise InputError(
                    f"This collection would loosen the budget in {self._file.path}: {loosened} "
                    "Keep using the last collection that this device accepted."
                )
            state.epsilon, state.period, state.lifetime_epsilon = self._limits
            yield state
            document.update(asdict(state))


def _in_millionths(epsilon: float) -> Fraction:
    return Fraction(str(epsilon)) * _MILLIONTHS


def _merged(spans: list[_Span]) -> list[_Span]:
    """Joins spans that touch, so that a device that reports in every period keeps just one."""
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if merged and merged[-1].end == span.start:
            merged[-1].end = span.end
        else:
            merged.append(span)
    return merged
