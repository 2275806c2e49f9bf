"""A statistical test of a client: a lower confidence bound on its epsilon, from its bytes.

Argument: under epsilon-local DP, no event is over e**epsilon times as likely for one value as for
another. An event and a number of trials are fixed first, and only then are the messages drawn that
count. So each count is binomial whatever the client does, provided that its calls are independent.
Clopper-Pearson bounds on the two chances each fail with at most their part of the risk, and if
neither fails, the logarithm of their ratio is at most epsilon.
"""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ...collection.spec import Collection
from ...core.entropy import Entropy
from ...core.errors import InputError, require_between, require_integer
from ...counting.mechanism import LocalSpec, Mechanism
from .choice import choose, choose_for_spec
from .clients import Source, SpecClient, client_of, foreign, shown
from .events import Candidate

_MAX_VALUES, _MAX_CLAIM = 16, 1000
_MIN_TRIALS, _MAX_TRIALS = 100, 10**11

# By default, the trials stop at a margin of this share of the loss, or at one of these limits.
_MARGIN = 0.04
_MOST_BYTES, _MOST_COUNTERS, _MOST_CALLS = 2**29, 2**31, 50_000
# What a message costs besides its payload, in bytes of payload.
_OVERHEAD = 4
_FEWEST_DIRECT, _MOST_DIRECT = 600, 20_000
_FEWEST_TO_CHOOSE, _MOST_TO_CHOOSE, _MOST_BYTES_TO_CHOOSE = 100, 2**17, 2**23
_BYTES_AT_ONCE = 2**21


class Evidence(NamedTuple):
    """How often an event occurred among `trials` fresh messages for each of two values."""

    through: str
    event: str
    values: tuple[Any, Any]
    hits: tuple[int, int]
    trials: int
    lower_bound: float

    def __str__(self) -> str:
        first, second = (
            f"{hits:,} for {shown(value)}"
            for hits, value in zip(self.hits, self.values, strict=True)
        )
        return (
            f"Through {self.through}, epsilon is at least {_floored(self.lower_bound)}. The event: "
            f"{self.event}. Of {self.trials:,} messages for each value, it held in {first} and in "
            f"{second}."
        )


@dataclass(frozen=True, repr=False)
class Audit:
    """What an audit found. It prints as a verdict.

    Attributes:
        claimed: the epsilon that was tested.
        confidence: the least chance that `lower_bound` is no more than the true epsilon.
        evidence: for each way of running the client, the event and its counts; strongest first.
        scope: what a trial was.
        simulated: whether a seed was given.
        rejected: for each reason, how many of a `client`'s messages the spec rejects.
    """

    claimed: float
    confidence: float
    evidence: tuple[Evidence, ...]
    scope: str
    simulated: bool
    rejected: tuple[tuple[str, int], ...] = ()

    @property
    def lower_bound(self) -> float:
        return self.evidence[0].lower_bound if self.evidence else 0.0

    @property
    def passed(self) -> bool:
        """Whether the claim survived, and no message was rejected. That does not prove it."""
        return self.lower_bound <= self.claimed and not self.rejected

    def __repr__(self) -> str:
        verdict = "Passed: with" if self.passed else "FAILED: with"
        if self.rejected:
            reasons = ", ".join(f"{reason} ({count:,})" for reason, count in self.rejected)
            verdict = (
                f"FAILED: the spec rejects messages of this client: {reasons}. Send what "
                "Client.report sends, or audit the bytes alone by leaving out the spec. With"
            )
        relation = "within" if self.lower_bound <= self.claimed else "over"
        paragraphs = [
            f"{verdict} {100 * self.confidence:.12g}% confidence epsilon is at least "
            f"{_floored(self.lower_bound)}, which is {relation} the claimed {self.claimed:g}.",
            *(map(str, self.evidence) if self.evidence else ["No event told the values apart."]),
            f"{self.scope} Passing proves nothing: other values, other events or more trials may "
            "show a leak.",
        ]
        if self.simulated:
            paragraphs.append("This is a simulation: it ran from a seed.")
        return "\n".join(textwrap.fill(text, 100, subsequent_indent="  ") for text in paragraphs)


