"""Values and tables as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any


def aligned(left: Mapping[str, Iterable[str]], right: Mapping[str, Iterable[str]]) -> list[str]:
    """A table's lines, from named columns that lean to the left and then those to the right."""
    columns = []
    for group, align in (left, str.ljust), (right, str.rjust):
        for name, cells in group.items():
            texts = [name, *cells]
            width = max(map(len, texts))
            columns.append([align(text, width) for text in texts])
    return ["  ".join(row) for row in zip(*columns, strict=True)]


def listed(values: Sequence[Any], most: int = 3) -> str:
    """The first few values, for a sentence."""
    rest = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(label, values[:most])) + rest


def label(value: Any, width: int = 40) -> str:
    """A value on one short line, with nothing in it that a terminal would obey."""
    text = "".join(
        char if char.isprintable() else repr(char)[1:-1] for char in str(value)[: width + 1]
    )
    if not text.strip():
        return f'"{text}"'
    return text if len(text) <= width else text[: width - 1] + "…"
