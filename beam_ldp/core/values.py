"""Turns users' values, in any container, into canonical text."""

import itertools
import numbers
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from .arrays import Ints
from .errors import InputError
from .limits import MAX_DOMAIN

_normalised = partial(unicodedata.normalize, "NFC")


def as_text(value: Any) -> str | None:
    """A value's canonical text, or None if it is missing or cannot be text.

    `7`, `numpy.int64(7)`, `7.0` and `"7"` are one value; `"007"` and `"NA"` stay as typed.
    """
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return None
    if isinstance(value, str):
        return _normalised(str.__str__(value))
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, numbers.Integral):
        return str(int(value))
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return None
        # pandas stores an integer column that has gaps as floats.
        return str(int(value)) if float(value).is_integer() else str(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Iterable):
        raise InputError(f"A value must be text or a number, not a {type(value).__name__}.")
    return as_text(str(value))


def is_array(values: Any) -> bool:
    """Whether this is a NumPy, pandas or Arrow array, told without importing the last two."""
    return (
        hasattr(values, "__array__")
        and hasattr(values, "__len__")
        and not isinstance(values, str | bytes)
    )


def is_many(values: Any) -> bool:
    """Whether a pipeline's element holds many values. A tuple is one."""
    return isinstance(values, list) or is_array(values)


def distinct_texts(values: Iterable[Any], name: str = "values") -> tuple[list[str | None], Ints]:
    """Returns (texts, codes) such that value i is texts[codes[i]], converting each only once."""
    distinct, codes = _factorise(_require_column(values, name))
    distinct = list(distinct)
    convert = _normalised if set(map(type, distinct)) == {str} else as_text
    return list(map(convert, distinct)), codes


def distinct_strings(values: Iterable[Any], name: str = "values") -> tuple[list[bytes], Ints]:
    """Like `distinct_texts`, in UTF-8. Where no domain is listed, a missing value is empty."""
    texts, codes = distinct_texts(values, name)
    return [text.encode(errors="replace") if text else b"" for text in texts], codes


def distinct_ids(values: Iterable[Any], name: str) -> tuple[list[bytes], Ints]:
    """Like `distinct_strings`, but bytes stay as they are: an id need not be text."""
    distinct, codes = _factorise(_require_column(values, name))
    ids = (id_ if isinstance(id_, bytes) else as_text(id_) or "" for id_ in distinct)
    return [id_ if isinstance(id_, bytes) else id_.encode(errors="replace") for id_ in ids], codes


def listed_candidates(candidates: Iterable[Any]) -> list[str]:
    """The distinct canonical texts, in the order in which they first occur."""
    if hasattr(candidates, "__len__") and len(candidates) > MAX_DOMAIN:  # type: ignore[arg-type]
        raise InputError(f"There may be at most {MAX_DOMAIN:,} candidates. Use fewer.")
    texts, codes = distinct_texts(candidates, "candidates")
    if not len(codes):
        raise InputError("There are no candidates. List at least one value.")
    return list(dict.fromkeys([texts[code] or "" for code in codes.tolist()]))


def _require_column(values: Any, name: str) -> Any:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list or an array, not one {type(values).__name__}.")
    if getattr(values, "ndim", 1) != 1:
        raise InputError(f"{name} must have one dimension. Pass a single column.")
    return values


def _factorise(values: Any) -> tuple[Iterable[Any], Ints]:
    if hasattr(values, "factorize"):  # pandas
        if values.dtype != object:
            codes, distinct = values.factorize(use_na_sentinel=False)
            return distinct, codes
    elif hasattr(values, "to_pylist"):  # Arrow
        return _factorise_arrow(values)
    elif isinstance(values, np.ndarray) and values.dtype.kind in "iufbM":
        return np.unique(values, return_inverse=True)
    if not isinstance(values, list):
        values = values.tolist() if hasattr(values, "tolist") else list(values)
    with suppress(TypeError):  # Unhashable values are explained below.
        distinct, codes = _number(values)
        # As dictionary keys, True and 1 would be one. Nothing but text equals text.
        if set(map(type, distinct)) == {str} or set(map(type, values)) <= {str, int, bytes}:
            return distinct, codes
    return _number([value if isinstance(value, bytes) else as_text(value) for value in values])


def _number(keys: list[Any]) -> tuple[Iterable[Any], Ints]:
    codes: dict[Any, int] = defaultdict(itertools.count().__next__)
    return codes, np.fromiter(map(codes.__getitem__, keys), np.intp, len(keys))


def _factorise_arrow(values: Any) -> tuple[Iterable[Any], Ints]:
    import pyarrow as pa

    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_nested(values.type):
        raise InputError("A value must be text or a number, not a list or a record.")
    if not pa.types.is_dictionary(values.type):
        values = values.dictionary_encode()
    distinct = [*values.dictionary.to_pylist(), None]
    codes = values.indices.cast(pa.int64()).fill_null(len(distinct) - 1)
    return distinct, codes.to_numpy()
