"""What the user is told of values that a list lacks."""

import re
from collections.abc import Mapping
from typing import Any

from beam_ldp.core.domain import OTHER
from beam_ldp.core.errors import InputError, counted

from ...console import note

_ZERO_FRACTION = re.compile(r"(?<=[0-9])[.,]0+$")


def note_outside(
    name: str, counts: Mapping[str, float], domain: Any, fate: str = f"which is {OTHER}"
) -> None:
    """Tells the curator how much of a table a list lacks. Empty values have their own note."""
    listed = getattr(domain, "definition", domain)
    if not isinstance(listed, tuple | list):
        return
    outside = counts.keys() - {"", *listed}
    if not (total := int(sum(counts[value] for value in outside))):
        return
    message = f"{name}: the value is outside the domain {counted(total, 'time')}, {fate}."
    whole = {_ZERO_FRACTION.sub("", value) for value in outside}
    if any(_ZERO_FRACTION.sub("", entry) in whole for entry in listed):
        message += (
            " Whole numbers were saved as floats, and 200.0 is not 200. Save them as integers, or "
            "list them as they are written."
        )
        if counts.keys().isdisjoint(listed):
            raise InputError(message)
    note(message)
