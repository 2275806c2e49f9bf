"""What the commands tell the user besides their results."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO


def say(text: str, file: TextIO | None = None) -> None:
    """Prints text that may hold a file's name, which could otherwise drive the terminal."""
    from beam_ldp.core.errors import visible

    print(*map(visible, text.split("\n")), sep="\n", file=file, flush=True)


def note(message: str) -> None:
    say(f"Note: {message}", sys.stderr)


def show_results(text: str, folder: str) -> None:
    say(f"{text}\nWrote {folder}. Open {os.path.join(folder, 'report.html')} for the picture.")


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Shows a bar on a terminal, and nothing elsewhere. Gives the function that advances it."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)
