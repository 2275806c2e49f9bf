"""Blocks of private records, as Arrow tables. None may be shown or stored.

The columns are "query", "item" and "count", and perhaps "user". A row whose query or item is empty
has no click.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Bools, Cells, Floats, Ints
from ..core.entropy import Entropy
from ..core.errors import InputError
from ..core.hashing import Words
from ..core.limits import MAX_USERS_PER_RUN
from ..core.values import distinct_ids, distinct_strings
from .listing import Listing, as_columns

TEXT = pa.large_string()


def as_block(records: Any) -> pa.Table:
    columns = as_columns(records)
    queries, items = (as_texts(columns[name], name) for name in ("query", "item"))
    more = {"count": _checked_counts(columns.get("count", np.ones(len(queries), np.int64)))}
    if "user" in columns:  # Missing users are one user: that can only add privacy.
        names, codes = distinct_ids(columns["user"], "user")
        more["user"] = pa.array(names, pa.large_binary()).take(codes)
    if {len(items), *map(len, more.values())} != {len(queries)}:
        raise InputError("There must be one item, one count and one user for each query.")
    return pa.table({"query": queries, "item": items, **more})


def has_click(block: pa.Table) -> Bools:
    queries, items = (pc.binary_length(block[name]).to_numpy() for name in ("query", "item"))
    return (queries > 0) & (items > 0)


def as_texts(values: Any, name: str) -> pa.Array:
    """Canonical texts, with "" for a missing one. Only what is not ASCII goes through Python."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if not (isinstance(values, pa.Array) and values.type in (pa.string(), TEXT)):
        return _converted(values, name)
    texts = (values.fill_null("") if values.null_count else values).cast(TEXT)
    data = texts.buffers()[2]
    if not data or np.frombuffer(data, np.uint8).max() < 128:
        return texts
    others = pc.invert(pc.string_is_ascii(texts))
    return pc.replace_with_mask(texts, others, _converted(texts.filter(others), name))


def summed(blocks: Sequence[pa.Table]) -> pa.Table:
    """One row for each distinct record, or for each of each user's, in no order."""
    if len({block.num_columns for block in blocks}) > 1:
        raise InputError("Some records have a user and some have none. Give all one, or none.")
    table = pa.concat_tables(blocks) if blocks else as_block([])
    keys = [name for name in table.column_names if name != "count"]
    sums = table.group_by(keys, use_threads=False).aggregate([("count", "sum")])
    counts = sums["count_sum"]
    return sums.select(keys).append_column("count", counts).filter(pc.greater(counts, 0))


def in_order(block: pa.Table) -> pa.Table:
    """Summed records in an order that no bundling changes, which makes a seeded run repeatable."""
    return block.sort_by([(name, "ascending") for name in block.column_names])


def one_for_each_user(block: pa.Table, entropy: Entropy) -> pa.Table:
    """A uniform one of each user's clicks. Which one depends on no other user's records."""
    users = block["user"].combine_chunks().dictionary_encode().indices.to_numpy()
    weights = block["count"].to_numpy() * has_click(block)
    kept = earliest(users, clocks(entropy.uniform("<u8", len(block)), weights))
    return block.select(["query", "item"]).take(kept).append_column("count", [np.ones_like(kept)])


def clocks(words: Words, weights: Ints) -> Floats:
    """Exponential clocks from random words. Which rings first is in ratio to the weights."""
    with np.errstate(divide="ignore"):
        return -np.log(((words >> 12) + 0.5) / 2**52) / weights


def earliest(users: Ints, times: Floats) -> Ints:
    """The position of each user's least time."""
    order = np.argsort(users)
    users, times = users[order], times[order]
    starts = np.flatnonzero(np.r_[True, users[1:] != users[:-1]][: len(users)])
    least = np.minimum.reduceat(times, starts).repeat(np.diff(starts, append=len(users)))
    winners = np.flatnonzero(times == least)
    return order[winners[winners.searchsorted(starts)]]


def cells_of(listing: Listing, block: pa.Table) -> Ints:
    """`Listing.encode`, without a Python object for each text."""
    queries = np.where(has_click(block), _numbered(block["query"], listing.query_numbers), -1)
    items, listed = np.full(len(block), -1), np.flatnonzero(queries >= 0)
    items[listed] = _numbered(block["item"].take(listed), listing.item_numbers)
    return listing.cells(queries, items)


def histogram(cells: Ints, counts: Ints | None, size: int) -> Cells:
    return np.bincount(cells, counts, size).astype(np.int64)


def _numbered(texts: pa.ChunkedArray, numbers: dict[str, int]) -> Ints:
    return pc.index_in(texts, pa.array(list(numbers), TEXT)).fill_null(-1).to_numpy()


def _converted(values: Any, name: str) -> pa.Array:
    strings, codes = distinct_strings(values, name)
    return pa.array(strings, TEXT).take(codes)


def _checked_counts(counts: Any) -> Cells:
    array = np.asarray(counts)
    usable = array.ndim == 1 and array.dtype.kind in "iuf"
    if not (
        usable and ((array >= 0) & (array <= MAX_USERS_PER_RUN) & (array == array.round())).all()
    ):
        raise InputError(f"Counts must be whole numbers from 0 to {MAX_USERS_PER_RUN:,}.")
    return array.astype(np.int64)
