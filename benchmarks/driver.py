"""The peak memory of commands as their tables and keys grow. One process for each."""

import contextlib
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from .processes import in_megabytes, measure
from .table import Table

_VALUES = [f"value{number}" for number in range(64)]
_CENTRAL = "--epsilon 4 --delta 1e-7"
_COMMANDS = {
    "hhh": f"table.csv --hierarchy columns:value,item --threshold 1000 {_CENTRAL}",
    "blend": f"table.csv --query-column value --item-column item --opt-in 5% --head 10 {_CENTRAL}",
    "federate": f"table.csv --round-column item --candidates values.csv --width 200 {_CENTRAL}",
    "randomise": "spec.json table.csv --column value",
    "estimate": "spec.json reports/*.avro --per-key",
}


def _write_inputs(rows: str, keys: str) -> None:
    import beam_ldp as ldp
    from beam_ldp.core.entropy import Entropy
    from beam_ldp.counting.report_files import ReportWriter

    spec = ldp.choose(epsilon=2, domain=_VALUES)
    spec.save("spec.json")
    Path("values.csv").write_text("\n".join(["value", *_VALUES]))
    draws = np.random.default_rng(0).integers(0, len(_VALUES), (10**4, 2))
    lines = "".join(f"{_VALUES[value]},item{item % 8}\n" for value, item in draws)
    Path("table.csv").write_text("value,item\n" + lines * (int(rows) // len(draws)))
    Path("reports").mkdir()
    for key in range(int(keys)):
        with open(f"reports/reports-{key}-00000.avro", "wb") as file:
            ReportWriter(file, spec, Entropy(), str(key)).write(spec.randomise(_VALUES))


def _run(command: str) -> None:
    """Runs the command, and prints the peak at which its first pipeline went to the runner."""
    import apache_beam as beam
    from beam_ldp_pipelines.cli import main as run_command

    peaks, run = [], beam.Pipeline.run

    def watched(*arguments: Any, **options: Any) -> Any:
        peaks.append(in_megabytes(resource.getrusage(resource.RUSAGE_SELF)))
        return run(*arguments, **options)

    beam.Pipeline.run = watched
    try:
        run_command([command, *_COMMANDS[command].split(), "-o", command])
    finally:
        print(f"{peaks[0]:.0f}" if peaks else "-")


def main() -> None:
    print()
    table = Table("Command", "Input", "Driver, MB", "With runner and workers, MB", "CPU seconds")
    for rows, keys in (10**6, 100), (10**7, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            measure(__spec__.name, folder, rows, keys)
            for command in _COMMANDS:
                usage = measure(__spec__.name, folder, command)
                size = f"{keys:,} keys" if command == "estimate" else f"{rows:,} rows"
                whole = f"{usage.megabytes:.0f}"
                driver = usage.printed.split()[-1].replace("-", whole)
                table.row(command, size, driver, whole, f"{usage.cpu_seconds:.1f}")


if __name__ == "__main__":
    if sys.argv[1:]:
        with contextlib.chdir(sys.argv[1]):
            if sys.argv[3:]:
                _write_inputs(*sys.argv[2:])
            else:
                _run(sys.argv[2])
    else:
        main()
