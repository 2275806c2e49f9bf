"""Local hashing with hashes that are linear over GF(2), decoded by one Walsh transform."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, parity, slices, unsigned_for, walsh_transform
from ..core.entropy import Entropy
from ..core.payload import Field, opaque, pack
from ..core.spec import BEST
from ..counting.estimates import Debiased
from .local_hashing import LocalHashing, hashing_noise

MAX_BITS = 16
# Each further bit doubles the Walsh server's work, so a larger t must be asked for.
_MAX_DEFAULT_BITS = 12
# NumPy adds this many terms in far less time than numba takes to load.
_FEW_TERMS = 2**15
# A larger table is quicker to fill one slot after another.
_CELLS_IN_CACHE = 2**19


@dataclass(frozen=True, kw_only=True)
class ParityHashing(LocalHashing):
    """Hashes into g = 2**t buckets: bit i of the hash is the parity of the item under mask i.

    The masks are uniform, so two items collide with chance exactly 1/g.
    """

    t: int = BEST

    @property
    def g(self) -> int:
        return 2**self.t

    @property
    def cell_count(self) -> int:
        return 2**self.item_bits

    @property
    def decoding_steps(self) -> int:
        return self.cell_count * self.item_bits

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return Field("masks", self.cell_count, self.t), Field("bucket", self.g)

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        masks = entropy.below(self.cell_count, self.t * len(items)).reshape(self.t, -1)
        hashed = np.zeros(len(items), unsigned_for(self.g))
        for mask in masks[::-1]:
            hashed += hashed + parity(mask & items)
        return pack(
            self.payload_dtype, masks=masks.T, bucket=self._bucket(hashed, truthful, entropy)
        )

    @abstractmethod
    def terms(self, signed: Ints) -> Ints:
        """The Walsh coefficients to add. Row i of `signed` is mask i, then bit i of the bucket."""

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self._add(cells, np.zeros(len(rows), np.uint32), rows)

    def add_by_slot(self, cells: Cells, slots: Ints, rows: Rows) -> None:
        if cells.size > _CELLS_IN_CACHE:
            order = np.argsort(slots, kind="stable")
            slots, rows = slots[order], opaque(rows).take(order).view(rows.dtype)
        self._add(cells.ravel(), slots.astype(np.uint32) * np.uint32(self.cell_count), rows)

    def _add(self, cells: Cells, starts: Ints, rows: Rows) -> None:
        """Adds each report's terms to the cells from its start on."""
        masks, buckets = rows["masks"].T, rows["bucket"]
        if len(rows) * self.updates_per_report >= _FEW_TERMS:
            from .kernels import add_walsh_terms

            every_set = self.updates_per_report > self.t
            for part in slices(len(rows), (2**31 - 1) // self.updates_per_report):
                own = tuple(masks[:, part])
                add_walsh_terms(cells, starts[part], own, buckets[part], every_set)
            return
        signs = buckets.astype(np.uint32) >> np.arange(self.t, dtype=np.uint32)[:, None] & 1
        terms = self.terms(masks.astype(np.uint32) << 1 | signs)
        steps = 1 - 2 * (terms & 1).astype(np.int64)
        np.add.at(cells, ((terms >> 1) + starts).ravel(), steps.ravel())

    def debias(self, cells: Cells, n: int) -> Debiased:
        scale = float(self.updates_per_report * self._truthfulness)
        estimate = walsh_transform(cells)[: self.item_count] / scale
        return Debiased(estimate, n * self._report_variance, self.holder_variance)


class WalshLocalHashing(ParityHashing):
    """Within a few percent of OLH's variance, in time O(n g + d log d) and not O(n d).

    A report supports x if all t bits of its bucket match the hash of x. That indicator is a sum
    of g Walsh functions of x, so the server adds their coefficients and transforms once.

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `LocalHashing`, with g = 2**t.

    Args:
        t: the bits in a bucket. By default, that of least variance up to 12.
    """

    name = "wlh"
    title = "Walsh local hashing"

    def _settle(self) -> None:
        best = min(range(1, _MAX_DEFAULT_BITS + 1), key=lambda t: hashing_noise(self.epsilon, 2**t))
        self._settle_integer("t", 1, MAX_BITS, best)

    @property
    def updates_per_report(self) -> int:
        return self.g - 1

    def terms(self, signed: Ints) -> Ints:
        """The XOR of every non-empty set of masks. XOR also multiplies their signs."""
        terms = np.empty((self.g, signed.shape[1]), np.uint32)
        terms[0] = 0
        for bit, mask in enumerate(signed):
            np.bitwise_xor(terms[: 2**bit], mask, out=terms[2**bit : 2 ** (bit + 1)])
        return terms[1:]
