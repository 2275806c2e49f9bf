"""HierarchicalHeavyHitters: its rate against PipelineDP's, and the memory of misra-gries."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .processes import measure
from .table import Table, rate, verdict
from .workload import ipv4_addresses

_RECORDS, _BLOCK = 10_000_000, 100_000


def _run(method: str, blocks: int, make: Callable[[int], Any]) -> None:
    """Prints the CPU time, less that of making the input."""
    import apache_beam as beam

    import beam_ldp as ldp

    start = time.process_time()
    query = ldp.HierarchyQuery(
        hierarchy="ipv4", threshold=30_000, epsilon=1, delta=1e-6, method=method
    )
    with tempfile.TemporaryDirectory() as folder:

        def generate(_: None) -> Iterator[Any]:
            making = 0.0
            for seed in range(blocks):
                before = time.process_time()
                block = make(seed)
                making += time.process_time() - before
                yield block
            with open(f"{folder}/making", "w") as file:
                json.dump(making, file)

        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            values = pipeline | beam.Create([None]) | beam.FlatMap(generate)
            _ = values | ldp.HierarchicalHeavyHitters(query, f"{folder}/journal")
        if (
            abs(ldp.HeavyNodes.load(f"{folder}/journal/all.json").total.max() / blocks / _BLOCK - 1)
            > 0.03
        ):
            raise SystemExit("The result does not account for the records.")
        with open(f"{folder}/making") as file:
            print(time.process_time() - start - json.load(file))


def _distinct(seed: int) -> Any:
    """Multiplying by an odd number is one to one, so no address comes twice."""
    return (np.arange(_BLOCK) + seed * _BLOCK) * 2_654_435_761 % 2**32


def _measure(method: str, records: int, kind: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes, in a process of its own."""
    usage = measure(__spec__.name, method, records // _BLOCK, kind)
    return usage.own_seconds, usage.megabytes


def main(peers_python: str) -> None:
    theirs = float(subprocess.check_output([peers_python, "-m", "benchmarks.pipeline_dp_peer"]))
    print(f"\n10M IPv4 addresses as text. PipelineDP counts {rate(theirs)} per CPU second.\n")
    table = Table("Method", "Records per CPU second", "Against PipelineDP", "Target")
    for method in "offline", "misra-gries":
        ours = _RECORDS / _measure(method, _RECORDS, "text")[0]
        table.row(method, rate(ours), f"{ours / theirs:.0f}x", verdict("20x", ours >= 20 * theirs))
    few, many = (
        _measure("misra-gries", count, "distinct")[1] for count in (_RECORDS // 10, _RECORDS)
    )
    outcome = f"misra-gries takes {few:.0f} MB for 1M keys and {many:.0f} MB for 10M, against flat"
    print("\n-", verdict(outcome, many <= 1.1 * few))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        maker = (
            _distinct if sys.argv[3] == "distinct" else lambda seed: ipv4_addresses(_BLOCK, seed)
        )
        _run(sys.argv[1], int(sys.argv[2]), maker)
