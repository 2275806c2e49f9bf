"""The public key under which `--per-key` counts a file."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from beam_ldp.beam.elements import key_text
from beam_ldp.beam.io import file_systems as storage
from beam_ldp.beam.io.write_reports import key_in_name
from beam_ldp.core.errors import counted
from beam_ldp.counting.report_files import KEY_ENTRY

from ...console import note


def report_keys(paths: Sequence[str], per_key: bool) -> list[str | None]:
    """For each file, the key in its header, or else the name of its folder."""
    if not per_key:
        return [None] * len(paths)
    with ThreadPoolExecutor(16) as pool:  # Remote headers take a round trip each.
        stored = dict(zip(paths, pool.map(_key_in_header, paths), strict=True))
    doubtful = [
        path
        for path in paths
        if stored[path] is None and key_in_name(path) not in (None, folder_name(path))
    ]
    if doubtful:
        first = doubtful[0]
        note(
            f"the key in the name and the folder disagree for {counted(len(doubtful), 'file')} "
            f"with no key in the header. {first} counts under {folder_name(first)}, not "
            f"{key_in_name(first)}. Move each such file into a folder named after its key."
        )
    return [folder_name(path) if stored[path] is None else stored[path] for path in paths]


def folder_name(path: str) -> str:
    return key_text(os.path.basename(os.path.dirname(storage.absolute(path))))


def _key_in_header(path: str) -> str | None:
    with storage.open_avro(path) as reader:
        return reader.text(KEY_ENTRY)
