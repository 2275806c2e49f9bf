"""Runs a Beam pipeline on a named runner, and turns its failures into one clear message."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from apache_beam.runners import create_runner
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from beam_ldp.core.errors import InputError

from .console import progress

# Beam's own DirectRunner first tries to download Prism, so these all mean the in-process runner.
_IN_PROCESS = {"local", "direct", "switchingdirect", "fnapi"}


@contextmanager
def running(runner: str, arguments: Sequence[str]) -> Iterator[beam.Pipeline]:
    """A pipeline that runs to its end when the block is left."""
    options, known, given = _parse(arguments)
    standard = options.view_as(StandardOptions)
    if standard.streaming:
        raise InputError("estimate reads files as a batch. Remove --streaming.")
    name = standard.runner or runner
    in_process = name.rpartition(".")[2].lower().removesuffix("runner") in _IN_PROCESS
    # Other runners define options of their own.
    if in_process and (unknown := sorted(given - known)):
        raise InputError(
            f"Beam has no option --{unknown[0]}. Check its spelling, or put it before `--`."
        )
    standard.runner = "FnApiRunner" if in_process else name
    try:
        pipeline = beam.Pipeline(FnApiRunner() if in_process else _create(name), options)
    except ValueError as error:
        raise InputError(" ".join(str(error).split())) from None
    yield pipeline
    # In process, Beam's log would only repeat the error below as a traceback.
    logging.disable(logging.CRITICAL if in_process else logging.NOTSET)
    try:
        with progress("Combining"):
            pipeline.run().wait_until_finish()
    except Exception as error:
        # Workers in other processes send their error back as text.
        text = f"InputError: {error}" if isinstance(error, InputError) else str(error)
        messages = re.findall(r"InputError: (.+?)(?: \[while running .*)?$", text, re.MULTILINE)
        if not messages:
            raise
        raise InputError(messages[0]) from None
    finally:
        logging.disable(logging.NOTSET)


def _parse(arguments: Sequence[str]) -> tuple[PipelineOptions, set[str], set[str]]:
    """The options, the names that Beam knows, and the names that were given."""
    options = PipelineOptions(list(arguments))
    complaints = io.StringIO()
    try:
        with redirect_stderr(complaints):
            given = set(options.get_all_options(retain_unknown_options=True))
    except SystemExit:
        reason = complaints.getvalue().rpartition("error: ")[2].strip()
        raise InputError(f"Beam cannot read the options after `--`: {reason}.") from None
    return options, set(PipelineOptions([]).get_all_options()), given


def _create(name: str) -> Any:
    try:
        return create_runner(name)
    except (ValueError, ImportError, AttributeError):
        raise InputError(
            f"Beam has no runner {name!r} here. Use local, or one such as FlinkRunner."
        ) from None
