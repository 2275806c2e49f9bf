"""The coordinator: a pure function from a bulletin and its round's tally to the next bulletin."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.entropy import CERTAIN
from ..core.errors import InputError
from ..core.reports import Reports
from ..counting.duplicates import DistinctTally
from ..counting.epochs import count_only
from ..counting.tally import Tally
from . import tuning
from .bulletin import Bulletin, Reading
from .devices import idle_threshold
from .parameters import ESTIMATE, SAMPLE, VOTE_NO, VOTE_YES, EvolvingParameters
from .samples import EPOCHS, REPORTS, Shares, differ, extended, sample_of, shares_of

_Z = 1.96
_POOL_BREAK = 3.5


def tally_round(spec: EvolvingParameters, reports: Reports, epoch: int) -> Tally:
    """Counts each decoded message once, and as late if it is for another epoch."""
    own = reports[np.flatnonzero(reports.rows["epoch"] == epoch)]
    distinct = DistinctTally(spec)
    distinct.add(replace(own, rejected=reports.rejected))
    return distinct.tally + count_only(spec, "late", len(reports) - len(own))


def advance(spec: EvolvingParameters, bulletin: Bulletin, tally: Tally) -> Bulletin:
    spec.require_own(bulletin)
    _require_sound(spec, bulletin)
    if bulletin.epoch > spec.epochs + 1:
        raise InputError(f"All {spec.epochs:,} epochs are over. A new horizon needs a new spec.")
    kinds, cells = np.split(tally.dense_cells(), [4])
    sample, estimates = (
        sample_of(spec.inner_oracle, own, int(kinds[kind]))
        for kind, own in zip((SAMPLE, ESTIMATE), cells.reshape(2, -1), strict=True)
    )
    changes: dict[str, Any] = {"readings": ()}
    if spec.method == "thresh":
        changes = _Thresh(spec, bulletin, sample).advance(
            estimates, int(kinds[VOTE_YES]), int(kinds[VOTE_NO])
        )
    elif bulletin.epoch <= spec.epochs and spec.method == "pooled":
        changes = _pool(spec, bulletin, sample)
    elif bulletin.epoch <= spec.epochs:
        changes = {"readings": (_measured(spec, bulletin.epoch, sample, "current"),)}
    changes |= {"counts": dict(tally.counts), "simulated": bulletin.simulated or tally.simulated}
    return replace(bulletin, epoch=bulletin.epoch + 1, **changes)


def _require_sound(spec: EvolvingParameters, bulletin: Bulletin) -> None:
    memory = bulletin.memory
    samples = memory.get("trail", [])
    if "estimate" in memory:
        samples = [memory["estimate"], *memory.get("trail", [[]])]
    if min(bulletin.epoch - 1, bulletin.since - 1, bulletin.slot) < 0 or not all(
        len(sample) == REPORTS + 1 + spec.item_count
        and 1 <= sample[EPOCHS] <= spec.epochs
        and sample[REPORTS] >= 0
        for sample in samples
    ):
        raise InputError("This bulletin is damaged or was edited. Fetch it again.")


class _Thresh:
    """The memory holds the current slot's estimate, once it has come, and the audit since then."""

    def __init__(self, spec: EvolvingParameters, bulletin: Bulletin, audit: Floats) -> None:
        self._spec, self._bulletin, self._audit = spec, bulletin, audit

    def advance(self, estimates: Floats, ones: int, zeros: int) -> dict[str, Any]:
        spec, epoch, since = self._spec, self._bulletin.epoch, self._bulletin.since
        memory, readings = self._bulletin.memory, []
        votes, has_slot = ones + zeros, self._bulletin.slot < spec.update_slots
        if has_slot and "estimate" not in memory and estimates[REPORTS]:
            memory = {"estimate": estimates.tolist(), "trail": []}
            readings.append(_measured(spec, since, estimates, "updated"))
        if epoch > spec.epochs:
            return {"readings": tuple(readings)}
        if not has_slot:
            return {"readings": (_measured(spec, epoch, self._audit, "exhausted"),)}
        if "estimate" not in memory:
            # No estimate has arrived. If votes have, the slot's estimates are lost for good.
            return self._ask_again(self._bulletin.slot + (votes > 0), readings)
        if epoch == since:
            return {"readings": tuple(readings), "_memory": memory}

        estimate, trail = np.array(memory["estimate"]), extended(memory["trail"], self._audit)
        if ones > self._most_ones(votes) or self._fails_audit(estimate, trail):
            return self._ask_again(self._bulletin.slot + 1, readings)
        # A slot has as many voters as estimators.
        if 2 * votes < estimate[REPORTS] or not tuning.can_raise_alarm(
            votes, self._most_ones(votes)
        ):
            readings.append(_measured(spec, epoch, self._audit, "unknown"))
        else:
            drift = spec.vote_threshold(epoch) + spec.subpopulations * self._unnoticed_share(votes)
            shares = shares_of(spec.inner_oracle, estimate + trail.sum(axis=0))
            readings.append(_reading(epoch, "steady", since, shares, drift))
        return {"readings": tuple(readings), "_memory": memory | {"trail": trail.tolist()}}

    def _ask_again(self, slot: int, readings: list[Reading]) -> dict[str, Any]:
        """Drops the estimate, and asks a slot's estimators for this epoch."""
        spec, epoch = self._spec, self._bulletin.epoch
        status = "pending" if slot < spec.update_slots else "exhausted"
        readings = [*readings, _measured(spec, epoch, self._audit, status)]
        return {"readings": tuple(readings), "slot": slot, "since": epoch, "_memory": {}}

    def _most_ones(self, votes: int) -> int:
        """The most votes of 1 that are plausible when nothing has changed."""
        spec = self._spec
        q = idle_threshold(spec.epsilon) / CERTAIN
        move = tuning.least_move(self._bulletin.epoch, spec.epochs, spec.item_count)
        idle = tuning.idle_votes(move, spec.item_count)
        return _binomial_bound(votes, q + (1 / 2 - q) * idle, tuning.FAILURE / spec.epochs)

    def _unnoticed_share(self, votes: int) -> float:
        """A group smaller than this could vote as one and usually not raise the alarm."""
        q = idle_threshold(self._spec.epsilon) / CERTAIN
        return (self._most_ones(votes) / votes - q) / (1 / 2 - q)

    def _fails_audit(self, estimate: Floats, trail: Floats) -> bool:
        """Voters who have spent their yes look content, so auditors check every recent span."""
        spec = self._spec
        values = 1 if spec.item_count == 2 else spec.item_count
        tests = 2 * spec.epochs * spec.epochs.bit_length() * values
        gaps = differ(spec.inner_oracle, trail.cumsum(axis=0), estimate)
        return bool(gaps.max() > tuning.upper_quantile(tuning.FAILURE / tests))


