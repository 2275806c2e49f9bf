"""The `blend` command on 5M users, against a plain Beam count of the same log. A process each."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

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
    from beam_ldp_pipelines import blend, blend_output, cli  # noqa: F401 - not to be timed

    start = time.process_time()
    with suppress(SystemExit):
        cli.main(["blend", path, *_BLEND.split(), *flags, "-o", out])
    summary = json.loads(Path(out, "summary.json").read_text())
    if (summary["users"], summary["found"]) != (_USERS, 100):
        raise SystemExit("The result does not account for the log.")
    print(time.process_time() - start)


def _measure(*arguments: str) -> tuple[float, float, float]:
    """CPU seconds after the imports and in all, and peak megabytes."""
    command = [sys.executable, "-m", __spec__.name, *arguments]
    process = subprocess.Popen(command, stdout=subprocess.PIPE)
    printed = process.stdout.read() if process.stdout else b""
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"The job {arguments[0]} failed.")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return float(printed.split()[-1]), usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.tsv"
        subprocess.run([sys.executable, "-m", __spec__.name, "write", log], check=True)
        plain, plain_in_all, memory = _measure("count", log)
        columns = "Users per CPU second", "Against plain", "With start-up", "Peak memory"
        table = Table("Job", *columns, "Targets")
        table.row("A plain Beam count", rate(_USERS / plain), "1x", "1x", f"{memory:.0f} MB", "")
        for number, flags in enumerate(("", " --user-column AnonID")):
            seconds, in_all, memory = _measure("blend", log, f"{folder}/{number}", *flags.split())
            targets = verdict("10x", plain >= 10 * seconds), verdict("2 GB", memory < 2000)
            table.row(
                *(f"`blend{flags}`", rate(_USERS / seconds), f"{plain / seconds:.1f}x"),
                *(f"{plain_in_all / in_all:.1f}x", f"{memory:.0f} MB", "; ".join(targets)),
            )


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
