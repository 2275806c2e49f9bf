"""The JSON files that the roles keep and exchange. Each names its kind, and has a checksum."""

import base64
import json
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..core.errors import InputError
from ..counting.mechanism import fingerprint_of
from ..results.count_table import label
from ..storage.documents import MALFORMED, call_typed, parse_object, read_bytes
from ..storage.files import PathLike

Parsed = TypeVar("Parsed")


def dump(kind: str, version: int = 1, /, **fields: Any) -> bytes:
    document = {"format": f"beam-ldp {kind}", "format_version": version, **fields}
    return json.dumps(document | {"checksum": fingerprint_of(document)}, indent=2).encode() + b"\n"


def load(path: PathLike, kind: str, *parsers: Callable[..., Parsed]) -> Parsed:
    return parse(read_bytes(path), path, kind, *parsers)


def parse(content: bytes, path: PathLike, kind: str, *parsers: Callable[..., Parsed]) -> Parsed:
    """There is a parser for each version, from 1.

    It takes the fields by name and as it annotates them, and raises on a malformed one.
    """
    try:
        document = parse_object(content)
    except MALFORMED:
        document = {}
    ours, _, found = str(document.get("format")).partition(" ")
    if ours != "beam-ldp":
        raise InputError(f"{path} is not a whole {kind} file. Check the path, or copy it again.")
    if found != kind:
        raise InputError(f"{path} holds another format, {label(found)}. Pass the {kind} file here.")
    if document.get("format_version") not in range(1, len(parsers) + 1):
        raise InputError(f"{path} has a format that this release lacks. Upgrade beam-ldp.")
    try:
        if document.pop("checksum") != fingerprint_of(document):
            raise ValueError
        del document["format"]
        return call_typed(parsers[document.pop("format_version") - 1], document)
    except MALFORMED:
        raise InputError(f"{path} is damaged or was edited. Copy or make it again.") from None


def as_base64(data: bytes | NDArray[Any]) -> str:
    return base64.b64encode(data if isinstance(data, bytes) else data.tobytes()).decode()


def from_base64(text: str, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype)
