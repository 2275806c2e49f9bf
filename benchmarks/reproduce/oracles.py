"""The oracles against epsilon and the domain's size, and HM against its number of coefficients."""

from typing import Any

import beam_ldp as ldp

from ..workload import EPSILON
from .experiment import Experiment
from .figures import Panel
from .runs import LARGE_POOL, Scale, Sweep, Trial, flh, integer_users, sweep
from .verdicts import TIES, Conclusion, under

_EPSILONS = (0.5, 1, 2, 3, 5)
_SIZES = (8, 32, 128, 512, 2048)
_ORACLES: dict[str, Any] = {
    "DE": ldp.DirectEncoding,
    "SUE": ldp.SymmetricUnaryEncoding,
    "OUE": ldp.OptimisedUnaryEncoding,
    "BLH": ldp.BinaryLocalHashing,
    "OLH": ldp.OptimisedLocalHashing,
    "HM": ldp.HadamardMechanism,
    "HR": ldp.HadamardResponse,
}


def _measure_oracles(scale: Scale) -> list[Sweep]:
    def trial(epsilon: float, size: int, seed: int) -> Trial:
        specs = {name: kind(epsilon=epsilon, domain=size) for name, kind in _ORACLES.items()}
        specs["FLH"] = flh(size, LARGE_POOL, seed, epsilon)
        users = integer_users(size, scale.few_users)
        return {name: users.collect(spec, seed) for name, spec in specs.items()}

    runs, size = scale.runs(20), scale.domain
    return [
        sweep(f"d = {size:,}", "epsilon", _EPSILONS, runs, lambda e, seed: trial(e, size, seed)),
        sweep(f"epsilon = {EPSILON:g}", "d", _SIZES, runs, lambda d, seed: trial(EPSILON, d, seed)),
    ]


def _oracle_panels(*sweeps: Sweep) -> list[Panel]:
    """The second row spreads out the lines that DE's range squeezes together."""
    others = [name for name in sweeps[0].scores if name != "DE"]
    return [Panel(s, "MSE") for s in sweeps] + [Panel(s, "MSE", others, "OLH") for s in sweeps]


def _judge_oracles(*sweeps: Sweep) -> list[Conclusion]:
    return [Conclusion("OLH has the least error", [under(TIES, s, "MSE", "OLH") for s in sweeps])]


def _measure_coefficients(scale: Scale) -> list[Sweep]:
    users = integer_users(scale.domain, scale.few_users)

    def trial(t: int, seed: int) -> Trial:
        specs = (ldp.HadamardMechanism(epsilon=e, domain=scale.domain, t=t) for e in _EPSILONS)
        return {f"epsilon {spec.epsilon:g}": users.collect(spec, seed) for spec in specs}

    return [
        sweep(f"HM, d = {scale.domain:,}", "coefficients (t)", range(1, 8), scale.runs(20), trial)
    ]


ORACLES = Experiment(_measure_oracles, _oracle_panels, _judge_oracles)
COEFFICIENTS = Experiment(_measure_coefficients, lambda by_t: [Panel(by_t, "MSE")])
