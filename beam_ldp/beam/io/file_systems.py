"""Finding, opening and publishing files on a disk, in a bucket or on another file system.

S3 and GCS go through our own client, which has a conditional create. The rest go through Beam's.
"""

import glob
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from apache_beam.io.filesystem import CompressionTypes, FileSystem
from apache_beam.io.filesystems import FileSystems

from ...core.errors import InputError
from ...core.roles import Reporting
from ...counting.end_to_end import MessageFile
from ...storage.avro import MESSAGE_MARKER, BlockReader
from ...storage.bucket_clients import take_options_from
from ...storage.buckets import BucketPath, in_bucket
from ...storage.files import ORDINARY, RELEASE_FILE, PathLike, draft_name, match_local
from ...storage.globs import RESULT_FILES, without_output
from ...storage.store import Store
from .storage_options import storage_options

take_options_from(storage_options)

_WILDCARD = re.compile(r"[*?[]")
# A folder stands for the files that `serve` and `WriteReports` put in it.
_REPORT_FILES = "reports-*.avro"


def is_local(path: str) -> bool:
    return "://" not in path or FileSystems.get_scheme(path) is None


def absolute(path: str) -> str:
    return os.path.abspath(path) if is_local(path) else path


def join(folder: str, name: str) -> str:
    return (
        str(BucketPath.of(folder) / name) if in_bucket(folder) else FileSystems.join(folder, name)
    )


def exists(path: str) -> bool:
    return BucketPath.of(path).exists() if in_bucket(path) else FileSystems.exists(path)


def rename(path: str, target: str) -> None:
    if in_bucket(path):
        BucketPath.of(path).rename(BucketPath.of(target))
    else:
        FileSystems.rename([path], [target])


def match_files(patterns: Iterable[PathLike]) -> list[str]:
    """The files that paths or globs name, each once however often or however it is named."""
    found: dict[object, str] = {}
    for pattern in (os.fspath(pattern) for pattern in patterns):
        if is_local(pattern):
            for identity, path in match_local(_reports_if_folder(pattern)).items():
                found.setdefault(identity, path)
            continue
        if not (paths := list(match_remote(pattern) or _remote_reports_in(pattern))):
            raise InputError(f"No file matches {pattern}. Check the path.")
        found |= {path: path for path in without_output(pattern, paths)}
    if not found:
        raise InputError("No input was named. Pass a path or a glob.")
    real_folder = cache(os.path.realpath)

    def real(path: str) -> object:
        if not is_local(path):
            return path
        folder, name = os.path.split(os.path.realpath(path) if os.path.islink(path) else path)
        return real_folder(folder), name

    return sorted({real(path): path for path in reversed(found.values())}.values())


def _reports_if_folder(path: str) -> str:
    if not os.path.isdir(folder := os.path.expanduser(path)):
        return path
    if not glob.glob(_REPORT_FILES, root_dir=folder):
        raise InputError(
            f"{path} is a folder with no {_REPORT_FILES} in it. Wait for its collector's first "
            "report, or name the files in it, by path or by glob."
        )
    return os.path.join(glob.escape(folder), _REPORT_FILES)


def _remote_reports_in(folder: str) -> dict[str, int]:
    return remote_files_in(folder, _REPORT_FILES) if in_bucket(folder) else {}


def match_remote(pattern: str) -> dict[str, int]:
    """The sizes of the files that a name, or else a glob, matches. A wildcard skips hidden ones."""
    with explained("read", pattern):
        if in_bucket(pattern):
            pattern = str(path := BucketPath.of(pattern))
            if (size := path.size()) is not None:
                return {pattern: size}
        elif not _WILDCARD.search(pattern):
            return {f.path: f.size_in_bytes for f in FileSystems.match([pattern])[0].metadata_list}
    if not _WILDCARD.search(pattern):
        return {}
    folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
    return remote_files_in(folder, pattern[len(folder) + 1 :])


def remote_files_in(folder: str, pattern: str, hidden: bool = False) -> dict[str, int]:
    """The sizes of the files that a glob matches in a folder, whose own name is not one."""
    with explained("read", folder):
        start = join(folder, "_")[:-1]
        if in_bucket(folder):
            sizes = BucketPath.of(folder).sizes(deep="/" in pattern or "**" in pattern)
        else:
            found = FileSystems.match([_WILDCARD.sub("?", start) + pattern])[0].metadata_list
            inside = (file for file in found if file.path.startswith(start))
            sizes = {file.path.removeprefix(start): file.size_in_bytes for file in inside}
    matches = re.compile(FileSystem.translate_pattern(pattern)).match
    hidden = hidden or "/." in f"/{pattern}"
    return {
        start + name: size
        for name, size in sizes.items()
        if matches(name) and (hidden or "/." not in f"/{name}")
    }


def files_in(folder: str, prefix: str) -> list[str]:
    """Paths in a folder, whose own name is not read as a glob."""
    if is_local(folder):
        return sorted(
            os.path.join(folder, name) for name in glob.glob(f"{prefix}*", root_dir=folder)
        )
    return sorted(remote_files_in(folder, f"{prefix}*"))


@contextmanager
def open_file(path: str) -> Iterator[IO[bytes]]:
    with explained("read", path):
        if is_local(path):
            file: IO[bytes] = open(path, "rb")  # noqa: SIM115
        elif in_bucket(path):
            file = BucketPath.of(path).reader()
        else:
            file = FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)
        with file:
            yield file


