"""De-duplication, and windows over times that are sorted or shuffled."""

import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.arrays import Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter

from ..processes import Usage
from ..workload import EPSILON, zipf_values
from .bench import MILLION, Bench, least

_REPORTS, _HOURS = 20 * MILLION, 720
_START = 1_700_006_400
_SPEC = ldp.choose(epsilon=EPSILON, domain=1024)


def _write(path: str, count: int, hour_of: Callable[[Ints], Ints]) -> None:
    values = zipf_values(1024, MILLION)
    with open(path, "wb") as file:
        writer = ReportWriter(file, _SPEC, Entropy())
        for start in range(0, count, MILLION):
            times = _START + 3600 * hour_of(start + np.arange(MILLION))
            writer.write(replace(_SPEC.randomise(values), times=times))


def _require(fact: str, expected: int) -> None:
    found = json.loads(Path("out/summary.json").read_text())[fact]
    if (len(found) if isinstance(found, list) else found) != expected:
        raise SystemExit(f"The summary does not show {expected:,} under {fact!r}.")


def measure(bench: Bench) -> None:
    def estimate(arguments: str, reports: int = _REPORTS, released: bool = False) -> Usage:
        return least(lambda: bench.estimate(f"spec.json {arguments}", reports, released=released))

    _SPEC.save("spec.json")
    random = np.random.default_rng(1)
    _write("sorted.avro", _REPORTS, lambda numbers: numbers * _HOURS // _REPORTS)
    _write("shuffled.avro", _REPORTS, lambda numbers: random.integers(_HOURS, size=len(numbers)))
    _write("half.avro", _REPORTS // 2, np.zeros_like)
    Path("copy.avro").write_bytes(Path("half.avro").read_bytes())

    plain, distinct = estimate("sorted.avro"), estimate("sorted.avro --deduplicate")
    bench.row("20M reports, de-duplicated", distinct.cpu_seconds, "Without", plain.cpu_seconds)
    extra = (distinct.megabytes - plain.megabytes) * MILLION / _REPORTS
    shipped = 16 + _SPEC.payload_dtype.itemsize
    bench.row("The same, extra memory for each report", extra, "Its id and payload", shipped, "B")
    twice = estimate("half.avro copy.avro --deduplicate", _REPORTS // 2)
    _require("duplicate", _REPORTS // 2)
    bench.row("10M reports that each came twice", twice.cpu_seconds, "Without", plain.cpu_seconds)

    ordered = estimate("sorted.avro --window 1h").cpu_seconds
    released = estimate("sorted.avro --window 1h", released=True).cpu_seconds
    shuffled = estimate("shuffled.avro --window 1h").cpu_seconds
    _require("groups", _HOURS)
    work = f"20M reports in {_HOURS} windows"
    bench.row(f"{work}, sorted", ordered, "The first release", released)
    bench.row(f"{work}, shuffled", shuffled, "Sorted", ordered)
    bench.row(f"{work}, shuffled", shuffled, "No windows", plain.cpu_seconds)
