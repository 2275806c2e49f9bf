"""How often intervals hold the truth inside a collection: `python -m benchmarks.collection`."""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.reports import Reports

DEVICES = 20_000
METRICS = """
period = "1d"
[metrics.oracle]
domain = ["a", "b", "c", "d", "e"]
[metrics.sketch]
mechanism = "count-min"
rows = 16
columns = 512
oracle = "hr"
candidates = ["a", "b", "c", "d", "e"]
[metrics.set]
mechanism = "set"
domain = ["a", "b", "c", "d", "e"]
max_items = 2
[metrics.mean]
mechanism = "mean"
low = 0
high = 100
[metrics.distribution]
mechanism = "distribution"
low = 0
high = 100
bins = 16
weight = 2
"""


def one_run(collection: Any, items: list[Any], entropy: Entropy) -> dict[str, Any]:
    drawn = collection.draw_members(DEVICES, entropy)
    rows = np.zeros(DEVICES, collection.payload_dtype)
    rows["member"] = drawn
    for number, member in enumerate(collection.members):
        sent = member.report_items(items[number][drawn == number], entropy).rows
        rows["payload"][drawn == number, : sent.itemsize] = sent.view(np.uint8).reshape(
            len(sent), -1
        )
    tally = ldp.Tally(collection)
    tally.add(Reports(collection.fingerprint, rows, simulated=True))
    result: Any = tally.estimate()
    return dict(result.metrics)


def coverage(epsilon: float, runs: int) -> dict[str, float]:
    """One device in five has no value."""
    generator, entropy = np.random.default_rng(1), Entropy(1)
    letters = generator.choice(["a", "b", "c", "d", ""], DEVICES, p=[0.4, 0.25, 0.1, 0.05, 0.2])
    numbers = np.where(letters == "", np.nan, generator.exponential(15, DEVICES).clip(0, 99))
    present = numbers[letters != ""]
    counts = Counter(text or "(no value)" for text in letters.tolist())
    figures = {"mean": present.mean(), "sum": present.sum()}
    figures |= {f"p{percent}": np.percentile(present, percent) for percent in (50, 90, 99)}
    columns = [letters, letters, [{it} if it else None for it in letters], numbers, numbers]
    hits: defaultdict[str, list[bool]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "metrics.toml").write_text(f"epsilon = {epsilon}{METRICS}")
        collection = ldp.load_metrics(Path(folder, "metrics.toml"))
    items = [it.to_items(own) for it, own in zip(collection.members, columns, strict=True)]
    oracle, sketch, *rest = collection.members
    distinct, codes = np.unique(letters, return_inverse=True)
    for run in range(runs):
        # One hash seed repeats its collisions, and a sketch's intervals are over the seeds too.
        sketch = replace(sketch, hash_seed=run)
        collection = replace(collection, members=(oracle, sketch, *rest))
        items[1] = sketch.to_items(distinct)[codes]
        for name, result in one_run(collection, items, entropy).items():
            truth = np.array([figures.get(value, counts[value]) for value in result.value])
            hits[name] += list((result.low <= truth) & (truth <= result.high))
            if result.partial is not None:
                shares = truth / len(present)
                covers = (result.share_low <= shares) & (shares <= result.share_high)
                hits[f"{name}, shares"] += list(covers[:-1])
    return {name: float(np.mean(own)) for name, own in hits.items()}


if __name__ == "__main__":
    for epsilon in 1, 4:
        for name, share in coverage(epsilon, int(sys.argv[1]) if sys.argv[1:] else 2000).items():
            print(f"epsilon {epsilon}, {name}: {share:.1%} of intervals hold the truth")
