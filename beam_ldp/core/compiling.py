"""Compiles the server's loops. Only they import this, so devices never load numba."""

from collections.abc import Callable
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """Keeps the machine code for later runs, beside the source or else in the user's cache.

    numba notices changes to the function's own file only, so a loop uses nothing from another.
    """
    try:
        return numba.njit(function, nogil=True, cache=True)
    except RuntimeError:  # Neither place is writable, so each process compiles for itself.
        return numba.njit(function, nogil=True)
