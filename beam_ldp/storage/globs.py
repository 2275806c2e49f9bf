"""Keeps a command's globs from reading what its earlier runs wrote."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..core.errors import InputError, counted

# A new run removes all of these. The summary is written last, and marks the folder as whole.
RESULT_FILES = (
    "estimates.csv",
    "estimates.avro",
    "estimates.parquet",
    "tally.avro",
    "rejected.csv",
    "report.html",
    "summary.json",
)

_OUTPUT: ContextVar[tuple[str, Callable[[str], None]]] = ContextVar("output")


@contextmanager
def skipping(folder: str, note: Callable[[str], None]) -> Iterator[None]:
    """Inside the block, every glob skips the output folder, and says so through `note`."""
    token = _OUTPUT.set((folder, note))
    try:
        yield
    finally:
        _OUTPUT.reset(token)


def without_output(pattern: str, paths: list[str]) -> list[str]:
    """What is to be read of a pattern's matches. A file that is named outright always is.

    A glob that starts inside the output folder, as `*.avro` does with `-o .`, is plainly meant to
    read there, so it skips only the results.
    """
    if paths == [pattern] or not (output := _OUTPUT.get(None)):
        return paths
    folder, note = output
    inside = _resolved(folder) + "/"
    start = os.path.dirname(re.split(r"[*?[]", pattern)[0])
    if (_resolved(start) + "/").startswith(inside):
        skipped = {it for it in paths if _resolved(it).removeprefix(inside) in RESULT_FILES}
    else:
        skipped = {it for it in paths if _resolved(it).startswith(inside)}
    if not skipped:
        return paths
    where = f"{counted(len(skipped), 'file')} in the output folder {folder}"
    if len(skipped) == len(set(paths)):
        raise InputError(f"{pattern} matches only {where}. Name files outright to read them there.")
    note(f"{pattern} skips {where}. A file that is named outright is still read.")
    return [path for path in paths if path not in skipped]


def _resolved(path: str) -> str:
    return (path if "://" in path else os.path.realpath(path).replace(os.sep, "/")).rstrip("/")
