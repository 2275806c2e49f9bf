"""Other oracles in a Count-Min sketch's rows, against Apple's two sketches of the same size."""

import math
from typing import Any

import beam_ldp as ldp

from .experiment import Experiment
from .figures import Panel
from .runs import COLUMNS, Scale, Sweep, Trial, sweep
from .verdicts import BEATS, Conclusion, under

_EPSILONS = (1, 2, 3, 5)
_CMS, _HCMS, _HM = "Apple's CMS", "Apple's HCMS", "HM rows"
_HASHED = ("OLH rows", "FLH rows")


def _measure(scale: Scale) -> list[Sweep]:
    users = scale.strings()

    def trial(epsilon: float, seed: int) -> Trial:
        shared: Any = {
            "epsilon": epsilon,
            "rows": scale.rows,
            "columns": COLUMNS,
            "hash_seed": seed,
        }
        specs = {
            _CMS: ldp.AppleCMS(**shared),
            "OLH rows": ldp.CountMin(oracle="olh", **shared),
            "FLH rows": ldp.CountMin(oracle=scale.row_oracle, **shared),
            _HCMS: ldp.AppleHCMS(**shared),
            _HM: ldp.CountMin(oracle={"name": "hm", "t": math.ceil(epsilon)}, **shared),
        }
        return {name: users.collect(spec, seed) for name, spec in specs.items()}

    return [sweep(f"{scale.rows} x {COLUMNS:,}", "epsilon", _EPSILONS, scale.runs(5), trial)]


def _panels(epsilons: Sweep) -> list[Panel]:
    return [
        Panel(epsilons, "MSE", [_CMS, *_HASHED], _CMS),
        Panel(epsilons, "MSE", [_HCMS, _HM], _HCMS),
    ]


def _judge(epsilons: Sweep) -> list[Conclusion]:
    hashed = [under(BEATS, epsilons, "MSE", rows, [_CMS]) for rows in _HASHED]
    # At epsilon 1 the rows have one coefficient, so they are HCMS.
    more = under(BEATS, epsilons.only(*_EPSILONS[1:]), "MSE", _HM, [_HCMS])
    return [
        Conclusion("(F)LH rows beat Apple's CMS", hashed),
        Conclusion("More Hadamard coefficients beat HCMS", [more]),
    ]


APPLE = Experiment(_measure, _panels, _judge)
