"""How well the default search finds the top 10, beside plain PEM; and how often it errs."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy

from .table import Table, verdict
from .workload import EPSILON, PEM_USERS

TOP = 10

_RUNS, _NULL_RUNS = 10, 100
_URL_ALPHABET = "a-z0-9.-_"
# The paper's two groups of users, for four characters and for all six.
PAPER_LEVELS = {"max_length": 6, "start": 4, "step": 2, "weights": (1, 0, 1)}
# The file, how many characters are kept, the alphabet, and the target.
_TASKS = [
    ("words_lithuanian.csv.gz", None, None, 0.95),
    ("words_chinese_traditional.csv.gz", None, None, 0.95),
    ("us_gov_hostnames.csv", None, None, 0.95),
    ("synthetic_urls.csv.gz", None, None, 0.78),
    ("synthetic_urls.csv.gz", None, _URL_ALPHABET, 0.85),
    ("synthetic_urls.csv.gz", 6, _URL_ALPHABET, 0.95),
]


def read_counts(path: Path, characters: int | None) -> Counter[str]:
    table = pd.read_csv(path, dtype={"value": str}, keep_default_na=False)
    return Counter(table.groupby(table["value"].str[:characters])["count"].sum().to_dict())


def discover(counts: Counter[str], seed: int, top: int = TOP, **parameters: Any) -> list[str]:
    spec = ldp.PrefixExtending(epsilon=EPSILON, hash_seed=seed, **parameters)
    items = spec.to_items(list(counts)).repeat(list(counts.values()), axis=0)
    return spec.aggregate(spec.report_items(items, Entropy(seed))).discover(top).value.tolist()


def true_top(counts: Counter[str]) -> list[str]:
    return [value for value, _ in counts.most_common(TOP)]


def _sample(counts: Counter[str], seed: int) -> Counter[str]:
    weights = np.array(list(counts.values()))
    drawn = np.random.default_rng(seed).multinomial(PEM_USERS, weights / weights.sum())
    return +Counter(dict(zip(counts, drawn.tolist(), strict=True)))


def _score_tasks(folder: Path) -> None:
    table = Table("Data", "Given", "F1 (worst run)", "Target", "Plain PEM", "Held by nobody")
    ghosts = returned = 0
    for name, characters, alphabet, target in _TASKS:
        counts, scores, plain, found = read_counts(folder / name, characters), [], [], []
        given: dict[str, Any] = {"alphabet": alphabet, "max_length": characters or 32}
        for seed in range(_RUNS):
            users = _sample(counts, seed)
            values = discover(users, seed, **given)
            scores.append(ldp.f1(values, true_top(users)))
            found += [value in users for value in values]
            baseline: Any = given | (PAPER_LEVELS if characters else {}) | {"search": "top-t"}
            plain.append(ldp.f1(discover(users, seed, **baseline), true_top(users)))
        ghosts, returned = ghosts + found.count(False), returned + len(found)
        table.row(
            name.partition(".")[0] + (f", cut to {characters}" if characters else ""),
            ("alphabet, length" if characters else "alphabet") if alphabet else "nothing",
            f"{np.mean(scores):.3f} ({min(scores):.2f})",
            verdict(f"{target}", round(float(np.mean(scores)), 9) >= target),
            f"{np.mean(plain):.3f}",
            f"{found.count(False)} of {len(found)}",
        )
    print(
        "\n-",
        verdict(f"{ghosts} of {returned} held by nobody, against 2%", ghosts <= returned / 50),
    )


def _score_null() -> None:
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (PEM_USERS, 12), np.uint8)
    strings = letters.view("S12").ravel().tolist()
    if len(set(strings)) != PEM_USERS:
        raise SystemExit("Two users hold the same string.")
    items, silent = ldp.PrefixExtending(epsilon=EPSILON).to_items(strings), 0
    for seed in range(_NULL_RUNS):
        spec = ldp.PrefixExtending(epsilon=EPSILON, hash_seed=seed)
        silent += not len(spec.aggregate(spec.report_items(items, Entropy(seed))).discover())
    outcome = f"When all strings differ, {silent} of {_NULL_RUNS} runs return nothing, against 95"
    print("-", verdict(outcome, silent >= 95))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the tables that docs/benchmarks.md names")
    _score_tasks(parser.parse_args().folder)
    _score_null()
