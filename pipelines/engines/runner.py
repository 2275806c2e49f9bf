"""Runs a Beam pipeline on a named runner, and turns its failures into one clear message."""

import errno
import io
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners import create_runner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_ldp.beam.io.storage_options import using
from beam_ldp.core.errors import InputError

from .. import garbage
from ..console import progress

# Beam's own DirectRunner first tries to download Prism, so these all mean the in-process runner.
_IN_PROCESS = {"local", "direct", "switchingdirect", "fnapi"}
# Left to itself, Beam downloads these runners' programs.
_PROGRAMS = {
    "flink": "flink_job_server_jar",
    "spark": "spark_job_server_jar",
    "prism": "prism_location",
}
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)


@dataclass(frozen=True)
class Engine:
    """`--runner`, and the options after `--`."""

    runner: str = "local"
    arguments: Sequence[str] = ()

    @property
    def is_pyflink(self) -> bool:
        """`flink` is Flink's own Python API. Beam's runner for Flink is `FlinkRunner`."""
        return self.runner.lower() == "flink"

    @property
    def is_in_process(self) -> bool:
        return not self.is_pyflink and _short(self.beam_runner) in _IN_PROCESS

    def require_beam(self, job: str) -> None:
        if self.is_pyflink:
            raise InputError(
                f"{job} needs Beam, which --runner flink does not run. Use local or a Beam runner."
            )

    @property
    def beam_runner(self) -> str:
        return _parse(self.arguments)[0].view_as(StandardOptions).runner or self.runner


@contextmanager
def running(engine: Engine, streaming: bool = False) -> Iterator[beam.Pipeline]:
    """A pipeline that runs to its end when the block is left."""
    garbage.resume(garbage.BUSY)
    options, unknown = _parse(engine.arguments)
    standard = options.view_as(StandardOptions)
    if standard.streaming and not streaming:
        raise InputError("This command reads files as a batch. Remove --streaming.")
    name, in_process = engine.beam_runner, engine.is_in_process
    # Other runners define options of their own.
    if in_process and unknown:
        raise InputError(
            f"Beam has no option --{unknown[0]}. Check its spelling, or put it before `--`."
        )
    _require_usable(name, options)
    standard.runner, standard.streaming = "FnApiRunner" if in_process else name, streaming
    try:
        pipeline = beam.Pipeline(FnApiRunner() if in_process else _create(name), options)
    except ValueError as error:
        raise InputError(" ".join(str(error).split())) from None
    yield pipeline
    with progress("Streaming" if streaming else "Combining"):
        _finish(pipeline, in_process, streaming)


def storage_from(arguments: Sequence[str]) -> AbstractContextManager[None]:
    """Inside the block, every read and write follows the storage options among the arguments."""
    options, unknown = _parse(arguments)
    # With a misspelt endpoint, the first request would go to another store.
    if misspelt := [name for name in unknown if name.startswith(("s3", "aws"))]:
        raise InputError(f"Beam has no option --{misspelt[0]}. Check its spelling.")
    return using(options)


def _finish(pipeline: beam.Pipeline, in_process: bool, streaming: bool) -> None:
    """Runs a pipeline. For a batch, Beam's log would only repeat its error as a traceback."""
    logging.disable(logging.NOTSET if streaming else logging.CRITICAL)
    job = None
    try:
        job = pipeline.run()
        job.wait_until_finish()
    except (KeyboardInterrupt, SystemExit):
        # A stream is meant to outlive the command, but nobody would publish a batch's results.
        if job and not in_process and not streaming:
            with suppress(Exception):
                job.cancel()
        raise
    except Exception as error:
        cause = error.__context__
        while isinstance(cause, Exception):
            cause = cause.__context__
        # Beam wraps Ctrl-C and SIGTERM like any failure of a step.
        if isinstance(cause, KeyboardInterrupt | SystemExit):
            raise cause from None
        raise_input_error_in(
            f"InputError: {error}" if isinstance(error, InputError) else str(error)
        )
        # Beam may wrap this too, and NumPy's and Arrow's kinds of it have names that end alike.
        if re.search(r"MemoryError\b", f"{type(error).__name__}: {error}"):
            raise MemoryError from None
        for number in _DISK_ERRORS:
            if f"OSError: [Errno {number}]" in f"{type(error).__name__}: {error}":
                raise OSError(number, os.strerror(number)) from None
        if in_process:
            raise
        reason = str(error).strip().rpartition("\n")[2] or type(error).__name__
        if job is None:
            raise InputError(
                f"The runner did not take the job: {reason}. Check its address and the other "
                "options after `--`."
            ) from None
        raise InputError(
            f"The job failed on the runner: {reason}. Its logs say more. If a worker was lost, "
            "run the command again."
        ) from None
    finally:
        logging.disable(logging.NOTSET)


def raise_input_error_in(text: str) -> None:
    """Workers in other processes send their error back as text."""
    if found := re.search(r"InputError: (.+?)(?: \[while running .*)?$", text, re.MULTILINE):
        raise InputError(found[1]) from None


def _short(name: str) -> str:
    return name.rpartition(".")[2].lower().removesuffix("runner")


def _require_usable(name: str, options: PipelineOptions) -> None:
    if _short(name) == "dask":
        raise InputError("Beam's Dask runner ignores windows and drops outputs. Use another.")
    if option := _PROGRAMS.get(_short(name)):
        values = options.get_all_options()
        if not values["job_endpoint"] and not os.path.isfile(values[option] or ""):
            raise InputError(
                f"The runner {name} needs a file that beam-ldp does not download. Name it after "
                f"`--`, as --{option}=FILE."
            )


def _parse(arguments: Sequence[str]) -> tuple[PipelineOptions, list[str]]:
    """The options, and the names among them that Beam does not know."""
    options = PipelineOptions(list(arguments))
    if not arguments:  # Listing Beam's options is slow.
        return options, []
    complaints = io.StringIO()
    try:
        with redirect_stderr(complaints):
            given = set(options.get_all_options(retain_unknown_options=True))
    except SystemExit:
        reason = complaints.getvalue().rpartition("error: ")[2].strip()
        raise InputError(f"Beam cannot read the options after `--`: {reason}.") from None
    return options, sorted(given - set(PipelineOptions([]).get_all_options()))


def _create(name: str) -> Any:
    try:
        return create_runner(name)
    except (ValueError, ImportError, AttributeError):
        raise InputError(
            f"Beam has no runner {name!r} here. Use local, flink, or one such as DataflowRunner."
        ) from None
