"""The `compare` job: two output folders become a third, of their differences."""

from collections.abc import Iterable
from typing import Any

from beam_ldp.analysis.comparing.compare import compare
from beam_ldp.analysis.comparing.sides import Folder
from beam_ldp.beam.io import file_systems as storage
from beam_ldp.core.errors import InputError
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section

from ..report.page import render


def compare_folders(sides: Iterable[Any], output: str, rate: float, noise_only: bool) -> str:
    """Each side is a folder's path, its letter, its key and its window's start."""
    folders = [Folder(*side) for side in sides]
    if storage.absolute(output).rstrip("/") in (
        storage.absolute(folder.path).rstrip("/") for folder in folders
    ):
        raise InputError(f"{output} holds results that are being compared. Write somewhere else.")
    result = compare(*folders, false_discovery_rate=rate, noise_only=noise_only)
    with storage.Draft(output) as draft:
        write_folder(draft.create, [Section(result)], page=render)
    return f"{result.byline}\nEach estimate is {result.unit}.\n{result.format_table()}"
