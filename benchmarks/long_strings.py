"""How well weights by length find long strings, and what they cost where strings are short."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np

import beam_ldp as ldp

from .discovery import read_counts
from .table import Table

_EPSILON, _USERS, _MAX_LENGTH, _STRINGS, _ZIPF, _TOP = 4, 500_000, 80, 10_000, 1.1, 10
# The weights were chosen on the seeds before this one.
_FIRST_SEED = 10


def _random_strings(generator: np.random.Generator) -> tuple[list[str], np.ndarray]:
    """Random letters are the hard case, since no string helps to guess another."""
    letters = generator.integers(ord("a"), ord("z") + 1, (_STRINGS, _MAX_LENGTH), np.uint8)
    lengths = generator.integers(50, _MAX_LENGTH + 1, _STRINGS)
    strings = [
        row[:length].tobytes().decode() for row, length in zip(letters, lengths, strict=True)
    ]
    return strings, np.arange(1, _STRINGS + 1) ** -_ZIPF


def _f1(table: Path | None, seed: int, **weights: str) -> float:
    generator = np.random.default_rng(seed)
    if table is None:
        strings, shares = _random_strings(generator)
    else:
        counts = read_counts(table, None)
        strings, shares = list(counts), np.array(list(counts.values()))
    holders = generator.multinomial(_USERS, shares / shares.sum())
    parameters: dict = {"max_length": _MAX_LENGTH, "hash_seed": seed, **weights}
    spec = ldp.PrefixExtending(epsilon=_EPSILON, **parameters)
    reports = spec.randomise(np.array(strings, object).repeat(holders), seed=seed)
    top = Counter(dict(zip(strings, holders.tolist(), strict=True))).most_common(_TOP)
    return ldp.f1(spec.aggregate(reports).discover(_TOP).value, [value for value, _ in top])


def _row(name: str, table: Path | None, runs: int) -> list[str]:
    seeds = range(_FIRST_SEED, _FIRST_SEED + runs)
    by_length = [_f1(table, seed, weights="by-length") for seed in seeds]
    default = [_f1(table, seed) for seed in seeds[:2]]
    return [name, *(f"{np.mean(it):.3f} ({min(it):.2f}, {len(it)})" for it in (by_length, default))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="*", help="of short strings and their counts")
    parser.add_argument("--runs", type=int, default=8)
    arguments = parser.parse_args()
    scores = Table("Strings", "F1 by length (worst, runs)", "F1 by default (worst, runs)")
    scores.row(*_row("50 to 80 random letters", None, arguments.runs))
    for path in arguments.tables:
        scores.row(*_row(path.name.partition(".")[0], path, 2))
