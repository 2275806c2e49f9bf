"""Runs a job in a process of its own, whose peak memory is then the job's."""

import os
import resource
import subprocess
import sys
from typing import NamedTuple


class Usage(NamedTuple):
    printed: str
    cpu_seconds: float
    megabytes: float

    @property
    def own_seconds(self) -> float:
        """What the job printed last, if it timed itself."""
        return float(self.printed.split()[-1])


def measure(module: str, *arguments: object) -> Usage:
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This job failed: {' '.join(command[2:])}")
    return Usage(printed, usage.ru_utime + usage.ru_stime, in_megabytes(usage))


def in_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
