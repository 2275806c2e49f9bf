"""The ordered stream's compiled loop. Imported on first use."""

import numpy as np

from ...core.arrays import Cells, Ints
from ...core.compiling import compiled


@compiled
def update_counters(counts: Cells, keys: Ints, weights: Cells, most: int) -> None:
    """Weighted Misra-Gries updates of `counts`, all zero at first. At most `most` stay above."""
    held, size = np.empty(most + 1, np.int64), 0
    for i in range(len(keys)):
        if counts[keys[i]] == 0:
            held[size] = keys[i]
            size += 1
        counts[keys[i]] += weights[i]
        if size > most:
            least = counts[held[0]]
            for key in held:
                least = min(least, counts[key])
            size = 0
            for key in held:
                counts[key] -= least
                if counts[key]:
                    held[size] = key
                    size += 1
