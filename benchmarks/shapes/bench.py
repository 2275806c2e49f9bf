"""What every shape needs: running a command, writing reports, and printing a comparison."""

import json
import sys
from pathlib import Path

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter

from ..processes import Usage, measure_process
from ..table import Table
from ..workload import zipf_values

_MILLION = 1_000_000


class Bench:
    """Commands run in the current folder, and their times are those of the whole process."""

    def __init__(self, released_python: str) -> None:
        self._released_python = released_python
        self._table = Table("Work", "Measured", "Reference", "Measured", "Ratio")

    def run(self, line: str, *, released: bool = False, status: int = 0) -> Usage:
        python = self._released_python if released else sys.executable
        return measure_process(python, "-m", "beam_ldp_pipelines", *line.split(), status=status)

    def estimate(self, arguments: str, reports: int, *, released: bool = False) -> Usage:
        """Stops the benchmark unless the result accounts for that many reports."""
        folder = "released" if released else "out"
        usage = self.run(f"estimate {arguments} -o {folder}", released=released)
        counted = json.loads(Path(folder, "summary.json").read_text())["reports"]
        if counted != reports:
            raise SystemExit(f"estimate {arguments} counted {counted:,} of {reports:,} reports.")
        return usage

    def row(self, work: str, ours: float, reference: str, theirs: float, unit: str = "s") -> None:
        shown = (f"{it:,.{2 if it < 100 else 0}f} {unit}" for it in (ours, theirs))
        ratio = f"{float(f'{ours / theirs:.3g}'):g}"
        self._table.row(work, next(shown), reference, next(shown), ratio)


def write_reports(spec: ldp.Mechanism, path: str, count: int, domain: int = 1024) -> None:
    values = zipf_values(domain, min(count, _MILLION))
    with open(path, "wb") as file:
        writer = ReportWriter(file, spec, Entropy())
        for start in range(0, count, _MILLION):
            writer.write(spec.randomise(values[: count - start]))
