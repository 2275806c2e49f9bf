"""The collector, in the CPU time of its own process. Needs `make -C runners install`, and Linux."""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from beam_ldp_pipelines.collector import server

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting import wire
from runners import servers

from .processes import measure
from .table import Table, rate
from .workload import EPSILON, zipf_values

_SPEC = replace(ldp.choose(epsilon=EPSILON, domain=1024), time_resolution=1)
_COMMAND = "beam_ldp_pipelines"
_MILLION = 1_000_000
_START = 1_700_006_400


class _Server(NamedTuple):
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*([0-9]+)", status)[0]) / 1000


@contextmanager
def _started(*arguments: object) -> Iterator[_Server]:
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            yield _Server(process.pid, int(re.findall(r":([0-9]+)", process.stdout.readline())[0]))
        finally:
            process.terminate()
            process.communicate()


async def _empty_handler(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    head = [(b"content-length", b"1")]
    await send({"type": "http.response.start", "status": 200, "headers": head})
    await send({"type": "http.response.body", "body": b"}"})


def _messages(count: int) -> list[bytes]:
    reports = replace(_SPEC.randomise(zipf_values(1024, count)), times=np.full(count, _START))
    return wire.as_messages(_SPEC, wire.encode_records(_SPEC, reports, Entropy()))


def _load(target: _Server, body: bytes, requests: int, connections: int) -> float:
    """The server's CPU seconds for these requests. Each connection waits for its answer."""
    request = b"POST /reports HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(body) + body

    async def device() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", target.port)
        for _ in range(requests // connections):
            writer.write(request)
            if not (await reader.readuntil(b"}")).startswith(b"HTTP/1.1 200"):
                raise SystemExit("The server refused a request.")
        writer.close()

    async def devices() -> None:
        await asyncio.gather(*(device() for _ in range(connections)))

    before = target.cpu_seconds()
    asyncio.run(devices())
    return target.cpu_seconds() - before


def _single_reports(spec: Path) -> None:
    (message,), requests = _messages(1), 20_000
    table = Table("Connections", "Empty handler", "`serve` to a folder", "Ratio")
    with (
        _started("benchmarks.collector", "empty") as empty,
        _started(_COMMAND, "serve", spec, "--port=0", "--to", spec.with_name("single")) as real,
    ):
        for connections in (100, 500):
            turns = [
                [_load(it, message, requests, connections) for it in (empty, real)]
                for _ in range(3)
            ]
            bare, whole = map(median, zip(*turns, strict=True))
            rates = rate(requests / bare), rate(requests / whole)
            table.row(str(connections), *rates, f"{bare / whole:.2f}")


def _memory(spec: Path) -> None:
    body, folder, peaks, seconds = b"".join(_messages(100)), spec.with_name("many"), [], 0.0
    with _started(_COMMAND, "serve", spec, "--port=0", "--to", folder) as collector:
        for _ in range(10):
            seconds += _load(collector, body, _MILLION // 100, 50)
            peaks.append(collector.peak_megabytes())
    measure(_COMMAND, "estimate", spec, folder, "-o", spec.with_name("counted"))
    _require_total(spec.with_name("counted"), 10 * _MILLION)
    print(f"\nIn bodies of 100, it stores {rate(10 * _MILLION / seconds)} reports a CPU second.\n")
    marks = 1, 2, 5, 10
    table = Table("Reports stored", *(f"{mark}M" for mark in marks))
    table.row("Peak memory so far", *(f"{peaks[mark - 1]:.0f} MB" for mark in marks))


def _stream_seconds(spec: Path, broker: str, block: int, count: int) -> float:
    # These load Beam, which must not weigh on the empty handler's process.
    from beam_ldp_pipelines.engines.streaming import kafka
    from beam_ldp_pipelines.engines.streaming.job import Topic

    topic, messages = Topic(broker, f"{block}-{count}"), _messages(10_000)
    values = [b"".join(messages[first : first + block]) for first in range(0, 10_000, block)]
    producer = kafka.producer(topic, sys.exit)
    for _ in range(count // len(messages)):
        for value in values:
            producer.produce(topic.name, value, timestamp=1000 * _START)
        producer.flush()
    source, folder = f"kafka://{broker}/{topic.name}", spec.with_name(topic.name)
    usage = measure(_COMMAND, "stream", spec, source, "--window=1h", "--until-end", "-o", folder)
    _require_total(folder, count)
    return usage.cpu_seconds


def _streams(spec: Path, broker: str) -> None:
    fixed = min(_stream_seconds(spec, broker, block, 10_000) for block in (1, 100))
    print(f"\n`stream` takes {fixed:.1f} CPU seconds to start, which these leave out.\n")
    table, rates = Table("Reports in a Kafka message", "Reports", "A CPU second", "Ratio"), []
    for block, count in (1, 2 * _MILLION), (100, 20 * _MILLION), (5000, 20 * _MILLION):
        rates.append(count / (_stream_seconds(spec, broker, block, count) - fixed))
        table.row(f"{block:,}", rate(count), rate(rates[-1]), f"{rates[-1] / rates[0]:.1f}")


def _require_total(folder: Path, expected: int) -> None:
    total = sum(json.loads(path.read_text())["reports"] for path in folder.rglob("summary.json"))
    if total != expected:
        raise SystemExit(f"Counted {total:,} of {expected:,} reports.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _SPEC.save(spec := Path(scratch, "spec.json"))
        print(f"Requests a CPU second, each with one report: d = 1,024 ({_SPEC.name}).\n")
        _single_reports(spec)
        _memory(spec)
        with servers.kafka(Path(scratch, "kafka")) as broker:
            _streams(spec, broker)


if __name__ == "__main__":
    if sys.argv[1:] == ["empty"]:
        listener = server.listen("127.0.0.1", 0)
        server.run(_empty_handler, listener, lambda: print(server.address(listener), flush=True))
    else:
        main()
