"""Reading `beam.Row` elements, which Beam's sources, SQL and YAML give."""

from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam

from ..core.errors import InputError
from .elements import split_key

# It makes an element from a row's fields, and raises `MissingFieldError` if it cannot.
FromRow = Callable[[dict[str, Any]], Any]


class MissingFieldError(InputError):
    def __init__(self, wanted: str) -> None:
        super().__init__(f"These rows need {wanted}. Name their fields so, with beam.Select.")

    def __reduce__(self) -> Any:
        return InputError, self.args


def split_row(element: Any, per_key: bool, from_row: FromRow) -> tuple[Any, Any]:
    """Beam decodes a row as a named tuple. One that lacks our fields stays an ordinary tuple."""
    if not (isinstance(element, beam.Row) or hasattr(element, "_fields")):
        return split_key(element, per_key)
    fields = dict(element._asdict())
    try:
        if per_key and "key" not in fields:
            raise MissingFieldError('the field "key"')
        key = fields.pop("key") if per_key else None
        return split_key((key, from_row(fields)), per_key=True)
    except MissingFieldError:
        if isinstance(element, tuple) and len(element) == 2:
            return split_key(element, per_key)
        raise


def one_field(names: Sequence[str], fields: dict[str, Any]) -> Any:
    """The first of these fields that a row has, or else its only one."""
    for name in [*names, *fields] if len(fields) == 1 else names:
        if name in fields:
            return fields[name]
    raise MissingFieldError(f'the field "{names[0]}"')


def all_fields(names: Sequence[str], fields: dict[str, Any]) -> tuple[Any, ...]:
    if not fields.keys() >= set(names):
        raise MissingFieldError(f"the fields {', '.join(names)}")
    return tuple(fields[name] for name in names)


def as_record(names: Sequence[str], fields: dict[str, Any]) -> dict[str, Any]:
    """The dict that a central transform takes: these fields, and any "count" and "user"."""
    record = dict(zip(names, all_fields(names, fields), strict=True))
    return record | {name: fields[name] for name in ("count", "user") if name in fields}
