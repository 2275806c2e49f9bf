"""Estimated counts with their error bars."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from statistics import NormalDist
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Bools, Floats, Ints
from ..core.domain import NO_VALUE
from ..core.errors import counted, require_between
from ..results.pictures import Bars
from ..results.result import (
    INTERVAL_COLUMNS,
    SHARE_COLUMNS,
    Columns,
    Files,
    Result,
    Section,
    marked,
)
from . import tally_format
from .cautions import warnings_of
from .shares import Crowd

# This stands for `Tally`, whose module imports this one and so cannot be imported here.
AnyTally = TypeVar("AnyTally", bound=Any)

# The most values that a caveat names.
_NAMED = 5
_HANDFUL = 10


class Debiased(NamedTuple):
    """Unbiased counts. An item that f users hold has variance `noise + slope * f`."""

    estimate: Floats
    noise: Floats | float
    slope: float


class Counts(NamedTuple):
    """What a mechanism makes of a tally. See `Estimates` for the fields."""

    value: NDArray[Any]
    debiased: Debiased
    bias: str | None = None
    truncated: Bools | None = None
    searched: bool = False

    @classmethod
    def of_nobody(cls, value: NDArray[Any]) -> "Counts":
        return cls(value, Debiased(np.zeros(len(value)), 0.0, 0.0))


class Kept(NamedTuple):
    """Which rows of a larger result were kept, and what only all its rows could tell."""

    rows: Ints
    out_of: int
    shares: Columns
    is_too_small: bool


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result, Generic[AnyTally]):
    """How many users hold each value, as arrays.

    Attributes:
        value: the domain's values or the candidates, in order; or the strings that were found,
            largest first.
        estimate: the counts. They are not clipped, so may be negative, unless post-processed.
        raw: the counts before any post-processing.
        bias: None if `raw` is unbiased; else a sentence that says how it is biased.
        truncated: under a protocol that cuts long strings, whether each value was cut. Such a
            value ends in "…", and counts every string that starts so.
        std_error: the standard error of `raw`.
        low, high: the normal interval round `raw`, for each value on its own.
        confidence: the interval's level.
        postprocessed: the name of the rule that made `estimate`, if any did.
        devices: in a collection, how many devices the counts are scaled to.
        partial: in a collection, whether only some of the metric's versions could report each
            value. Its count then leaves out the devices of the others.
        tally: what all this was computed from.
    """

    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    confidence: float
    tally: AnyTally
    debiased: Debiased
    # Puts the same question, before post-processing, to another tally.
    ask_again: "Callable[[AnyTally], Estimates]"
    postprocessed: str | None = None
    bias: str | None = None
    truncated: Bools | None = None
    searched: bool = False
    # In a result for one of `Windows`, the epochs that no earlier window holds.
    new_epochs: list[tally_format.Stored] | None = None
    # In some of Beam's own sliding windows, the numbers of reports that no earlier one holds.
    new_counts: dict[str, int] | None = None
    devices: int | None = None
    partial: Bools | None = None
    kept: Kept | None = None

    unit = "users"
    leading_columns = (
        *INTERVAL_COLUMNS,
        *("raw", "truth", "truncated", "key", "window_start", "window_end"),
    )

    @classmethod
    def of(cls, tally: AnyTally, counts: Counts, confidence: float, again: Any) -> Self:
        confidence = require_confidence(confidence)
        estimate, noise, slope = counts.debiased
        std_error = np.sqrt(np.maximum(noise + slope * np.clip(estimate, 0, tally.n), 0))
        low, high = normal_interval(estimate, std_error, confidence)
        return cls(
            estimate=estimate,
            std_error=std_error,
            low=low,
            high=high,
            confidence=confidence,
            tally=tally,
            ask_again=again,
            **counts._asdict(),
        )

    def largest(self, top: int) -> Self:
        """Only the rows of the `top` largest counts, each with the figures that it has here."""
        if not self.is_ranked or len(self) <= top:
            return self
        close = np.flatnonzero(self.estimate >= np.partition(self.estimate, -top)[-top])
        rows = np.sort(close[np.lexsort((-self.raw[close], -self.estimate[close]))[:top]])
        names = (*INTERVAL_COLUMNS, "truncated", "partial")
        cut = {it: getattr(self, it)[rows] for it in names if getattr(self, it) is not None}
        raw, noise, slope = self.debiased
        debiased = Debiased(raw[rows], np.broadcast_to(noise, len(self))[rows], slope)
        kept = Kept(rows, len(self), self._shares_of(rows), self.is_too_small)
        return replace(self, debiased=debiased, kept=kept, **cut)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In an earlier release's pickles, three of the fields have other names."""
        renamed = {"_debiased": "debiased", "_again": "ask_again", "_searched": "searched"}
        vars(self).update({renamed.get(name, name): value for name, value in state.items()})

    def share_columns(self) -> Columns:
        return dict(self._shares)

    @cached_property
    def _shares(self) -> Columns:
        return self._shares_of(slice(None))

    def _shares_of(self, rows: slice | Ints) -> Columns:
        if self.kept:
            return {name: column[rows] for name, column in self.kept.shares.items()}
        if not self.is_ranked:
            return {}
        may_lack = (
            getattr(self.tally.spec, "optional", False) and NO_VALUE in self.value[-1:].tolist()
        )
        crowd = Crowd(self.users, self.n, self.raw, self.std_error**2, may_lack)
        shares = crowd.shares(self.estimate, self.confidence, rows)
        return dict(zip(SHARE_COLUMNS, shares, strict=True))

    @classmethod
    def empty_columns(cls) -> tuple[str, ...]:
        return (*cls.column_names, *SHARE_COLUMNS)

    @property
    def share(self) -> Floats:
        """Each `estimate` as a share of the users who have a value. NaN if there may be none."""
        return self._share_column("share")

    @property
    def share_low(self) -> Floats:
        """The low end of each share's interval, which like `low` belongs to `raw`."""
        return self._share_column("share_low")

    @property
    def share_high(self) -> Floats:
        """The high end of that interval."""
        return self._share_column("share_high")

    def _share_column(self, name: str) -> Floats:
        return self.share_columns().get(name, np.full(len(self), np.nan))

    @property
    def raw(self) -> Floats:
        return self.debiased.estimate

    @property
    def n(self) -> int:
        """The number of reports accepted."""
        return self.tally.n

    @property
    def users(self) -> int:
        """How many users the counts describe."""
        return self.n if self.devices is None else self.devices

    @property
    def rejected(self) -> int:
        return self.tally.rejected

    @property
    def late(self) -> int:
        return self.tally.late

    @property
    def duplicate(self) -> int:
        return self.tally.duplicate

    @property
    def simulated(self) -> bool:
        return self.tally.simulated

    @property
    def privacy_statement(self) -> str:
        return marked(self.tally.spec.privacy_statement, self.simulated)

    @property
    def title(self) -> str:
        return "Frequent strings" if self.searched else "Frequency estimates"

    @property
    def has_reports(self) -> bool:
        return self.n > 0

    @cached_property
    def is_too_small(self) -> bool:
        """Whether the reports are a handful, or noise alone could well give every count."""
        if self.kept:
            return self.kept.is_too_small
        threshold = NormalDist().inv_cdf(1 - 0.025 / max(len(self), 1))
        is_all_noise = len(self) > 0 and (self.raw <= threshold * self.std_error).all()
        return self.n < _HANDFUL or bool(is_all_noise)

    def columns(self) -> Columns:
        cut = {} if self.truncated is None else {"truncated": self.truncated}
        marks = {} if self.partial is None else {"partial": self.partial}
        return self.shown_columns() | cut | marks

    def shown_columns(self) -> Columns:
        """A value that was cut shows it, so a reader needs no column for that."""
        return super().columns() | ({"raw": self.raw} if self.postprocessed else {})

    def row_order(self) -> Ints:
        """From the largest estimate down. The unbiased counts break ties."""
        return self._order

    @cached_property
    def _order(self) -> Ints:
        ties = () if self.raw is self.estimate else (-self.raw,)
        return np.lexsort((*ties, -self.estimate))

    @property
    def byline(self) -> str:
        spec: Any = self.tally.spec
        return f"By {spec.title} ({spec.name}), under spec {spec.fingerprint}"

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars:
        rows = self.shown_rows(top)
        if not self.postprocessed:
            return self.bars(rows, truth)
        adjusted = f"estimate ({self.postprocessed})", self.estimate[rows]
        return self.bars(rows, truth, estimate=self.raw[rows], name="raw", adjusted=adjusted)

    def explanation(self) -> list[str]:
        but = ", but for the bias noted above" if self.bias else ""
        sentences = [interval_meaning(self.confidence, but)]
        if self.postprocessed:
            sentences.append(
                f"The estimates follow the {self.postprocessed} rule, which biases them. Raw is "
                "the count before it, and the intervals belong to that."
            )
        elif not self.bias:
            sentences.append("The estimates are unbiased, so a rare value's can be negative.")
        if not self.searched:
            sentences.append("Among many values, some rank high by noise alone.")
        return [" ".join(sentences)]

    def facts(self) -> list[str | None]:
        return [
            f"{self.n:,} reports",
            f"scaled to {self.devices:,} devices"
            if self.devices
            else f"{self.rejected:,} rejected",
            f"{self.late:,} late" if self.late else None,
            f"{self.duplicate:,} duplicate" if self.duplicate else None,
            f"epsilon {self.tally.spec.epsilon:g}",
            f"{100 * self.confidence:g}% intervals",
            self.postprocessed,
        ]

    @property
    def caveats(self) -> list[str]:
        caveats = [self.bias] if self.bias and len(self) else []
        if self.kept:
            caveats.append(
                f"Only the largest {len(self):,} of {self.kept.out_of:,} estimates are kept. "
                "Some may be among them by noise alone."
            )
        if self.truncated is not None and self.truncated.any():
            limit = self.tally.spec.stored_parameters()["max_length"]
            caveats.append(f"A value that ends in … was cut at the limit of {limit} bytes.")
        if self.partial is not None and self.partial.any():
            names = list(map(self.row_label, np.flatnonzero(self.partial)[:_NAMED]))
            more = " and others" if self.partial.sum() > _NAMED else ""
            caveats.append(
                f"Only some versions of this metric could report {', '.join(names)}{more}, so "
                "those counts may be too low. Under the other versions, they fell into (other)."
            )
        spec: Any = self.tally.spec
        return [*caveats, spec.advice] if self.searched and spec.advice else caveats

    def summary(self) -> dict[str, Any]:
        spec = self.tally.spec
        return report_counts([self.tally]) | {
            "epsilon": self.tally.spec.epsilon,
            "delta": 0,
            "simulated": self.simulated,
            "mechanism": self.tally.spec.name,
            "fingerprint": self.tally.spec.fingerprint,
            "confidence": self.confidence,
            "postprocess": self.postprocessed,
            "bias": self.bias,
            "privacy": self.privacy_statement,
            **{it: getattr(spec, it) for it in ("metric", "max_items") if getattr(spec, it, None)},
        }

    @classmethod
    def joint_summary(cls, sections: Sequence[Section]) -> dict[str, Any]:
        if not sections:
            return report_counts([]) | {"epsilon": None, "delta": 0, "simulated": False}
        results = [section.result for section in sections]
        summary = max(results, key=lambda result: result.simulated).summary()
        summary |= counted_once(sections)
        summary["bias"] = next(filter(None, (result.bias for result in results)), None)
        summary["warnings"] = warnings_of(sections)
        if any(section.labels for section in sections):
            summary["groups"] = [it.labels | report_counts([it.result.tally]) for it in sections]
        return summary

    @classmethod
    def joint_files(cls, sections: Sequence[Section]) -> Files:
        records = sorted(_stored(sections), key=lambda it: (it.window or (), it.key or ""))
        in_use = {section.result.tally.spec.fingerprint for section in sections}
        # A file holds one spec's tallies, so a metric's earlier versions have files of their own.
        files: dict[str, Any] = dict(tally_file([]))
        for fingerprint in {record.fingerprint for record in records} | in_use:
            own = [record for record in records if record.fingerprint == fingerprint]
            if not own:  # A file with no record would look truncated.
                tally = sections[0].result.tally
                own = [type(tally)(tally.spec).to_stored()]
            files |= tally_file(own, "tally" if fingerprint in in_use else f"tally-{fingerprint}")
        return files


