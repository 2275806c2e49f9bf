"""Windows, Flink and Kafka, through the commands. Needs `make -C runners install`, and Linux.

Flink, Kafka and the command share this machine, so their figures are in wall-clock seconds.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import apache_beam as beam
import numpy as np

import beam_ldp as ldp
from beam_ldp.core.arrays import Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.report_files import ReportWriter
from runners import servers

from .table import Table, rate, verdict
from .workload import EPSILON, cpu_seconds, zipf_values

_MILLION = 1_000_000
_BATCH, _STREAM = 50 * _MILLION, 5 * _MILLION
_LIVE_RATE, _LIVE_SECONDS = 20_000, 60
_START = 1_700_006_400
_SPEC = replace(ldp.choose(epsilon=EPSILON, domain=1024), time_resolution=1)
_COMMAND = [sys.executable, "-m", "beam_ldp_pipelines"]


def _write(path: str, count: int, minute_of: Callable[[Ints], Ints] | None) -> None:
    values = zipf_values(1024, 100_000)
    with open(path, "wb") as file:
        writer = ReportWriter(file, _SPEC, Entropy())
        for start in range(0, count, len(values)):
            numbers = start + np.arange(len(values))
            times = _START + 60 * minute_of(numbers) if minute_of else None
            writer.write(replace(_SPEC.randomise(values), times=times))


def _seconds(command: str, expected: int | None = None) -> float:
    """Runs a command into a new folder, and checks that it counted every report."""
    with tempfile.TemporaryDirectory(dir=".") as folder:
        began = time.perf_counter()
        output = ["-o", folder] if expected else []
        subprocess.run([*_COMMAND, *command.split(), *output], check=True, capture_output=True)
        taken = time.perf_counter() - began
        if expected:
            _require_total(Path(folder), expected)
    return taken


def _total(folder: Path) -> int:
    summaries = [*folder.glob("summary.json"), *folder.glob("[0-9]*/summary.json")]
    return sum(json.loads(path.read_text())["reports"] for path in summaries)


def _require_total(folder: Path, expected: int) -> None:
    if _total(folder) != expected:
        raise SystemExit(f"Counted {_total(folder):,} of {expected:,} reports.")


def _windowed_batch() -> None:
    def transform(path: str, windows: ldp.Windows | None) -> None:
        with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
            reports = pipeline | ldp.ReadReports(path, _SPEC, timestamps=False)
            _ = reports | ldp.EstimateFrequencies(_SPEC, windows=windows)

    count = _BATCH // 100_000
    _write("shuffled.avro", _BATCH, lambda numbers: numbers % count)
    print(f"\n{_BATCH:,} reports, d = 1,024 ({_SPEC.name}), in {count} windows of 100,000.\n")
    table = Table("Work", "Order", "No windows", "1m", "Ratio", "10m every 1m")
    choices = None, ldp.Windows("1m"), ldp.Windows("10m", every="1m")
    ratios = {}
    for name, order in ("Transforms", "sorted"), ("Transforms", "shuffled"):
        times = [cpu_seconds(lambda: transform(f"{order}.avro", it), 2) for it in choices]  # noqa: B023
        ratios[f"{name}, {order}"] = times[0] / times[1]
        table.row(name, order, *_rates_and_ratio(times))
    flags = "", "--window 1m", "--window 10m --every 1m"
    times = [_seconds(f"estimate spec.json sorted.avro {it}", _BATCH) for it in flags]
    ratios["`estimate`, whole command, sorted"] = times[0] / times[1]
    table.row("`estimate`, whole command", "sorted", *_rates_and_ratio(times))
    print()
    for name, ratio in ratios.items():
        print("-", verdict(f"{name}: half of the unwindowed rate", ratio >= 0.5))
    os.remove("shuffled.avro")


def _rates_and_ratio(times: list[float]) -> list[str]:
    plain, fixed, sliding = (rate(_BATCH / taken) for taken in times)
    return [plain, fixed, f"{times[0] / times[1]:.2f}", sliding]


def _compare_runners(broker: str) -> None:
    """A small input gives the fixed cost, and the difference to a large one the sustained rate."""
    _write("small.avro", 100_000, lambda numbers: numbers * 0)
    _write("stream.avro", _STREAM, lambda numbers: numbers // (_STREAM // 1000))
    for name in ("small", "stream"):
        _seconds(f"replay spec.json {name}.avro --to kafka://{broker}/{name}")
    print()
    table = Table("Job", "Runner", "Reports", "Seconds", "Of which fixed", "Sustained rate")
    for job, command, large, count in (
        ("batch", "estimate spec.json {}.avro", "sorted", _BATCH),
        (
            "stream",
            f"stream spec.json kafka://{broker}/{{}} --window 20m --until-end",
            "stream",
            _STREAM,
        ),
    ):
        for runner in ("local", "flink"):
            run = f"{command} --runner {runner}"
            fixed = min(_seconds(run.format("small"), 100_000) for _ in range(2))
            whole = min(_seconds(run.format(large), count) for _ in range(2))
            is_clear = whole > 1.1 * fixed
            sustained = (
                rate((count - 100_000) / (whole - fixed)) if is_clear else "Too quick to tell"
            )
            table.row(job, runner, rate(count), f"{whole:.1f}", f"{fixed:.1f}", sustained)


def _delays(broker: str) -> None:
    _write("live.avro", _LIVE_RATE * _LIVE_SECONDS, None)
    print(f"\nFrom a window's end to its folder, with {_LIVE_RATE:,} reports a second.\n")
    table = Table("Runner", "Windows", "Median delay", "Longest")
    for runner in ("local", "flink"):
        topic, folder = f"kafka://{broker}/live-{runner}", Path(f"live-{runner}")
        replay = f"replay spec.json live.avro --to {topic} --rate {_LIVE_RATE}"
        stream = f"stream spec.json {topic} --window 1s --runner {runner} -o {folder}"
        with _started(replay) as devices:
            time.sleep(5)  # For the topic to be made.
            with _started(stream) as process:
                devices.wait(2 * _LIVE_SECONDS)
                time.sleep(10)
                process.terminate()
        _require_total(folder, _LIVE_RATE * _LIVE_SECONDS)
        # The first half has the backlog from before the job was up.
        summaries = sorted(folder.glob("*/summary.json"))[_LIVE_SECONDS // 2 :]
        delays = [
            path.stat().st_mtime - datetime.fromisoformat(path.parent.name).timestamp() - 1
            for path in summaries
        ]
        table.row(
            runner, str(len(delays)), *(f"{f(delays):.2f} s" for f in (statistics.median, max))
        )


def _memory(broker: str) -> None:
    command = f"stream spec.json kafka://{broker}/stream --window 1m --until-end -o thousand"
    peaks = {}
    with _started(command) as process:
        assert process.stdout
        for number, _ in enumerate(process.stdout, 1):
            if number in (100, 250, 500, 1000):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peaks[number] = int(re.findall(r"VmHWM:\s*([0-9]+)", status)[0]) / 1000
    _require_total(Path("thousand"), _STREAM)
    print()
    table = Table("Windows published", *map(str, peaks))
    table.row("Peak memory so far", *(f"{peak:.0f} MB" for peak in peaks.values()))
    growth = peaks[1000] / peaks[250]
    print("\n-", verdict(f"Four times the windows take {growth:.2f}x the memory", growth <= 1.1))


def _started(command: str) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([*_COMMAND, *command.split()], stdout=subprocess.PIPE)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        _SPEC.save("spec.json")
        _write("sorted.avro", _BATCH, lambda numbers: numbers // 100_000)
        _windowed_batch()
        with (
            servers.kafka(Path(scratch, "k")) as broker,
            servers.flink(Path(scratch, "f")) as flink,
        ):
            os.environ.update(flink.environment)
            _compare_runners(broker)
            _delays(broker)
            _memory(broker)


if __name__ == "__main__":
    main()
