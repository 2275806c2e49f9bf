"""`--runner flink`: submits a PyFlink job with Flink's own command, and waits for it.

PyFlink needs an older Beam than this package does, so it lives in another Python environment.
This package and a pickled plan travel with each job; `flink_job` is the other end.
"""

import os
import pickle
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from apache_beam.io.filesystems import FileSystems

from beam_ldp.beam.io import file_systems as storage
from beam_ldp.beam.io.input_files import InputFile
from beam_ldp.beam.io.read_reports import SPLIT_BYTES, split_file
from beam_ldp.core.errors import InputError
from beam_ldp.counting.mechanism import Mechanism
from beam_ldp.counting.period import Period

from ..console import note, progress
from .grouping import Grouping
from .row_limit import RowLimit
from .runner import raise_input_error_in
from .streaming.job import StreamJob

_CANCEL_SECONDS = 60


def run_batch(
    arguments: Sequence[str],
    spec: Mechanism,
    files: Sequence[InputFile],
    grouping: Grouping,
    period: Period,
    limit: RowLimit | None,
    scratch: str,
) -> None:
    """Leaves tallies, rejections and coverage in `scratch`."""
    ranges = [
        tuple(part)
        for key, path, size, _ in files
        for part in split_file(((key, storage.absolute(path)), size), SPLIT_BYTES)
    ]
    if ranges:
        with progress("Combining on Flink"):
            _submit(arguments, ("batch", spec, ranges, grouping, period, limit, scratch))


def run_stream(arguments: Sequence[str], job: StreamJob, partitions: list[int]) -> None:
    """Runs until it is interrupted or, with `until_end`, until the job leaves its mark."""
    mark = FileSystems.join(job.folder, f".ended-{os.getpid()}")
    try:
        with progress("Streaming on Flink"):
            _submit(arguments, ("stream", job, partitions, mark), lambda: FileSystems.exists(mark))
    finally:
        storage.remove(mark)


def _submit(
    arguments: Sequence[str], plan: tuple[Any, ...], is_done: Callable[[], bool] = lambda: False
) -> None:
    flink = _flink_command()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        ignored = shutil.ignore_patterns("__pycache__", "assets")
        for name in "beam_ldp", "beam_ldp_pipelines":
            shutil.copytree(str(resources.files(name)), folder / "code" / name, ignore=ignored)
        (folder / "plan").write_bytes(pickle.dumps(plan))
        command = [flink, "run", "-Drest.retry.max-attempts=1"]
        command += [*arguments, "--pyFiles", str(folder / "code")]
        command += ["--pyModule", f"{__package__}.flink_job", str(folder / "plan")]
        with (folder / "log").open("wb") as log:
            # A session of its own keeps Ctrl-C from ending the client before it can cancel.
            client = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            while client.poll() is None and not is_done():
                time.sleep(0.1)
            failed = bool(client.returncode)
        finally:
            (folder / "plan").unlink()  # Tells the client to cancel its job.
            try:
                client.wait(_CANCEL_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(client.pid, signal.SIGTERM)
                note("Flink did not confirm that the job has ended. Check its dashboard.")
        if failed:
            _explain((folder / "log").read_text(errors="replace"))


def _flink_command() -> str:
    if not shutil.which("java", path=_bin_of("JAVA_HOME")):
        raise InputError("Flink needs Java, and none was found. Install Java 17, or set JAVA_HOME.")
    flink = shutil.which("flink", path=_bin_of("FLINK_HOME"))
    if not flink:
        raise InputError(
            "The flink command was not found. Set FLINK_HOME; `make -C runners flink` starts a "
            "local cluster and says how."
        )
    return flink


def _bin_of(variable: str) -> str | None:
    home = os.environ.get(variable)
    return os.path.join(home, "bin") if home else None


def _explain(log: str) -> None:
    raise_input_error_in(log)
    if found := re.search(r"Connection refused: \S*?/?([\w.]+:[0-9]+)", log):
        raise InputError(
            f"No Flink cluster answers at {found[1]}. Start one, or give its address after `--` "
            "as -m HOST:PORT."
        )
    causes = re.findall(r"^(?:Caused by: )?([\w.]+(?:Error|Exception)\b.*)$", log, re.MULTILINE)
    # Flink ends every failure of a Python program with the same line, which says nothing.
    causes = [cause for cause in causes if "Python process exits" not in cause]
    cause = causes[-1] if causes else log.strip().partition("\n")[0]
    raise InputError(f"Flink could not run the job: {cause.rstrip('.')}. Its logs say more.")
