"""A sketch's default size, from the users expected and the oracle's noise."""

import math
from collections.abc import Callable

from ..core.errors import InputError
from ..oracles.oracle import Oracle

EXPECTED_USERS = 1_000_000

# The data that defaults are sized for: the top value's share, and the sum of all squared shares.
_TOP_SHARE = 0.05
_SQUARED_SHARES = 2 * _TOP_SHARE**2
# How much more variance a smaller sketch may have than the best one.
_SLACK = 1.1
_FEWEST_ROWS, _MOST_ROWS = 16, 1024
_MOST_CELLS = 2**22
_COLUMNS = [2**power for power in range(4, 17)]


def best_shape(
    oracle_for: Callable[[int], Oracle], users: int, rows: int | None, columns: int | None
) -> tuple[int, int]:
    """Fills in whichever of rows and columns is None, with a power of two."""
    options: list[tuple[int, int, float]] = []
    errors = []
    for width in [columns] if columns else _COLUMNS:
        try:
            oracle = oracle_for(width)
        except InputError as error:  # The oracle's own parameters may not suit every width.
            errors.append(error)
            continue
        noise = users * oracle.mean_variance
        depth = rows or _rows(users, noise, oracle.cell_count)
        collisions = (users + _SQUARED_SHARES * users**2 / depth) / (width - 1)
        if not options or depth * oracle.cell_count <= _MOST_CELLS:
            options.append((depth, width, noise * (width / (width - 1)) ** 2 + collisions))
    if not options:
        raise errors[-1]
    least = min(variance for *_, variance in options)
    return next((depth, width) for depth, width, variance in options if variance <= _SLACK * least)


def _rows(users: int, noise: float, cells_in_row: int) -> int:
    """Enough that sharing one cell with the top value moves a count by under a standard error."""
    wanted = 2 ** math.ceil(math.log2(_TOP_SHARE * users / math.sqrt(noise)))
    affordable = 2 ** max(0, (_MOST_CELLS // cells_in_row).bit_length() - 1)
    return int(min(max(wanted, _FEWEST_ROWS), _MOST_ROWS, affordable))
