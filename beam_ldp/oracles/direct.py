"""Direct encoding, or generalised randomised response."""

from ..core.arrays import Bools, Ints, Rows, select
from ..core.entropy import Entropy
from ..core.payload import Field, pack
from .oracle import CountingOracle


class DirectEncoding(CountingOracle):
    """Sends the item itself or a uniform one. The best oracle for small domains.

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `MixtureOracle`. The outputs are the d items and each owns itself, so R = d.
    """

    name = "de"
    title = "direct encoding"
    _overlap = 0

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return (Field("item", self.item_count),)

    @property
    def _spread(self) -> int:
        return self.item_count

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        uniform = entropy.below(self.item_count, len(items))
        return pack(self.payload_dtype, item=select(truthful, items, uniform))

    def _named_cells(self, rows: Rows) -> Ints:
        return rows["item"]
