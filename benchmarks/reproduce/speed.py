"""What the quicker servers cost in accuracy: FLH's pool, and HR on large domains."""

from functools import partial

import beam_ldp as ldp

from ..workload import EPSILON
from .experiment import Experiment
from .figures import Panel
from .runs import LARGE_POOL, Scale, Sweep, Trial, flh, integer_users, sweep
from .verdicts import FAR_FASTER, NEARLY, Conclusion, under

_POOLS = (100, 1000, LARGE_POOL, 100_000)
_LARGE_FLH = f"FLH, pool {LARGE_POOL:,}"


def _measure_pool(scale: Scale) -> list[Sweep]:
    def trial(count: int, pool: int, seed: int) -> Trial:
        users = integer_users(scale.domain, count)
        return {
            "OLH": users.timed(
                ldp.OptimisedLocalHashing(epsilon=EPSILON, domain=scale.domain), seed
            ),
            "FLH": users.timed(flh(scale.domain, pool, seed), seed),
        }

    return [
        sweep(f"{count:,} users", "pool", _POOLS, scale.runs(10), partial(trial, count))
        for count in (scale.few_users, scale.users)
    ]


def _judge_pool(*sweeps: Sweep) -> list[Conclusion]:
    checks = [
        under(limit, each.only(LARGE_POOL), metric, "FLH")
        for each in sweeps
        for metric, limit in (("MSE", NEARLY), ("server time", FAR_FASTER))
    ]
    return [Conclusion("FLH nearly matches OLH at a tenth of the server time", checks)]


def _measure_domains(scale: Scale) -> list[Sweep]:
    def trial(size: int, seed: int) -> Trial:
        specs = {
            "OLH": ldp.OptimisedLocalHashing(epsilon=EPSILON, domain=size),
            _LARGE_FLH: flh(size, LARGE_POOL, seed),
            f"FLH, pool {scale.small_pool}": flh(size, scale.small_pool, seed),
            "HR": ldp.HadamardResponse(epsilon=EPSILON, domain=size),
            "WLH (not in the paper)": ldp.WalshLocalHashing(epsilon=EPSILON, domain=size),
        }
        users = integer_users(size, scale.users)
        return {name: users.timed(spec, seed) for name, spec in specs.items()}

    return [sweep(f"{scale.users:,} users", "d", scale.large_domains, scale.runs(5), trial)]


def _judge_domains(domains: Sweep) -> list[Conclusion]:
    checks = [
        under(limit, domains, metric, "HR", [rival])
        for rival in ("OLH", _LARGE_FLH)
        for metric, limit in (("MSE", NEARLY), ("server time", FAR_FASTER))
    ]
    return [Conclusion("On large domains HR is about as accurate, and far faster", checks)]


def _panels(*sweeps: Sweep) -> list[Panel]:
    return [Panel(each, metric, over="OLH") for each in sweeps for metric in ("MSE", "server time")]


POOL = Experiment(_measure_pool, _panels, _judge_pool)
LARGE_DOMAINS = Experiment(_measure_domains, _panels, _judge_domains)