def _pool(spec: EvolvingParameters, bulletin: Bulletin, sample: Floats) -> dict[str, Any]:
    """The mean since the last change that the reports themselves show."""
    trail = extended(bulletin.memory.get("trail", []), sample)
    recent = trail.cumsum(axis=0)
    gaps = differ(spec.inner_oracle, recent[:-1], recent[-1] - recent[:-1])
    if gaps.max(initial=0) > _POOL_BREAK + math.log(spec.item_count / 2) / _POOL_BREAK:
        trail = trail[: gaps.argmax() + 1]
    pooled, reading = trail.sum(axis=0), _measured(spec, bulletin.epoch, sample, "current")
    if pooled[EPOCHS] > 1 and sample[REPORTS]:
        since = bulletin.epoch + 1 - int(pooled[EPOCHS])
        wide = _reading(bulletin.epoch, "pooled", since, shares_of(spec.inner_oracle, pooled))
        # A change may not have shown yet, so the interval also covers this epoch's own.
        low, high = tuple(map(min, wide.low, reading.low)), tuple(map(max, wide.high, reading.high))
        reading = replace(wide, low=low, high=high)
    return {"readings": (reading,), "_memory": {"trail": trail.tolist()}}


def _measured(spec: EvolvingParameters, epoch: int, sample: Floats, status: str) -> Reading:
    """From one epoch's own reports. Without any, the interval is 0 to 1."""
    if not sample[REPORTS]:
        nothing = Shares(np.full(spec.item_count, 1 / spec.item_count), np.ones(spec.item_count))
        return _reading(epoch, "unknown" if status == "current" else status, epoch, nothing)
    return _reading(epoch, status, epoch, shares_of(spec.inner_oracle, sample))


def _reading(epoch: int, status: str, since: int, shares: Shares, drift: float = 0.0) -> Reading:
    # Clipping first can only widen the part of the interval that lies from 0 to 1.
    estimate, margin = shares.estimate.clip(0, 1), _Z * shares.std_error + drift
    columns = (
        estimate,
        shares.std_error,
        (estimate - margin).clip(0),
        (estimate + margin).clip(0, 1),
    )
    estimates, errors, low, high = (tuple(column.tolist()) for column in columns)
    return Reading(epoch, status, since, estimates, errors, low, high, drift)


@lru_cache(maxsize=1024)
def _binomial_bound(trials: int, chance: float, tail: float) -> int:
    from scipy.stats import binom

    return int(binom.isf(tail, trials, chance))
