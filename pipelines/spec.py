"""The `spec` job: a mechanism from command-line options."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from beam_ldp.catalogue import build_spec, parameter_names
from beam_ldp.core.domain import DomainLike
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, require_between
from beam_ldp.core.limits import MAX_EPSILON, MIN_EPSILON
from beam_ldp.core.spec import Mechanism

from .tables import Table, read_population

_OWN_FLAGS = {"epsilon": "--epsilon", "domain": "--domain or --domain-size"}


class Recipe:
    """All of a spec but its domain. Checks what it can before any table is read."""

    def __init__(
        self, mechanism: str, epsilon: float, settings: Sequence[str], seed: int | None
    ) -> None:
        self._name = mechanism.strip().lower()
        known = parameter_names(self._name)
        self._parameters = parse_settings(settings)
        self._parameters["epsilon"] = require_between(
            "--epsilon", epsilon, MIN_EPSILON, MAX_EPSILON
        )
        if seed is not None and "hash_seed" in known:
            self._parameters.setdefault(
                "hash_seed", int(Entropy(seed, "hashes").below(2**32, 1)[0])
            )

    def build(self, domain: "DomainLike | None") -> Mechanism:
        if domain is None:
            raise InputError(
                f"{self._name} needs the values to count. Pass --domain TABLE or --domain-size D."
            )
        return build_spec(self._name, self._parameters | {"domain": domain})


def read_domain(table: Table | None, size: int | None) -> "DomainLike | None":
    if table is not None and size is not None:
        raise InputError("--domain and --domain-size both give the domain. Pass only one.")
    return size if table is None else read_population(table).domain()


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
        parameters[key] = _number_or_text(text)
    return parameters


def describe(spec: Mechanism) -> str:
    return f"{spec.title} ({spec.name}) at epsilon {spec.epsilon:g}, spec {spec.fingerprint}"


def _number_or_text(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
