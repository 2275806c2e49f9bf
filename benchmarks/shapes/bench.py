"""What every shape needs: running a command, writing reports, and printing a comparison."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter

from ..processes import Usage, measure_process
from ..table import Table
from ..workload import zipf_values

MILLION = 1_000_000


class Bench:
    """Commands run in the current folder, and their times are those of the whole process."""

    def __init__(self, released_python: str) -> None:
        self._released_python = released_python
        self._table = Table("Work", "Measured", "Reference", "Measured", "Ratio")

    def run(self, line: str, *, released: bool = False, status: int = 0) -> Usage:
        python = self._released_python if released else sys.executable
        return measure_process(python, "-m", "beam_ldp_pipelines", *line.split(), status=status)

    def estimate(
        self, arguments: str, reports: int, *, released: bool = False, command: str = "estimate"
    ) -> Usage:
        """Stops the benchmark unless the result accounts for that many reports."""
        folder = "released" if released else "out"
        usage = self.run(f"{command} {arguments} -o {folder}", released=released)
        counted = json.loads(Path(folder, "summary.json").read_text())["reports"]
        if counted != reports:
            raise SystemExit(f"{command} {arguments} counted {counted:,} of {reports:,} reports.")
        return usage

    def reference(self, job: str, path: str, records: int) -> Usage:
        """Runs one of references.py's programs."""
        script = Path(__file__).with_name("references.py")
        usage = measure_process(sys.executable, "-P", script, job, path)
        if int(usage.printed.split()[0]) != records:
            raise SystemExit(f"The reference did not see all {records:,} records of {path}.")
        return usage

    def row(self, work: str, ours: float, reference: str, theirs: float, unit: str = "s") -> None:
        shown = (f"{it:,.{2 if it < 100 else 0}f} {unit}" for it in (ours, theirs))
        ratio = f"{float(f'{ours / theirs:.3g}'):g}"
        self._table.row(work, next(shown), reference, next(shown), ratio)


def least(run: Callable[[], Usage]) -> Usage:
    """The quickest of three runs, which also leaves out the compiling in an install's first."""
    return min((run() for _ in range(3)), key=lambda usage: usage.cpu_seconds)


def write_reports(spec: ldp.Mechanism, path: str, count: int, values: Any = None) -> None:
    """Randomises the values again and again. By default they are integers under 1,024."""
    values = zipf_values(1024, min(count, MILLION)) if values is None else values
    with open(path, "wb") as file:
        writer = ReportWriter(file, spec, Entropy())
        for start in range(0, count, len(values)):
            writer.write(spec.randomise(values[: count - start]))
