"""From a report file to estimates in Beam: against a plain count, the limit, and itself at scale.

Each figure comes from a process of its own. Its clock starts after the imports, so it includes
building the pipeline and loading the kernels.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apache_beam as beam
import fastavro

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter
from beam_ldp.storage.avro import BlockReader

from .table import Table, rate, verdict
from .workload import DOMAIN_SIZES, EPSILON, zipf_values

_MILLION = 1_000_000
_PLAIN_RECORDS = 2 * _MILLION
_PLAIN_SCHEMA = {"type": "record", "name": "Plain", "fields": [{"name": "value", "type": "int"}]}


def _estimate(path: str, d: int) -> int:
    spec = ldp.choose(epsilon=EPSILON, domain=d)
    with tempfile.TemporaryDirectory() as folder:
        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            _ = (
                pipeline
                | ldp.ReadReports(path, spec)
                | ldp.EstimateFrequencies(spec)
                | ldp.WriteEstimates(folder)
            )
        return json.loads(Path(folder, "summary.json").read_text())["reports"]


def _count_plainly(path: str, d: int) -> int:
    with tempfile.TemporaryDirectory() as folder:
        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            _ = (
                pipeline
                | beam.io.ReadFromAvro(path)
                | beam.Map(lambda record: record["value"])
                | beam.combiners.Count.PerElement()
                | beam.Values()
                | beam.io.WriteToText(f"{folder}/counts", shard_name_template="")
            )
        return sum(map(int, Path(folder, "counts").read_text().split()))


def _read_blocks(path: str, d: int) -> int:
    with open(path, "rb") as file:
        return sum(block.records for block in BlockReader(file, path).blocks())


_JOBS: dict[str, Callable[[str, int], int]] = {
    job.__name__: job for job in (_estimate, _count_plainly, _read_blocks)
}


def _measure(job: Callable[[str, int], int], path: Path, d: int, expected: int) -> dict[str, Any]:
    command = [sys.executable, "-m", __spec__.name, job.__name__, str(path), str(d)]
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    if result["records"] != expected:
        raise SystemExit(f"{job.__name__} counted {result['records']:,} of {expected:,} records.")
    return result | {"rate": expected / result["seconds"]}


def _measure_private(path: Path, d: int) -> dict[int, dict[str, Any]]:
    """Grows one file, and measures at 10, 50 and 100 million reports."""
    spec, results = ldp.choose(epsilon=EPSILON, domain=d), {}
    values = zipf_values(d, _MILLION)
    with path.open("wb") as file:
        writer = ReportWriter(file, spec, Entropy())
        for millions in range(1, 101):
            writer.write(spec.randomise(values))
            if millions in (10, 50, 100):
                file.flush()
                results[millions] = _measure(_estimate, path, d, millions * _MILLION)
                results[millions]["limit"] = _measure(_read_blocks, path, d, millions * _MILLION)[
                    "rate"
                ]
    return results


def _compare(folder: Path, d: int) -> None:
    with (folder / "plain.avro").open("wb") as file:
        fastavro.writer(
            file,
            _PLAIN_SCHEMA,
            ({"value": value} for value in zipf_values(d, _PLAIN_RECORDS).tolist()),
        )
    plain = _measure(_count_plainly, folder / "plain.avro", d, _PLAIN_RECORDS)["rate"]
    ours = _measure_private(folder / "reports.avro", d)

    print(
        f"\nd = {d:,}, auto ({ldp.choose(epsilon=EPSILON, domain=d).name}). A plain count reads "
        f"{rate(plain)} records per CPU second.\n"
    )
    table = Table(
        "Reports",
        "CPU seconds",
        "Rate",
        "Against the plain count",
        "Reading alone is faster by",
        "Peak memory",
    )
    for millions, run in ours.items():
        ratios = f"{run['rate'] / plain:.0f}x", f"{run['limit'] / run['rate']:.1f}x"
        table.row(
            f"{millions}M",
            f"{run['seconds']:.2f}",
            rate(run["rate"]),
            *ratios,
            f"{run['megabytes']:.0f} MB",
        )
    time_growth, memory_growth = (
        ours[100][key] / ours[10][key] for key in ("seconds", "megabytes")
    )
    print()
    print("-", verdict("50x the plain count at 50M", ours[50]["rate"] >= 50 * plain))
    print(
        "-",
        verdict(
            f"10M to 100M takes {time_growth:.1f}x the time, against at most 11x", time_growth <= 11
        ),
    )
    flat = memory_growth <= 1.1 and ours[100]["megabytes"] < 1000
    print(
        "-", verdict(f"It takes {memory_growth:.2f}x the memory, against flat and under 1 GB", flat)
    )


def _run_job(name: str, path: str, d: str) -> None:
    start = time.process_time()
    records = _JOBS[name](path, int(d))
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(json.dumps({"records": records, "seconds": seconds, "megabytes": peak / 1e6}))


if __name__ == "__main__":
    if sys.argv[1:]:
        _run_job(*sys.argv[1:])
    else:
        for size in DOMAIN_SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                _compare(Path(scratch), size)
