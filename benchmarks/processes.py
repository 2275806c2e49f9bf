"""Runs a job in a process of its own, and gives its CPU time and peak memory."""

import resource
import subprocess
import sys
from typing import NamedTuple

# A process starts with its parent's peak memory, so a small one stands between us and the job.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}", end="")
sys.exit(status)
"""
_MEGABYTES = (1 if sys.platform == "darwin" else 1024) / 1e6


class Usage(NamedTuple):
    printed: str
    cpu_seconds: float
    megabytes: float

    @property
    def own_seconds(self) -> float:
        """What the job printed last, if it timed itself."""
        return float(self.printed.split()[-1])


def measure_process(*command: object, status: int = 0) -> Usage:
    words = list(map(str, command))
    launch = [sys.executable, "-c", _LAUNCHER, *words]
    done = subprocess.run(launch, capture_output=True, text=True, check=False)
    if done.returncode != status:
        raise SystemExit(f"{done.stderr}\nThis job failed: {' '.join(words[1:])}")
    printed, _, usage = done.stdout.rpartition("\n")
    seconds, peak = map(float, usage.split())
    return Usage(printed, seconds, peak * _MEGABYTES)


def measure(module: str, *arguments: object) -> Usage:
    return measure_process(sys.executable, "-m", module, *arguments)


def in_megabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * _MEGABYTES
