"""The blended head: queries, their items, and how many users hold each."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..core.errors import InputError
from ..counting.estimates import (
    interval_meaning,
    normal_interval,
    report_counts,
    require_confidence,
    tally_file,
)
from ..counting.tally import Tally
from ..counting.wire import require_same_spec
from ..results.pictures import Bars
from ..results.result import Columns, Files, Result, marked
from ..results.text import label
from ..storage.files import RELEASE_FILE
from . import blending
from .groups import Groups, resemblance
from .listing import OTHER_ITEMS, Record
from .opt_in import threshold
from .parameters import HeadListParameters
from .two_stage import TwoStage

_COLUMNS = (
    *("query", "item", "estimate", "std_error", "low", "high", "ranking", "query_rank"),
    *("opt_in", "opt_in_std_error", "clients", "clients_std_error"),
)

# A false alarm costs much accuracy, and a real difference in a large group is not subtle.
_ALARM = 0.001
_FEW_EXPOSED = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Blended(Result):
    """The top queries, best first. Each has its items, best first, and then its wildcard.

    All of it is differentially private, and may be published. Counts are of all the users, opt-in
    and clients together, unless they say otherwise.

    Attributes:
        query, item: each row's record. The item None is the wildcard: any item that is not listed.
        estimate, std_error, low, high: the count and its interval; unbiased, but for `caveats`.
        ranking: the count by which items are ranked. It has less error, but is biased.
        query_rank: the query's place, from 1.
        opt_in, opt_in_std_error: the count among the opt-in users, from them alone.
        clients, clients_std_error: the count among the clients, from them alone.
        resemblance: the p-value of "opt-in users resemble clients"; None if nothing was compared.
        head_list, tally: what all this was computed from.
    """

    query: NDArray[Any]
    item: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    ranking: Floats
    query_rank: Ints
    opt_in: Floats
    opt_in_std_error: Floats
    clients: Floats
    clients_std_error: Floats
    resemblance: float | None
    confidence: float
    head_list: HeadListParameters
    tally: Tally

    title = "Top queries and their items"
    unit = "users"
    column_names = _COLUMNS
    column_types = Result.column_types | {
        "query": "string",
        "item": ["null", "string"],
        "query_rank": "int",
    }
    row_noun = "rows"
    nothing_found = "The head list is empty."
    printed_rows = 20
    drawn_rows = 30
    picture_heading = "The head"
    highlights: ClassVar = {
        "found": "Queries found",
        "head": "Queries sought",
        "opt_in_users": "Opt-in users",
        "reports": "Clients' reports",
    }

    @classmethod
    def of(cls, head_list: HeadListParameters, tally: Tally, confidence: float) -> "Blended":
        if not isinstance(tally, Tally):
            raise InputError("blend takes a tally. Make one with head_list.aggregate(reports).")
        require_same_spec(head_list, tally.spec.fingerprint, "This tally")
        confidence, groups = require_confidence(confidence), Groups.of(head_list, tally)
        chance = resemblance(head_list, groups)
        columns: dict[str, Any] = dict.fromkeys(_COLUMNS, np.empty(0))
        if len(head_list):
            columns = _columns(head_list, tally, groups, not _is_alarming(chance), confidence)
        return cls(
            **columns,
            resemblance=chance,
            confidence=confidence,
            head_list=head_list,
            tally=tally.copy(),
        )

    @property
    def head(self) -> dict[str, list[str]]:
        """Each query's named items, both in ranked order: what `ndcg_of_ndcgs` scores."""
        head: dict[str, list[str]] = {}
        for query, item in zip(self.query, self.item, strict=True):
            if item is not None:
                head.setdefault(query, []).append(item)
        return head

    @property
    def groups_differ(self) -> bool:
        """Whether opt-in users are unlike clients. Read `opt_in` and `clients` apart if so."""
        return _is_alarming(self.resemblance)

    @property
    def n(self) -> int:
        """The number of clients' reports accepted."""
        return self.tally.n

    @property
    def rejected(self) -> int:
        return self.tally.rejected

    @property
    def opt_in_users(self) -> int:
        return self.head_list.opt_in_group.users

    @property
    def simulated(self) -> bool:
        return self.tally.simulated or self.head_list.opt_in_group.simulated

    @property
    def caveats(self) -> list[str]:
        """What a reader must know besides the numbers."""
        found, wanted = len(self.head_list), self.head_list.opt_in_group.head
        is_paper, caveats = self.head_list.method == "paper", []
        if found < wanted:
            what = f"Only {found:,} of {wanted:,} queries were" if found else "No query was"
            caveats.append(
                f"{what} found: a record needs about {threshold(self.head_list.privacy_loss):,} "
                "opt-in users. More of them, or a higher epsilon, would find more."
            )
        opt_in = self.head_list.opt_in_group
        if found and (exposed := opt_in.delta * opt_in.discovery_users) > _FEW_EXPOSED:
            caveats.append(
                f"At this delta, the list may hold about {float(f'{exposed:.2g}'):,g} records that "
                "only one user holds. Keep delta well under one over the opt-in users."
            )
        if self.groups_differ:
            effect = (
                "The paper's blend assumes that they are alike, so do not rely on it."
                if is_paper
                else "So each group counts only for its own users, and the intervals are wider."
            )
            caveats.append(
                f"The opt-in users do not resemble the clients (p < {_ALARM:g}), and the list may "
                f"lack what clients favour. {effect} opt_in and clients give the groups separately."
            )
        if found and is_paper:
            caveats.append(
                "The paper's method picks and weighs by the same counts that it blends, so its "
                "estimates are biased and their intervals hold less often than they say."
            )
        return caveats

    @property
    def privacy_statement(self) -> str:
        loss, opt_in = self.head_list.privacy_loss, self.head_list.opt_in_group
        statement = (
            f"Each user holds one record, and is in one group. The {opt_in.users:,} opt-in users "
            f"have differential privacy with {loss}: replacing one's record multiplies the chance "
            "of any result by at most exp(epsilon), and adds at most delta. Whoever made the head "
            "list, and its workers, saw their raw records and are trusted; its readers are not. "
            f"Each of the {self.n:,} clients' reports has local differential privacy with the same "
            "epsilon and delta 0, and trusts only its device. Who took part, and so the size of "
            "each group, is not hidden. A user who opts in and also reports, or reports twice, "
            f"spends epsilon twice. {opt_in.accounting}"
        )
        return marked(statement, self.simulated)

    @property
    def byline(self) -> str:
        head_list = self.head_list
        return f"By BLENDER's {head_list.method} method, under head list {head_list.fingerprint}"

    def row_label(self, row: int) -> str:
        return f"{label(self.query[row], 22)} → {item_label(self.item[row], 26)}"

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars:
        rows = self.shown_rows(top)
        wildcards = np.array([item is None for item in self.item[rows]], bool)
        return self.bars(rows, truth, adjusted=("ranking", self.ranking[rows]), muted=wildcards)

    def listed_rows(self, top: int) -> tuple[Ints, None]:
        return np.arange(len(self))[:top], None

    def listed_columns(self) -> Columns:
        ranks = self.query_rank.astype(int)
        totals = np.bincount(ranks, self.ranking)[ranks]
        return {"query": self.query, "query_total": totals} | self.shown_columns()

    def explanation(self) -> list[str]:
        sentences = [
            "Queries are in order of their totals, over listed and unlisted items. If the picture "
            "has no room for all the rows, it shows up to three of each query.",
            "The estimate is the blend, and the ranking is that blend made non-negative."
            if self.head_list.method == "paper"
            else "The estimate is unbiased, so it can be negative. "
            f"{interval_meaning(self.confidence)} "
            "The ranking, and a query's total of it, sets the order: it has less error, but is a "
            "little too high for rare records.",
        ]
        if self.groups_differ:
            sentences.append("The columns opt-in and clients count each group's own users.")
        return sentences

    @property
    def cells(self) -> Ints:
        """Each row's cell in the head list."""
        cells = {record: cell for cell, record in enumerate(self.head_list.listing.labels())}
        return np.array([cells[record] for record in map(Record, self.query, self.item)], int)

    def facts(self) -> list[str | None]:
        return [
            f"{self.opt_in_users:,} opt-in users, {self.n:,} reports, {self.rejected:,} rejected",
            f"epsilon {self.head_list.epsilon:g}, {100 * self.confidence:g}% intervals",
        ]

    def summary(self) -> dict[str, Any]:
        opt_in = self.head_list.opt_in_group
        return report_counts([self.tally]) | {
            "epsilon": self.head_list.epsilon,
            "delta": opt_in.delta,
            "simulated": self.simulated,
            "method": self.head_list.method,
            "fingerprint": self.head_list.fingerprint,
            "confidence": self.confidence,
            "users": opt_in.users + self.n,
            "opt_in_users": opt_in.users,
            "discovery_users": opt_in.discovery_users,
            "estimation_users": opt_in.estimation_users,
            "head": opt_in.head,
            "found": len(self.head),
            "groups_differ": self.groups_differ,
            "resemblance": self.resemblance,
            "caveats": self.caveats,
            "privacy": self.privacy_statement,
        }

    def files(self) -> Files:
        head_lists = dict.fromkeys(("head-list.json", RELEASE_FILE), self.head_list.to_json())
        return {**tally_file([self.tally.to_stored()]), **head_lists}

    def format_text(self, column: str, value: Any) -> str:
        return item_label(value) if column == "item" else label(value)

    def shown_columns(self) -> Columns:
        groups = ("opt_in", "clients") if self.groups_differ else ()
        return {name: getattr(self, name) for name in (*_COLUMNS[:7], *groups)}

    def shown_rows(self, top: int) -> Ints:
        """The first rows, but only three of any query if there are more than fit."""
        places = np.arange(len(self)) - self.query_rank.searchsorted(self.query_rank)
        return np.flatnonzero((places < 3) | (len(self) <= top))[:top]


