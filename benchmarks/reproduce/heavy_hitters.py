"""The three protocols that find frequent strings, each with its paper's search."""

from collections import Counter
from typing import Any

import pandas as pd

import beam_ldp as ldp

from ..discovery import TOP, true_top
from ..workload import LETTERS, zipf_strings
from .experiment import Experiment
from .figures import Panel
from .runs import COLUMNS, Scale, Sweep, Trial, sweep
from .verdicts import BEATS, Conclusion, under

_KEPT = 20


def _measure(scale: Scale) -> list[Sweep]:
    strings, _ = zipf_strings(scale.large_domains[-1], scale.users)
    strings = [string[: scale.letters] for string in strings]
    values, top = pd.Categorical(strings), true_top(Counter(strings))

    def trial(epsilon: float, seed: int) -> Trial:
        sketch: Any = {
            "oracle": scale.row_oracle,
            "rows": scale.rows,
            "columns": COLUMNS,
            "hash_seed": seed,
        }
        search = {"search": "top-t", "beam": _KEPT, "alphabet": LETTERS, "estimator": "median"}
        # Five letters and the end mark make the paper's six symbols, and so its levels.
        shared = sketch | search | {"epsilon": epsilon, "max_length": scale.letters, "step": 2}
        specs = {
            "PEM": ldp.PrefixExtending(start=scale.letters - 1, **shared),
            "SFP": ldp.SequenceFragmentPuzzle(start=2, **shared),
            "TreeHistogram": ldp.TreeHistogram(start=scale.letters - 1, **shared),
        }
        scores = {}
        for name, spec in specs.items():
            found = spec.aggregate(spec.randomise(values, seed=seed)).discover(TOP)
            scores[name] = {"F1": ldp.f1(found.value, top)}
        return scores

    return [sweep(f"T = {_KEPT}", "epsilon", (1, 2, 3), scale.runs(8), trial)]


def _judge(epsilons: Sweep) -> list[Conclusion]:
    checks = [under(BEATS, epsilons, "F1", rival, ["PEM"]) for rival in ("SFP", "TreeHistogram")]
    return [Conclusion("PEM beats SFP and TreeHistogram", checks)]


HEAVY_HITTERS = Experiment(_measure, lambda epsilons: [Panel(epsilons, "F1")], _judge)
