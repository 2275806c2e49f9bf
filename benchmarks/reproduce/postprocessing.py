"""What each rule of post-processing does to FLH's error, on all items and on the top ones."""

import math
from functools import partial

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.arrays import Floats

from .experiment import Experiment
from .figures import Panel
from .runs import LARGE_POOL, Scale, Sweep, Trial, flh, integer_users, sweep
from .verdicts import BEATS, Check, Conclusion, Outcome, under

_SIZES = (16, 256, 2048)
_RAW, _CLIPPED, _NORMALISED = "raw", "non-negative", "normalised"
_STRONGER = ("norm-sub", "norm-cut")
_PAPER_RULES = (_CLIPPED, *_STRONGER)
_BALANCE = "√(MSE · k-MSE)"


def normalised(raw: Floats, n: int) -> Floats:
    """The authors' rule, which the library lacks: clip, then shift what is left to sum to n."""
    kept = raw > 0
    return np.where(kept, raw + (n - raw[kept].sum()) / max(kept.sum(), 1), 0)


def _measure(scale: Scale) -> list[Sweep]:
    def trial(count: int, pool: int, size: int, seed: int) -> Trial:
        users = integer_users(size, count)
        result = users.tally(flh(size, pool, seed), seed).estimate()
        estimates = {_RAW: result.estimate, _NORMALISED: normalised(result.estimate, count)}
        for rule in *_PAPER_RULES, "base-cut":
            estimates[rule] = ldp.postprocess(result, rule).estimate
        errors = {rule: users.errors(estimate) for rule, estimate in estimates.items()}
        return {
            rule: both | {_BALANCE: math.sqrt(both["MSE"] * both["k-MSE"])}
            for rule, both in errors.items()
        }

    return [
        sweep(f"{count:,} users", "d", sizes, scale.runs(20), partial(trial, count, pool))
        for count, pool, sizes in (
            (scale.few_users, LARGE_POOL, _SIZES),
            (scale.users, scale.small_pool, scale.large_domains),
        )
    ]


def _panels(*sweeps: Sweep) -> list[Panel]:
    return [Panel(each, metric, over=_RAW) for each in sweeps for metric in ("MSE", "k-MSE")]


def _never_worse(*sweeps: Sweep) -> Check:
    raised = np.concatenate(
        [each.scores[_CLIPPED]["MSE"] > each.scores[_RAW]["MSE"] for each in sweeps], axis=None
    )
    outcome = Outcome.FAILS if raised.any() else Outcome.HOLDS
    return Check("No run's MSE rises", [(outcome, f"{raised.sum()} of {raised.size} rose")])


def _judge(small: Sweep, large: Sweep) -> list[Conclusion]:
    # In the smallest domain every count is far above the noise, and there is nothing to mend.
    noisy = small.only(*_SIZES[1:]), large
    lower = [under(BEATS, each, "MSE", _CLIPPED, [_RAW]) for each in noisy]
    # A balance lies between the other rules; the best one also has the least product of errors.
    balance = [
        under(BEATS, each, metric, _NORMALISED, rivals)
        for metric, rivals in (("MSE", [_CLIPPED]), ("k-MSE", _STRONGER), (_BALANCE, _PAPER_RULES))
        for each in noisy
    ]
    return [
        Conclusion("Clipping always lowers MSE", [_never_worse(small, large), *lower]),
        Conclusion("Normalising balances MSE and k-MSE best", balance),
    ]


POSTPROCESSING = Experiment(_measure, _panels, _judge)
