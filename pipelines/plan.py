"""The `plan` job: its numbers as people type them, its domain, and what it prints."""

import json
import re

import numpy as np
from numpy.typing import ArrayLike

from beam_ldp.analysis.plan_result import Plan
from beam_ldp.analysis.ranking import grouped
from beam_ldp.core.domain import DomainLike
from beam_ldp.core.errors import InputError

from .console import note
from .spec import describe, read_domain
from .tables import Table, read_population
from .tables.counts import whole_number

_POWER = re.compile(r"([0-9]{1,2})(?:\^|\*\*)([0-9]{1,2})")


def parse_number(flag: str, text: str | None) -> int | None:
    """Reads 1000000, 1,000,000, 1e6 or 10^6."""
    if text is None:
        return None
    if power := _POWER.fullmatch(text.strip()):
        return int(power[1]) ** int(power[2])
    try:
        return whole_number(text.strip())
    except ValueError as problem:
        cause = str(problem).partition(". ")[0]
        raise InputError(
            f"{flag} {text} {cause}. Write a whole number, such as 1000, 1,000 or 1e3."
        ) from None


def parse_target(text: str | None) -> float | None:
    """A share under 1, from 0.1% or 0.001; or else a number of users."""
    if text is None:
        return None
    number = text.strip().removesuffix("%")
    is_percent = number != text.strip()
    target: float | None
    try:
        target = float(number) / 100 if is_percent else float(number)
    except ValueError:
        target = 0 if is_percent or number.startswith("0") else parse_number("--target-error", text)
    if not target or not 0 < target < (1 if is_percent else np.inf):
        raise InputError(
            f"--target-error {text} is not an error to aim for. Write a share under 100%, such as "
            "0.1% or 0.001, or a number of users."
        )
    return target


def read_values(
    table: Table | None, size: int | None, count_column: str | None
) -> "tuple[DomainLike, ArrayLike | None]":
    """The domain and, if a column gives them, each value's count."""
    if count_column is not None and size is None and table is not None:
        population = read_population(table)
        counts = np.bincount(population.codes, population.counts, len(population.values))
        return population.domain(), counts[[bool(value) for value in population.values]]
    domain = read_domain(table, size)
    if domain is None:
        raise InputError(
            "A plan needs the values to count. Pass --domain TABLE or --domain-size D."
        )
    if count_column is not None:
        raise InputError("--count-column names a column of --domain TABLE. Pass that, or --zipf.")
    return domain, None


def publish(plan: Plan, output: str | None, as_json: bool) -> None:
    """With JSON on the standard output, every sentence goes to the standard error."""
    written = []
    if output is not None:
        plan.spec.save(output)
        written = [f"Wrote {output}: {describe(plan.spec)}."]
    if not as_json:
        print(plan, *written, sep="\n\n")
        return
    print(json.dumps(plan._rows(), indent=2))
    left_out = [f"Left out {reason}" for reason in grouped(plan.left_out)]
    for sentence in (*plan._caveats(), *left_out, *written):
        note(sentence)
