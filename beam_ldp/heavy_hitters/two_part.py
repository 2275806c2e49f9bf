"""TreeHistogram and SFP, whose devices report a piece of the string and also the whole of it."""

from functools import cached_property

from ..core.arrays import Bools, Cells, Ints, Rows
from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.limits import MIN_EPSILON
from ..core.payload import Field, joined, separated
from ..oracles.forecast import Crowd, Forecast
from ..sketches.sketch import Stack
from .levels import Tables
from .protocol import Protocol


class TwoPartProtocol(Protocol):
    """Argument: the level is drawn without looking at the string. Given it, a report is two
    independent reports of a `Sketch` at epsilon/2, and their losses add.
    """

    _sketches_per_report = 2

    def _settle(self) -> None:
        if self.epsilon < 2 * MIN_EPSILON:
            raise InputError(f"{self.name} halves epsilon. Raise it to {2 * MIN_EPSILON:g}.")
        super()._settle()

    @cached_property
    def _whole_stack(self) -> Stack:
        return Stack(self._sketch, first=len(self.stops))

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        whole = (field._replace(name=f"whole_{field.name}") for field in self._whole_stack.fields)
        return *self._stack.fields, *whole

    @property
    def cell_count(self) -> int:
        return self._stack.cell_count + self._whole_stack.cell_count

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        whole = self._whole_stack.randomise(self.levels.whole_keys(items), 0, entropy)
        return joined(self.payload_dtype, self._report_level(items, entropy), whole)

    def malformed(self, rows: Rows) -> Bools:
        piece, whole = separated(rows, self._stack.dtype, self._whole_stack.dtype)
        return self._stack.malformed(piece) | self._whole_stack.malformed(whole)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        piece, whole = separated(rows, self._stack.dtype, self._whole_stack.dtype)
        self._stack.add(cells[: self._stack.cell_count], piece)
        self._whole_stack.add(cells[self._stack.cell_count :], whole)

    def forecast(self, crowd: Crowd) -> Forecast:
        """For listed candidates, whose counts come from the whole strings alone."""
        whole = self._sketch.forecast(crowd)
        pieces = len(self.stops) * self.rows * self._sketch.inner_oracle.decoding_steps
        return whole._replace(updates=2 * whole.updates, decoding=whole.decoding + pieces)

    def sender_cells(self, cells: Cells) -> list[Cells]:
        levels = cells[: self._stack.cell_count]
        return [self._stack.senders(levels), self._whole_stack.senders(cells)]

    def _tables(self, cells: Cells, n: int) -> Tables:
        levels = self._stack.decode(cells[: self._stack.cell_count])
        (whole,) = self._whole_stack.decode(cells[self._stack.cell_count :])
        wholes = [(whole, len(levels))] if n else []
        return Tables(levels, levels, wholes, wholes, n)


class TreeHistogram(TwoPartProtocol):
    """TreeHistogram (Bassily, Nissim, Stemmer and Thakurta 2017), on a tree of bytes.

    Half of epsilon goes to one prefix and half to the whole string. `Protocol` describes the
    parameters.

    Guarantee: epsilon-local DP, for any two strings of any lengths.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `TwoPartProtocol`.
    """

    name = "treehist"
    title = "TreeHistogram"


class SequenceFragmentPuzzle(TwoPartProtocol):
    """SFP (Apple 2017): fragments that carry a tag of their string are pieced together.

    Half of epsilon goes to one fragment of `step` bytes with its tag, and half to the whole
    string. `Protocol` describes the parameters.

    Guarantee: epsilon-local DP, for any two strings of any lengths.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `TwoPartProtocol`. The tag is hashed with the fragment, and never sent.
    """

    name = "sfp"
    title = "sequence fragment puzzle"
    tag_count = 256
    _default_start = 1
