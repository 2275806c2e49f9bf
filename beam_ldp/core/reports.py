"""A block of randomised reports, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .arrays import Ints, Rows
from .payload import opaque


@dataclass(frozen=True, eq=False, repr=False)
class Reports:
    """Reports made under one spec. `randomise` and the readers make these; slices work.

    Attributes:
        fingerprint: that of the spec.
        rows: a structured array with one payload for each report.
        simulated: whether any of the noise came from a seed.
        rejected: how many malformed reports were taken out of this block when it was decoded.
    """

    fingerprint: str
    rows: Rows
    simulated: bool = False
    rejected: int = 0
    # Seconds since 1970, floored to the spec's resolution, for reports that have a time.
    times: Ints | None = None
    # The wire records of decoded reports, so that writing them again keeps ids, times and flags.
    records: Rows | None = None
    # Whether the block's timestamp in a pipeline is a floored time and not an exact one.
    coarse_timestamp: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return sum(it.nbytes for it in (self.rows, self.times, self.records) if it is not None)

    def __getitem__(self, which: slice | Ints) -> "Reports":
        """Some of the reports. The count of rejected ones stays with the whole."""
        rows = _pick(self.rows, which)
        if rows.ndim != 1:
            raise TypeError("Index a block of reports with a slice or an array.")
        return replace(
            self,
            rows=rows,
            rejected=0,
            times=None if self.times is None else self.times[which],
            records=None if self.records is None else _pick(self.records, which),
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In an earlier release's pickles, some of the names start with an underscore."""
        vars(self).update({name.removeprefix("_"): value for name, value in state.items()})

    def __repr__(self) -> str:
        kind = "simulated reports" if self.simulated else "reports"
        return f"<{len(self):,} {kind} under spec {self.fingerprint}>"


def joined(blocks: Sequence[Reports]) -> Reports:
    """One block from several decoded ones of a spec."""
    if len(blocks) == 1:
        return blocks[0]

    def column(name: str) -> Any:
        arrays = [getattr(block, name) for block in blocks]
        if any(array is None for array in arrays):
            return None
        dtype = arrays[0].dtype
        return np.concatenate([opaque(array) for array in arrays]).view(dtype)

    return Reports(
        blocks[0].fingerprint,
        column("rows"),
        any(block.simulated for block in blocks),
        sum(block.rejected for block in blocks),
        column("times"),
        column("records"),
    )


def _pick(rows: Rows, which: slice | Ints) -> Rows:
    """`take` copies structured rows whole, where indexing would go field by field."""
    by_position = isinstance(which, np.ndarray) and which.dtype.kind == "i"
    return rows.take(which) if by_position else rows[which]  # type: ignore[arg-type]
