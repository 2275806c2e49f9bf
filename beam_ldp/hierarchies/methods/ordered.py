"""After Biswas, Cormode, Kanza, Srivastava and Zhou (2025), for one ordered stream."""

import bisect
import math
from collections.abc import Iterable
from fractions import Fraction
from functools import cached_property

import numpy as np
import pyarrow as pa

from ...core.central.noise import Noise, laplace_deviation
from ..findings import MISS, Findings, Totals, extract, from_totals
from ..forest import Forest
from ..records import Counted, Records
from .method import Method
from .misra_gries import CONSERVATIVE, DEFAULT_COUNTERS, missing_caveat


class Ordered(Method):
    """One Misra-Gries sketch for each level, updated record by record and never merged.

    Each counter gets Laplace noise of its own and noise that its sketch shares (Lebeda and Tetek
    2023), at e = epsilon/h. Those that reach `cutoff` are released, in the order of their keys.

    Argument: the other records must keep their order. Then one more record either raises one
    counter of a level by 1, or lowers all by 1. On the keys that both sketches have, moving that
    counter's noise or the shared noise by 1 explains it, and loses e. At most k keys are in only
    one sketch, each with count 1, and any reaches the cutoff with chance at most exp(-e) delta/h.
    The h levels' losses add.
    """

    name = "ordered"
    size_name = "counters"
    proviso = " The order of the other rows must not depend on any one."

    @property
    def counters(self) -> int:
        return self.size or DEFAULT_COUNTERS

    @property
    def scale(self) -> Fraction:
        return self.height / self.loss.epsilon

    @cached_property
    def cutoff(self) -> int:
        chance = self.loss.delta / self.height * math.exp(-1 / self.scale) / self.counters
        return 1 + _reach_of_two(self.scale, chance)

    @cached_property
    def _margin(self) -> int:
        return _reach_of_two(self.scale, MISS / (2 * self.height * self.counters)) - 1

    @property
    def least_threshold(self) -> int:
        return self.cutoff + self._margin

    def summarise(self, stream: Iterable[Records]) -> dict[int, Counted]:
        """A row of count c is c records in a run. Where the blocks are cut makes no difference."""
        from .kernels import update_counters

        (tree,) = self.trees
        sketches: dict[int, Counted] = {}
        for records in stream:
            (nodes,) = records.nodes
            rows, keys = np.empty(0, np.intp), nodes.keys[:0]
            for level in range(tree.depth, -1, -1):
                starting = np.flatnonzero(nodes.levels == level)
                rows = np.concatenate([rows, starting])
                keys = pa.concat_arrays([keys, nodes.keys.take(starting)])
                order = np.argsort(rows, kind="stable")
                held = sketches.get(level) or Counted(keys[:0], np.empty(0, np.int64))
                numbered = pa.concat_arrays([held.keys, keys.take(order)]).dictionary_encode()
                counts = np.zeros(len(numbered.dictionary), np.int64)
                weights = np.concatenate([held.counts, records.counts[rows[order]]])
                update_counters(counts, numbered.indices.to_numpy(), weights, self.counters)
                sketches[level] = Counted(numbered.dictionary, counts).above(0)
                keys = tree.parent_keys(keys, level) if level else keys
        return sketches

    def draw(self, summary: dict[int, Counted], noise: Noise) -> Findings:
        released = {}
        for level, counted in sorted(summary.items()):
            keys, counts = counted.in_order()
            draws = noise.laplace(self.scale, len(counts) + 1)
            released[level] = Counted(keys, counts + draws[1:] + draws[0]).above(self.cutoff - 1)
        forest = Forest(self.trees[0], released)
        # The root's sketch has one key, so its counter is n itself.
        records = int(forest.counts[0]) if forest.given[:1].any() else None
        lost = ((records or self.cutoff) + self._margin) / (self.counters + 1)
        noisy = forest.counts.astype(float)
        low, high = noisy - self._margin, noisy + self._margin + math.ceil(lost)
        totals = Totals(noisy, low, high, math.sqrt(2) * laplace_deviation(self.scale))
        columns = from_totals(forest, extract(forest, low, high, self.threshold), totals)
        caveats = (
            CONSERVATIVE,
            f"Beyond its standard error, a total can be too low by up to {math.ceil(lost):,}.",
            *missing_caveat(self.threshold, self.least_threshold + lost, self.counters),
        )
        return Findings(columns, caveats, records)


def _reach_of_two(scale: Fraction, chance: float) -> int:
    """The least t, from 1, that the sum of two Laplace draws reaches with at most that chance."""
    q, gap = math.exp(-1 / scale), -math.expm1(-1 / scale)

    def is_rare(t: int) -> bool:
        tail = q**t * (t * gap + q + (1 + q * q) / (1 + q)) / (1 + q) ** 2
        return tail <= chance * (1 - 1e-9)

    return bisect.bisect_left(range(2**40), True, lo=1, key=is_rare)
