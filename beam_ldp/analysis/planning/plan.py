"""Which mechanism to collect with, and what to expect of it, before any report is sent."""

import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from ...catalogue import BUILDERS, COMPOUNDS, MECHANISMS, NUMBERS
from ...core.domain import Domain, DomainLike
from ...core.errors import InputError, require_between, require_integer, require_one_of
from ...core.limits import (
    MAX_DELTA,
    MAX_DOMAIN,
    MAX_EPSILON,
    MAX_PAYLOAD_BYTES,
    MAX_USERS_PER_TABLE,
    MAX_VALUE_BYTES,
    MIN_DELTA,
    MIN_EPSILON,
)
from .crowds import assume
from .numbers import ANY_CROWD, NumberContest, NumberPlan, in_own_unit
from .ranking import Contest
from .result import Plan
from .shuffling import central_epsilon
from .targets import least_epsilon, least_users

_MOST_VALUES = 10**15


def plan(
    *,
    domain: "DomainLike | None" = None,
    users: int | None = None,
    epsilon: float | None = None,
    target_error: float | None = None,
    max_bytes: int | None = None,
    max_updates: int | None = None,
    mechanisms: Iterable[str] | None = None,
    zipf: float | None = None,
    counts: ArrayLike | None = None,
    value_bytes: int | None = None,
    delta: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Plan:
    """Ranks the mechanisms, each with its defaults, by predicted error. Spends no privacy.

    Give two of `users`, `epsilon` and `target_error`. With a target, the plan is for the least
    users or epsilon, to three digits, with which some mechanism meets it.

    Args:
        domain: a size D, for the integers below it, or the values to count. For `crosstab`, a
            mapping from each attribute to its domain.
        users: the number of reports in one result.
        epsilon: the local privacy loss of one report.
        target_error: the standard error wanted: in users or, if under 1, as a share of them.
        max_bytes: the largest payload that a device may send. A message has 43 bytes more.
        max_updates: the most counters that the server may visit to add one report.
        mechanisms: the names to rank; by default, all.
        zipf: the exponent of the Zipf law that the values are taken to follow; 1.1 by default,
            and 0 for an even spread. It matters to FLH and to whatever takes any string.
        counts: in place of `zipf`, a public guess at each value's frequency, on any scale.
        value_bytes: a typical value's length, which matters to PEM; by default, the domain's own.
        delta: for the shuffler's guarantee. By default 1e-6, or less, to stay within 0.1 / users.
        settings: the parameters of the one mechanism that is named, such as {"max_items": 10}
            for `set`. `mean` and `distribution` take {"low": 0, "high": 600} in place of `domain`.
            A mean's error and its target are in the values' own unit.
    """
    users = _optional_integer("users", users, MAX_USERS_PER_TABLE)
    epsilon = _optional_number("epsilon", epsilon, MIN_EPSILON, MAX_EPSILON)
    target = _optional_number("The target error", target_error, 1e-15, MAX_USERS_PER_TABLE)
    delta = _optional_number("delta", delta, MIN_DELTA, MAX_DELTA)
    value_bytes = _optional_integer("value_bytes", value_bytes, MAX_VALUE_BYTES)
    limits = (
        _optional_integer("max_bytes", max_bytes, MAX_PAYLOAD_BYTES),
        _optional_integer("max_updates", max_updates, MAX_DOMAIN),
    )
    names = _names(mechanisms)
    contest: Contest
    if is_number := not NUMBERS.keys().isdisjoint(names):
        if len(names) > 1 or any(it is not None for it in (domain, zipf, counts, value_bytes)):
            raise InputError(
                "A mean or a distribution is planned alone, from its bounds. Remove the other "
                "mechanisms, and the domain and what describes it."
            )
        contest, assumed = NumberContest(names, None, ANY_CROWD, *limits, settings or {}), ""
        target = contest.as_share(target)
    else:
        if domain is None:
            raise InputError(
                "A plan needs the values to count. Pass --domain TABLE or --domain-size D. For a "
                "number, pass --mechanism mean or distribution. For unlisted strings, D is a guess "
                "at how many there are."
            )
        listed, own = _domain_and_settings(names, domain, dict(settings or {}))
        values, cells = _values_and_cells(listed)
        crowd, assumed = assume(values, zipf, counts, value_bytes)
        contest = Contest(names, cells, crowd, *limits, own)
    solved = None
    if target and epsilon and not users:
        users, solved = least_users(contest, epsilon, target)
    elif target and users and not epsilon:
        epsilon, solved = least_epsilon(contest, users, target)
    elif target or not users or not epsilon:
        raise InputError(
            "Give two of the users, epsilon and the target error. The plan works out the third."
        )
    choices, left_out = contest.ranked(users, epsilon)
    delta = delta or max(1 / 10 ** max(6, math.ceil(math.log10(users)) + 1), MIN_DELTA)
    if is_number:
        choices = (in_own_unit(choices[0], users),)
    return (NumberPlan if is_number else Plan)(
        choices=choices,
        left_out=left_out,
        users=users,
        epsilon=epsilon,
        central_epsilon=central_epsilon(epsilon, users, delta),
        delta=delta,
        discoverable=contest.discoverable(choices, users),
        _typical_length=contest.typical_length,
        _assumed=assumed,
        _solved=solved,
        _tuned=None if mechanisms else contest.tuned(users, epsilon),
    )


def _domain_and_settings(names: list[str], domain: Any, settings: dict[str, Any]) -> Any:
    """A crosstab's domain is that of its attributes, and it is planned by its number of cells."""
    if len(names) > 1 and (settings or not COMPOUNDS.keys().isdisjoint(names)):
        raise InputError(
            "Settings, a set and a crosstab are each planned for one mechanism. Name just that "
            "one with --mechanism."
        )
    for key in {"epsilon", "domain", "users"}.intersection(settings):
        raise InputError(f"The plan sets {key}. Remove it from the settings.")
    if names == ["crosstab"]:
        settings["domains"] = domain
        table: Any = BUILDERS.build("crosstab", settings | {"epsilon": 1})
        return len(table.values), settings
    if settings or names == ["set"]:  # A mistake in them is refused here, with its mend.
        offered = {"domain": domain, "weights": "by-length", "epsilon": 1}
        known = BUILDERS.parameter_names(names[0])
        BUILDERS.build(names[0], {key: offered[key] for key in offered if key in known} | settings)
    return domain, settings


def _values_and_cells(domain: DomainLike) -> tuple[int | tuple[str, ...], Domain | None]:
    """The size or the list, and the oracles' domain if they can have one so large."""
    if isinstance(domain, numbers.Number):
        size = require_integer("The domain's size", domain, 2, _MOST_VALUES)
        return size, Domain(size) if size <= MAX_DOMAIN else None
    listed = Domain(domain)
    return listed.definition, listed


def _names(mechanisms: Iterable[str] | None) -> list[str]:
    given = [mechanisms] if isinstance(mechanisms, str) else list(mechanisms or MECHANISMS)
    known = [*MECHANISMS, *NUMBERS, *COMPOUNDS]
    wanted = {require_one_of("A mechanism", name, known) for name in given}
    return [name for name in known if name in wanted]


def _optional_integer(name: str, value: int | None, most: int) -> int | None:
    return None if value is None else require_integer(name, value, 1, most)


def _optional_number(name: str, value: float | None, low: float, high: float) -> float | None:
    return None if value is None else require_between(name, value, low, high)
