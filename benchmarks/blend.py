"""The `blend` command on 5M users, against a plain Beam count of the same log. A process each."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .processes import Usage, measure
from .table import Table, rate, verdict

_USERS, _SHARED_QUERIES, _BLOCK = 5_000_000, 50_000, 100_000
_BLEND = (
    "--query-column Query --item-column ClickURL --opt-in 0.05 --head 100 --epsilon 4 --delta 1e-7"
)


def _write_log(path: str) -> None:
    """The synthetic log in AOL's layout, with one row for each user and rare queries unique."""
    import numpy as np

    from .blend_logs import synthetic_ranks

    queries, items = synthetic_ranks(_USERS, seed=0)
    queries = np.where(queries < _SHARED_QUERIES, queries, _SHARED_QUERIES + np.arange(_USERS))
    items = np.random.default_rng(1).permutation(items)
    with open(path, "w") as file:
        file.write("AnonID\tQuery\tQueryTime\tItemRank\tClickURL\n")
        for start in range(0, _USERS, _BLOCK):
            part = slice(start, start + _BLOCK)
            rows = enumerate(zip(queries[part].tolist(), items[part].tolist(), strict=True), start)
            file.writelines(
                f"{user}\tsearch {q}\t2006-03-01 07:17:12\t{i + 1}\thttp://www.s{q}-{i}.example\n"
                for user, (q, i) in rows
            )
    print(f"\n{_USERS:,} users, with {len(np.unique(queries)):,} distinct queries.\n")


def _count_plainly(path: str) -> None:
    import apache_beam as beam

    start = time.process_time()
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        lines = pipeline | beam.io.ReadFromText(path, skip_header_lines=1)
        records = lines | beam.Map(lambda line: tuple(line.split("\t")[1::3]))
        _ = records | beam.combiners.Count.PerElement()
    print(time.process_time() - start)


def _blend(path: str, out: str, *flags: str) -> None:
    from beam_ldp_pipelines import cli
    from beam_ldp_pipelines.jobs.central import blend, blend_output  # noqa: F401 - not to be timed

    start = time.process_time()
    with suppress(SystemExit):
        cli.main(["blend", path, *_BLEND.split(), *flags, "-o", out])
    summary = json.loads(Path(out, "summary.json").read_text())
    if (summary["users"], summary["found"]) != (_USERS, 100):
        raise SystemExit("The result does not account for the log.")
    print(time.process_time() - start)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.tsv"
        print(measure(__spec__.name, "write", log).printed, end="")
        plain = measure(__spec__.name, "count", log)
        columns = "Users per CPU second", "Against plain", "With start-up", "Peak memory"
        table = Table("Job", *columns, "Targets")

        def row(job: str, usage: Usage, targets: str) -> None:
            ratios = plain.own_seconds / usage.own_seconds, plain.cpu_seconds / usage.cpu_seconds
            figures = *(f"{ratio:.1f}x" for ratio in ratios), f"{usage.megabytes:.0f} MB"
            table.row(job, rate(_USERS / usage.own_seconds), *figures, targets)

        row("A plain Beam count", plain, "")
        for number, flags in enumerate(("", " --user-column AnonID")):
            ours = measure(__spec__.name, "blend", log, f"{folder}/{number}", *flags.split())
            quick = verdict("10x", plain.own_seconds >= 10 * ours.own_seconds)
            row(f"`blend{flags}`", ours, f"{quick}; {verdict('2 GB', ours.megabytes < 2000)}")


if __name__ == "__main__":
    if sys.argv[1:]:
        jobs: dict[str, Callable[..., None]] = {
            "write": _write_log,
            "count": _count_plainly,
            "blend": _blend,
        }
        jobs[sys.argv[1]](*sys.argv[2:])
    else:
        main()
