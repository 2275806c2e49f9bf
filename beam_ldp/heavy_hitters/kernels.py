"""The search's compiled loop. Imported on first use, so devices never load numba."""

from ..core.arrays import Floats, Ints
from ..core.compiling import compiled


@compiled
def add_windows(totals: Floats, terms: Floats, starts: Ints) -> None:
    """Adds to row i of `totals` the slice of `terms` at each start in column i of `starts`."""
    for i in range(len(totals)):
        total = totals[i]
        for probe in range(len(starts)):
            window = terms[starts[probe, i] :]
            for symbol in range(256):
                total[symbol] += window[symbol]
