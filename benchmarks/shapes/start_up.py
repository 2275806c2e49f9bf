"""Commands that have next to nothing to do, so that their time is all start-up."""

import sys
from itertools import count

import beam_ldp as ldp

from ..processes import measure_process
from ..workload import EPSILON
from .bench import Bench, least, write_reports


def measure(bench: Bench) -> None:
    spec = ldp.choose(epsilon=EPSILON, domain=1024)
    spec.save("spec.json")
    write_reports(spec, "small.avro", 1000)
    helping, homes = least(lambda: bench.run("--help")).cpu_seconds, count()
    typo = least(lambda: bench.run("estimate spec.json typo -o out", status=2))
    bench.row("A mistyped path", typo.cpu_seconds, "`--help`", helping)
    keygen = least(lambda: bench.run(f"secure-sum keygen home{next(homes)}"))
    bench.row("`secure-sum keygen`", keygen.cpu_seconds, "`--help`", helping)
    small = least(lambda: bench.estimate("spec.json small.avro", 1000))
    beam = least(lambda: measure_process(sys.executable, "-c", "import apache_beam"))
    bench.row("1,000 reports", small.cpu_seconds, "`import apache_beam`", beam.cpu_seconds)
