"""Keeps a command from writing over one of its inputs, or over what cannot be made again."""

import os

from beam_ldp.core.errors import InputError
from beam_ldp.federated.keys import SECRET_FILE
from beam_ldp.storage.files import RELEASE_FILE
from beam_ldp.tables.files import local_files

_RELEASED = (RELEASE_FILE, "head-list.json", "federated-spec.json")


def refuse_overwriting(output: str, *patterns: str | None) -> None:
    local = (pattern for pattern in patterns if pattern and "://" not in pattern)
    sources = [path for pattern in local for path in local_files(pattern)]
    if not os.path.exists(output):
        return
    if any(os.path.samefile(output, source) for source in sources):
        raise InputError(f"{output} is also an input. Give the output another name.")
    folder, name = os.path.split(os.path.realpath(output))
    if name == SECRET_FILE or (
        os.path.exists(os.path.join(folder, RELEASE_FILE)) and name in _RELEASED
    ):
        raise InputError(
            f"{output} is a key or a release, which is never replaced. Name another file."
        )
