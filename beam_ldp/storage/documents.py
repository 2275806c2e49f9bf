"""Stored JSON: the envelope that names and versions it, and reading it with the right types."""

import base64
import dataclasses
import inspect
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.errors import InputError, visible
from ..core.limits import MAX_SPEC_BYTES
from ..core.spec import digest_of
from .buckets import BucketPath, in_bucket
from .files import PathLike, open_to_read

Made = TypeVar("Made")

# What Python raises on a document of the wrong shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

# Far enough from the largest float that squares and sums of them stay finite.
_LARGEST_NUMBER = 2**64 - 1


@dataclasses.dataclass(frozen=True)
class Envelope:
    """One stored JSON format: its header, its checksum, its layout and its error messages.

    Attributes:
        kind: the format's name, after "beam-ldp".
        version: the newest version. Every one from 1 can be read.
        mend: what to do about a file that cannot be read.
        checksum: gives the last field from all the others, if the format has one.
        indent, ensure_ascii, ending: how the JSON is laid out.
        named: False for a format whose header is only a `version`.
        strict: False for a format that may hold NaN, or a file's name that is not UTF-8.
        mix_ups: a better mend for a file of another kind, by that kind.
    """

    kind: str
    version: int = 1
    mend: str = "Check the path, or copy it again."
    checksum: Callable[[Mapping[str, Any]], str] | None = None
    indent: int | None = 2
    ensure_ascii: bool = True
    ending: bytes = b"\n"
    named: bool = True
    strict: bool = True
    mix_ups: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def dump(self, fields: Mapping[str, Any], version: int | None = None) -> bytes:
        document = self._header(version or self.version) | dict(fields)
        if self.checksum:
            document["checksum"] = self.checksum(document)
        text = json.dumps(
            document,
            indent=self.indent,
            ensure_ascii=self.ensure_ascii,
            allow_nan=not self.strict,
            default=np.ndarray.tolist,
        )
        return text.encode() + self.ending

    def load(self, path: PathLike, parse: Callable[..., Made]) -> Made:
        """`parse` takes the fields by name and as it annotates them, and raises on a bad one."""
        with self.opened(read_bytes(path), path) as (_, fields):
            return call_typed(parse, fields)

    @contextmanager
    def opened(self, content: bytes | str, name: PathLike) -> Iterator[tuple[int, dict[str, Any]]]:
        """Gives the version and the fields. Any of MALFORMED in the block is reported as damage."""
        version, fields = self.unwrap(content, name)
        try:
            yield version, fields
        except MALFORMED:
            raise self.damaged(name) from None

    def unwrap(self, content: bytes | str, name: PathLike) -> tuple[int, dict[str, Any]]:
        """Gives the version and the fields, once the header and the checksum are found right."""
        try:
            document = json.loads(content)
            if not isinstance(document, dict):
                raise TypeError
            if self.strict:  # This raises on NaN, infinity or half of a character.
                json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
        except json.JSONDecodeError as error:
            raise self.damaged(name, f": line {error.lineno} is not valid JSON") from None
        except MALFORMED:
            raise self.damaged(name) from None
        found = re.fullmatch("beam-ldp ([a-z ]{1,40})", str(document.get("format")))
        if found and found[1] != self.kind:
            mend = self.mix_ups.get(found[1], self.mend)
            raise InputError(f"{name} is {_a(found[1])} file, not {_a(self.kind)} file. {mend}")
        version = document.get("format_version" if self.named else "version")
        if bool(found) != self.named or type(version) is not int or version < 1:
            raise self.damaged(name)
        if version > self.version:
            raise too_new(name)
        if self.checksum and document.pop("checksum", None) != self.checksum(document):
            raise self.damaged(name)
        header = self._header(version)
        return version, {key: value for key, value in document.items() if key not in header}

    def damaged(self, name: PathLike, detail: str = "") -> InputError:
        return InputError(f"{name} is damaged or is not {_a(self.kind)} file{detail}. {self.mend}")

    def _header(self, version: int) -> dict[str, Any]:
        if not self.named:
            return {"version": version}
        return {"format": f"beam-ldp {self.kind}", "format_version": version}


def _a(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def too_new(name: PathLike) -> InputError:
    return InputError(f"{name} has a format that this release lacks. Upgrade beam-ldp.")


def short_digest(document: Mapping[str, Any]) -> str:
    """The digest's first 8 bytes. They catch damage, but a forger can make two collide."""
    return digest_of(document)[:16]


def require_path(name: str, path: Any) -> PathLike:
    """Refuses a number too, which `open` would take for a file that is already open."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"{name} must be a file's name, not a {type(path).__name__}.")
    if "\0" in (text := os.fsdecode(path)):
        raise InputError(f"{name} must be a file's name, and none has a null character.")
    return text


def read_bytes(path: PathLike) -> bytes:
    with open_to_read(require_path("path", path)) as file:
        size = BucketPath.of(path).size() if in_bucket(path) else os.fstat(file.fileno()).st_size
        if (size or 0) > MAX_SPEC_BYTES:
            raise InputError(
                f"{path} is over {MAX_SPEC_BYTES // 2**30} GiB, too large for any JSON file "
                "of ours. Check the path."
            )
        return file.read()


def path_as_text(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8, so any odd one becomes a file URL."""
    return path if visible(path) == path else "file://" + quote(path, errors="surrogateescape")


def path_from_text(text: str) -> str:
    path = text.removeprefix("file://")
    return text if path == text else unquote(path, errors="surrogateescape")


def as_base64(data: bytes | NDArray[Any]) -> str:
    return base64.b64encode(data if isinstance(data, bytes) else data.tobytes()).decode()


def from_base64(text: str, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)


def call_typed(make: Callable[..., Made], fields: Mapping[str, Any]) -> Made:
    """Calls a function or a dataclass with fields that have the types of its parameters."""
    parameters = inspect.signature(make).parameters
    return make(**{name: typed(it, parameters[name].annotation) for name, it in fields.items()})


def typed(value: Any, kind: Any) -> Any:
    """The value as an annotation describes it. A union must be `X | None`."""
    if kind in (int, float):
        if type(value) not in (int, kind) or not abs(value) <= _LARGEST_NUMBER:
            raise ValueError
        return value
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None if value is None else typed(value, parts[0])
    if origin in (list, tuple) and isinstance(value, list | tuple):
        return origin(typed(item, parts[0]) for item in value)
    if origin is dict:
        return {key: typed(item, parts[1]) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return call_typed(kind, value)
    if kind not in (Any, inspect.Parameter.empty, type(value)):
        raise TypeError
    return value
