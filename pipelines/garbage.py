"""Keeps Python's garbage collector away from what imports make, which never becomes garbage.

Beam's imports alone make hundreds of thousands of objects. Searching them again and again, and
once more at the exit, would be a third of a short command's time.
"""

import atexit
import gc

# Each is the number of new objects that sets off a search.
_WHILE_STARTING = 1_000_000
BUSY = 50_000
PYTHON_DEFAULT = gc.get_threshold()[0]


def put_off() -> None:
    """Only a process of our own may do this."""
    gc.set_threshold(_WHILE_STARTING)
    atexit.register(gc.freeze)


def resume(threshold: int) -> None:
    """Ends `put_off`, if it was called. The objects that exist by now are never searched."""
    if gc.get_threshold()[0] == _WHILE_STARTING:
        gc.freeze()
        gc.set_threshold(threshold)
