"""A click log's rows as private records, with the group that each of their users is in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beam_ldp.blender.records import TEXT, clocks, earliest, has_click
from beam_ldp.core.arrays import Cells
from beam_ldp.core.entropy import CERTAIN, Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.hashing import Words, splitmix64
from beam_ldp.core.limits import MAX_USERS_PER_RUN
from beam_ldp.tables.reading import PRIVATE, folded

from .columns import Table
from .rows import read_rows

_USERS_AT_ONCE = 2**18


def with_click_columns(table: Table, query: str, item: str, user: str | None) -> Table:
    named = [("value", query, "--query-column"), ("item", item, "--item-column")]
    named += [] if user is None else [("user", user, "--user-column")]
    table = replace(table, others=tuple(named), mode=PRIVATE, distinct_columns=True, is_log=True)
    for role, name in table.named.items():
        if not folded(name):
            raise InputError(f"A column's name is empty. Give {table.flag(role)} a name.")
    return table


@dataclass(frozen=True)
class ClickLog:
    """Files of clicks, a share of whose users opt in.

    A user's group, and the tags that pick their one click, are hashes of the user's id or a row's
    position under keys that are drawn once. So they ignore what anyone clicked, and every reading
    and every retry agrees on them.
    """

    table: Table
    paths: tuple[str, ...]
    opt_in: float
    keys: tuple[int, ...]

    @classmethod
    def of(cls, table: Table, paths: list[str], opt_in: float, entropy: Entropy) -> "ClickLog":
        keys = entropy.uniform("<u8", len(paths) + 1)
        return cls(table, tuple(paths), opt_in, tuple(keys.tolist()))

    @property
    def has_users(self) -> bool:
        return "user" in self.table.named

    def blocks(self, file: int) -> Iterator[pa.Table]:
        """Tables of "query", "item", "count" users, and how many of them "opted" in.

        A log with users adds "user" and "clock", and still needs `one_click_each`.
        """
        before = 0
        for batch, counts in read_rows(self.table, self.paths[file]):
            query, item = (batch.cells[role].cast(TEXT) for role in ("value", "item"))
            block = pa.table({"query": query, "item": item})
            if self.has_users:
                # A user whose count is 0 takes part, without a click.
                block = block.set_column(0, "query", pc.if_else(counts > 0, block["query"], ""))
                users = _hashed(batch.cells["user"].cast(TEXT), self.keys[-1])
                tags = splitmix64(self.keys[file], before + np.arange(len(counts)))
                before += len(counts)
                more = {
                    "count": np.ones_like(counts),
                    "opted": self._opts_in(users).astype(np.int64),
                    "user": users,
                    "clock": clocks(tags, counts * has_click(block)),
                }
            else:
                if before + counts.sum(dtype=float) > MAX_USERS_PER_RUN:
                    raise InputError(
                        f"{batch.path} stands for over {MAX_USERS_PER_RUN:,} users, the limit for "
                        "one run. Check the counts."
                    )
                more = {"count": counts, "opted": self._opted(file, before, counts)}
                before += int(counts.sum())
            for name, column in more.items():
                block = block.append_column(name, [column])
            yield block if self.has_users or counts.all() else block.filter(counts > 0)

    def _opts_in(self, words: Words) -> Any:
        return words < np.uint64(self.opt_in * CERTAIN)

    def _opted(self, file: int, before: int, counts: Cells) -> Cells:
        """Each of a row's users chooses alone."""
        opted, ends = np.zeros_like(counts), counts.cumsum()
        for start in range(0, ends[-1], _USERS_AT_ONCE):
            users = np.arange(start, min(start + _USERS_AT_ONCE, ends[-1]))
            chosen = users[self._opts_in(splitmix64(self.keys[file], before + users))]
            np.add.at(opted, ends.searchsorted(chosen, "right"), 1)
        return opted


def one_click_each(block: pa.Table) -> pa.Table:
    """Each user's row of earliest clock. Applying it to parts first changes nothing."""
    return block.take(earliest(block["user"].to_numpy(), block["clock"].to_numpy()))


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
