"""Peak memory of Beam pipelines with a large sketch, and with many keys. One process for each."""

import json
import sys
import tempfile
from pathlib import Path

from .processes import measure
from .table import Table, verdict
from .workload import EPSILON, PEM_STRINGS, zipf_strings

_JOBS = {
    "large": ("A 1,024 x 2,048 sketch, 5M reports, 383,467 candidates", 5_000_000),
    "sketch-keys": ("A 1,024 x 2,048 sketch, 10,000 keys of one report", 10_000),
    "pem-keys": ("PEM's defaults, 10,000 keys of one report", 10_000),
}


def _run(job: str, folder: str) -> None:
    import apache_beam as beam

    import beam_ldp as ldp

    count, per_key = _JOBS[job][1], job != "large"
    values, names = zipf_strings(10 if per_key else PEM_STRINGS, 10_000)
    spec: ldp.Mechanism = ldp.CountMin(epsilon=EPSILON, rows=1024, columns=2048)
    analyse: beam.PTransform = ldp.EstimateFrequencies(spec, per_key=per_key, candidates=names)
    if job == "pem-keys":
        spec = ldp.PrefixExtending(epsilon=EPSILON)
        analyse = ldp.FindHeavyHitters(spec, per_key=True)
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        numbers = pipeline | beam.Create(range(count if per_key else count // len(values)))
        users = numbers | beam.Map(lambda i: (i, values[i]) if per_key else values)
        _ = users | ldp.Randomise(spec, per_key=per_key) | analyse | ldp.WriteEstimates(folder)


def main() -> None:
    print()
    table = Table("Pipeline", "CPU seconds", "Peak memory", "Target")
    for job, (title, count) in _JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            usage = measure(__spec__.name, job, folder)
            if json.loads(Path(folder, "summary.json").read_text())["reports"] != count:
                raise SystemExit(f"{job} lost reports.")
        figures = f"{usage.cpu_seconds:.0f}", f"{usage.megabytes:.0f} MB"
        table.row(title, *figures, verdict("under 1 GB", usage.megabytes < 1000))


if __name__ == "__main__":
    if sys.argv[1:]:
        _run(*sys.argv[1:])
    else:
        main()
