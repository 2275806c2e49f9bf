"""Builds each mechanism with its defaults, and asks it what a collection would be like."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

from ...catalogue import BUILDERS
from ...core.domain import Domain
from ...core.errors import InputError
from ...core.limits import MAX_DOMAIN, MAX_PAYLOAD_BYTES
from ...counting.mechanism import Mechanism
from ...counting.wire import record_dtype
from ...heavy_hitters.protocol import MAX_LENGTH, SHORT_LENGTH, Protocol
from ...oracles.choose import choose
from ...oracles.forecast import Crowd
from .round_numbers import percent, plain

FORGED_SHARE = 0.01
FALSE_ALARM, POWER = 0.05, 0.8

_MESSAGE_HEADER_BYTES = 10  # Avro's single-object encoding.
_COUNTER_BYTES = 8


class Choice(NamedTuple):
    """A mechanism, and what to expect of it.

    Attributes:
        mechanism: its name.
        std_error: the root mean squared error of a count, in users, over the domain.
        detectable_share: the least share of users that, 4 times in 5, passes a threshold which
            noise alone lifts any value over only 1 time in 20.
        payload_bytes, message_bytes: a report's randomised part, and all that a device sends.
        tally_bytes: a tally in memory. A pipeline holds one for each bundle, key and window.
        updates: the counters that the server visits to add one report.
        decoding_steps: roughly, those that it visits to estimate every value.
        forged_shift: how many users one forged report for every 100 honest ones could add to a
            value's count, or take from it.
        spec: the mechanism itself, with fresh public hashes.
    """

    mechanism: str
    std_error: float
    detectable_share: float
    payload_bytes: int
    message_bytes: int
    tally_bytes: int
    updates: int
    decoding_steps: int
    forged_shift: float
    spec: Mechanism


@dataclass(frozen=True)
class Contest:
    """All of a plan's question but the users and epsilon. `domain` is None if it is too large."""

    names: Sequence[str]
    domain: Domain | None
    crowd: Crowd
    max_bytes: int | None
    max_updates: int | None
    settings: Mapping[str, Any]

    def ranked(self, users: int, epsilon: float) -> tuple[tuple[Choice, ...], dict[str, str]]:
        """The choices, best first; and why each other mechanism is left out."""
        entries = dict(self._entries(users, epsilon))
        choices = sorted((it for it in entries.values() if isinstance(it, Choice)), key=_best_first)
        left_out = {name: it for name, it in entries.items() if isinstance(it, str)}
        if not choices:
            reasons = " ".join(grouped(left_out))
            raise InputError(f"No mechanism is left. Raise a limit, or allow others. {reasons}")
        return tuple(choices), left_out

    def errors(self, users: int, epsilon: float) -> Iterator[float]:
        return (it.std_error for _, it in self._entries(users, epsilon) if isinstance(it, Choice))

    def tuned(self, users: int, epsilon: float) -> Choice | None:
        """What `choose` makes of the limits: it may shrink an oracle whose defaults do not fit."""
        if self.domain is not None:
            with suppress(InputError):
                oracle = choose(
                    epsilon,
                    self.domain,
                    max_bytes=self.max_bytes or MAX_PAYLOAD_BYTES,
                    max_updates=self.max_updates or MAX_DOMAIN,
                )
                return self._assess(oracle, users)
        return None

    def worded(self, target: float) -> str:
        """A target error, in words."""
        if target == 1:
            return "1 user"
        return percent(target) if target < 1 else f"{plain(target)} users"

    def _entries(self, users: int, epsilon: float) -> Iterator[tuple[str, Choice | str]]:
        """Each mechanism's name, with what to expect of it or the reason why it is left out."""
        for name in self.names:
            try:
                choice = self._assess(self._build(name, users, epsilon), users)
            except InputError as error:  # Its mend is for somebody who asked for this mechanism.
                yield name, str(error).partition(". ")[0] + "."
            else:
                yield name, self._past_limits(choice) or choice

    def _build(self, name: str, users: int, epsilon: float) -> Mechanism:
        known = BUILDERS.parameter_names(name)
        if "domain" in known and self.domain is None:
            raise InputError(f"An oracle's domain holds at most {MAX_DOMAIN:,} values. Hash them.")
        offered: dict[str, Any] = {"epsilon": epsilon, "domain": self.domain, "users": users}
        offered["weights"] = "by-length"
        defaults = {key: offered[key] for key in offered if key in known}
        if "max_length" in known and self.typical_length > SHORT_LENGTH:
            defaults["max_length"] = min(max(self.crowd.lengths), MAX_LENGTH)
        return BUILDERS.build(name, defaults | dict(self.settings))

    @property
    def typical_length(self) -> int:
        return round(sum(length * share for length, share in self.crowd.lengths.items()))

    def discoverable(self, choices: Sequence[Choice], users: int) -> dict[str, float]:
        """For each protocol, the least share of users at which a typical string is discovered."""
        return {
            choice.mechanism: choice.spec.discoverable_share(
                self.crowd.of(users), self.typical_length
            )
            for choice in choices
            if isinstance(choice.spec, Protocol)
        }

    def _assess(self, spec: Any, users: int) -> Choice:
        forecast, normal = spec.forecast(self.crowd.of(users)), NormalDist()
        std_error = math.sqrt(forecast.variance)
        deviations = normal.inv_cdf(POWER) - normal.inv_cdf(FALSE_ALARM / self.crowd.size)
        return Choice(
            mechanism=spec.name,
            std_error=std_error,
            detectable_share=max(deviations * std_error, 1) / users,
            payload_bytes=spec.payload_dtype.itemsize,
            message_bytes=_MESSAGE_HEADER_BYTES + record_dtype(spec).itemsize,
            tally_bytes=_COUNTER_BYTES * spec.cell_count,
            updates=forecast.updates,
            decoding_steps=forecast.decoding,
            forged_shift=FORGED_SHARE * users * forecast.sway,
            spec=spec,
        )

    def _past_limits(self, choice: Choice) -> str | None:
        if self.max_bytes and choice.payload_bytes > self.max_bytes:
            return f"A payload has {choice.payload_bytes:,} bytes; the limit is {self.max_bytes:,}."
        if self.max_updates and choice.updates > self.max_updates:
            return f"A report takes {choice.updates:,} updates; the limit is {self.max_updates:,}."
        return None


def grouped(left_out: Mapping[str, str]) -> list[str]:
    """Each reason once, after the mechanisms that it applies to."""
    return [
        f"{', '.join(name for name in left_out if left_out[name] == reason)}: {reason}"
        for reason in dict.fromkeys(left_out.values())
    ]


def _best_first(choice: Choice) -> tuple[float, int, int]:
    """Errors that differ only by rounding tie, and the cheaper mechanism wins."""
    return float(f"{choice.std_error:.9g}"), choice.payload_bytes, choice.updates
