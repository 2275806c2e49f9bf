"""The ten best PEM rows of Cormode, Maddock and Maple (2021), rerun under the paper's metric."""

import argparse
import csv
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .discovery import PAPER_LEVELS, TOP, discover, read_counts, true_top
from .table import Table
from .workload import LETTERS

_RUNS = 5
# The paper's code runs Apple's CMS, which is SUE, for the rows that it labels OUE.
_METHODS: dict[str, dict[str, Any]] = {
    "FLH, median": {"oracle": {"name": "flh", "k": 500}, "estimator": "median"},
    '"OUE", mean': {"sketch": "apple-cms"},
}
# The method, T, rows, columns, and the paper's F1 on the AOL log.
_ROWS = [
    ("FLH, median", 20, 1024, 2048, 0.779),
    ("FLH, median", 20, 128, 1024, 0.763),
    ('"OUE", mean', 10, 1024, 2048, 0.757),
    ('"OUE", mean', 20, 32, 1024, 0.749),
    ("FLH, median", 10, 1024, 2048, 0.748),
    ('"OUE", mean', 20, 128, 1024, 0.738),
    ('"OUE", mean', 10, 32, 1024, 0.738),
    ("FLH, median", 20, 32, 1024, 0.731),
    ('"OUE", mean', 20, 1024, 2048, 0.730),
    ("FLH, median", 10, 32, 1024, 0.721),
]


def read_aol(paths: list[Path]) -> Counter[str]:
    """Each clicked URL is one user. A row without a click lacks its last two cells."""
    counts: Counter[str] = Counter()
    for path in paths:
        options = {"sep": "\t", "quoting": csv.QUOTE_NONE, "dtype": str, "encoding": "latin-1"}
        urls = pd.read_csv(path, usecols=["ClickURL"], **options)["ClickURL"].dropna()
        counts.update(urls.str.replace(r"^(https?://)?(www\.)?", "", regex=True).str[:6])
    return counts


def lenient_scores(returned: list[str], counts: Counter[str]) -> tuple[float, float, float]:
    """Precision, recall and F1. Only a string that nobody holds costs precision."""
    hits = len(set(returned).intersection(true_top(counts)))
    if not hits:
        return 0, 0, 0
    precision, recall = hits / (hits + sum(value not in counts for value in returned)), hits / TOP
    return precision, recall, 2 * precision * recall / (precision + recall)


def _scores(counts: Counter[str], top: int, **parameters: Any) -> list[str]:
    found = (discover(counts, seed, top, alphabet=LETTERS, **parameters) for seed in range(_RUNS))
    runs = np.array([lenient_scores(values, counts) for values in found])
    precision, recall, f1 = runs.mean(axis=0)
    return [f"{precision:.3f}", f"{recall:.2f}", f"{f1:.3f} ({runs[:, 2].std():.3f})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--table", type=Path, help="a CSV file with the columns value and count")
    source.add_argument("--aol", type=Path, nargs="+", help="the files of your copy of the AOL log")
    arguments = parser.parse_args()
    try:
        counts = read_aol(arguments.aol) if arguments.aol else read_counts(arguments.table, 6)
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read the data ({type(error).__name__}). Check its path and columns.")

    table = Table(
        "PEM with", "T, rows, columns", "Precision", "Recall", "F1 (sd)", "Paper's F1, on AOL"
    )
    for method, keep, rows, columns, theirs in _ROWS:
        parameters = PAPER_LEVELS | _METHODS[method] | {"rows": rows, "columns": columns}
        scores = _scores(counts, keep, search="top-t", **parameters)
        table.row(method, f"{keep}, {rows}, {columns}", *scores, f"{theirs:.3f}")
    table.row("Our defaults", "", *_scores(counts, TOP, max_length=6), "")


if __name__ == "__main__":
    main()
