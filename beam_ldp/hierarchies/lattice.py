"""The exact counts of one or two hierarchies, and the bottom-up sweep over them."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from ..core.arrays import Bools, Cells, Ints
from .forest import Selection, deepest_first
from .hierarchy import Nodes
from .records import Counted, Records
from .trie import Trie


class Lattice:
    """Weights at the entries of one trie, or at pairs of entries of two."""

    def __init__(self, tries: Sequence[Trie], placed: Iterable[Counted] = ()) -> None:
        """With two tries, `placed` is what `place` made of every record."""
        self.tries = tries
        if len(tries) == 1:
            self._weights = tries[0].entries.counts
        else:
            pairs, self._weights = Counted.merged(_NO_PAIRS, *placed)
            self._entries = np.divmod(pairs.to_numpy(), len(tries[1]))

    def sweep(self, choose: Callable[[Cells], Bools]) -> Selection:
        """Offers `choose` the residuals of each level's non-empty nodes, most specific first.

        A chosen node claims its records, so a record meets at most one test on each level and
        none after its node is chosen. The order of levels and of nodes is public.
        """
        trees = [trie.tree for trie in self.tries]
        weights = self._weights.copy()
        chosen, residuals = zip(
            *(self._offer(levels, weights, choose) for levels in deepest_first(trees)), strict=True
        )
        nodes = [Nodes.joined(same) for same in zip(*chosen, strict=True)]
        return Selection.of(trees, nodes, np.concatenate(residuals))

    def _offer(
        self, levels: Sequence[int], weights: Cells, choose: Callable[[Cells], Bools]
    ) -> tuple[list[Nodes], Cells]:
        """Gives what is chosen on one level, and sets the weights that it claims to 0."""
        firsts, owners = self._layer(levels, weights)
        sums = np.zeros(len(firsts[0]) + 1, np.int64)  # The last is for weights without an owner.
        np.add.at(sums, owners, weights)
        is_chosen = sums > 0
        is_chosen[-1] = False
        is_chosen[is_chosen.copy()] = choose(sums[is_chosen])
        weights[is_chosen[owners]] = 0
        picks = np.flatnonzero(is_chosen)
        own = (entries[picks] for entries in firsts)
        return list(map(Trie.nodes, self.tries, own, levels)), sums[picks]

    def _layer(self, levels: Sequence[int], weights: Cells) -> tuple[list[Ints], Ints]:
        """Like a trie's `Layer`, with `firsts` for each dimension and an owner for each weight."""
        layers = list(map(Trie.layer, self.tries, levels))
        if len(layers) == 1:
            return [layers[0].firsts], layers[0].owners
        one, other = layers
        owners = other.owners[self._entries[1]]
        pairs = one.owners[self._entries[0]] * len(other.firsts) + owners
        is_under = (pairs >= 0) & (owners >= 0) & (weights > 0)
        owners[:] = -1
        pairs, owners[is_under] = np.unique(pairs[is_under], return_inverse=True)
        rows, columns = np.divmod(pairs, len(other.firsts))
        return [one.firsts[rows], other.firsts[columns]], owners


_NO_PAIRS = Counted(pa.array([], pa.int64()), np.empty(0, np.int64))


def place(tries: Sequence[Trie], records: Records) -> Counted:
    """Moves records up to the entries of two pruned tries, and sums them by pair."""
    if not all(map(len, tries)):
        return _NO_PAIRS
    one, other = map(Trie.holders, tries, records.nodes)
    return Counted.summed(Counted(pa.array(one * len(tries[1]) + other), records.counts))
