"""The files that a count reads: which hold reports, which hold tallies, and under which key."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from ...core.errors import InputError, counted
from ...core.roles import Summable
from ...counting import tally_format
from ...counting.epochs import KeyEpoch
from ...counting.period import Coverage, Period
from ...counting.report_files import KEY_ENTRY, require_reports_of
from ...counting.tally import Tally
from ...counting.windows import Windows, bounds
from ...storage.files import PathLike
from ..elements import key_text
from .file_systems import absolute, is_local, match_files, open_avro, open_reports
from .write_reports import key_in_name

Patterns = PathLike | Iterable[PathLike]


class InputFile(NamedTuple):
    key: Any
    path: str
    size: int
    holds_tallies: bool


def input_files(
    spec: Summable,
    files: Patterns | Mapping[Any, Patterns],
    per_key: bool = False,
    stored_tallies: bool = False,
    warn: Callable[[str], object] = logging.warning,
) -> list[InputFile]:
    """Matches the files and checks their headers. The arguments are those of `ReadReports`."""
    doubtful = []

    def checked(key: Any, path: str) -> InputFile:
        with open_reports(path, spec) as reader:
            holds_tallies = stored_tallies and tally_format.version_of(reader) is not None
            if holds_tallies:
                next(tally_format.read_disjoint(spec, reader))
            else:
                require_reports_of(spec, reader)
            if per_key and (key := reader.text(KEY_ENTRY)) is None:
                key = _folder_name(path)
                if key_in_name(path) not in (None, key):
                    doubtful.append(path)
            return InputFile(key, path, reader.size, holds_tallies)

    by_key = files if isinstance(files, Mapping) else {None: files}
    named = [
        (key, path)
        for key, patterns in by_key.items()
        for path in match_files([patterns] if isinstance(patterns, str | os.PathLike) else patterns)
    ]
    with ThreadPoolExecutor(16) as pool:
        # Remote headers take a round trip each. On a disk, threads would only get in the way.
        each: Any = map if all(is_local(path) for _, path in named) else pool.map
        found = list(each(lambda pair: checked(*pair), named))
    if first := min(doubtful, default=None):
        warn(
            f"the key in the name and the folder disagree for {counted(len(doubtful), 'file')} "
            f"with no key in the header. {first} counts under {_folder_name(first)}, not "
            f"{key_in_name(first)}. Move each such file into a folder named after its key."
        )
    return found


def read_tallies(
    spec: Summable,
    file: InputFile,
    per_key: bool,
    windows: Windows | None,
    period: Period,
    covered: list[Coverage],
) -> Iterator[tuple[KeyEpoch, Tally]]:
    """A file's tallies in the period. It appends what each one covers to `covered`.

    With `per_key`, a tally that was stored under a key keeps it.
    """
    with open_avro(file.path) as reader:
        for stored in tally_format.read_disjoint(spec, reader):
            covered.append(period.place(stored, file.path))
            if covered[-1].outside or not any(stored.counts.values()):
                continue
            key = stored.key if per_key and stored.key is not None else file.key
            epoch = None
            if windows and stored.window:
                epoch = windows.epoch_of(int(stored.window[0].timestamp()))
                if stored.window[1] > bounds(epoch, windows.epoch_seconds)[1]:
                    raise InputError(
                        f"{file.path} holds a tally that {windows} would cut in two. Use "
                        "multiples of the stored windows with the same --align, or pass the "
                        "reports."
                    )
            elif windows and stored.counts["accepted"]:
                raise InputError(
                    f"{file.path} was stored without windows, so its reports' times are gone. "
                    "Pass the reports, or drop --window."
                )
            yield KeyEpoch(key, epoch), Tally.from_stored(spec, stored)


def _folder_name(path: str) -> str:
    return key_text(os.path.basename(os.path.dirname(absolute(path))))
