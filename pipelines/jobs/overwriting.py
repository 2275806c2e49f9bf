"""Keeps a command from writing over one of its inputs, or over what cannot be made again."""

import os
from fnmatch import fnmatch

from beam_ldp.core.errors import InputError
from beam_ldp.federated.keys import SECRET_FILE
from beam_ldp.storage.buckets import in_bucket
from beam_ldp.storage.files import RELEASE_FILE, exists, resolved
from beam_ldp.tables.files import local_files

_RELEASED = (RELEASE_FILE, "head-list.json", "federated-spec.json")


def refuse_overwriting(output: str, *patterns: str | None) -> None:
    local = (pattern for pattern in patterns if pattern and "://" not in pattern)
    sources = [path for pattern in local for path in local_files(pattern)]
    if not exists(output):
        return
    target = resolved(output)
    if in_bucket(output):
        is_input = any(fnmatch(str(target), it) or it == output for it in patterns if it)
    else:
        is_input = any(os.path.samefile(output, source) for source in sources)
    if is_input:
        raise InputError(f"{output} is also an input. Give the output another name.")
    if target.name == SECRET_FILE or (
        target.name in _RELEASED and exists(target.parent / RELEASE_FILE)
    ):
        raise InputError(
            f"{output} is a key or a release, which is never replaced. Name another file."
        )