def item_label(item: str | None, width: int = 40) -> str:
    if item is None:
        return OTHER_ITEMS
    return f'"{item}"' if item == OTHER_ITEMS else label(item, width)


def _is_alarming(chance: float | None) -> bool:
    return chance is not None and chance < _ALARM


def _columns(
    head_list: HeadListParameters, tally: Tally, groups: Groups, alike: bool, confidence: float
) -> dict[str, Any]:
    listing, channel, opt_in = head_list.listing, head_list.channel, head_list.opt_in_group
    (share, variance), ranking, scores = (
        blending.paper(listing, groups, channel, tally)
        if isinstance(channel, TwoStage)
        else blending.improved(listing, groups, alike)
    )
    ranks = np.append(np.argsort(np.argsort(-scores[:-1], kind="stable")) + 1, opt_in.head + 1)
    ranks = ranks[listing.owners]
    # Projection makes ties, which the shares before it break.
    order = np.lexsort((-share, -ranking, ~listing.named, ranks))
    order = order[ranks[order] <= opt_in.head]
    estimate, std_error = share * groups.users, np.sqrt(variance) * groups.users
    own, clients = blending.opt_in_alone(listing, groups), groups.clients
    columns = (
        *np.array(listing.labels(), object).T,
        *(estimate, std_error, *normal_interval(estimate, std_error, confidence)),
        *(ranking * groups.users, ranks),
        *(own.value * opt_in.users, np.sqrt(own.variance) * opt_in.users),
        clients.share * clients.users,
        np.sqrt(clients.randomness(clients.share.clip(0, 1))) * clients.users,
    )
    return {name: column[order] for name, column in zip(_COLUMNS, columns, strict=True)}