def audit(
    spec: LocalSpec | Callable[[Any], bytes] | None = None,
    *,
    client: Callable[[Any], bytes] | None = None,
    claim: float | None = None,
    values: Iterable[Any] | None = None,
    trials: int | None = None,
    confidence: float = 0.999999,
    seed: int | None = None,
) -> Audit:
    """Tries to tell values apart by a client's bytes, and bounds its epsilon from below.

    The result has `claimed`, `lower_bound` and `passed`, and prints as a verdict. A failure shows
    that the claim is false, or that the spec rejects the client's messages. A pass proves nothing.

    Args:
        spec: the spec whose own client to test. A function here is taken as `client`.
        client: a function from a value to the bytes that are sent, to test in its place. Each call
            must play a new device.
        claim: the epsilon of one message; by default the spec's.
        values: 2 to 16 made-up values to compare; by default three that suit the spec.
        trials: the messages that count, for each of two values. By default enough to come within
            4% of the loss, as far as some seconds allow; or 50,000 for a `client`.
        confidence: the least chance that a client which meets the claim passes.
        seed: makes the spec's own client repeatable, and marks the audit as a simulation.
    """
    if callable(spec) and client is None:
        spec, client = None, spec
    if isinstance(spec, Collection):
        raise InputError(
            "An audit takes one metric of a collection. In Python, write its spec with "
            'load_spec(FILE).metrics[NAME].save("metric.json"), and audit that.'
        )
    if not (isinstance(spec, Mechanism) or (spec is None and client is not None)):
        raise InputError("audit takes a spec, a client, or both. Read a spec file with load_spec.")
    if client is not None and not callable(client):
        raise InputError("The client must be a function from a value to bytes.")
    bulk = client_of(spec) if spec else None
    if bulk:
        claim = bulk.claim if claim is None else claim
        values = bulk.values if values is None else values
    elif claim is None or values is None:
        raise InputError("Without a spec, give both the claim and the values to compare.")
    claim = require_between("claim", claim, 0, _MAX_CLAIM)
    confidence = require_between("confidence", confidence, 0.5, 1 - 1e-12)
    if trials is not None:
        trials = require_integer("trials", trials, _MIN_TRIALS, _MAX_TRIALS)
    run = _Run(_listed(values, bulk), Entropy(seed, "audit"), 1 - confidence)

    if client is not None:
        source = foreign(client, bulk)
        found, scope = [run.foreign(source, bulk, trials)], "Each trial is one call of the client."
        rejected = tuple(source.rejections.most_common())
    else:
        assert bulk
        found, scope = run.own(bulk, max(claim, bulk.claim), trials), bulk.scope
        rejected = ()
    evidence = sorted(filter(None, found), key=lambda own: -own.lower_bound)
    return Audit(claim, confidence, tuple(evidence), scope, run.seeds.seeded, rejected)


def lower_bound(hits: tuple[int, int], trials: int, risk: float) -> float:
    """On the logarithm of the ratio of two chances. It is too high with chance at most `risk`."""
    from scipy.special import betainccinv, betaincinv

    first, second = hits
    if first <= second:
        return 0.0
    low = betaincinv(first, trials - first + 1, risk / 2)
    high = betainccinv(second + 1, trials - second, risk / 2)
    return max(0.0, math.log(low / high))


