"""Type hints: what a step gives, and whether that could be what the next one takes."""

from typing import Any

import apache_beam as beam
from apache_beam.typehints import TypeCheckError, typehints
from apache_beam.typehints.row_type import RowTypeConstraint

from ..core.errors import InputError
from ..core.reports import Reports
from ..counting.tally import Tally
from ..results.result import Result
from .coders import Under, are_related

_PROCESSED = Reports, Tally, Result


class WiringError(InputError, TypeCheckError):
    """A transform was applied to elements that it cannot take."""


def typed(collection: beam.PCollection, hint: Any, per_key: bool = False) -> beam.PCollection:
    """Sets a step's output type, which picks its coder."""
    collection.element_type = typehints.Tuple[typehints.Any, hint] if per_key else hint
    return collection


def alternatives(hint: Any) -> list[Any]:
    hint = typehints.Any if hint is None else typehints.normalize(hint)
    return list(hint.union_types) if isinstance(hint, typehints.UnionConstraint) else [hint]


def value_hints(hint: Any, per_key: bool | None) -> list[Any]:
    """What an element, or its value if it is a pair, may be. With None it may be either."""
    found = []
    for one in alternatives(hint):
        if per_key is not False and len(getattr(one, "tuple_types", ())) == 2:
            found += alternatives(one.tuple_types[1])
        elif not per_key:
            found.append(one)
        elif could_be(one, (tuple, beam.Row)):
            found.append(typehints.Any)
    return found


def could_be(hint: Any, kinds: tuple[type, ...]) -> bool:
    """Beam's inferred hints are loose, so this rules out only what is sure to fail.

    No kinds stand for raw values, which may be anything that our transforms have not made.
    """
    if isinstance(hint, typehints.AnyTypeConstraint) or hint is object:
        return True
    if isinstance(hint, Under):
        return any(hint == kind for kind in kinds)
    if isinstance(hint, RowTypeConstraint):
        hint = beam.Row
    elif isinstance(hint, typehints.TupleConstraint | typehints.TupleSequenceConstraint):
        hint = tuple
    elif not isinstance(hint, type):
        return not kinds
    elif hasattr(hint, "_fields") and beam.Row in kinds:
        return True
    if not kinds:
        return not issubclass(hint, _PROCESSED)
    return any(are_related(kind, hint) for kind in kinds)


def spec_hint(collection: beam.PCollection) -> Under | None:
    """The hint that names the elements' spec, unless a step in between has lost it."""
    hints = value_hints(collection.element_type, None)
    return next((hint for hint in hints if isinstance(hint, Under)), None)
