"""Named objects that are created once. All that decides who came first goes through here."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .buckets import BucketPath, in_bucket
from .files import PRIVATE, Location, PathLike, draft_beside, open_to_read, sync


def create_once(path: PathLike, content: bytes, mode: int = PRIVATE) -> bool:
    """Creates a whole and durable file. False if one was there.

    A hard link, unlike a rename, never replaces a rival's file.
    """
    if in_bucket(path):
        return BucketPath.of(path).create(content)
    with draft_beside(Path(path), path) as draft:
        draft.touch(mode, exist_ok=False)
        draft.write_bytes(content)
        sync(draft)
        try:
            os.link(draft, path)
        except FileExistsError:
            return False
    return True


@dataclass(frozen=True)
class Store:
    """A folder on a local disk, NFS, S3 or GCS. A bucket has its own rules in place of `mode`."""

    folder: str
    mode: int = PRIVATE

    def create(self, name: str, content: bytes) -> bool:
        """Creates a whole and durable object, unless there is one. Of two rivals, one gets True."""
        return create_once(self.path(name), content, self.mode)

    def read(self, name: str) -> bytes | None:
        if isinstance(path := self.path(name), BucketPath):
            return path.content()
        if not os.path.lexists(path):
            return None
        with open_to_read(path) as file:
            return file.read()

    def keep(self, name: str, make: Callable[[], bytes]) -> bytes:
        """The first content that anyone gave this name. `make` is called only if there is none."""
        while (content := self.read(name)) is None:
            if self.create(name, content := make()):
                break
        return content

    def forget(self, name: str) -> None:
        """For tidying up. No guarantee may depend on it."""
        self.path(name).unlink(missing_ok=True)

    def path(self, name: str) -> Location:
        return (BucketPath.of(self.folder) if in_bucket(self.folder) else Path(self.folder)) / name
