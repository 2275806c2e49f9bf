"""Rules that trade bias for a lower error (Wang, Lopuhaä-Zwakenberg, Li, Skoric and Li 2020)."""

from collections.abc import Callable
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ..collection.result import CollectionEstimates
from ..core.arrays import Floats, onto_simplex
from ..core.errors import InputError
from ..core.roles import Decoder, require_role
from ..counting.estimates import Debiased, Estimates
from ..oracles.oracle import Oracle
from .bayes import empirical_bayes, power_law

# How many values that nobody holds are expected to pass base-cut.
_FALSE_POSITIVES = 2


def postprocess(result: Estimates, rule: str) -> Estimates:
    """A copy of `result` whose `estimate` follows `rule`.

    `raw`, `std_error`, `low` and `high` still describe the counts before it. The rules are
    non-negative, base-cut, norm, norm-mul, norm-sub, norm-cut, power-law and empirical-bayes.
    The norm rules and power-law assume that the result's values cover every user.
    """
    name = require_rule(rule)
    if result.kept:
        raise InputError("A rule needs every value's count. Pass postprocess= along with top=.")
    if isinstance(result, CollectionEstimates):
        # The rules need values that cover every device, which only an oracle's do.
        metrics = {
            metric: postprocess(own, name) if isinstance(own.tally.spec, Oracle) else own
            for metric, own in result.metrics.items()
        }
        return replace(result, metrics=metrics, postprocessed=name)
    require_role(result.tally.spec, Decoder).require_counts(name)
    empty = not (result.n and len(result))
    estimate = np.zeros(len(result)) if empty else RULES[name](result.debiased, result.users)
    return replace(result, estimate=estimate, postprocessed=name)


def require_rule(rule: str) -> str:
    name = str(rule).lower().replace("_", "-")
    if name not in RULES:
        raise InputError(
            f"There is no post-processing rule {rule!r}. Use one of: {', '.join(RULES)}."
        )
    return name


def _non_negative(raw: Debiased, n: int) -> Floats:
    return np.maximum(raw.estimate, 0)


def _base_cut(raw: Debiased, n: int) -> Floats:
    # In a tiny domain the quantile would be negative, and would keep negative counts.
    z = NormalDist().inv_cdf(max(1 - _FALSE_POSITIVES / len(raw.estimate), 0.5))
    return np.where(raw.estimate >= z * np.sqrt(raw.noise), raw.estimate, 0)


def _norm(raw: Debiased, n: int) -> Floats:
    return raw.estimate + (n - raw.estimate.sum()) / len(raw.estimate)


def _norm_mul(raw: Debiased, n: int) -> Floats:
    kept = _non_negative(raw, n)
    return kept * (n / kept.sum()) if kept.any() else np.full(len(kept), n / len(kept))


def _norm_sub(raw: Debiased, n: int) -> Floats:
    return onto_simplex(raw.estimate, n)


def _norm_cut(raw: Debiased, n: int) -> Floats:
    kept = _non_negative(raw, n)
    order = np.argsort(-kept, kind="stable")
    # When nearly everyone holds one value, noise alone can lift it over n. Cap it, not erase it.
    kept = np.minimum(kept, n)
    kept[order[kept[order].cumsum() > n]] = 0
    return kept


RULES: dict[str, Callable[[Debiased, int], Floats]] = {
    "non-negative": _non_negative,
    "base-cut": _base_cut,
    "norm": _norm,
    "norm-mul": _norm_mul,
    "norm-sub": _norm_sub,
    "norm-cut": _norm_cut,
    "power-law": power_law,
    "empirical-bayes": empirical_bayes,
}
