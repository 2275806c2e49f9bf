"""How far a report supports a value, as the server of the spec's own oracle sees it.

A hashed report tells nothing until its hash is undone, and the server already knows how. Only
`add_by_slot` and `debias` are used, so this serves any oracle, alone or inside any wrapper.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.arrays import Floats, Ints, Rows, slices
from ...counting.mechanism import Mechanism
from ...oracles.oracle import Oracle
from .events import SIGNIFICANT, Feature, Messages
from .features import integers

# Each report is added into a tally of its own, so larger ones would take too long.
_MOST_CELLS = 2**14
_CELLS_AT_ONCE = 2**18
_TOP_SCORE, _SCALED_ON = 100, 1000


@dataclass(frozen=True)
class _OracleReport:
    """An oracle's payload at `start` in a message, after a slot of `slot_bytes`."""

    oracle: Oracle
    start: int
    slot_bytes: int
    slots: int

    def read(self, messages: Messages) -> tuple[Ints, Ints, Rows]:
        """The position, slot and payload of the well-formed messages. Kernels trust their input."""
        dtype = self.oracle.payload_dtype
        slots = integers(messages, self.start - self.slot_bytes, self.slot_bytes)
        rows = messages.span(self.start, self.start + dtype.itemsize).copy().view(dtype)[:, 0]
        sound = np.flatnonzero((slots < self.slots) & ~self.oracle.malformed(rows))
        return sound, slots[sound], rows.take(sound)

    def items_sent(self, messages: Messages) -> Ints:
        """For each slot, 1 for the items that one value's messages stand for; -1 if negated."""
        _, slots, rows = self.read(messages)
        cells = np.zeros((self.slots, self.oracle.cell_count), np.int64)
        self.oracle.add_by_slot(cells, slots, rows)
        signs = np.zeros((self.slots, self.oracle.item_count), np.int8)
        senders = np.bincount(slots)
        for slot in np.flatnonzero(senders).tolist():
            estimate, noise, _ = self.oracle.debias(cells[slot], int(senders[slot]))
            # Rare slots have heavy tails, so an item must also hold a fair share of its slot.
            floor = np.maximum((SIGNIFICANT + 1) * np.sqrt(noise), np.abs(estimate).max() / 2)
            signs[slot] = np.sign(estimate) * (np.abs(estimate) > floor)
        return signs

    def gains(self, items: Ints) -> Floats:
        """What one more in each cell adds to the estimates of these items."""
        cells = np.zeros(self.oracle.cell_count, np.int64)
        gains = np.empty((len(cells), len(items)), np.float32)
        base = self.oracle.debias(cells, 1).estimate[items]
        for cell in range(len(cells)):
            cells[cell] = 1
            gains[cell] = self.oracle.debias(cells, 1).estimate[items] - base
            cells[cell] = 0
        return gains

    def support(self, weights: Floats, messages: Messages) -> Floats:
        """Each report's own tally, summed with the weights of its slot."""
        sound, slots, rows = self.read(messages)
        size = self.oracle.cell_count
        step = max(1, _CELLS_AT_ONCE // size)
        cells, scores = np.zeros(step * size, np.int64), np.zeros(len(messages))
        for part in slices(len(rows), step):
            count = len(rows[part])
            self.oracle.add_by_slot(cells.reshape(step, size), np.arange(count), rows[part])
            touched = np.flatnonzero(cells != 0)
            report, cell = np.divmod(touched, size)
            terms = cells[touched] * weights[slots[part][report], cell]
            scores[sound[part]] = np.bincount(report, terms, count)
            cells[touched] = 0
        return scores


def support_features(
    spec: Mechanism, payload: int, samples: Sequence[Messages], names: Sequence[str]
) -> Iterator[Feature]:
    """A feature for each oracle report in a message and each value, learned from its sample."""
    parts = list(_oracle_reports(spec, payload))
    for number, part in enumerate(parts, 1):
        signs = np.array([part.items_sent(sample) for sample in samples])
        # A slot is only of use if every value's item is known in it.
        signs *= np.all(signs.any(axis=2, keepdims=True), axis=0)
        items = np.flatnonzero(signs.any(axis=(0, 1)))
        if not len(items):
            continue
        gains = part.gains(items)
        whose = f"part {number}'s" if len(parts) > 1 else "its"
        for name, sample, own in zip(names, samples, signs, strict=True):
            weights = own[:, items].astype(np.float32) @ gains.T
            weights *= _TOP_SCORE / (np.abs(part.support(weights, sample[:_SCALED_ON])).max() or 1)
            yield Feature.score(
                f"{whose} support for {name}, as the server counts it,",
                partial(part.support, weights),
                cost=part.oracle.cell_count,
            )


def _oracle_reports(spec: Mechanism, payload: int) -> Iterator[_OracleReport]:
    """Wherever the spec's fields repeat those of its oracle. The field before is the slot."""
    oracle: object = spec
    for wrapped in "_sketch", "inner_oracle", "channel", "subsets":
        oracle = getattr(oracle, wrapped, oracle)
    if not isinstance(oracle, Oracle) or oracle.cell_count > _MOST_CELLS:
        return
    fields, own, start = spec.payload_fields, oracle.payload_fields, payload
    slot_bytes, slots = 0, 1
    for index in range(len(fields)):
        run = fields[index : index + len(own)]
        is_alike = [field[1:] for field in run] == [field[1:] for field in own]
        if is_alike and run[0].name.endswith(own[0].name):
            yield _OracleReport(oracle, start, slot_bytes, slots)
        slot_bytes, slots = spec.payload_dtype[index].itemsize, fields[index].bound
        start += slot_bytes
