"""Local hashing from a public pool of hashes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, unsigned_for
from ..core.entropy import Entropy
from ..core.hashing import MAX_HASH_SEED, fresh_hash_seed, splitmix64
from ..core.payload import Field, pack
from ..core.spec import BEST
from ..counting.estimates import Debiased
from .forecast import Crowd, Forecast
from .local_hashing import LocalHashing, best_buckets, hash_items
from .oracle import CountingOracle

_MAX_BUCKETS = 2**16
_MAX_POOL = 2**18
_DEFAULT_POOL = 10_000
_DEFAULT_CELLS = 2**22


@dataclass(frozen=True, kw_only=True)
class FastLocalHashing(LocalHashing, CountingOracle):
    """Local hashing that picks one of k public hashes (Cormode, Maddock and Maple 2021).

    Adding a report is one increment, but the pool's collisions do not average out: estimates are
    unbiased over the draw of the pool, and one pool repeats its error in every run. The standard
    errors include it. Draw a new pool for each collection.

    Guarantee: epsilon-local DP, for any two values, whatever the pool.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `LocalHashing`.

    Args:
        g: the number of buckets. By default, that of least variance.
        k: the pool's size. By default 10,000, or fewer if g is large; in a sketch, 500.
        hash_seed: the pool's public seed, by default a random one. It plays no part in the noise.
    """

    name = "flh"
    title = "fast local hashing"
    row_defaults: ClassVar[dict[str, Any]] = {"k": 500}

    g: int = BEST
    k: int = BEST
    hash_seed: int = BEST

    def _settle(self) -> None:
        self._settle_integer("g", 2, _MAX_BUCKETS, best_buckets(self.epsilon, _MAX_BUCKETS))
        self._settle_integer("k", 1, _MAX_POOL, min(_DEFAULT_POOL, _DEFAULT_CELLS // self.g))
        self._settle_integer("hash_seed", 0, MAX_HASH_SEED, fresh_hash_seed())

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return Field("hash", self.k), Field("bucket", self.g)

    @property
    def cell_count(self) -> int:
        return self.k * self.g

    @property
    def decoding_steps(self) -> int:
        return self.k * self.item_count

    @property
    def _pair_variance(self) -> float:
        """Two users who share another value and a hash collide with an item together. Each ordered
        pair of such users adds this to the item's variance.
        """
        return 1 / (self.k * (self.g - 1))

    def forecast(self, crowd: Crowd) -> Forecast:
        fresh = super().forecast(crowd)
        return fresh._replace(variance=fresh.variance + self._pair_variance * crowd.other_pairs)

    @cached_property
    def _pool(self) -> Ints:
        """A row for each bit of an item and a column for each hash."""
        positions = np.arange(self.item_bits)[:, None] + 32 * np.arange(self.k)
        return (splitmix64(self.hash_seed, positions) % self.g).astype(unsigned_for(self.g))

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        picks = entropy.below(self.k, len(items))
        hashed = hash_items(self._pool.take(picks, axis=1), items, self.g)
        return pack(self.payload_dtype, hash=picks, bucket=self._bucket(hashed, truthful, entropy))

    def _named_cells(self, rows: Rows) -> Ints:
        return rows["hash"].astype(np.intp) * self.g + rows["bucket"]

    def debias(self, cells: Cells, n: int) -> Debiased:
        from .kernels import add_pool_counts

        supporters = np.zeros(self.item_count, np.int64)
        add_pool_counts(supporters, cells.reshape(self.k, self.g), self._pool.T.copy())
        estimate, noise, slope = self.support.debias(supporters, n)

        per_pair = self._pair_variance
        pairs = estimate * (estimate - 1) - (noise + slope * estimate)
        # Each entry of `pairs` is too large, on average, by the very variance being estimated.
        all_pairs = pairs.sum() / (1 + (self.item_count - 1) * per_pair)
        own_pairs = np.maximum(pairs - per_pair * all_pairs, 0)
        return Debiased(
            estimate, noise + per_pair * np.clip(all_pairs - own_pairs, 0, n * n), slope
        )
