"""`hhh` on random addresses, whose ancestors are nearly all distinct, and on few values."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import beam_ldp as ldp

from ..processes import Usage
from .bench import MILLION, Bench

_THRESHOLD = 5000


def _write(path: str, **columns: pa.Array) -> None:
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def _texts(bound: int, shape: tuple[int, int]) -> list[pa.Array]:
    numbers = np.random.default_rng(0).integers(0, bound, shape, np.uint8)
    return [pa.array(row).cast(pa.string()) for row in numbers]


def _hhh(bench: Bench, arguments: str, rows: int, *, released: bool = False) -> Usage:
    """Stops the benchmark unless the residuals add up to the rows, less one light root's."""
    budget = f"--threshold {_THRESHOLD} --epsilon 1 --delta 1e-6"
    usage = bench.run(f"hhh {arguments} {budget} -o out", released=released)
    found = ldp.HeavyNodes.load("out/release.json").estimate.sum()
    shutil.rmtree("out")
    if abs(found - rows) > 2 * _THRESHOLD:
        raise SystemExit(f"hhh {arguments} accounts for {found:,.0f} of {rows:,} rows.")
    return usage


def _compare(bench: Bench, work: str, ours: Usage, reference: str, theirs: Usage) -> None:
    bench.row(f"{work}, memory", ours.megabytes, reference, theirs.megabytes, unit="MB")
    bench.row(work, ours.cpu_seconds, reference, theirs.cpu_seconds)


def _beside_first_release(bench: Bench, work: str, arguments: str) -> None:
    ours, theirs = (_hhh(bench, arguments, MILLION, released=it) for it in (False, True))
    _compare(bench, work, ours, "The first release", theirs)


def measure(bench: Bench) -> None:
    addresses = pc.binary_join_element_wise(*_texts(256, (4, 10 * MILLION)), ".")
    _write("many.csv", value=addresses)
    _write("few.csv", value=addresses[:MILLION])
    _beside_first_release(bench, "`hhh`, 1M addresses by bits", "few.csv --hierarchy ipv4-bits")
    deep, shallow = (
        _hhh(bench, f"many.csv --hierarchy {name}", 10 * MILLION) for name in ("ipv4-bits", "ipv4")
    )
    _compare(bench, "`hhh`, 10M addresses by bits", deep, "By bytes", shallow)
    region, city = _texts(8, (2, MILLION))
    _write("places.csv", region=region, city=city)
    _beside_first_release(
        bench, "`hhh`, 1M rows of 64 values", "places.csv --hierarchy columns:region,city"
    )
