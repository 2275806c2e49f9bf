"""Reading stored JSON, so that what loads has the types that its users expect.

These raise one of MALFORMED, and each format words its own `InputError`.
"""

import dataclasses
import inspect
import json
import os
from collections.abc import Callable, Mapping
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin
from urllib.parse import quote, unquote

from ..core.errors import InputError, visible
from ..core.limits import MAX_SPEC_BYTES
from .files import PathLike, open_to_read

Made = TypeVar("Made")

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)

# Far enough from the largest float that squares and sums of them stay finite.
_LARGEST_NUMBER = 2**64 - 1


def require_path(name: str, path: Any) -> PathLike:
    """Refuses a number too, which `open` would take for a file that is already open."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise InputError(f"{name} must be a file's name, not a {type(path).__name__}.")
    if "\0" in (text := os.fsdecode(path)):
        raise InputError(f"{name} must be a file's name, and none has a null character.")
    return text


def read_bytes(path: PathLike) -> bytes:
    with open_to_read(require_path("path", path)) as file:
        if os.fstat(file.fileno()).st_size > MAX_SPEC_BYTES:
            raise InputError(
                f"{path} is over {MAX_SPEC_BYTES // 2**30} GiB, too large for any JSON file "
                "of ours. Check the path."
            )
        return file.read()


def parse_object(content: bytes | str) -> dict[str, Any]:
    """A JSON object that can be written again: without NaN, infinity or half a character."""
    document = json.loads(content)
    if not isinstance(document, dict):
        raise TypeError
    json.dumps(document, ensure_ascii=False, allow_nan=False).encode()
    return document


def path_as_text(path: str) -> str:
    """JSON cannot hold a name that is not UTF-8, so any odd one becomes a file URL."""
    return path if visible(path) == path else "file://" + quote(path, errors="surrogateescape")


def path_from_text(text: str) -> str:
    path = text.removeprefix("file://")
    return text if path == text else unquote(path, errors="surrogateescape")


def without_header(document: dict[str, Any], header: Mapping[str, Any]) -> dict[str, Any]:
    if {key: document[key] for key in header} != header:
        raise ValueError
    return {key: value for key, value in document.items() if key not in header}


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
