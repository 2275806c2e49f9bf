"""What the user is told of values that a list lacks."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from beam_ldp.core.domain import OTHER
from beam_ldp.core.errors import InputError, counted

from ...console import note

SAVED_AS_FLOATS = (
    "Whole numbers were saved as floats, and 200.0 is not 200. Save them as integers, or list them "
    "as they are written."
)

_ZERO_FRACTION = re.compile(r"(?<=[0-9])[.,]0+$")


def differ_as_floats(values: Iterable[str], listed: Collection[str]) -> bool:
    """Whether some value is unlisted only because it, or its entry, ends in .0."""
    unlisted = {_ZERO_FRACTION.sub("", value) for value in set(values).difference(listed)}
    return bool(unlisted) and any(_ZERO_FRACTION.sub("", entry) in unlisted for entry in listed)


def note_outside(name: str, counts: Mapping[str, int], domain: Any) -> None:
    """Says how much of a public table a listed domain lacks. Empty values have their own note."""
    listed = getattr(domain, "definition", domain)
    if not isinstance(listed, tuple | list):
        return
    outside = counts.keys() - {"", *listed}
    if not (total := int(sum(counts[value] for value in outside))):
        return
    message = f"{name}: the value is outside the domain {counted(total, 'time')}, which is {OTHER}."
    if differ_as_floats(outside, listed):
        message += f" {SAVED_AS_FLOATS}"
        if counts.keys().isdisjoint(listed):
            raise InputError(message)
    note(message)
