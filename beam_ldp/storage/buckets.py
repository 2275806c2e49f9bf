"""Objects on S3 and GCS, behind the few methods of `pathlib.Path` that we use."""

import io
import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO, Any

from ..core.errors import InputError
from .bucket_clients import client_of

_READ_BYTES = 2**22
_WHOLE_BYTES = 2**19
# The clients whose store has been seen to refuse a second create, by their ids.
_TRUSTED: dict[int, Any] = {}


def in_bucket(path: object) -> bool:
    return str(path).lower().startswith(("s3://", "gs://"))


@dataclass(frozen=True)
class BucketPath:
    """An object, or the folder of all the objects whose names begin with it. It is never a glob."""

    scheme: str
    bucket: str
    key: str

    @classmethod
    def of(cls, url: object) -> "BucketPath":
        scheme, _, rest = str(url).partition("://")
        bucket, _, key = rest.partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):  # It may be KEY:SECRET@BUCKET.
            raise InputError(f"Write a bucket's address as {scheme}://BUCKET/NAME, with no key.")
        return cls(scheme.lower(), bucket, "") / key

    def __fspath__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}".removesuffix("/")

    __str__ = __fspath__

    def __truediv__(self, name: str) -> "BucketPath":
        return replace(self, key=posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def parent(self) -> "BucketPath":
        return self / ".."

    def exists(self) -> bool:
        return self.size() is not None

    def size(self) -> int | None:
        with self._client("read") as client, suppress(FileNotFoundError):
            return client.head(self.key)["size"] if self.key else None
        return None

    def content(self) -> bytes | None:
        with self._client("read") as client, suppress(FileNotFoundError):
            return bytes(client.get(self.key).bytes())
        return None

    def sizes(self, deep: bool = True) -> dict[str, int]:
        """The objects in this folder, and if `deep` in those below it, by their names from here."""
        prefix = f"{self.key}/".lstrip("/")
        with self._client("list") as client:
            if deep:
                found = client.list(self.key).collect()
            else:
                found = client.list_with_delimiter(self.key)["objects"]
        sizes = {it["path"]: it["size"] for it in found if it["path"].startswith(prefix)}
        # A web console marks a folder with an empty object of the folder's name.
        folders = set(map(posixpath.dirname, sizes))
        return {key.removeprefix(prefix): n for key, n in sizes.items() if n or key not in folders}

    def reader(self) -> IO[bytes]:
        if (size := self.size()) is None:
            raise InputError(f"Cannot read {self}: there is no such object. Check the path.")
        # One request sees one version, even of an object that a collector keeps replacing.
        if size <= _WHOLE_BYTES and (content := self.content()) is not None:
            return io.BytesIO(content)
        return io.BufferedReader(_Download(self, size), _READ_BYTES)

    def writer(self) -> IO[bytes]:
        return _Upload(self)

    def read_range(self, start: int, stop: int) -> Any:
        with self._client("read") as client:
            return client.get_range(self.key, start=start, end=stop)

    def upload(self, file: IO[bytes]) -> None:
        with self._client("write") as client:
            client.put(self.key, file)

    def create(self, content: bytes) -> bool:
        """False if the object was there, perhaps from this very call, if an answer was lost."""
        self.parent.require_conditional_create()
        return self._create(content)

    def replace_version(self, version: Any, content: bytes) -> Any:
        """Writes over the version that the last call gave, or None, and gives the new one.

        The condition keeps a request that was delayed from undoing a later one.
        """
        with self._client("write") as client:
            stored = client.put(self.key, content, mode=version or "create", use_multipart=False)
        return {name: value for name, value in stored.items() if value}

    def require_conditional_create(self) -> None:
        """Tries the store once in each process, since some accept the condition and ignore it."""
        if id(client := client_of(self.scheme, self.bucket)) in _TRUSTED:
            return
        trial = self / f".{uuid.uuid4().hex}.partial"
        BucketPath._create(trial, b"first")
        try:
            is_kept = not BucketPath._create(trial, b"second") and trial.content() == b"first"
        finally:
            with suppress(InputError):  # A ledger's bucket may well forbid deleting.
                trial.unlink()
        if not is_kept:
            raise self._unconditional()
        _TRUSTED[id(client)] = client

    def rename(self, target: "BucketPath") -> None:
        with self._client("move") as client:
            client.rename(self.key, target.key)

    def unlink(self, missing_ok: bool = True) -> None:
        with self._client("remove") as client, suppress(FileNotFoundError):
            client.delete(self.key)

    def _create(self, content: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with self._client("write") as client, suppress(AlreadyExistsError):
            client.put(self.key, content, mode="create", use_multipart=False)
            return True
        return False

    def _unconditional(self) -> InputError:
        return InputError(
            f"The store of {self.scheme}://{self.bucket} cannot create an object only once, so "
            "two runs could both draw or spend. Use one with conditional writes, or a local disk."
        )

    @contextmanager
    def _client(self, action: str) -> Iterator[Any]:
        """A store's own message can quote the request, keys and all, so only its codes are kept."""
        from obstore.exceptions import BaseError

        client = client_of(self.scheme, self.bucket)
        try:
            yield client
        except (BaseError, OSError, ValueError) as error:
            status = re.search(r"status code: (\d{3})", str(error))
            code = re.search(r"<Code>(\w{1,40})</Code>", str(error))
            if status and status[1] == "501" and action == "write":
                raise self._unconditional() from None
            answer = " ".join(found[1] for found in (status, code) if found)
            reason = f"the store answered {answer}" if answer else "the store gave no usable answer"
            raise InputError(
                f"Cannot {action} {self}: {reason}. Check the name, the credentials, the region "
                "and the endpoint."
            ) from None


class _Download(io.RawIOBase):
    def __init__(self, path: BucketPath, size: int) -> None:
        self.name, self._path, self._size, self._position = str(path), path, size, 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readall(self) -> bytes:
        return bytes(self._next(self._size))

    def readinto(self, buffer: Any) -> int:
        content = memoryview(self._next(len(buffer)))
        buffer[: len(content)] = content
        return len(content)

    def _next(self, most: int) -> Any:
        start, stop = self._position, min(self._position + most, self._size)
        try:
            content = self._path.read_range(start, stop) if start < stop else b""
        except InputError as error:  # A parser would take a ValueError for damage in the file.
            raise OSError(str(error)) from None
        self._position += len(content)
        return content


class _Upload(io.BufferedRandom):
    """Fills a temporary file that has no name. The object appears, whole, when this is closed."""

    def __init__(self, path: BucketPath) -> None:
        self._path = path
        raw: Any = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        raw.name = os.path.join(tempfile.gettempdir(), path.name)  # It shows which disk is filled.
        super().__init__(raw)

    def close(self) -> None:
        try:
            if not self.closed:
                self.seek(0)
                self._path.upload(self)
        finally:
            super().close()

    def __exit__(self, kind: object, *rest: object) -> None:
        if kind:
            super().close()
        self.close()

    def __del__(self) -> None:
        super().close()
