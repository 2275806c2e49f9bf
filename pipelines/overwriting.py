"""Keeps a command from writing over one of its inputs."""

import os

from beam_ldp.core.errors import InputError
from beam_ldp.core.files import match_local


def refuse_overwriting(output: str, *patterns: str | None) -> None:
    sources = [path for pattern in patterns if pattern for path in match_local(pattern).values()]
    if os.path.exists(output) and any(os.path.samefile(output, source) for source in sources):
        raise InputError(f"{output} is also an input. Give the output another name.")
