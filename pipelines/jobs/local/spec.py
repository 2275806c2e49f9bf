"""The `spec` job: a mechanism from command-line options."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from beam_ldp.catalogue import BUILDERS, NUMBERS, load_spec_as
from beam_ldp.collection.spec import Collection
from beam_ldp.core.domain import DomainLike
from beam_ldp.core.errors import InputError, require_between
from beam_ldp.core.hashing import fresh_hash_seed
from beam_ldp.core.limits import MAX_EPSILON, MIN_EPSILON
from beam_ldp.core.roles import Decoder
from beam_ldp.counting.mechanism import LocalSpec, Mechanism
from beam_ldp.counting.windows import spelled

from ..inputs import TableSource, read_population
from ..inputs.compound import read_users

_OWN_FLAGS = {"epsilon": "--epsilon", "domain": "--domain or --domain-size", "domains": "--domain"}
_ALWAYS_TEXT = ("alphabet", "weights", "metric", "edges", "quantiles")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+")


class Recipe:
    """All of a spec but its domain. Checks what it can before any table is read."""

    def __init__(
        self, mechanism: str, epsilon: float, settings: Sequence[str], seed: int | None
    ) -> None:
        self.name = mechanism.strip().lower()
        self._known = BUILDERS.parameter_names(self.name)
        self._parameters = parse_settings(settings)
        self._parameters["epsilon"] = require_between(
            "--epsilon", epsilon, MIN_EPSILON, MAX_EPSILON
        )
        if seed is not None and "hash_seed" in self._known:
            self._parameters.setdefault("hash_seed", fresh_hash_seed(seed))
        if not self.needs_domain:
            self.build(None)

    @property
    def needs_domain(self) -> bool:
        return not {"domain", "domains"}.isdisjoint(self._known)

    def build(self, domain: "DomainLike | None", users: int = 0) -> Mechanism:
        """`users` sizes a sketch, unless a setting says otherwise."""
        if self.needs_domain and domain is None and self.name != "crosstab":
            raise InputError(
                f"{self.name} needs the values to count. Pass --domain TABLE or --domain-size D."
            )
        if self.name in NUMBERS and domain is not None:
            raise InputError(f"{self.name} takes a number, so it has no domain. Remove it.")
        if not self.needs_domain and domain is not None:
            raise InputError(
                f"{self.name} takes any string, so it has no domain. Remove it here, and pass "
                "the values to estimate as --candidates."
            )
        hints = {"users": users} if users and "users" in self._known else {}
        listing = {name: domain for name in ("domain", "domains") if name in self._known}
        return BUILDERS.build(self.name, hints | self._parameters | listing)


def with_quantiles(settings: Sequence[str] | None, quantiles: str | None) -> Sequence[str]:
    """`--quantiles` is short for a setting."""
    return [*(settings or ()), *([] if quantiles is None else [f"quantiles={quantiles}"])]


def load_with_settings(path: str, settings: Sequence[str]) -> Any:
    """A mechanism or a collection, with these decoding parameters."""
    return load_spec_as(Decoder, path).decoded_with(parse_settings(settings))


def read_domain(table: TableSource | None, size: int | None) -> "DomainLike | None":
    if table is not None and size is not None:
        raise InputError("--domain and --domain-size both give the domain. Pass only one.")
    return size if table is None else read_users(table).domain()


def read_candidates(table: TableSource | None) -> list[str] | None:
    return None if table is None else read_population(table).values


def parse_settings(settings: Sequence[str]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        key = key.strip().lower().replace("-", "_")
        if not equals:
            raise InputError(f"--set {setting} has no value. Write it as --set KEY=VALUE.")
        if key in _OWN_FLAGS:
            raise InputError(f"--set cannot give {key}. Use {_OWN_FLAGS[key]}.")
        if key in parameters:
            raise InputError(f"--set gives {key} twice. Keep one.")
        parameters[key] = text if key in _ALWAYS_TEXT else _number_or_text(text)
    own = [key for key in parameters if key.startswith("oracle.")]
    if own:
        named = {"name": parameters["oracle"]} if "oracle" in parameters else {}
        parameters["oracle"] = named | {key.partition(".")[2]: parameters.pop(key) for key in own}
    return parameters


def describe(spec: LocalSpec) -> str:
    if isinstance(spec, Collection):
        budget = f"epsilon {spec.epsilon:g} every {spelled(spec.period)}"
        return f"collection {spec.fingerprint} of {', '.join(spec.metrics)}, at {budget}"
    return f"{spec.title} ({spec.name}) at epsilon {spec.epsilon:g}, spec {spec.fingerprint}"


def _number_or_text(text: str) -> Any:
    with suppress(ValueError):
        return int(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
    with suppress(ValueError):
        number = float(text)
        return int(number) if "e" in text.lower() and number.is_integer() else number
    return text