def tally_file(tallies: Iterable[tally_format.Stored], name: str = "tally") -> Files:
    """The tally.avro of an output folder."""
    return {f"{name}.avro": partial(tally_format.write_file, tallies=tallies)}


def _stored(sections: Sequence[Section]) -> Iterator[tally_format.Stored]:
    for result, key, window, _ in sections:
        if result.new_epochs is None:
            yield result.tally.to_stored(key, window)
        else:
            yield from (epoch._replace(key=key) for epoch in result.new_epochs)


def report_counts(tallies: Iterable[Any]) -> dict[str, Any]:
    """The numbers of reports in some tallies, which may be in their stored form."""
    counts = Counter[str]()
    for tally in tallies:
        counts.update(tally.counts)
    return _named_counts(counts)


def _named_counts(counts: Counter[str]) -> dict[str, Any]:
    others = {name: counts[name] for name in tally_format.COUNTERS[1:]}
    return {"reports": counts["accepted"]} | others


def described(summary: dict[str, Any]) -> str:
    """A summary's counts in words, such as "900 reports, 2 late"."""
    others = [f"{summary[name]:,} {name}" for name in tally_format.COUNTERS[1:] if summary[name]]
    return ", ".join([counted(summary["reports"], "report"), *others])


def counted_once(sections: Sequence[Section]) -> dict[str, Any]:
    """Sliding windows share reports, so this counts their epochs.

    Beam's own windows have no epochs. Unless they counted their new reports, it then counts a run
    of them that lie end to end. If the period does not divide the window there is no such run, and
    the counts are None: one report in two windows cannot be told from two in one window each.
    """
    spans = sorted((it.key or "", *it.window) for it in sections if it.window)
    if not any(a[0] == b[0] and b[1] < a[2] for a, b in pairwise(spans)):
        return report_counts(section.result.tally for section in sections)
    if all(it.result.new_epochs is not None for it in sections if it.window):
        return report_counts(_stored(sections))
    if all(it.result.new_counts is not None for it in sections):
        new = (Counter(it.result.new_counts) for it in sections)
        return _named_counts(sum(new, Counter[str]()))
    size, first = max(end - start for _, start, end in spans), spans[0][1]
    period = size.resolution * math.gcd(*((it[1] - first) // size.resolution for it in spans))
    if not period or size % period:
        return dict.fromkeys(report_counts([]))
    runs = defaultdict(list)
    for section in sections:
        runs[section.window and (section.window[0] - first) % size].append(section.result.tally)
    timeless = runs.pop(None, [])
    return report_counts(timeless + max(runs.values(), key=lambda run: sum(it.n for it in run)))


def normal_interval(
    estimate: Floats, std_error: Floats, confidence: float
) -> tuple[Floats, Floats]:
    margin = NormalDist().inv_cdf((1 + confidence) / 2) * std_error
    return estimate - margin, estimate + margin


def interval_meaning(confidence: float, but: str = "") -> str:
    return (
        f"Each interval from low to high holds its true count about {100 * confidence:g} times "
        f"in 100{but}."
    )


def require_confidence(confidence: float) -> float:
    return require_between("confidence", confidence, 0.5, 0.999999)