@dataclass(frozen=True)
class _Run:
    values: list[Any]
    seeds: Entropy
    risk: float

    def own(self, bulk: SpecClient, claim: float, trials: int | None) -> list[Evidence | None]:
        """Bulk draws are many enough for a tight bound. The public client shows what it adds."""
        risk, most = self.risk / 2, trials or _most_trials(bulk)
        best = choose_for_spec(bulk, self.values, _to_choose(most, bulk.width), self.seeds)
        if best and not trials:
            cost = max(condition.feature.cost for condition in best.event.conditions)
            most = min(most, _MOST_COUNTERS // max(cost, 1), _enough(best, claim, risk))
        # Enough that a message which gives its value away exceeds the claim.
        calls = int(np.clip(30 * math.exp(min(claim, 10)), _FEWEST_DIRECT, _MOST_DIRECT))
        calls = min(calls, max((trials or _most_trials(bulk)) // 100, _MIN_TRIALS))
        direct = bulk.one_by_one()
        own = choose(direct, self.values, _FEWEST_TO_CHOOSE, self.seeds, best and best.event)
        return [
            self.count_event("the client's code in batches", bulk, best, most, risk),
            self.count_event(bulk.entry, direct, own, calls, risk),
        ]

    def foreign(
        self, source: Source, bulk: SpecClient | None, trials: int | None
    ) -> Evidence | None:
        hint = None
        width = max(sample.table.shape[1] for sample in source.draw(self.values, 1, self.seeds))
        trials = trials or min(_MOST_CALLS, _MOST_BYTES // width)
        if bulk:
            count = _to_choose(_most_trials(bulk), bulk.width)
            hint = choose_for_spec(bulk, self.values, count, self.seeds)
        count = _to_choose(trials, width)
        best = choose(source, self.values, count, self.seeds, hint and hint.event)
        return self.count_event("the client", source, best, trials, self.risk)

    def count_event(
        self, through: str, source: Source, chosen: Candidate | None, trials: int, risk: float
    ) -> Evidence | None:
        if not chosen:
            return None
        event = chosen.event
        pair = self.values[event.pair[0]], self.values[event.pair[1]]
        first = second = done = 0
        step = _MIN_TRIALS
        while done < trials:
            samples = source.draw(pair, min(step, trials - done), self.seeds)
            first, second = first + event.count(samples[0]), second + event.count(samples[1])
            done += len(samples[0])
            width = max(sample.table.shape[1] for sample in samples)
            step = max(1, _BYTES_AT_ONCE // (width + _OVERHEAD))
        hits = first, second
        return Evidence(through, str(event), pair, hits, trials, lower_bound(hits, trials, risk))


def _most_trials(bulk: SpecClient) -> int:
    return _MOST_BYTES // (bulk.spec.payload_dtype.itemsize + _OVERHEAD)


def _to_choose(trials: int, width: int) -> int:
    affordable = max(_MOST_BYTES_TO_CHOOSE // width, 5 * _FEWEST_TO_CHOOSE)
    return max(min(trials // 10, affordable, _MOST_TO_CHOOSE), _FEWEST_TO_CHOOSE)


def _enough(chosen: Candidate, claim: float, risk: float) -> int:
    """The trials that should give a narrow margin, or settle a claim that is plainly false."""
    spread = sum(math.sqrt(chosen.trials / max(hits, 0.5) - 1) for hits in chosen.hits)
    margin = max(_MARGIN * chosen.loss, (chosen.promise - claim) / 2, 1e-9)
    return max(chosen.trials, math.ceil((NormalDist().inv_cdf(risk / 2) * spread / margin) ** 2))


def _listed(values: Any, bulk: SpecClient | None) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    listed: Sequence[Any] = values.tolist() if hasattr(values, "tolist") else values
    listed = list(islice(listed, _MAX_VALUES + 1)) if is_list else []
    if not 2 <= len(listed) <= _MAX_VALUES:
        raise InputError(f"values must be a list of 2 to {_MAX_VALUES} values to compare.")
    if bulk and np.all((items := bulk.spec.to_items(listed)) == items[:1]):
        raise InputError("To this spec, all those values are one. Give some that it tells apart.")
    return listed


def _floored(bound: float) -> str:
    return f"{math.floor(bound * 1e4) / 1e4:.4f}"
