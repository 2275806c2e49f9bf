"""The `plan` job: its numbers as people type them, its domain, and what it prints."""

import json

import numpy as np
from numpy.typing import ArrayLike

from beam_ldp.analysis.planning.ranking import grouped
from beam_ldp.analysis.planning.result import Plan
from beam_ldp.core.domain import DomainLike
from beam_ldp.core.errors import InputError

from ..console import note, say
from .inputs import TableSource, read_population
from .local.spec import describe, read_domain


def read_values(
    table: TableSource | None, size: int | None, count_column: str | None
) -> "tuple[DomainLike | None, ArrayLike | None]":
    """The domain and, if a column gives them, each value's count."""
    if count_column is not None and size is None and table is not None:
        if table.others:
            raise InputError("A crosstab's error hardly depends on counts. Remove --count-column.")
        population = read_population(table)
        counts = np.bincount(population.codes, population.counts, len(population.values))
        return population.domain(), counts[[bool(value) for value in population.values]]
    domain = read_domain(table, size)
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
        say("\n\n".join([str(plan), *written]))
        return
    print(json.dumps(plan.rows(), indent=2))
    left_out = [f"Left out {reason}" for reason in grouped(plan.left_out)]
    for sentence in (*plan.caveats(), *left_out, *written):
        note(sentence)
