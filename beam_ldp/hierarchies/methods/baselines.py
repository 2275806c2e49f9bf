"""The two baselines. Both hold every distinct value in one worker's memory."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from ...core.arrays import Bools, Cells
from ...core.central.noise import Noise, laplace_deviation, laplace_margin, laplace_reach
from ..findings import MISS, Findings, Totals, extract, from_residuals, from_totals
from ..forest import Forest
from ..lattice import Lattice
from ..records import Counted
from .method import ExactMethod


class PerLevelLaplace(ExactMethod):
    """Adds Laplace noise of scale h/epsilon to every non-empty node's total, and keeps large ones.

    Argument: a record changes at most h totals, by 1 each, which loses epsilon. At most h nodes
    exist only with it. Each has total 1, and reaches `cutoff` with chance at most delta/h.
    """

    name = "laplace"
    least_threshold = 1

    @property
    def scale(self) -> Fraction:
        return self.height / self.loss.epsilon

    @property
    def cutoff(self) -> int:
        return 1 + laplace_reach(self.scale, self.loss.delta / self.height)

    def draw(self, summary: Lattice, noise: Noise) -> Findings:
        (trie,) = summary.tries
        draws = noise.laplace_in_parts(self.scale, list(map(trie.width, range(self.height))))
        released = {}
        for level, noisy_totals in enumerate(draws):
            firsts, owners = trie.layer(level)
            np.add.at(noisy_totals, owners[owners >= 0], trie.entries.counts[owners >= 0])
            kept = np.flatnonzero(noisy_totals >= self.cutoff)
            released[level] = Counted(trie.nodes(firsts[kept], level).keys, noisy_totals[kept])
        forest = Forest(trie.tree, released)
        noisy = forest.counts.astype(float)
        # Bounds that hold for all nodes at once would select nearly every one, so it uses none.
        selected = extract(forest, noisy, noisy, self.threshold)
        margin = laplace_margin(self.scale, MISS)
        totals = Totals(noisy, noisy - margin, noisy + margin, laplace_deviation(self.scale))
        caveat = (
            f"A node whose noisy total is under {self.cutoff:,} cannot appear, and counts near "
            "that or near the threshold tend to be too high."
        )
        return Findings(from_totals(forest, selected, totals), (caveat,))


class TreeCounting(ExactMethod):
    """After Ghazi, Kamath, Kumar, Manurangsi and Wu (2023): only c levels may release anything.

    A sparse-vector test finds the next level whose largest residual is heavy. That level's noisy
    residuals are then released if they reach the threshold. All noise has scale b = 3c/epsilon.

    Argument: given the earlier output, a record raises at most one residual on a level, and so its
    largest, by 1. A round is a sparse vector of monotone queries, which loses 2/b, and a histogram,
    which loses 1/b and shows a node of one record with chance at most delta/c. There are c rounds.
    """

    name = "tree-counting"
    size_name = "rounds"
    takes_two_dimensions = True

    @cached_property
    def rounds(self) -> int:
        """By default, as many as the threshold allows."""
        usable = (c for c in range(self.height, 0, -1) if self._least_for(c) <= self.threshold)
        return self.size or next(usable, 1)

    @property
    def least_threshold(self) -> int:
        return self._least_for(self.rounds)

    @property
    def scale(self) -> Fraction:
        return 3 * self.rounds / self.loss.epsilon

    def _least_for(self, rounds: int) -> int:
        return 1 + laplace_reach(3 * rounds / self.loss.epsilon, self.loss.delta / rounds)

    def draw(self, summary: Lattice, noise: Noise) -> Findings:
        scale = self.scale
        released: list[Cells] = []
        bar = self.threshold + noise.laplace(scale, 1)[0]

        def choose(residuals: Cells) -> Bools:
            nonlocal bar
            if (
                len(released) == self.rounds
                or residuals.max(initial=0) + noise.laplace(scale, 1)[0] < bar
            ):
                return np.zeros(len(residuals), bool)
            noisy = residuals + noise.laplace(scale, len(residuals))
            released.append(noisy[noisy >= self.threshold])
            bar = self.threshold + noise.laplace(scale, 1)[0]
            return noisy >= self.threshold

        selection = summary.sweep(choose)
        noisy = selection._replace(residuals=np.concatenate([np.empty(0, np.int64), *released]))
        caveats = ["Counts near the threshold tend to be too high."]
        if len(released) == self.rounds:
            caveats.append(
                f"All {self.rounds} rounds were used, so nodes nearer the root may be missing."
            )
        return Findings(from_residuals(noisy, scale), tuple(caveats))
