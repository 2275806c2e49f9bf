"""The exact, mergeable sum of reports."""

from collections import Counter
from collections.abc import Iterable
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arrays import Cells, Rows
from ..core.counters import Counters
from ..core.errors import InputError, require_integer
from ..core.limits import MAX_STEP, MAX_TOP
from ..core.payload import opaque
from ..core.reports import Reports
from ..core.roles import Decoder, Summable, require_role
from ..core.values import listed_candidates
from ..storage.avro import BlockReader
from ..storage.files import PathLike, open_to_read, write_atomically
from . import tally_format
from .period import chosen
from .wire import require_same_spec

if TYPE_CHECKING:
    from .estimates import Estimates

# Fewer reports than this wait in a list, which is smaller than the cells that they will touch.
_FEW = 1024


class Tally:
    """Integer sums of reports under one spec. Any split and any order give an equal tally.

    Attributes:
        spec: the spec of every report in it.
        simulated: whether any of those reports came from a seed.
    """

    def __init__(self, spec: Summable) -> None:
        self.spec = spec
        self.simulated = False
        # How many reports were accepted, rejected, late and duplicate.
        self.counts = Counter(dict.fromkeys(tally_format.COUNTERS, 0))
        self._cells = Counters.zeros(spec.cell_count)
        self._waiting: list[Rows] = []
        self._waiting_count = 0

    @classmethod
    def empty(cls, spec: Summable) -> "Tally":
        return cls(spec)

    @property
    def n(self) -> int:
        """The number of reports accepted."""
        return self.counts["accepted"]

    @property
    def rejected(self) -> int:
        """The number of malformed or stray reports that were left out."""
        return self.counts["rejected"]

    @property
    def late(self) -> int:
        """The number of reports that were left out because they arrived after their window."""
        return self.counts["late"]

    @property
    def duplicate(self) -> int:
        """The number of repeated deliveries that de-duplication left out."""
        return self.counts["duplicate"]

    def add(self, reports: Reports) -> None:
        """Adds a block of reports, in place."""
        if not isinstance(reports, Reports):
            raise InputError(
                f"Expected a block of reports, not a {type(reports).__name__}. "
                "Randomise values, or decode messages, first."
            )
        require_same_spec(self.spec, reports.fingerprint, "This block of reports")
        if reports.rows.dtype != self.spec.payload_dtype:
            raise InputError(
                "These rows lack the spec's layout. Make reports with the spec itself."
            )
        rows = np.ascontiguousarray(reports.rows)
        # Checked again here because compiled kernels trust their indices.
        malformed = self.spec.malformed(rows)
        if malformed.any():
            rows = rows[~malformed]
        self.counts["accepted"] += len(rows)
        self.counts["rejected"] += reports.rejected + len(reports) - len(rows)
        self.simulated |= reports.simulated
        if len(rows) >= _FEW:
            self._cells.make_dense()
        # A large table is slow to bring into the processor's cache, so reports wait for company,
        # until they take a quarter of its memory.
        enough = max(_FEW, 2 * self._cells.size // rows.itemsize) if self._cells.is_dense else _FEW
        if len(rows) >= enough:
            self.spec.add_payloads(self._cells.dense(), rows)
        elif len(rows):
            self._waiting.append(opaque(rows).copy())
            self._waiting_count += len(rows)
            outgrows_cells = self._waiting_count * rows.itemsize > 8 * self._cells.size
            if self._waiting_count >= enough or outgrows_cells:
                self.settled_cells()

    def merge(self, other: "Tally") -> None:
        """Adds another tally, in place. The two must share no report."""
        require_same_spec(self.spec, other.spec.fingerprint, "The other tally")
        self._cells.add(other.settled_cells())
        self.counts.update(other.counts)
        self.simulated |= other.simulated

    def copy(self) -> "Tally":
        return self._copy_under(self.spec)

    def _copy_under(self, spec: Any) -> "Tally":
        copy = Tally(spec)
        copy.merge(self)
        return copy

    def estimate(
        self, confidence: float = 0.95, *, candidates: Iterable[Any] | None = None, **settings: Any
    ) -> "Estimates[Tally]":
        """Counts with standard errors and intervals. Spends no privacy.

        Args:
            confidence: the level of the intervals.
            candidates: the values to count, under a spec that lists none. Repeats count once.
            settings: decoding parameters to use in place of the spec's, such as `estimator`.
        """
        spec = require_role(self.spec.decoded_with(settings), Decoder)
        spec.require_countable(candidates is not None)
        listed = None if candidates is None else listed_candidates(candidates)
        again = methodcaller("estimate", confidence, candidates=listed, **settings)
        return spec.decode(self._copy_under(spec), confidence, listed or [], again)

    def discover(
        self, top: int = 10, *, confidence: float = 0.95, **settings: Any
    ) -> "Estimates[Tally]":
        """Up to `top` frequent strings, under a heavy-hitter protocol. Spends no privacy.

        `settings` are decoding parameters to use in place of the spec's, such as `alphabet`.
        """
        require_role(self.spec, Decoder).require_searchable()
        spec = require_role(self.spec.decoded_with(settings), Decoder)
        top = require_integer("top", top, 1, MAX_TOP)
        again = methodcaller("discover", top, confidence=confidence, **settings)
        return spec.discover(self._copy_under(spec), confidence, top, again)

    def to_bytes(self) -> bytes:
        """One Avro message. Equal tallies give equal bytes."""
        return tally_format.encode_message(self.to_stored())

    @classmethod
    def from_bytes(cls, spec: Summable, message: bytes) -> "Tally":
        return cls.from_stored(spec, tally_format.decode_message(spec, message))

    def save(self, path: PathLike) -> None:
        """Writes an Avro file that `load` and `beam-ldp estimate` read."""
        with write_atomically(path) as file:
            tally_format.write_file(file, [self.to_stored()])

    @classmethod
    def load(
        cls, spec: Summable, path: PathLike, *, key: str | None = None, window: Any = None
    ) -> "Tally":
        """The sum of a stored file's tallies, by default over all its keys and windows.

        Args:
            key: the only key to take.
            window: the start of the only stored window to take, or a (start, end) pair for all
                that lie between. A file of sliding windows stores their epochs, so give a pair.
        """
        total = cls(spec)
        with open_to_read(path) as file:
            tallies = tally_format.read_disjoint(spec, BlockReader(file, str(path)))
            for stored in chosen(spec, tallies, str(path), key, window):
                total.merge(cls.from_stored(spec, stored))
        return total

    def __add__(self, other: "Tally") -> "Tally":
        if not isinstance(other, Tally):
            return NotImplemented
        total = self.copy()
        total.merge(other)
        return total

    def __radd__(self, zero: Any) -> "Tally":
        """Lets `sum(tallies)` work."""
        return self.copy() if zero == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tally) and self.to_bytes() == other.to_bytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally.from_bytes, (self.spec, self.to_bytes())

    def __repr__(self) -> str:
        kind = "simulated reports" if self.simulated else "reports"
        return f"<Tally of {self.n:,} {kind} under spec {self.spec.fingerprint}>"

    def settled_cells(self) -> Counters:
        """The cells, with every waiting report added."""
        if self._waiting:
            cells = self._cells.dense()
            self.spec.add_payloads(
                cells, np.concatenate(self._waiting).view(self.spec.payload_dtype)
            )
            if not self._cells.is_dense:
                self._cells = Counters.smallest(cells)
            self._waiting, self._waiting_count = [], 0
        return self._cells

    def dense_cells(self) -> Cells:
        return self.settled_cells().dense()

    def checked_cells(self) -> Cells:
        """The cells, unless n reports could not have given them. Estimators rely on that."""
        cells = self.dense_cells()
        most, filled = self.n * MAX_STEP, self._cells.values
        if max(int(filled.max(initial=0)), -int(filled.min(initial=0))) > most or any(
            senders.min() < 0 or senders.sum(dtype=float) != self.n
            for senders in self.spec.sender_cells(cells)
        ):
            raise InputError(
                "This tally is damaged: its cells do not fit its number of reports. Tally the "
                "reports again."
            )
        return cells

    def to_stored(
        self, key: str | None = None, window: tally_format.Window | None = None
    ) -> tally_format.Stored:
        counts = dict(self.counts)
        return tally_format.Stored(
            self.spec.fingerprint, key, window, counts, self.simulated, self.settled_cells()
        )

    @classmethod
    def from_cells(cls, spec: Summable, cells: Cells, n: int) -> "Tally":
        """Takes over the sums that another program made of n reports."""
        tally = cls(spec)
        tally.counts["accepted"], tally._cells = n, Counters.smallest(cells)
        return tally

    @classmethod
    def from_stored(cls, spec: Summable, stored: tally_format.Stored) -> "Tally":
        tally = cls(spec)
        tally.counts.update(stored.counts)
        tally._cells, tally.simulated = stored.cells, stored.simulated
        return tally
