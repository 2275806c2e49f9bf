"""Hadamard response, in the block form that suits any epsilon."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, parity, select, walsh_transform
from ..core.entropy import Entropy
from ..core.payload import Field, pack
from ..core.spec import BEST
from ..counting.estimates import Debiased
from .oracle import CountingOracle, best_near


@dataclass(frozen=True, kw_only=True)
class HadamardResponse(CountingOracle):
    """Sends one integer of about log2(d) bits (Acharya, Sun and Zhang 2019).

    Outputs form B blocks. Item x has block x mod B and Hadamard row 1 + x div B, and owns the
    columns of its block in which that row is +1.

    Guarantee: epsilon-local DP, for any two values.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `MixtureOracle`. Any row but row 0 is +1 in half the columns, so R = 2B.

    Args:
        blocks: B. By default, that of least variance.
    """

    name = "hr"
    title = "Hadamard response"
    # This holds within a block. Items of different blocks share no output.
    _overlap = Fraction(1, 2)

    blocks: int = BEST

    def _settle(self) -> None:
        gain, size = math.expm1(self.epsilon), self.item_count
        best = best_near(gain / 2, 1, size, lambda blocks: (gain + 2 * blocks) ** 2 / blocks)
        self._settle_integer("blocks", 1, size, best)

    @property
    def _width(self) -> int:
        """Columns in a block: the least power of two that leaves row 0 unused."""
        return 2 ** math.ceil(Fraction(self.item_count, self.blocks)).bit_length()

    @property
    def cell_count(self) -> int:
        return self.blocks * self._width

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return (Field("cell", self.cell_count),)

    @property
    def _spread(self) -> int:
        return 2 * self.blocks

    @property
    def mean_variance(self) -> float:
        """For users spread evenly over the items; otherwise it depends on who shares a block."""
        size, a = self.item_count, self._truthfulness
        small, larger = divmod(size, self.blocks)
        same_block = Fraction(self.blocks * small**2 + larger * (2 * small + 1), size**2)
        return float(((1 - a) / self.blocks + a * same_block) / a**2 - Fraction(1, size))

    @property
    def holder_variance(self) -> float:
        return float(1 / self._truthfulness - 1)

    @property
    def contribution_range(self) -> tuple[float, float]:
        return float(-1 / self._truthfulness), float(1 / self._truthfulness)

    @property
    def decoding_steps(self) -> int:
        return self.cell_count * (self._width - 1).bit_length()

    def _draw(self, items: Ints, truthful: Bools, entropy: Entropy) -> Rows:
        uniform = entropy.below(self.cell_count, len(items))
        wide = items.astype(np.uint32)
        row = wide // self.blocks
        block = wide - row * self.blocks
        row += 1
        # Flipping one bit that the row has maps the -1 columns onto the +1 columns, one to one.
        column = uniform.astype(np.uint32) & (self._width - 1)
        column ^= parity(row & column) * (row & -row)
        return pack(
            self.payload_dtype, cell=select(truthful, block * self._width + column, uniform)
        )

    def _named_cells(self, rows: Rows) -> Ints:
        return rows["cell"]

    def debias(self, cells: Cells, n: int) -> Debiased:
        a, size = float(self._truthfulness), self.item_count
        spectrum = walsh_transform(cells.reshape(self.blocks, self._width))
        # Row 0 counts a block's reports. Its mean is never under the untruthful share, and that
        # floor keeps a block that happens to be empty from claiming to have no error.
        in_block = np.maximum(spectrum[:, 0], n * (1 - a) / self.blocks)
        noise = np.tile(in_block / a**2, self._width - 1)[:size]
        return Debiased(spectrum[:, 1:].T.ravel()[:size] / a, noise, -1.0)
