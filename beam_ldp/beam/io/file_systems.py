"""Finding, opening and publishing files on any of Beam's file systems."""

import glob
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

from ...core.errors import InputError
from ...storage.avro import BlockReader
from ...storage.files import ORDINARY, RELEASE_FILE, PathLike, draft_name, match_local
from ...storage.globs import RESULT_FILES, without_output
from ...storage.store import Store


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def absolute(path: str) -> str:
    return os.path.abspath(path) if is_local(path) else path


def match_files(patterns: Iterable[PathLike]) -> list[str]:
    """The files that paths or globs name, each once however often or however it is named."""
    found: dict[object, str] = {}
    for pattern in (os.fspath(pattern) for pattern in patterns):
        if is_local(pattern):
            found = match_local(pattern) | found
            continue
        with explained("read", pattern):
            paths = [file.path for file in FileSystems.match([pattern])[0].metadata_list]
        if not paths:
            raise InputError(f"No file matches {pattern}. Check the path.")
        found |= {path: path for path in without_output(pattern, paths)}
    if not found:
        raise InputError("No input was named. Pass a path or a glob.")
    return sorted(found.values())


def files_in(folder: str, prefix: str) -> list[str]:
    """Paths in a folder, whose own name is not read as a glob."""
    if is_local(folder):
        return sorted(
            os.path.join(folder, name) for name in glob.glob(f"{prefix}*", root_dir=folder)
        )
    with explained("read", folder):
        matched = FileSystems.match([FileSystems.join(folder, f"{prefix}*")])
    return sorted(file.path for file in matched[0].metadata_list)


@contextmanager
def open_file(path: str) -> Iterator[IO[bytes]]:
    with (
        explained("read", path),
        FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED) as file,
    ):
        yield file


@contextmanager
def open_avro(path: str) -> Iterator[BlockReader]:
    with open_file(path) as file:
        yield BlockReader(file, path)


def create(folder: str, name: str) -> IO[bytes]:
    with explained("write in", folder):
        return FileSystems.create(
            FileSystems.join(folder, name), compression_type=CompressionTypes.UNCOMPRESSED
        )


def public_store(folder: str) -> Store:
    """For what anyone may read, and one writer at a time creates."""
    return Store(folder, ORDINARY) if is_local(folder) else _RemoteStore(folder)


class _RemoteStore(Store):
    """Beam has no conditional create, so this withstands a retry but not a rival."""

    def create(self, name: str, content: bytes) -> bool:
        if self.read(name) is not None:
            return False
        draft = draft_name()
        with create(self.folder, draft) as file:
            file.write(content)
        FileSystems.rename(*([FileSystems.join(self.folder, one)] for one in (draft, name)))
        return True

    def read(self, name: str) -> bytes | None:
        path = FileSystems.join(self.folder, name)
        if not FileSystems.exists(path):
            return None
        with open_file(path) as file:
            return file.read()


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
            self.path: str = FileSystems.join(parent, draft_name())
            self.scratch: str = FileSystems.join(self.path, "scratch")

    def _parent(self) -> str:
        if not is_local(self.folder):
            return self.folder
        held = Path(self.folder, RELEASE_FILE)
        if os.path.exists(held) and not (
            self._same_release and held.read_bytes() == self._same_release
        ):
            raise self._taken()
        return nearest_folder(self.folder)

    def create(self, name: str) -> IO[bytes]:
        return create(self.path, name)

    def write(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            with self.create(name) as file:
                file.write(content)

    def __enter__(self) -> "Draft":
        with explained("write in", self.folder):
            FileSystems.mkdirs(self.scratch)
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
        for name, path in self._cleared_targets().items():
            FileSystems.rename([FileSystems.join(self.path, name)], [path])

    def _cleared_targets(self) -> dict[str, str]:
        """Removes an old run's results, and gives each new file's path, in the order to write."""
        created = {FileSystems.split(path)[1] for path in files_in(self.path, "")}
        for path in files_in(self.path, "*/"):  # A collection has a folder for each metric.
            folder, name = path.replace(os.sep, "/").rsplit("/", 2)[1:]
            created = created - {folder} | {f"{folder}/{name}"}
            if is_local(self.folder):
                os.makedirs(os.path.join(self.folder, folder), exist_ok=True)
        names = [*sorted(created.difference(RESULT_FILES)), *RESULT_FILES]
        targets = {name: FileSystems.join(self.folder, name) for name in names}
        for path in targets.values():
            if os.path.isdir(path):
                raise InputError(f"{path} is a folder. Move it, or choose another output folder.")
        for path in reversed(targets.values()):
            remove(path)
        return {name: path for name, path in targets.items() if name in created}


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
        FileSystems.delete([path] if FileSystems.exists(path) else files_in(path, "*"))
    elif os.path.isdir(path):
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


@contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        FileSystems.get_filesystem(path)
    except ValueError:
        raise InputError(
            f"Beam has no file system for {path}. Install its extra, such as apache-beam[gcp]."
        ) from None
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot {action} {path}: {error.strerror or error}. Check the path and the disk."
        ) from None
