"""Many small files, many keys, and a result of many rows."""

from pathlib import Path

import numpy as np
import pyarrow.csv

import beam_ldp as ldp

from ..workload import zipf_values
from .bench import Bench, write_reports

_EPSILON = 2


def _write_keys(name: str, domain: int, keys: int, reports: int) -> str:
    """A folder with one file for each key, since the first release takes keys from folders."""
    spec = ldp.choose(epsilon=_EPSILON, domain=domain)
    spec.save(f"{name}.json")
    values = zipf_values(domain, reports)
    for key in range(keys):
        Path(name, f"key{key}").mkdir(parents=True)
        write_reports(spec, f"{name}/key{key}/reports.avro", reports, values)
    return f"{name}.json {name}/*/reports.avro"


def _estimates(folder: str) -> np.ndarray:
    wanted = pyarrow.csv.ConvertOptions(include_columns=["estimate"])
    return np.sort(pyarrow.csv.read_csv(f"{folder}/estimates.csv", convert_options=wanted)[0])


def _compare(bench: Bench, work: str, arguments: str, reports: int, rows: int) -> None:
    ours, theirs = (bench.estimate(arguments, reports, released=it) for it in (False, True))
    found = _estimates("out")
    if len(found) != rows or not np.allclose(found, _estimates("released")):
        raise SystemExit(f"estimate {arguments} differs from the first release's.")
    bench.row(work, ours.cpu_seconds, "The first release", theirs.cpu_seconds)


def measure(bench: Bench) -> None:
    small = _write_keys("small", domain=64, keys=10_000, reports=64)
    _compare(bench, "10,000 files of 64 reports", small, 640_000, 64)
    _compare(bench, "The same as 10,000 keys of 64 values", f"{small} --per-key", 640_000, 640_000)
    wide = _write_keys("wide", domain=30_000, keys=100, reports=10_000)
    _compare(bench, "3M rows: 100 keys of 30,000 values", f"{wide} --per-key", 10**6, 3 * 10**6)
