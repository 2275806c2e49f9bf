"""Runs a Flink cluster or a Kafka broker on loopback, from what the Makefile here installed.

python -m runners.servers flink|kafka    # until Ctrl-C
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
INSTALLED = HERE / ".local"
HOST = "127.0.0.1"

Process = subprocess.Popen[bytes]

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Flink:
    """`environment` is what `--runner flink` needs to find this cluster."""

    port: int
    environment: dict[str, str]
    task_managers: list[Process]

    def get(self, path: str) -> Any:
        """Asks Flink's REST API."""
        with _DIRECT.open(f"http://{HOST}:{self.port}/{path}", timeout=10) as response:
            return json.load(response)


@contextmanager
def flink(folder: Path, port: int = 0, task_managers: int = 2) -> Iterator[Flink]:
    home = _installed("flink/lib/python*/site-packages/pyflink", "flink")
    port, conf = port or free_port(), folder / "conf"
    shutil.copytree(home / "conf", conf, dirs_exist_ok=True)
    # Of Flink's own file, only the options that open Java's modules are kept.
    java_options = next(
        line.partition("all:")[2]
        for line in (home / "conf/config.yaml").read_text().splitlines()
        if line.strip().startswith("all: --add-")
    )
    added = {
        "env.java.opts.all": f"{java_options} -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true",
        "rest.port": port,
        "jobmanager.rpc.port": free_port(),
        "python.executable": INSTALLED / "flink/bin/python",
        "python.client.executable": INSTALLED / "flink/bin/python",
        "execution.checkpointing.dir": (folder / "checkpoints").as_uri(),
        "io.tmp.dirs": folder,
        "web.tmpdir": folder,
        "env.log.dir": folder,
        "env.pid.dir": folder,
    }
    settings = "".join(f"{name}: {str(value).strip()}\n" for name, value in added.items())
    (conf / "config.yaml").write_text((HERE / "flink/config.yaml").read_text() + settings)
    environment = {"FLINK_HOME": str(home), "FLINK_CONF_DIR": str(conf)}
    with ExitStack() as running:
        processes = [
            running.enter_context(
                started(
                    [home / f"bin/{role}.sh", "start-foreground"],
                    folder / f"{role}-{number}.txt",
                    environment,
                )
            )
            for number, role in enumerate(["jobmanager", *["taskmanager"] * task_managers])
        ]
        cluster = Flink(port, environment, processes[1:])
        await_ready(
            lambda: cluster.get("overview")["taskmanagers"] == task_managers, processes, folder
        )
        yield cluster


@contextmanager
def kafka(folder: Path, port: int = 0) -> Iterator[str]:
    """Gives the broker's address. Sending to a new topic makes it, with two partitions."""
    jars = _installed("kafka/kafka_2.13-*.jar", "kafka").parent / "*"
    port, controller = port or free_port(), f"{HOST}:{free_port()}"
    folder.mkdir(parents=True, exist_ok=True)
    settings = folder / "server.properties"
    settings.write_text(
        (HERE / "kafka/server.properties").read_text()
        + f"listeners=PLAINTEXT://{HOST}:{port},CONTROLLER://{controller}\n"
        + f"controller.quorum.voters=1@{controller}\nlog.dirs={folder / 'data'}\n"
    )
    java: list[Any] = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-cp", jars]
    formatting: list[Any] = [
        "format",
        "--ignore-formatted",
        "-t",
        "beam-ldp-local-cluster",
        "-c",
        settings,
    ]
    subprocess.run([*java, "kafka.tools.StorageTool", *formatting], check=True, capture_output=True)
    log = folder / "kafka.txt"
    with started([*java, "kafka.Kafka", settings], log, {}) as broker:
        await_ready(lambda: "Kafka Server started" in log.read_text(), [broker], folder)
        yield f"{HOST}:{port}"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def kill(process: Process) -> None:
    """Ends a server and its children at once, as a machine's failure would."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _installed(pattern: str, name: str) -> Path:
    if not shutil.which("java"):
        raise SystemExit(f"Error: {name} needs Java, and none was found. Install Java 17.")
    for path in INSTALLED.glob(pattern):
        return path
    raise SystemExit(f"Error: {name}'s jars are missing. Run `make -C runners install`.")


@contextmanager
def started(command: list[Any], log: Path, environment: dict[str, str]) -> Iterator[Process]:
    with log.open("wb") as file:
        process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        kill(process)


def await_ready(is_ready: Callable[[], bool], processes: list[Process], folder: Path) -> None:
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and all(it.poll() is None for it in processes):
        with suppress(OSError):
            if is_ready():
                return
        time.sleep(0.25)
    raise SystemExit(
        f"Error: the server did not start. Is its port taken? See the logs in {folder}."
    )


def _serve(name: str) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    folder = INSTALLED / f"{name}-data"
    with suppress(KeyboardInterrupt), ExitStack() as running:
        if name == "flink":
            cluster = running.enter_context(flink(folder, 8081))
            exports = " ".join(f"{key}='{value}'" for key, value in cluster.environment.items())
            print(f"Flink is at http://{HOST}:8081. In another terminal:\n\n  export {exports}\n")
        else:
            print(f"Kafka is at kafka://{running.enter_context(kafka(folder, 9092))}/TOPIC.")
        print("Ctrl-C stops it.", flush=True)
        signal.pause()


if __name__ == "__main__":
    _serve(sys.argv[1])
