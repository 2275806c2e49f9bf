"""The parameters of a collection over many epochs, and the layout of its messages."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows
from ..core.domain import Domain
from ..core.errors import InputError, require_between, require_integer, require_one_of
from ..core.limits import MAX_USERS_PER_TABLE, MIN_EPSILON
from ..core.payload import Field, out_of_range, payload_dtype, separated
from ..core.spec import BEST, decoding, sizing
from ..core.times import EARLIEST, as_seconds
from ..core.values import distinct_texts
from ..counting.mechanism import LocalSpec
from ..counting.wire import require_same_spec
from ..oracles.by_name import ORACLES
from ..oracles.oracle import Oracle
from . import tuning
from .bulletin import Bulletin

MEMOISED = {"rappor": "sue", "l-osue": "oue", "loloha": "olh"}
METHODS = ("auto", "thresh", "per-epoch", "split", "pooled", *MEMOISED)
MAX_EPOCHS, MAX_VALUES = 2**16 - 2, 256

# What a message is. A vote's noisy answer is its kind, and its oracle payload is zero.
SAMPLE, ESTIMATE, VOTE_NO, VOTE_YES = range(4)

_BITS: dict[float | str, int] = {0: 0, "false": 0, "no": 0, 1: 1, "true": 1, "yes": 1}


@dataclass(frozen=True, kw_only=True)
class EvolvingParameters(LocalSpec):
    """All of `EvolvingSpec` that the code beneath it needs. That class documents the fields."""

    name = "evolving"
    title = "evolving data"
    usage = (
        "An evolving spec goes round by round. Use EvolvingClient on devices, and "
        "TrackStatistic or the spec's advance to decode."
    )

    epochs: int
    method: str = "auto"
    users: int | None = sizing(None)
    domain: Any = None
    observations: int = 1
    changes: int = 4
    subpopulations: bool = decoding(False)
    report_epsilon: float = BEST
    buckets: int = BEST
    oracle: str = BEST
    start: Any = 0
    epoch_seconds: int = 86_400
    reason: str = decoding("")

    @property
    def values(self) -> tuple[Any, ...]:
        """What a reading's shares are of, in order."""
        return (0, 1) if self.domain is None else tuple(self.domain.values.tolist())

    @property
    def privacy_statement(self) -> str:
        trust = (
            "Only the device is trusted, with its random numbers and its state file; the collector "
            "and the coordinator are not. When a device is online is not hidden."
        )
        if self.method not in MEMOISED:
            return (
                f"All of a device's messages over {self.epochs:,} epochs together have local "
                f"differential privacy with epsilon {self.epsilon:g} and delta 0, between any two "
                f"streams of observations and whatever the bulletins say. The unit is one device. "
                + trust
            )
        stored, repeats = "values", "values"
        if self.buckets:
            stored = f"hash buckets, of which there are {self.buckets},"
            repeats = "buckets under the device's hash, which is public"
        return (
            "This is NOT local differential privacy over the whole horizon. One report has epsilon "
            f"{self.report_epsilon:g}. If a device's value never changes, all its reports together "
            f"have epsilon {self.epsilon:g}. If it reports m different {stored} they have m times "
            "that, but only between streams with the same empty epochs and the same pattern of "
            f"repeated {repeats}. Whether and when its value changed is not protected, "
            f"nor is whether it observed anything, and its reports can be linked. {trust}"
        )

    def _settle(self) -> None:
        self._set("epochs", require_integer("epochs", self.epochs, 1, MAX_EPOCHS))
        self._set("method", require_one_of("method", self.method, METHODS))
        self._settle_integer("observations", 1, 10**9, 1)
        self._settle_integer("changes", 0, 250, 4)
        self._settle_integer("epoch_seconds", 1, 366 * 86_400, 86_400)
        self._set("start", max(as_seconds(self.start), EARLIEST))
        if self.subpopulations not in (True, False):
            raise InputError(f"subpopulations must be True or False, not {self.subpopulations!r}.")
        self._set("reason", str(self.reason))
        self._set("domain", None if self.domain is None else Domain(self.domain))
        if self.item_count > MAX_VALUES:
            raise InputError(f"An evolving domain may list {MAX_VALUES - 1} values. Use fewer.")
        self._settle_memoised()
        if self.method == "auto":
            if self.users is None:
                raise InputError("auto needs the number of users. Give users, or name a method.")
            users = require_integer("users", self.users, 1, MAX_USERS_PER_TABLE)
            variance = self.inner_oracle.support.noise + self.inner_oracle.support.slope / 2 + 1 / 4
            method, reason = tuning.choose_method(
                self.epsilon, variance, users, self.epochs, self.update_slots, self.vote_threshold
            )
            self._set("method", method)
            self._set("reason", reason)

    def _settle_memoised(self) -> None:
        for name, methods in ("report_epsilon", MEMOISED), ("buckets", ["loloha"]):
            if getattr(self, name) is not BEST and self.method not in methods:
                raise InputError(f"{name} is only for {', '.join(methods)}. Leave it out.")
        if self.method in MEMOISED:
            given = self.epsilon / 2 if self.report_epsilon is BEST else self.report_epsilon
            self._set(
                "report_epsilon",
                require_between("report_epsilon", given, MIN_EPSILON, self.epsilon),
            )
        if self.method == "loloha":
            self._settle_integer("buckets", 2, 256, 2)
            if self.buckets.bit_count() != 1:
                raise InputError(f"buckets must be a power of two, not {self.buckets}.")
        epsilon = self.epsilon / self.epochs if self.method == "per-epoch" else self.epsilon
        best = "de" if self.item_count < 3 * math.exp(epsilon) + 2 else "oue"
        options = [MEMOISED[self.method]] if self.method in MEMOISED else [best, "de", "oue"]
        self._set("oracle", require_one_of("oracle", self.oracle or options[0], options))

    @property
    def item_count(self) -> int:
        return 2 if self.domain is None else self.domain.size

    @property
    def update_slots(self) -> int:
        """The first estimate, each change, and one spare."""
        return self.changes + 2

    def vote_threshold(self, epoch: int) -> float:
        return tuning.least_move(epoch, self.epochs, self.item_count) * tuning.deviation(
            self.observations
        )

    def oracle_at(self, epsilon: float) -> Oracle:
        buckets = {"g": self.buckets} if self.buckets else {}
        usual = ORACLES.build(self.oracle, {"epsilon": 1, "domain": self.item_count} | buckets)
        oracle = copy.copy(usual)
        # One epoch's part of a budget may be under the usual limit.
        vars(oracle)["epsilon"] = epsilon
        return oracle

    @cached_property
    def inner_oracle(self) -> Oracle:
        """The law of one report."""
        if self.method == "per-epoch":
            return self.oracle_at(math.nextafter(self.epsilon / self.epochs, 0))
        return self.oracle_at(self.report_epsilon or self.epsilon)

    @cached_property
    def head_fields(self) -> tuple[Field, ...]:
        return Field("epoch", 2**16), Field("kind", 4)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return *self.head_fields, *self.inner_oracle.payload_fields

    @property
    def cell_count(self) -> int:
        """The messages of each kind, then the oracle's cells for samples and for estimates."""
        return 4 + 2 * self.inner_oracle.cell_count

    def _split(self, rows: Rows) -> list[Any]:
        return separated(rows, payload_dtype(self.head_fields), self.inner_oracle.payload_dtype)

    def malformed(self, rows: Rows) -> Bools:
        head, sent = self._split(rows)
        is_blank = sent.view(f"V{sent.itemsize}") == np.void(bytes(sent.itemsize))
        # One more round, after the horizon, can still revise its last epoch.
        wrong_epoch = (head["epoch"] < 1) | (head["epoch"] > self.epochs + 1)
        wrong_kind = (head["kind"] != SAMPLE) & (self.method != "thresh")
        wrong_body = np.where(head["kind"] >= VOTE_NO, ~is_blank, self.inner_oracle.malformed(sent))
        return out_of_range(self.head_fields, head) | wrong_epoch | wrong_kind | wrong_body

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        head, sent = self._split(rows)
        cells[:4] += np.bincount(head["kind"], minlength=4)
        for kind, own in zip((SAMPLE, ESTIMATE), cells[4:].reshape(2, -1), strict=True):
            if len(places := np.flatnonzero(head["kind"] == kind)):
                self.inner_oracle.add_payloads(own, sent.take(places))

    def to_items(self, values: Iterable[Any]) -> Ints:
        if self.domain is not None:
            return self.domain.encode(values)
        texts, codes = distinct_texts(values)
        bits = np.array([as_bit(text) for text in texts], np.int8)[codes]
        if len(bits) and bits.min() < 0:
            raise InputError(f"values[{bits.argmin()}] is not 0 or 1. Give the spec a domain.")
        return bits

    @property
    def absent_item(self) -> int:
        """What a device without observations holds: (other) if the values are listed, else 0."""
        return (
            self.item_count - 1 if self.domain and isinstance(self.domain.definition, tuple) else 0
        )

    def is_due(self, epoch: int, now: float) -> bool:
        """Whether all that this round asks about is past. Without a start, nobody can tell."""
        return not self.start or self.start + min(epoch, self.epochs) * self.epoch_seconds <= now

    def shares_of(self, counts: Any) -> Any:
        """From each device's counts of each value."""
        totals = counts.sum(axis=1, keepdims=True)
        shares = counts / np.maximum(totals, 1)
        shares[totals[:, 0] == 0, self.absent_item] = 1
        return shares

    def require_own(self, bulletin: Bulletin) -> None:
        if not isinstance(bulletin, Bulletin):
            raise InputError("Expected a Bulletin. Read one with Bulletin.from_bytes.")
        require_same_spec(self, bulletin.fingerprint, "This bulletin")


def as_bit(text: str | None) -> int:
    """1, 0, or -1 if it is neither."""
    try:
        return _BITS.get(float(text or ""), -1)
    except ValueError:
        return _BITS.get((text or "").strip().lower(), -1)
