"""Building a mechanism from a name and parameters that a user typed."""

import difflib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from .errors import InputError

Built = TypeVar("Built")


class Builders(dict[str, Callable[..., Built]], Generic[Built]):
    """Constructors by name. `noun` says in errors what they make."""

    def __init__(self, noun: str, by_name: Mapping[str, Callable[..., Built]]) -> None:
        super().__init__(by_name)
        self._noun = noun

    def parameter_names(self, name: str) -> list[str]:
        if name not in self:
            close = difflib.get_close_matches(name, self, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise InputError(
                f"There is no {self._noun} {name!r}. {hint}Use one of: {', '.join(self)}."
            )
        return list(inspect.signature(self[name]).parameters)

    def build(self, name: str, parameters: Mapping[str, Any]) -> Built:
        known = self.parameter_names(name)
        for key in parameters:
            if key not in known:
                raise InputError(f"{name} has no parameter {key!r}. It takes: {', '.join(known)}.")
        return self[name](**parameters)
