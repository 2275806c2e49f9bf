"""Has our clients of S3 and GCS follow the options that Beam gives to its own file systems."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from apache_beam.io.filesystems import FileSystems
from apache_beam.io.localfilesystem import LocalFileSystem
from apache_beam.options.pipeline_options import PipelineOptions

from ...storage.bucket_clients import VARIABLES, as_variables

_NAMES = [f"{prefix}_{name}" for prefix in ("s3", "aws") for name in VARIABLES]


class _OptionsReceiver(LocalFileSystem):
    """Beam shows a process's options only to a file system, on the driver and on workers alike."""

    def __init__(self, pipeline_options: Any) -> None:
        super().__init__(pipeline_options)
        self.options = pipeline_options

    @classmethod
    def scheme(cls) -> str:
        return "beam-ldp-options"


def storage_options() -> dict[str, Any]:
    options = FileSystems.get_filesystem("beam-ldp-options://").options
    return _as_mapping(options) if isinstance(options, PipelineOptions) else options or {}


@contextmanager
def using(options: PipelineOptions) -> Iterator[None]:
    """Applies options before any pipeline exists, and in the processes that this one starts.

    Beam gives no options to the workers of `multi_processing`, so they get variables.
    """
    variables = as_variables(_as_mapping(options))
    before = {name: os.environ[name] for name in variables if name in os.environ}
    FileSystems.set_options(options)
    os.environ.update(variables)
    try:
        yield
    finally:
        FileSystems.set_options(None)
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@lru_cache(maxsize=8)
def _as_mapping(options: PipelineOptions) -> dict[str, Any]:
    """Beam parses all its options anew each time, which takes longer than a request."""
    given = options.get_all_options(drop_default=True)
    return {name: given.get(name) for name in (*_NAMES, "impersonate_service_account")}
