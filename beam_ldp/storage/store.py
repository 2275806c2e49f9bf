"""Named objects that are created once. All that decides who came first goes through here."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .files import PRIVATE, PathLike, draft_beside, open_to_read, sync


def create_once(path: PathLike, content: bytes, mode: int = PRIVATE) -> bool:
    """Creates a whole file, on disk. False if one was there.

    A hard link, unlike a rename, never replaces a rival's file.
    """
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
    """A folder on a local disk or NFS. Another kind of storage overrides `create` and `read`."""

    folder: str
    mode: int = PRIVATE

    def create(self, name: str, content: bytes) -> bool:
        """Creates a whole and durable object, unless there is one. Of two rivals, one gets True."""
        return create_once(self.path(name), content, self.mode)

    def read(self, name: str) -> bytes | None:
        if not os.path.lexists(self.path(name)):
            return None
        with open_to_read(self.path(name)) as file:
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

    def path(self, name: str) -> Path:
        return Path(self.folder, name)
