"""Commands that have next to nothing to do, so that their time is all start-up."""

import sys
from collections.abc import Callable

import beam_ldp as ldp

from ..processes import Usage, measure_process
from ..workload import EPSILON
from .bench import Bench, write_reports


def _least(run: Callable[[int], Usage]) -> float:
    """Of three runs, which also leaves out the compiling in an install's first."""
    return min(run(number).cpu_seconds for number in range(3))


def measure(bench: Bench) -> None:
    spec = ldp.choose(epsilon=EPSILON, domain=1024)
    spec.save("spec.json")
    write_reports(spec, "small.avro", 1000)
    helping = _least(lambda _: bench.run("--help"))
    typo = _least(lambda _: bench.run("estimate spec.json typo -o out", status=2))
    bench.row("A mistyped path", typo, "`--help`", helping)
    keygen = _least(lambda number: bench.run(f"secure-sum keygen home{number}"))
    bench.row("`secure-sum keygen`", keygen, "`--help`", helping)
    small = _least(lambda _: bench.estimate("spec.json small.avro", 1000))
    beam = _least(lambda _: measure_process(sys.executable, "-c", "import apache_beam"))
    bench.row("`estimate`, 1,000 reports", small, "`import apache_beam`", beam)
