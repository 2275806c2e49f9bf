"""Files that appear whole or not at all, on a disk or in a bucket."""

import glob
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..core.errors import InputError
from .buckets import BucketPath, in_bucket
from .globs import without_output

PathLike = str | os.PathLike[str]
Location = Path | BucketPath

# It marks a folder that holds central noise, and so is never replaced.
RELEASE_FILE = "release.json"
# The modes of a new file: for its owner alone, or for whomever the umask allows.
PRIVATE, ORDINARY = 0o600, 0o666
DRAFTS = f".{'[0-9a-f]' * 32}.partial"


@contextmanager
def write_atomically(path: PathLike) -> Iterator[IO[bytes]]:
    """Writes beside `path`, and moves the result there only if the block succeeds."""
    if in_bucket(path):
        with BucketPath.of(path).writer() as upload:
            yield upload
        return
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    with draft_beside(target, path) as draft:
        with draft.open("wb") as file:
            yield file
        sync(draft)
        draft.replace(target)


def draft_name() -> str:
    """A hidden name that the glob `DRAFTS` matches."""
    return f".{uuid.uuid4().hex}.partial"


def make_folders(folder: Path, mode: int = 0o777) -> list[Path]:
    """Makes a folder that a power cut cannot lose. Gives those that were new, innermost first."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(mode, parents=True, exist_ok=True)
    for path in new:
        sync(path.parent)
    return new


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on disk."""
    is_folder = path.is_dir()
    # Windows cannot open a folder, and nobody can open one that they may write in but not list.
    if is_folder and (os.name != "posix" or not os.access(path, os.R_OK)):
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def draft_beside(target: Path, name: PathLike) -> Iterator[Path]:
    draft = target.with_name(draft_name())
    try:
        make_folders(target.parent)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
        sync(target.parent)
    except OSError as error:
        raise InputError(f"Cannot write {name}: {error.strerror}. Choose another place.") from None


def anchored(path: PathLike) -> Path:
    """A path that a later change of folder cannot lose."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def located(path: PathLike) -> Location:
    """Like `anchored`, for what may also be in a bucket."""
    return BucketPath.of(path) if in_bucket(path) else anchored(path)


def resolved(path: PathLike) -> Location:
    """Like `located`, with links followed, so that two names of one place are equal."""
    return BucketPath.of(path) if in_bucket(path) else Path(os.path.realpath(path))


def exists(path: PathLike) -> bool:
    return BucketPath.of(path).exists() if in_bucket(path) else os.path.exists(path)


def is_inside(path: PathLike, folder: PathLike) -> bool:
    inner, outer = (os.path.join(resolved(it), "") for it in (path, folder))
    return inner.startswith(outer)


def relative(path: PathLike, folder: PathLike = os.curdir) -> str:
    """A path as seen from a folder, unless either is in a bucket."""
    return (
        os.fspath(path) if in_bucket(path) or in_bucket(folder) else os.path.relpath(path, folder)
    )


def open_to_read(path: PathLike) -> IO[bytes]:
    if in_bucket(path):
        return BucketPath.of(path).reader()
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
            # A file that is replaced meanwhile may pass its number on to another.
            number = (status.st_ino, status.st_ctime_ns) if status.st_ino else resolved(path)
            found.setdefault((status.st_dev, number), path)
        elif not os.path.isdir(path):
            raise InputError(f"{path} is a pipe, a device or a broken link. Pass a regular file.")
    if not found:
        raise InputError(f"No file matches {pattern}. Check the path.")
    return found
