"""The role that every stored spec has: its parameters, their JSON and their fingerprint."""

import dataclasses
import hashlib
import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

from .domain import Domain
from .errors import InputError, require_integer

# The default of a parameter that the spec works out from the others.
BEST: Any = None


def decoding(default: Any) -> Any:
    """A parameter that only the server reads: saved, but no part of the fingerprint."""
    return dataclasses.field(default=default, metadata={"role": "decoding"})


def sizing(default: Any) -> Any:
    """A hint that only picks other parameters' defaults, and is not saved."""
    return dataclasses.field(default=default, compare=False, metadata={"role": "sizing"})


def added_later(default: Any) -> Any:
    """A parameter that is saved only when it is set, so that older fingerprints still hold."""
    return dataclasses.field(default=default, repr=False, metadata={"added_later": True})


def canonical_json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()


def digest_of(document: Mapping[str, Any]) -> str:
    """The SHA-256 of canonical JSON, in hex."""
    return hashlib.sha256(canonical_json(document)).hexdigest()


class Spec:
    """A frozen dataclass of public parameters. It takes on the roles in `roles` that it has."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    name: ClassVar[str]
    version: ClassVar[int] = 1
    # What to tell someone who passes this spec where a role that it lacks is needed.
    usage: ClassVar[str] = "This kind of spec cannot be used here. Pass another."

    epsilon: float

    @property
    @abstractmethod
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""

    @cached_property
    def fingerprint(self) -> str:
        """16 hex digits that differ between any two specs whose reports must not be mixed."""
        return self.sha256[:16]

    @cached_property
    def sha256(self) -> str:
        """64 hex digits that pin all that a device uses. The fingerprint is only their start.

        It is a digest of the parameters, and not of the file's bytes.
        """
        return digest_of(self.identity())

    def decoded_with(self, settings: Mapping[str, Any]) -> Self:
        """The same spec with other decoding parameters."""
        known = list(self.stored_parameters("decoding"))
        for key in settings:
            if key not in known:
                raise InputError(
                    f"{key} cannot be set after collection. For {self.name}, "
                    + (f"these can: {', '.join(known)}." if known else "nothing can. Remove it.")
                )
        return dataclasses.replace(self, **settings) if settings else self

    def stored_parameters(self, role: str | None = None) -> dict[str, Any]:
        """The parameters of one role, as JSON holds them. By default, those that devices use."""
        return {
            field.name: plain(getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.metadata.get("role") == role
            and not (
                field.metadata.get("added_later") and getattr(self, field.name) == field.default
            )
        }

    @abstractmethod
    def to_json(self) -> bytes:
        """The spec's file."""

    def require_pinned(self, path: object, pin: str | None) -> None:
        if pin is None:
            return
        if not (isinstance(pin, str) and re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", pin)):
            raise InputError("sha256 must be all 64 hex digits, as printed when the spec was made.")
        if self.sha256 != pin.strip().lower():
            raise InputError(
                f"{path} is not the pinned spec: its SHA-256 is {self.sha256}. Send nothing under "
                "it, and fetch the spec that was agreed."
            )

    def identity(self) -> dict[str, Any]:
        """All that the fingerprint covers."""
        return {
            "mechanism": self.name,
            "version": self.version,
            "parameters": self.stored_parameters(),
        }

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _settle_integer(self, name: str, low: int, high: int, best: int) -> None:
        value = getattr(self, name)
        self._set(name, best if value is BEST else require_integer(name, value, low, high))


def plain(value: Any) -> Any:
    """A parameter as JSON holds it. 3.0 is written 3, as most languages would write it."""
    if isinstance(value, Domain):
        return value.definition
    return int(value) if isinstance(value, float) and value.is_integer() else value
