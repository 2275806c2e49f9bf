"""Starts the servers of a cluster without a shared disk, from what the Makefile installed."""

import fcntl
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..servers import HERE, HOST, INSTALLED, await_ready, free_port, started

_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1  # From Linux's sockios.h and if.h.
_REQUEST = struct.Struct("16sH22x")


def s3_environment(port: int) -> dict[str, str]:
    """A client that lacked an endpoint or keys would ask Amazon, or a metadata address."""
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": "loopback",
        "AWS_SECRET_ACCESS_KEY": "loopback-only",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": f"{HOST},localhost",
    }


@contextmanager
def seaweed(folder: Path, port: int) -> Iterator[None]:
    """Serves S3 to the clients of `s3_environment`."""
    command = [_program("WEED", "seaweed/bin/weed"), "server", f"-dir={folder}"]
    command += [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=20"]
    command += ["-s3", f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    for part in "master", "volume", "filer":
        command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
    with _listening(command, port, folder / "seaweed.txt", s3_environment(port)):
        yield


@contextmanager
def prism(folder: Path) -> Iterator[str]:
    """Gives the job server's address. Call `raise_loopback` first."""
    _require_isolation()
    port = free_port()
    command = [_program("PRISM", "prism/prism"), f"-job_port={port}", "-serve_http=false"]
    with _listening(command, port, folder / "prism.txt", {}):
        yield f"{HOST}:{port}"


@contextmanager
def workers(log: Path, hidden: Path) -> Iterator[str]:
    """Gives the address of a pool of workers, to whom the folder `hidden` is empty."""
    port = free_port()
    hiding = ["sh", "-c", 'mount -t tmpfs hidden "$0" && exec "$@"', hidden]
    pool = [sys.executable, "-m", "runners.portable.workers", str(port)]
    command = ["unshare", "--map-root-user", "--mount", *hiding, *pool]
    with _listening(command, port, log, {"PYTHONPATH": str(HERE.parent)}):
        yield f"{HOST}:{port}"


def raise_loopback() -> None:
    """A new network namespace begins with its loopback interface down."""
    _require_isolation()
    _flags(_SET_FLAGS, "lo", _flags(_GET_FLAGS, "lo") | _UP)


def _require_isolation() -> None:
    if any(name != "lo" and _flags(_GET_FLAGS, name) & _UP for _, name in socket.if_nameindex()):
        raise SystemExit(
            "Error: Prism listens on every interface, so it starts only in a network namespace "
            "that has loopback alone. Run `make test-portable`."
        )


def _flags(request: int, interface: str, flags: int = 0) -> int:
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, request, _REQUEST.pack(interface.encode(), flags))
    return _REQUEST.unpack(answer)[1]


def _program(variable: str, installed: str) -> str:
    path = os.environ.get(variable) or str(INSTALLED / installed)
    if not os.path.isfile(path):
        raise SystemExit(
            f"Error: {path} is missing. Unset {variable}, and run `make test-portable`."
        )
    return path


@contextmanager
def _listening(
    command: list[Any], port: int, log: Path, environment: dict[str, str]
) -> Iterator[None]:
    def accepts() -> bool:
        with socket.create_connection((HOST, port)):
            return True

    with started(command, log, environment) as process:
        await_ready(accepts, [process], log.parent)
        yield
