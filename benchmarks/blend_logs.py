"""Click logs with a known truth, and BLENDER's runs on them without a pipeline."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from beam_ldp.blender.query import HeadListQuery
from beam_ldp.blender.records import as_block, cells_of, histogram
from beam_ldp.blender.result import Blended
from beam_ldp.core.arrays import Floats, Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.counting.tally import Tally

QUERIES, ITEMS = 4_800_000, 10

_SCORED_QUERIES = 3000


class Log(NamedTuple):
    """A table of query, item and count, and the weights of records that a ranking should follow."""

    table: pa.Table
    truth: dict[tuple[str, str], float]


@cache
def _laws() -> tuple[Floats, Floats]:
    queries, items = np.arange(1, QUERIES + 1) ** -0.87, np.arange(1, ITEMS + 1) ** -2.0
    return queries / queries.sum(), items / items.sum()


@cache
def _synthetic_truth() -> dict[tuple[str, str], float]:
    weights = np.outer(_laws()[0][:_SCORED_QUERIES], _laws()[1])
    return {(str(query), str(item)): float(p) for (query, item), p in np.ndenumerate(weights)}


def synthetic_ranks(users: int, seed: int) -> tuple[Ints, Ints]:
    """Each user's query and item, by Zipf's law: AOL's numbers of users and of queries."""
    generator = np.random.default_rng(seed)
    queries, items = (generator.multinomial(users, law) for law in _laws())
    return (
        generator.permutation(np.arange(QUERIES).repeat(queries)),
        np.arange(ITEMS).repeat(items),
    )


def synthetic(seed: int, users: int = 500_000) -> Log:
    queries, items = synthetic_ranks(users, seed)
    keys, counts = np.unique(queries * ITEMS + items, return_counts=True)
    queries, items = (pa.array(part).cast(pa.string()) for part in np.divmod(keys, ITEMS))
    return Log(as_block({"query": queries, "item": items, "count": counts}), _synthetic_truth())


def counted(path: Path) -> Log:
    types = csv.ConvertOptions(column_types={"query": pa.string(), "item": pa.string()})
    table = as_block(csv.read_csv(path, convert_options=types))
    queries, items, counts = table.to_pydict().values()
    return Log(table, dict(zip(zip(queries, items, strict=True), counts, strict=True)))


def run(log: Log, opt_in: float, seed: int, **parameters: Any) -> tuple[Blended, Ints]:
    """The result, and how many of the log's users hold each of its rows."""
    counts = log.table["count"].to_numpy()
    opted = np.random.default_rng(seed).binomial(counts, opt_in)
    volunteers = log.table.set_column(2, "count", [opted]).filter(opted > 0)
    head_list = HeadListQuery(**parameters).release(volunteers, seed=seed)
    cells = cells_of(head_list.listing, log.table)
    clients = head_list.narrowed(cells).repeat(counts - opted)
    result = head_list.blend(head_list.aggregate(head_list.report_items(clients, Entropy(seed))))
    return result, histogram(cells, counts, len(head_list.listing))[result.cells]


def clients_alone(result: Blended) -> dict[str, list[str]]:
    """The opt-in users' list, ranked by the clients' estimates and nothing else."""
    estimates, listing = result.tally.estimate(), result.head_list.listing
    totals = listing.by_query(estimates.estimate)[:-1]
    head: dict[str, list[str]] = {listing.queries[query]: [] for query in np.argsort(-totals)}
    for query, item in estimates.value[np.argsort(-estimates.estimate)]:
        if item is not None:
            head[query].append(item)
    return head


def opt_in_alone(result: Blended) -> dict[str, list[str]]:
    return Blended.of(result.head_list, Tally.empty(result.head_list), 0.95).head
