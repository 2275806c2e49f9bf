"""Other mechanisms from file to result, each against only reading its file."""

import os
from pathlib import Path
from typing import Any

import beam_ldp as ldp

from ..workload import EPSILON, zipf_strings, zipf_values
from .bench import MILLION, Bench, least, write_reports

_DOMAIN = 1024


def _compare(bench: Bench, spec: Any, values: Any, millions: int, flags: str = "") -> None:
    count, command = millions * MILLION, "discover" if spec.finds_strings else "estimate"
    spec.save("spec.json")
    write_reports(spec, "reports.avro", count, values)
    ours = least(lambda: bench.estimate(f"spec.json reports.avro {flags}", count, command=command))
    reading = least(lambda: bench.reference("read", "reports.avro", count))
    bench.row(
        f"`{spec.name}`, {millions}M reports in {os.path.getsize('reports.avro') / 1e9:.1f} GB",
        ours.cpu_seconds,
        f"Importing Beam, and reading for {reading.own_seconds:.2f} s",
        reading.cpu_seconds,
    )


def measure(bench: Bench) -> None:
    strings, names = zipf_strings(_DOMAIN, MILLION)
    Path("names.csv").write_text("\n".join(["value", *names]))
    _compare(bench, ldp.CountMin(epsilon=EPSILON), strings, 50, "--candidates names.csv")
    _compare(bench, ldp.PrefixExtending(epsilon=EPSILON), strings, 50)
    for kind in ldp.SubsetSelection, ldp.OptimisedUnaryEncoding:
        _compare(bench, kind(epsilon=EPSILON, domain=_DOMAIN), zipf_values(_DOMAIN, MILLION), 15)
