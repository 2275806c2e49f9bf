"""Local files that appear whole or not at all."""

import glob
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from .errors import InputError
from .globs import without_output

PathLike = str | os.PathLike[str]

# It marks a folder that holds central noise, and so is never replaced.
RELEASE_FILE = "release.json"


@contextmanager
def write_atomically(path: PathLike) -> Iterator[IO[bytes]]:
    """Writes beside `path`, and moves the result there only if the block succeeds."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def create_once(path: PathLike, content: bytes) -> bool:
    """Creates a whole file, on disk and readable by its owner alone. False if one was there.

    A hard link, unlike a rename, never replaces a rival's file.
    """
    folder = Path(path).parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".") as draft:
            draft.write(content)
            draft.flush()
            os.fsync(draft.fileno())
            try:
                os.link(draft.name, path)
            except FileExistsError:
                return False
        if os.name == "posix":
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    return True


def anchored(path: PathLike) -> Path:
    """A path that a later change of folder cannot lose."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def open_to_read(path: PathLike) -> IO[bytes]:
    try:
        return open(path, "rb")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def match_local(pattern: str) -> dict[object, str]:
    """The files that a path or a glob names, keyed so that two names of one file coincide."""
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        raise InputError(f"{pattern} is a folder. Name the files in it, by path or by glob.")
    paths = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    found: dict[object, str] = {}
    for path in without_output(pattern, paths):
        if os.path.isfile(path):
            status = os.stat(path)
            found.setdefault((status.st_dev, status.st_ino or os.path.realpath(path)), path)
        elif not os.path.isdir(path):
            raise InputError(f"{path} is a pipe, a device or a broken link. Pass a regular file.")
    if not found:
        raise InputError(f"No file matches {pattern}. Check the path.")
    return found
