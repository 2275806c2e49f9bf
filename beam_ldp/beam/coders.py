"""How blocks, tallies and results travel between workers: without their spec."""

import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.typehints import typehints

from ..core.counters import Counters
from ..core.reports import Reports
from ..counting.estimates import Estimates
from ..counting.tally import Tally
from ..counting.tally_format import Stored


@dataclass(frozen=True, eq=False, repr=False)
class Under(typehints.TypeConstraint):
    """The type hint of elements under one spec, which their coder then holds in their place.

    Attributes:
        kinds: the classes that an element may have.
        candidates: the values that every result counts, if the spec lists none.
        example: makes a result that has the same columns as the elements.
    """

    kinds: tuple[type, ...]
    spec: Any
    candidates: list[str] | None = None
    example: Callable[[], Any] | None = None

    def __eq__(self, other: object) -> bool:
        """Only by equality can a hint of ours satisfy a step that is annotated with a class."""
        if isinstance(other, Under):
            return self.kinds == other.kinds and self.spec is other.spec
        is_class = isinstance(other, type) and other not in (Any, object)
        return is_class and any(are_related(kind, other) for kind in self.kinds)

    def __hash__(self) -> int:
        return hash(self.kinds)

    def __repr__(self) -> str:
        return " or ".join(kind.__name__ for kind in self.kinds)

    def _consistent_with_check_(self, hint: Any) -> bool:
        return self == hint

    def type_check(self, element: Any) -> None:
        if not isinstance(element, self.kinds):
            raise typehints.SimpleTypeHintError


def are_related(one: type, other: Any) -> bool:
    return other in one.__mro__ or one in other.__mro__


class ElementCoder(beam.coders.Coder):
    """Pickles any element, but puts a number for each spec or list of values that it holds itself.

    These bytes live only within one job. What outlasts a job uses the stored formats.
    """

    def __init__(
        self, spec: Any = None, candidates: list[str] | None = None, has_values: bool = False
    ) -> None:
        self._spec, self._candidates, self._has_values = spec, candidates, has_values

    @classmethod
    def from_type_hint(cls, hint: Any, registry: Any) -> "ElementCoder":
        if not isinstance(hint, Under):
            return cls()
        return cls(hint.spec, hint.candidates, has_values=hint.example is not None)

    def _create_impl(self) -> Any:
        shared = [] if self._spec is None else [self._spec, *self._spec.members]
        if self._has_values:
            shared += [spec.domain.values for spec in shared if getattr(spec, "domain", None)]
        if self._candidates:
            values = np.array(self._candidates, object)
            values.flags.writeable = False
            shared += [self._candidates, values]

        def encode(element: Any) -> bytes:
            file = io.BytesIO()
            _Pickler(file, shared).dump(element)
            return file.getvalue()

        def decode(encoded: bytes) -> Any:
            return _Unpickler(io.BytesIO(encoded), shared).load()

        def size(element: Any) -> int:
            """For its counters, Beam would otherwise encode many a block only to measure it."""
            return element.nbytes if isinstance(element, Reports) else len(encode(element))

        return beam.coders.coder_impl.CallbackCoderImpl(encode, decode, size)

    def encode(self, element: Any) -> bytes:
        return self.get_impl().encode(element)

    def decode(self, encoded: bytes) -> Any:
        return self.get_impl().decode(encoded)

    def to_type_hint(self) -> Any:
        return Any


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: Sequence[Any]) -> None:
        super().__init__(file, protocol=5)
        self._shared, self._types = shared, set(map(type, shared))

    def persistent_id(self, part: Any) -> int | None:
        if type(part) in self._types:
            for number, own in enumerate(self._shared):
                if part is own or (type(part) is type(own) and _are_equal(part, own)):
                    return number
        return None

    def reducer_override(self, part: Any) -> Any:
        """The stored format's checks would cost more than all else that is done with a group."""
        if type(part) is not Tally:
            return NotImplemented
        cells = part.settled_cells().canonical()
        narrow = np.min_scalar_type(-1 - int(np.abs(cells.values).max(initial=0)))
        indices = None if cells.indices is None else cells.indices.astype("<u4").tobytes()
        values = cells.values.astype(narrow).tobytes()
        return _tally, (part.spec, dict(part.counts), part.simulated, indices, values, narrow.str)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: Sequence[Any]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, number: int) -> Any:
        return self._shared[number]


def _are_equal(part: Any, own: Any) -> bool:
    if isinstance(own, np.ndarray):
        # Shared arrays are read-only, so an array of counts must not pass for a range of values.
        could_be = part.dtype == own.dtype and (own.dtype == object or not part.flags.writeable)
        return could_be and np.array_equal(part, own)
    if isinstance(own, list):
        return len(part) == len(own) and set(map(type, part)) == {str} and part == own
    return part == own


def _tally(
    spec: Any, counts: Any, simulated: bool, indices: bytes | None, values: bytes, dtype: str
) -> Tally:
    places = None if indices is None else np.frombuffer(indices, "<u4").astype(np.int64)
    cells = Counters(spec.cell_count, places, np.frombuffer(values, dtype).astype(np.int64))
    return Tally.from_stored(spec, Stored(spec.fingerprint, None, None, counts, simulated, cells))


for _kind in Under, Reports, Tally, Estimates:
    beam.coders.registry.register_coder(_kind, ElementCoder)
