"""The output folder of `blend`. Only a seeded run, which is a simulation, shows the truth."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.analysis.metrics import l1, ndcg, ndcg_of_ndcgs
from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.blender.records import cells_of, has_click, histogram, summed
from beam_ldp.blender.result import Blended
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section

from ...report.page import render

_REPLAY = (
    "This run played the clients' devices from a log, so whoever ran it saw their records too."
)
_ONE_EACH = "One click of each user was kept, and all rows without a user were taken as one user's."
_ROWS_AS_USERS = (
    "Each row, or each user that a row's count stands for, was taken as a user: a person with "
    "several is protected less."
)


def write_blended(
    draft: Draft, result: Blended, has_users: bool, counts: list[int] | None, scores: dict[str, Any]
) -> str:
    """Gives what the terminal shows."""
    truth = {} if counts is None else {"truth": np.array(counts, np.int64)}
    privacy = " ".join(
        [result.privacy_statement, _REPLAY, _ONE_EACH if has_users else _ROWS_AS_USERS]
    )
    summary = write_folder(
        draft.create,
        [Section(result, truth=truth.get("truth"))],
        summary=scores | {"privacy": privacy},
        page=render,
    )
    verdict = (
        f"\nAgainst the log's true top {summary['head']:,}: NDCG of NDCGs "
        f"{scores['ndcg_of_ndcgs']:.3f}, NDCG of queries {scores['ndcg']:.3f}, "
        f"L1 {scores['l1']:.4f}."
        if scores
        else ""
    )
    return f"{result.format_table(None, **truth)}{verdict}\n\n{privacy}"


def scored(result: Blended, blocks: list[pa.Table]) -> tuple[list[int], dict[str, Any]]:
    """The column "truth", and the scores, against the one record that each user holds."""
    records = summed(blocks)
    listing, size = result.head_list.listing, result.head_list.opt_in_group.head
    counts = records["count"].to_numpy()
    truth = histogram(cells_of(listing, records), counts, len(listing))[result.cells]
    # Only the true top queries and those that were returned can affect a score.
    clicks = records.filter(has_click(records))
    totals = summed([clicks.select(["query", "count"])])
    top = totals["query"].take(np.argsort(-totals["count"].to_numpy())[:size]).to_pylist()
    scored = pa.array([*top, *result.head], clicks["query"].type)
    queries, items, weights = clicks.filter(pc.is_in(clicks["query"], scored)).to_pydict().values()
    by_query = totals.filter(pc.is_in(totals["query"], scored)).to_pydict().values()
    by_record = dict(zip(zip(queries, items, strict=True), weights, strict=True))
    named = listing.named[result.cells]
    held = (result.low <= truth) & (truth <= result.high)
    return truth.tolist(), {
        "ndcg_of_ndcgs": ndcg_of_ndcgs(result.head, by_record, size),
        "ndcg": ndcg(result.head, dict(zip(*by_query, strict=True)), size),
        "l1": l1(result.ranking[named], truth[named]) / max(int(counts.sum()), 1),
        "coverage": float(held.mean()) if len(result) else None,
    }
