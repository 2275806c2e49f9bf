"""The curator's parameters, and the release of a head list from the opt-in users."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.central.budget import Loss, as_written
from ..core.central.noise import Noise
from ..core.entropy import optional_seed
from ..core.errors import InputError, require_between, require_integer, require_one_of
from ..core.limits import MAX_TOP, MAX_USERS_PER_RUN
from ..core.roles import Query
from ..storage.ledger import Ledger, spending
from .discovery import discover, sample_users
from .head_list import HeadList
from .opt_in import OptIn, noise_scale
from .parameters import METHODS
from .records import as_block, cells_of, histogram, in_order, one_for_each_user, summed

# Discovery cannot see a query's rare items, so the clients also weigh some queries below the head.
_LISTED_PER_HEAD = 4


@dataclass(frozen=True, kw_only=True)
class HeadListQuery(Query):
    """Asks the opt-in users for the top queries and their top items (BLENDER; Avent et al. 2017).

    Guarantee: (epsilon, delta)-DP for each release, noisy counts included.
    Unit: one user's records, replaced by any others. The number of users is public.
    Trusts: whoever runs it, and every worker: they see the raw records. Not the list's readers.

    Argument: each user has one record, and is in one of two groups, drawn without looking at any
    record. A replacement moves two of that group's counts by 1, and the other's not at all.
    Discovery adds Laplace noise of scale 2/epsilon to each record that it holds, and lists those
    that reach a threshold. A record that both neighbours hold costs epsilon/2. Each has at most
    one that the other lacks, with a count of 1, which is listed with chance at most delta.
    Estimation adds the same noise to every cell of that list, held or not: pure epsilon-DP.

    Args:
        head: how many queries are wanted.
        epsilon: the loss of every user, whether opt-in or client.
        delta: the chance that a record which one user holds is listed.
        method: improved, or paper.
        discovery_share: the share of the opt-in users who find the list. The rest count it.
        time_resolution: seconds to which a client's report's time is floored.
    """

    head: int
    epsilon: float
    delta: float
    method: str = "improved"
    discovery_share: float = 0.95
    time_resolution: int = 3600

    def __post_init__(self) -> None:
        object.__setattr__(self, "method", require_one_of("method", self.method, METHODS))
        object.__setattr__(self, "head", require_integer("head", self.head, 1, MAX_TOP))
        require_between("discovery_share", self.discovery_share, 0.5, 0.99)
        Loss.checked(self.epsilon, self.delta)
        self._head_list((), (), None)  # Checks the clients' parameters before anything is spent.

    def release(
        self, records: Any, *, ledger: Ledger | None = None, seed: int | None = None
    ) -> HeadList:
        """Answers in this process's memory. Every call spends epsilon and delta again.

        Args:
            records: the opt-in users' (query, item) pairs, one for each user. Or a pandas or Arrow
                table, or a dict of columns, with "query", "item" and perhaps "count" and "user".
                With "user", one of each user's clicks is kept, at random.
            ledger: charged before the records are read.
            seed: makes the noise repeatable, and marks the list as a simulation.
        """
        seed = optional_seed(seed)
        with spending(ledger, self.privacy_loss, self.purpose) as accounting:
            return self.draw([as_block(records)], seed, accounting)

    @property
    def purpose(self) -> str:
        return f"head list by the {self.method} method, for each user"

    def draw(self, blocks: Sequence[Any], seed: int | None, accounting: str) -> HeadList:
        """Every random choice is made here, so no retry can mix one attempt's with another's."""
        noise, block = Noise(seed, "head list"), in_order(summed(blocks))
        if "user" in block.column_names:
            block = in_order(summed([one_for_each_user(block, noise.entropy)]))
        counts = block["count"].to_numpy()
        users = int(counts.sum())
        if users > MAX_USERS_PER_RUN:
            raise InputError(f"At most {MAX_USERS_PER_RUN:,} users may opt in. Check the counts.")
        estimating = math.ceil(users * (1 - as_written(self.discovery_share)))
        held_back = sample_users(counts, estimating, noise.entropy)

        listing, discovered = discover(block, counts - held_back, self.privacy_loss, noise)
        estimated = histogram(cells_of(listing, block), held_back, len(listing))
        estimated += noise.laplace(noise_scale(self.privacy_loss), len(listing))

        is_paper = self.method == "paper"
        totals = listing.by_query(estimated if is_paper else discovered)[:-1]
        most = self.head if is_paper else self.head * _LISTED_PER_HEAD
        kept, dropped = np.split(np.argsort(-totals, kind="stable"), [most])
        listing, cells = listing.keeping(kept)
        opt_in = OptIn(
            head=self.head,
            delta=float(self.delta),
            discovery_users=users - estimating,
            estimation_users=estimating,
            discovery_counts=(*discovered[cells].tolist(), 0),
            estimation_counts=(*estimated[cells].tolist(), int(np.delete(estimated, cells).sum())),
            least_total=0 if is_paper else int(totals[dropped].max(initial=0)),
            simulated=seed is not None,
            accounting=accounting,
        )
        return self._head_list(listing.queries, listing.items, vars(opt_in))

    def _head_list(self, queries: Any, items: Any, release: Any) -> HeadList:
        return HeadList(
            epsilon=self.epsilon,
            time_resolution=self.time_resolution,
            method=self.method,
            queries=queries,
            items=items,
            release=release,
        )
