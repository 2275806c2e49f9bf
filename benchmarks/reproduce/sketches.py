"""Ways to reduce a large domain: sketches by size and estimator, and Bloom filters."""

from functools import cache
from typing import Any

import beam_ldp as ldp

from ..workload import EPSILON
from .experiment import Experiment
from .figures import Panel
from .runs import COLUMNS, Scale, Scores, Sweep, Trial, sweep
from .verdicts import BEATS, TIES, Conclusion, under

_SKETCHES = {"Count-Min": ldp.CountMin, "Count Sketch": ldp.CountSketch}
_ESTIMATORS = ("mean", "median", "min")
_APPLE_COLUMNS = 2048
_FAVOURITE, _APPLE = "Count-Min, mean", "CMS at Apple's size"
_BLOOM, _RAPPOR = "Bloom filter", "RAPPOR, one stage"


def _measure_sizes(scale: Scale) -> list[Sweep]:
    users = scale.strings()

    @cache
    def apple(seed: int) -> Scores:
        shape: Any = {"rows": scale.apple_rows, "columns": _APPLE_COLUMNS}
        return users.collect(ldp.AppleCMS(epsilon=EPSILON, hash_seed=seed, **shape), seed)

    def trial(rows: int, columns: int, seed: int) -> Trial:
        scores: Trial = {}
        for name, kind in _SKETCHES.items():
            spec = kind(
                epsilon=EPSILON, oracle=scale.row_oracle, rows=rows, columns=columns, hash_seed=seed
            )
            tally = users.tally(spec, seed)
            scores |= {f"{name}, {how}": users.score(tally, estimator=how) for how in _ESTIMATORS}
        return scores | {_APPLE: apple(seed)}

    runs, rows = scale.runs(5), scale.rows
    widths, depths = (64, 256, 2048), (rows // 8, rows, rows * 8)
    return [
        sweep(f"{rows} rows", "columns", widths, runs, lambda c, seed: trial(rows, c, seed)),
        sweep(
            f"{COLUMNS:,} columns", "rows", depths, runs, lambda r, seed: trial(r, COLUMNS, seed)
        ),
    ]


def _size_panels(*sweeps: Sweep) -> list[Panel]:
    """The minimum is so far off that it would flatten the other lines."""
    minima = [f"{name}, min" for name in _SKETCHES]
    others = [series for series in sweeps[0].scores if series not in minima]
    return [Panel(each, "MSE", series) for series in (others, minima) for each in sweeps]


def _judge_sizes(by_columns: Sweep, by_rows: Sweep) -> list[Conclusion]:
    rivals = [series for series in by_rows.scores if series not in (_FAVOURITE, _APPLE)]
    best = [under(BEATS, each, "MSE", _FAVOURITE, rivals) for each in (by_columns, by_rows)]
    smaller = under(TIES, by_rows.only(*by_rows.points[1:]), "MSE", _FAVOURITE, [_APPLE])
    return [
        Conclusion("Count-Min with the mean is the best sketch", best),
        Conclusion("It can be much smaller than Apple's sketch", [smaller]),
    ]


def _measure_bloom(scale: Scale) -> list[Sweep]:
    users = scale.strings()

    def trial(width: int, seed: int) -> Trial:
        shared: Any = {"epsilon": EPSILON, "hash_seed": seed}
        filters = shared | {"cohorts": scale.rows, "bits": width, "hashes": 2}
        sketch = ldp.CountMin(oracle=scale.row_oracle, rows=scale.rows, columns=width, **shared)
        tally = users.tally(sketch, seed)
        return {
            _FAVOURITE: users.score(tally),
            "Count-Min, median": users.score(tally, estimator="median"),
            _BLOOM: users.collect(ldp.BloomFilter(oracle=scale.row_oracle, **filters), seed),
            _RAPPOR: users.collect(ldp.Rappor(p=0, q=1, **filters), seed),
        }

    widths = (128, COLUMNS, 4096)
    return [sweep(f"{scale.rows} rows or cohorts", "columns", widths, scale.runs(5), trial)]


def _bloom_panels(widths: Sweep) -> list[Panel]:
    return [Panel(widths, metric, over=_BLOOM) for metric in ("MSE", "k-MSE")]


def _judge_bloom(widths: Sweep) -> list[Conclusion]:
    checks = [under(BEATS, widths, "MSE", _FAVOURITE, [rival]) for rival in (_BLOOM, _RAPPOR)]
    return [Conclusion("Count-Min with the mean beats Bloom filters", checks)]


SIZES = Experiment(_measure_sizes, _size_panels, _judge_sizes)
BLOOM = Experiment(_measure_bloom, _bloom_panels, _judge_bloom)
