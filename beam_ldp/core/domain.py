"""The public list of values that a spec counts, and the cell that each one has."""

import numbers
import re
from collections.abc import Iterable, Set
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Ints, unsigned_for
from .errors import InputError, require_integer
from .limits import MAX_DOMAIN, MAX_VALUE_BYTES
from .values import distinct_texts, is_array

OTHER = "(other)"
NO_VALUE = "(no value)"

DomainLike: TypeAlias = "int | np.integer[Any] | Iterable[Any] | Domain"

_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]{0,9}")


class OutsideDomainError(InputError):
    """A value that an integer domain has no cell for. Knows its position, not the value."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class Domain:
    """The integers below a size, or listed texts followed by one cell for everything else."""

    def __init__(self, source: DomainLike) -> None:
        self.definition: int | tuple[str, ...]
        if isinstance(source, Domain):
            self.definition = source.definition
        elif isinstance(source, numbers.Number) or not isinstance(source, Iterable):
            self.definition = require_integer("The domain's size", source, 2, MAX_DOMAIN)
        else:
            self.definition = _listed(source)

    @property
    def size(self) -> int:
        """The number of cells, with that of `(other)` if the values are listed."""
        return self.definition if isinstance(self.definition, int) else len(self.definition) + 1

    @cached_property
    def values(self) -> NDArray[Any]:
        """Each cell's value. All results share this array, so it is read-only."""
        if isinstance(self.definition, int):
            values = np.arange(self.definition)
        else:
            values = np.array([*self.definition, OTHER], dtype=object)
        values.flags.writeable = False
        return values

    def encode(self, values: Iterable[Any]) -> Ints:
        """Each value's cell."""
        narrow = unsigned_for(self.size)
        if isinstance(self.definition, tuple):
            texts, codes = distinct_texts(values)
            other = self.size - 1
            return np.array([self._cells.get(text, other) for text in texts], narrow)[codes]
        integers = _integers(values)
        if len(integers) and not 0 <= integers.min() <= integers.max() < self.size:
            raise self._outside(int(np.argmax((integers < 0) | (integers >= self.size))))
        return integers.astype(narrow)

    def encode_optional(self, values: Iterable[Any]) -> Ints:
        """Each value's cell, or the domain's size for one that is missing or empty."""
        texts, codes = distinct_texts(values)
        present = np.array(list(map(bool, texts)), bool)
        cells = np.full(len(texts), self.size, unsigned_for(self.size + 1))
        try:
            cells[present] = self.encode(list(filter(None, texts)))
        except OutsideDomainError as error:
            code = np.flatnonzero(present)[error.position]
            raise self._outside(int(np.argmax(codes == code))) from None
        return cells[codes]

    def _outside(self, position: int) -> OutsideDomainError:
        return OutsideDomainError(
            f"values[{position}] is outside the domain 0..{self.size - 1}. "
            "Raise the domain's size, or list its values.",
            position,
        )

    @cached_property
    def _cells(self) -> dict[str | None, int]:
        return {value: cell for cell, value in enumerate(self.values)}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Domain) and self.definition == other.definition

    def __hash__(self) -> int:
        return hash(self.definition)

    def __getstate__(self) -> dict[str, Any]:
        return {"definition": self.definition}

    def __repr__(self) -> str:
        if isinstance(self.definition, int):
            return str(self.definition)
        return f"<{len(self.definition):,} values and {OTHER}>"


class DomainField:
    """A dataclass field that takes a size or a list of values, and gives a `Domain`."""

    def __get__(self, spec: object, owner: type | None = None) -> Domain:
        if spec is None:
            raise AttributeError("domain")  # Tells dataclasses that there is no default.
        return vars(spec)["domain"]

    def __set__(self, spec: object, source: DomainLike) -> None:
        vars(spec)["domain"] = Domain(source)


def _integers(values: Iterable[Any]) -> Ints:
    """The values as integers, with -1 for any that is not one."""
    if is_array(values) or (isinstance(values, list) and set(map(type, values)) == {int}):
        array = np.asarray(values)
        if array.dtype.kind in "iu" and array.ndim == 1:
            return array
    texts, codes = distinct_texts(values)
    parsed = [int(text) if text and _PLAIN_INTEGER.fullmatch(text) else -1 for text in texts]
    return np.array(parsed, np.int64)[codes]


def _listed(source: Iterable[Any]) -> tuple[str, ...]:
    if hasattr(source, "__len__") and len(source) >= MAX_DOMAIN:  # type: ignore[arg-type]
        raise InputError(f"A domain may list at most {MAX_DOMAIN - 1:,} values. Use fewer.")
    texts, codes = distinct_texts(source, "domain")
    positions: dict[str, int] = {}
    for position, code in enumerate(codes.tolist()):
        text = texts[code]
        if text is None or re.search("[\ud800-\udfff]", text):
            raise InputError(f"domain[{position}] is missing or is not valid text. Remove it.")
        if text == OTHER:
            raise InputError(
                f"A domain may not list {OTHER}, the name for unlisted values. Remove it."
            )
        if len(text.encode()) > MAX_VALUE_BYTES:
            raise InputError(f"domain[{position}] is over {MAX_VALUE_BYTES:,} bytes. Shorten it.")
        if positions.setdefault(text, position) != position:
            raise InputError(f"domain[{position}] repeats domain[{positions[text]}]. List it once.")
    if not positions:
        raise InputError("The domain is empty. List at least one value.")
    # A set's order differs between processes, and the order is part of the fingerprint.
    return tuple(sorted(positions) if isinstance(source, Set) else positions)