def read_file(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


@contextmanager
def open_avro(path: str) -> Iterator[BlockReader]:
    with open_file(path) as file:
        yield BlockReader(file, path)


@contextmanager
def open_reports(path: str, spec: Reporting) -> Iterator[BlockReader]:
    """Like `open_avro`, for a file that may also hold the spec's messages end to end."""
    with open_file(path) as file:
        holds_messages = file.read(len(MESSAGE_MARKER)) == MESSAGE_MARKER
        file.seek(0)
        yield MessageFile(file, path, spec) if holds_messages else BlockReader(file, path)


def create(folder: str, name: str) -> IO[bytes]:
    if in_bucket(folder):
        return (BucketPath.of(folder) / name).writer()
    with explained("write in", folder):
        return FileSystems.create(
            join(folder, name), compression_type=CompressionTypes.UNCOMPRESSED
        )


def public_store(folder: str) -> Store:
    """For what anyone may read, and one writer at a time creates."""
    return (
        Store(folder, ORDINARY) if is_local(folder) or in_bucket(folder) else _RemoteStore(folder)
    )


class _RemoteStore(Store):
    """Beam has no conditional create, so this withstands a retry but not a rival."""

    def create(self, name: str, content: bytes) -> bool:
        if self.read(name) is not None:
            return False
        draft = draft_name()
        with create(self.folder, draft) as file:
            file.write(content)
        rename(join(self.folder, draft), join(self.folder, name))
        return True

    def read(self, name: str) -> bytes | None:
        return read_file(path) if exists(path := join(self.folder, name)) else None


class Draft:
    """A hidden folder whose result files replace those of `folder` when the `with` block succeeds.

    A new local folder appears in one rename. In an existing or remote one, `summary.json` is
    removed first and written last. Files that are not ours are left alone. A folder that holds
    a release of central noise is refused, unless that is `release`, which is being written again.
    """

    def __init__(self, folder: PathLike, release: object = None) -> None:
        self.folder, self._same_release = os.fspath(folder), release
        parent = self._parent()
        with explained("write in", self.folder):
            self.path: str = join(parent, draft_name())
            self.scratch: str = join(self.path, "scratch")

    def _parent(self) -> str:
        with explained("write in", self.folder):
            held = join(self.folder, RELEASE_FILE)
            if exists(held) and read_file(held) != self._same_release:
                raise self._taken()
        return nearest_folder(self.folder) if is_local(self.folder) else self.folder

    def create(self, name: str) -> IO[bytes]:
        return create(self.path, name)

    def write(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            with self.create(name) as file:
                file.write(content)

    def __enter__(self) -> "Draft":
        make_folder(self.scratch, self.folder)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        try:
            with explained("write in", self.folder):
                if isinstance(error, OSError):
                    raise error
                if error is None:
                    remove(self.scratch)
                    self._publish()
        finally:
            remove(self.path)

    def _taken(self) -> InputError:
        return InputError(
            f"{self.folder} already holds a release, which is never replaced: each new draw spends "
            "privacy again. Use that one, or name another folder."
        )

    def _publish(self) -> None:
        if is_local(self.folder) and not os.path.exists(self.folder):
            target = Path(os.path.realpath(self.folder))
            target.parent.mkdir(parents=True, exist_ok=True)
            os.rename(self.path, target)
            return
        created = set(map(os.path.basename, files_in(self.path, "")))
        for path in files_in(self.path, "*/"):  # A collection has a folder for each metric.
            folder, name = path.replace(os.sep, "/").rsplit("/", 2)[1:]
            created = created - {folder} | {f"{folder}/{name}"}
            if is_local(self.folder):
                os.makedirs(os.path.join(self.folder, folder), exist_ok=True)
        for name, path in self._cleared_targets(created).items():
            rename(join(self.path, name), path)

    def _cleared_targets(self, created: Collection[str]) -> dict[str, str]:
        """Removes an old run's results, and gives each new file's path, in the order to write."""
        names = [*sorted(set(created).difference(RESULT_FILES)), *RESULT_FILES]
        targets = {name: join(self.folder, name) for name in names}
        for path in targets.values():
            if os.path.isdir(path):
                raise InputError(f"{path} is a folder. Move it, or choose another output folder.")
        for path in reversed(targets.values()):
            remove(path)
        return {name: path for name, path in targets.items() if name in created}


def make_folder(folder: str, name: str) -> None:
    """A bucket has no folders to make. An error speaks of `name`."""
    if not in_bucket(folder):
        with explained("write in", name):
            FileSystems.mkdirs(folder)


def nearest_folder(folder: str) -> str:
    """A local folder, or the nearest one above it that exists."""
    real = Path(os.path.realpath(folder))
    nearest = str(next(path for path in (real, *real.parents) if os.path.exists(path)))
    if not os.path.isdir(nearest):
        raise InputError(f"Cannot write in {folder}: {nearest} is a file. Name a folder.")
    return nearest


def remove(path: str) -> None:
    """Removes a file or a folder if it is there. Beam would read a local path as a glob."""
    if not is_local(path):
        paths = [path] if exists(path) else list(remote_files_in(path, "**", hidden=True))
        if not in_bucket(path):
            FileSystems.delete(paths)
            return
        with ThreadPoolExecutor(16) as pool:  # Each takes a round trip.
            list(pool.map(BucketPath.unlink, map(BucketPath.of, paths)))
    elif os.path.isdir(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        if not (is_local(path) or in_bucket(path)):
            FileSystems.get_filesystem(path)
    except ValueError:
        raise InputError(
            f"Beam has no file system for {path}. Check it, or install the extra for it."
        ) from None
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot {action} {path}: {error.strerror or error}. Check the path and the disk."
        ) from None
