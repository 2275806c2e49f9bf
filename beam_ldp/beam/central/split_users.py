"""Divides a click log's users between BLENDER's two groups, and keeps one click of each."""

from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...blender.head_list import HeadList
from ...blender.listing import as_columns
from ...blender.records import TEXT, cells_of, clocks, earliest, has_click, summed
from ...core.arrays import Cells, group_positions
from ...core.entropy import CERTAIN, Entropy
from ...core.errors import InputError, require_between, require_integer
from ...core.hashing import Words, splitmix64
from ...core.limits import MAX_USERS_PER_RUN
from ...storage.files import PathLike
from ..elements import loaded
from ..io.read_table import Origin
from ..transform import Takes, Transform

_SHARDS, _USERS_AT_ONCE, _ROWS_AT_ONCE = 16, 2**18, 2**17
_BATCHES = Takes((pa.RecordBatch,), "the batches of ReadTable. Apply it to those")


class SplitUsers(Transform):
    """Gives the records of a log's opt-in users, for `PublishHeadList`, or those of its clients.

    It takes `ReadTable`'s batches, with "query", "item" and perhaps "count" and "user". With
    "user", one of each user's clicks is kept at random. Without it, each row or count is a user.

    A user's group, and the tags that pick their one click, are keyed hashes of the user's id or of
    a row's position. So they ignore what anyone clicked, and every reading and retry agrees.

    Args:
        opt_in: the chance that a user opts in.
        secret: the key, such as `secrets.randbits(64)`. Both pipelines must use the same one on
            the same files, or a user could be in both groups and lose epsilon twice.
        clients_of: a published head list. The records are then the clients', for `Randomise`.
    """

    def __init__(
        self, opt_in: float, secret: int, *, clients_of: HeadList | PathLike | None = None
    ) -> None:
        super().__init__(_BATCHES)
        self._threshold = int(require_between("opt_in", opt_in, 0, 1) * CERTAIN)
        self._secret = require_integer("secret", secret, 0, CERTAIN - 1)
        self._head_list = loaded(clients_of)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        records = (
            batches
            | "Assign" >> beam.Map(_own_group, self._threshold, self._secret, self._head_list)
            # Beam spends as much on an element as we do on thousands of rows.
            | "Join" >> beam.BatchElements(_ROWS_AT_ONCE, _ROWS_AT_ONCE, element_size_fn=len)
            | "By user" >> beam.FlatMap(_by_user)
            | "Group" >> beam.GroupByKey()
            | "Pick" >> beam.MapTuple(lambda _, blocks: _one_record_each(blocks))
        )
        if self._head_list is None:
            return records
        return records | "Name cells" >> beam.Map(_as_records, self._head_list)


def _own_group(batch: Any, threshold: int, secret: int, head_list: HeadList | None) -> Any:
    """The rows of one group, with "user" and "clock" if the log has users."""
    origin, columns = Origin.of(batch), as_columns(batch)
    keys = Entropy(secret, "opting in").uniform("<u8", origin.files + 1).tolist()
    # Each file has a key, and so has each later share of it. The last key is for users' ids.
    key = keys[origin.file]
    if origin.share_start:
        key = int(splitmix64(key, np.array([origin.share_start]))[0] ^ np.uint64(keys[-1]))
    block = pa.table({name: columns[name].cast(TEXT) for name in ("query", "item")})
    counts = np.asarray(columns.get("count", np.ones(len(block), np.int64)))
    more = {}
    if "user" in columns:
        # A user whose count is 0 takes part, without a click.
        block = block.set_column(0, "query", pc.if_else(counts > 0, block["query"], ""))
        tags = splitmix64(key, origin.rows_before + np.arange(len(block)))
        users = _hashed(columns["user"].cast(TEXT), keys[-1])
        more = {"user": users, "clock": clocks(tags, counts * has_click(block))}
        counts, opted = np.ones_like(counts), (users < threshold).astype(np.int64)
    else:
        _require_few_users(origin.records_before + counts.sum(dtype=float))
        opted = _opted(counts, origin.records_before, key, threshold)
    if head_list is not None:  # Each record becomes its cell at once, which is far smaller.
        block = pa.table({"cell": head_list.narrowed(cells_of(head_list.listing, block))})
    members = opted if head_list is None else counts - opted
    for name, column in {"count": members, **more}.items():
        block = block.append_column(name, [column])
    return block.take(np.flatnonzero(members))


def _opted(counts: Cells, before: int, key: int, threshold: int) -> Cells:
    """How many of each row's users opt in. Each of them chooses alone."""
    opted, ends = np.zeros_like(counts), counts.cumsum()
    for start in range(0, ends[-1], _USERS_AT_ONCE):
        users = np.arange(start, min(start + _USERS_AT_ONCE, ends[-1]))
        chosen = users[splitmix64(key, before + users) < threshold]
        np.add.at(opted, ends.searchsorted(chosen, "right"), 1)
    return opted


def _by_user(blocks: list[Any]) -> Iterator[tuple[int, Any]]:
    block = pa.concat_tables(blocks).combine_chunks()
    if "user" not in block.column_names:
        yield 0, summed([block])
        return
    block = _one_click_each(block)
    for shard, positions in group_positions(block["user"].to_numpy().astype(np.uint8) % _SHARDS):
        yield shard, block.take(positions)


def _one_click_each(block: pa.Table) -> pa.Table:
    """Each user's row of earliest clock. Applying it to parts first changes nothing."""
    return block.take(earliest(block["user"].to_numpy(), block["clock"].to_numpy()))


def _one_record_each(blocks: Iterable[pa.Table]) -> Any:
    block = pa.concat_tables(blocks)
    if "user" in block.column_names:
        block = _one_click_each(block).drop_columns(["user", "clock"])
    _require_few_users(block["count"].to_numpy().sum())
    return summed([block])


def _as_records(block: pa.Table, head_list: HeadList) -> Any:
    """A record in each cell. A text that is longer than every listed item is a wildcard's."""
    listing = head_list.listing
    unlisted = max(listing.item_numbers, key=len, default="") + "?"
    queries, items = zip(*listing.labels(), strict=True)
    records = pa.record_batch({"query": queries, "item": [item or unlisted for item in items]})
    return records.take(block["cell"].to_numpy()).append_column("count", block["count"].to_numpy())


def _require_few_users(users: float) -> None:
    """BLENDER's number of users is public, so this refusal gives nothing away."""
    if users > MAX_USERS_PER_RUN:
        raise InputError(
            f"The log stands for over {MAX_USERS_PER_RUN:,} users, the limit for one run. Check "
            "the counts."
        )


def _hashed(ids: pa.Array, key: int) -> Words:
    """64 bits for each id, eight bytes at a time. Two ids that collide are one user."""
    offsets = np.frombuffer(ids.buffers()[1], np.int64)[ids.offset :][: len(ids) + 1]
    padded = bytes(ids.buffers()[2] or b"") + bytes(8)
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    starts, left = offsets[:-1], np.diff(offsets)
    hashes, live = splitmix64(key, left), np.arange(len(ids))
    while len(live):
        own = words[starts] << (64 - 8 * np.minimum(left, 8)).astype(np.uint64)
        hashes[live] = splitmix64(hashes[live] ^ own, 0)
        longer = left > 8
        live, starts, left = live[longer], starts[longer] + 8, left[longer] - 8
    return hashes
