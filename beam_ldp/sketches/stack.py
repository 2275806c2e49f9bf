"""Many oracles in one tally: a slot for each row of each layer of a sketch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, unsigned_for
from ..core.entropy import Entropy
from ..core.payload import Field, joined, payload_dtype, separated
from .table import Table, columns_of

if TYPE_CHECKING:
    from .sketch import Sketch


class Stack:
    """Copies of a sketch with unrelated hashes, numbered from `first`. A report goes to one.

    A payload is a slot and the oracle's payload. The cells are each slot's oracle's, and then the
    number of reports in each slot.
    """

    def __init__(self, sketch: "Sketch", layers: int = 1, first: int = 0) -> None:
        self._sketch, self._oracle = sketch, sketch.inner_oracle
        self._rows, self._layers = sketch.shape[0], layers
        self._slots, self._first_slot = layers * self._rows, first * self._rows
        self.fields = (Field("slot", self._slots), *self._oracle.payload_fields)
        self.dtype = payload_dtype(self.fields)
        self.cell_count = self._slots * (self._oracle.cell_count + 1)

    def randomise(self, keys: Ints, layers: Ints | int, entropy: Entropy) -> Rows:
        """`layers` must not depend on the values: the slot is sent as it is."""
        count, probes = len(keys), self._sketch.probes
        slots = entropy.below(self._rows, count) + np.uint32(self._rows) * layers
        salts = (slots + self._first_slot) * probes
        if probes > 1:
            salts += entropy.below(probes, count)
        sent = self._sketch._send(columns_of(keys, salts, self._sketch._width), entropy)
        return joined(self.dtype, slots.astype(unsigned_for(self._slots)), sent)

    def malformed(self, rows: Rows) -> Bools:
        slots, sent = self._parts(rows)
        return (slots >= self._slots) | self._oracle.malformed(sent)

    def add(self, cells: Cells, rows: Rows) -> None:
        slots, sent = self._parts(rows)
        by_slot, senders = self._views(cells)
        self._oracle.add_by_slot(by_slot, slots, sent)
        np.add.at(senders, slots, 1)

    def senders(self, cells: Cells) -> Cells:
        return cells[-self._slots :]

    def decode(self, cells: Cells) -> list[Table]:
        """One table for each layer, of those of its rows that hold reports."""
        by_slot, senders = self._views(cells)
        layers = np.arange(self._slots).reshape(self._layers, self._rows)
        return [self._table(by_slot, senders, slots[senders[slots] > 0]) for slots in layers]

    def _table(self, by_slot: Cells, senders: Cells, slots: Ints) -> Table:
        shape, slope = (len(slots), self._oracle.item_count), 0.0
        counts, noise = np.empty(shape), np.empty(shape)
        for row, slot in enumerate(slots.tolist()):
            counts[row], noise[row], slope = self._oracle.debias(by_slot[slot], int(senders[slot]))
        terms, spread = self._sketch.terms(counts, noise, senders[slots, None].astype(float))
        probes = self._sketch.probes
        salts = (slots[:, None] + self._first_slot) * probes + np.arange(probes)
        return Table(terms, spread, slope, senders[slots], salts, self._sketch.shape[1])

    def _parts(self, rows: Rows) -> list[Any]:
        return separated(rows, unsigned_for(self._slots), self._oracle.payload_dtype)

    def _views(self, cells: Cells) -> tuple[Cells, Cells]:
        return cells[: -self._slots].reshape(self._slots, -1), self.senders(cells)
