"""Pairs the rows of two results, and tests all their differences together."""

import os
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Floats, discoveries
from ...core.domain import NO_VALUE, OTHER
from ...core.errors import InputError, require_between
from ...counting.estimates import normal_interval, require_confidence
from ...counting.ratios import deviations
from ...results.result import SHARE_COLUMNS, Result
from ...results.text import listed
from .result import Comparison
from .sides import Folder, Side

_NUMBERS = ("mean", "distribution")
# Facts of the summary that decide what a row means.
_MUST_AGREE = ("metric", "low", "high", "max_items")

# A row's figure and its standard error, by its value, or by its attributes in a crosstab.
Rows = dict[tuple[str, ...], tuple[float, float]]


class _Pairs(NamedTuple):
    labels: list[tuple[str, ...]]
    # Four rows: A's figure and standard error, and then B's.
    figures: Floats
    caveats: list[str]


def compare(
    a: Any,
    b: Any,
    *,
    keys: tuple[str | None, str | None] = (None, None),
    windows: tuple[Any, Any] = (None, None),
    false_discovery_rate: float = 0.05,
    confidence: float = 0.95,
    noise_only: bool = False,
) -> Comparison:
    """B less A, for each value's share, or for a mean or each quantile. Spends no privacy.

    The two sides must share no report. Counts are compared as they were before post-processing.

    Args:
        a: a result such as `Estimates`, or the path of an output folder, even a collection's.
        b: the same for the other period or key.
        keys: the key to take from each folder, if it holds several.
        windows: the start of the window to take from each folder, if it holds several.
        false_discovery_rate: of the rows marked `significant`, the largest share that is expected
            to be chance. If nothing has changed, it is the chance that any row is marked.
        confidence: the level of the intervals, each of which is for its own row alone.
        noise_only: whether to ask about exactly the users who reported. By default each side's
            users are taken as a sample, so the luck of who reported is not called a change.
    """
    sides = []
    for letter, given, key, window in zip("ab", (a, b), keys, windows, strict=True):
        if isinstance(given, str | os.PathLike):
            given = Folder(os.fspath(given), letter, key, window)
        elif not isinstance(given, Result | Folder) or (key, window) != (None, None):
            raise InputError(
                "compare takes two results, such as Estimates, or two output folders. Only a "
                "folder has keys and windows to choose from."
            )
        is_folder = isinstance(given, Folder)
        sides.append(given.sides() if is_folder else Side.all_of(letter.upper(), given))
    rate = require_between("false_discovery_rate", false_discovery_rate, 1e-6, 0.5)
    return tested(sides[0], sides[1], rate, require_confidence(confidence), noise_only)


def tested(
    a: dict[Any, Side], b: dict[Any, Side], rate: float, confidence: float, noise_only: bool
) -> Comparison:
    from scipy import special

    pairs, caveats = _paired_metrics(a, b, noise_only)
    first, first_error, second, second_error = np.hstack([it.figures for it in pairs.values()])
    difference, std_error = second - first, np.hypot(first_error, second_error)
    p_value = 2 * special.ndtr(-abs(difference) / np.maximum(std_error, 1e-100))
    low, high = normal_interval(difference, std_error, confidence)
    return Comparison(
        labels=[label for it in pairs.values() for label in it.labels],
        metric=np.array([name for name, it in pairs.items() for _ in it.labels], object),
        estimate=difference,
        std_error=std_error,
        low=low,
        high=high,
        significant=discoveries(p_value, rate),
        a=first,
        b=second,
        p_value=p_value,
        confidence=confidence,
        false_discovery_rate=rate,
        noise_only=noise_only,
        sides={name: (_facts(a[name]), _facts(b[name])) for name in pairs},
        attributes=("value",) if None not in pairs else _attributes(a[None]),
        caveats=caveats,
    )


def _paired_metrics(
    a: dict[Any, Side], b: dict[Any, Side], noise_only: bool
) -> tuple[dict[Any, _Pairs], list[str]]:
    """In a collection, a metric that cannot be compared is left out with its cause."""
    if None in a and None in b:
        only = _paired(a[None], b[None], noise_only)
        return {None: only}, only.caveats
    if None in a or None in b:
        raise InputError(
            "Only one of these folders is a collection's. Pass the folder of one metric inside it."
        )
    pairs, caveats = {}, []
    for name in sorted(a | b):
        try:
            if name not in a or name not in b:
                raise InputError("Only one side has it.")
            pairs[name] = _paired(a[name], b[name], noise_only)
            caveats += [f"{name}: {caveat}" for caveat in pairs[name].caveats]
        except InputError as error:
            caveats.append(f"{name} is left out. {error}")
    if not pairs:
        raise InputError(f"No metric can be compared. {caveats[0]}")
    return pairs, caveats


def _paired(a: Side, b: Side, noise_only: bool) -> _Pairs:
    _require_alike(a, b)
    first, second = _rows(a, noise_only), _rows(b, noise_only)
    alone = sorted(first.keys() ^ second.keys())
    caveats = list(_caveats(a, b, alone))
    # What is unlisted depends on the list.
    labels = [it for it in first if it in second and not (alone and OTHER in it)]
    if not labels:
        raise InputError(
            f"{a.name} and {b.name} have no value in common. Estimate both with the same domain or "
            "candidates."
        )
    figures = np.array([(*first[label], *second[label]) for label in labels]).T
    return _Pairs(labels, figures, caveats)


def _require_alike(a: Side, b: Side) -> None:
    for side in a, b:
        is_local = "mechanism" in side.summary and "estimate" in side.columns
        if not (is_local or "share_low" in side.columns) or "reports" not in side.summary:
            raise InputError(
                f"{side.name} has neither shares nor numbers to compare. Pass the results of "
                "estimate, discover, simulate, stream or federate."
            )
        if not side.summary["reports"]:
            raise InputError(f"{side.name} has no reports. Choose another period or key.")
    if _kind(a) != _kind(b):
        raise InputError(
            f"{a.name} holds {_kind(a)}, but {b.name} holds {_kind(b)}. Compare like with like."
        )
    for fact in _MUST_AGREE:
        one, other = a.summary.get(fact), b.summary.get(fact)
        if one != other and None not in (one, other):
            raise InputError(
                f"{a.name} has {fact}={one}, but {b.name} has {fact}={other}, so their rows mean "
                "different things. Compare results that agree on it."
            )
    if a.name == b.name:
        raise InputError(f"Both sides are {a.name}. Choose two folders, keys or windows.")
    if a.group.get("key") == b.group.get("key") and _overlap(a, b):
        raise InputError(
            f"The windows of {a.name} and {b.name} overlap, so they share reports and their "
            "noise. Choose windows that do not."
        )


def _overlap(a: Side, b: Side) -> bool:
    """Two folders may hold two crowds at one time, so only one folder's windows can be told to."""
    if "window_start" not in a.group or a.summary.get("groups") != b.summary.get("groups"):
        return False
    starts, ends = ([it.group[name] for it in (a, b)] for name in ("window_start", "window_end"))
    return max(starts) < min(ends)


def _kind(side: Side) -> str:
    if (mechanism := side.summary.get("mechanism")) in (*_NUMBERS, "set"):
        return f"a {mechanism}"
    return f"counts by {' and '.join(_attributes(side))}"


def _attributes(side: Side) -> tuple[str, ...]:
    return tuple(takewhile(lambda name: name != "estimate", side.columns))


def _rows(side: Side, noise_only: bool) -> Rows:
    is_number = side.summary.get("mechanism") in _NUMBERS
    figures, errors = _numbers(side) if is_number else _shares(side, noise_only)
    labels = zip(*(map(str, side.columns[name]) for name in _attributes(side)), strict=True)
    rows = dict(zip(labels, zip(figures.tolist(), errors.tolist(), strict=True), strict=True))
    if is_number:  # A sum mostly tells how many devices reported.
        rows.pop(("sum",), None)
    known = {
        label: row for label, row in rows.items() if NO_VALUE not in label and row[0] == row[0]
    }
    if rows and not known:
        raise InputError(f"Too few devices in {side.name} have a value. Choose a larger group.")
    return known


def _numbers(side: Side) -> tuple[Floats, Floats]:
    """A quantile's interval may be lopsided, so its longer arm gives the standard error."""
    estimate, low, high = (side.columns[name] for name in ("estimate", "low", "high"))
    arm = np.maximum(estimate - low, high - estimate)
    return estimate, arm / deviations(side.summary.get("confidence", 0.95))


def _shares(side: Side, noise_only: bool) -> tuple[Floats, Floats]:
    columns = side.columns
    if "share" in columns:
        share, low, high = (columns[name] for name in SHARE_COLUMNS)
    else:  # An earlier release wrote this folder.
        share, low, high = (
            columns[it] / side.summary["reports"] for it in ("estimate", "low", "high")
        )
    variance = ((high - low) / (2 * deviations(side.summary.get("confidence", 0.95)))) ** 2
    total = np.nansum(abs(share))
    crowd = (
        abs(columns["estimate"][~np.isnan(share)]).sum() / total
        if total
        else side.summary["reports"]
    )
    if "raw" in columns:
        share = np.where(np.isnan(share), np.nan, columns["raw"] / crowd)
    if not noise_only:
        variance += share.clip(0, 1) * (1 - share.clip(0, 1)) / crowd
    return share, np.sqrt(variance)


def _caveats(a: Side, b: Side, alone: list[tuple[str, ...]]) -> Iterator[str]:
    if alone:
        yield (
            f"Only one side has {listed([' / '.join(label) for label in alone])}, so that is left "
            f"out, as is any {OTHER}. Estimate both sides with the same values to compare them all."
        )
    yield from dict.fromkeys(filter(None, (it.summary.get("bias") for it in (a, b))))
    for side in a, b:
        if any(side.columns.get("partial", ())):
            yield (
                f"In {side.name}, only some versions of the metric could report some values. Those "
                f"and {OTHER} also move when devices change version."
            )
        if lost := side.summary.get("out_of_reach"):
            yield f"Out of reach in {side.name}: {listed(lost)}."


def _facts(side: Side) -> dict[str, Any]:
    names = ("reports", "mechanism", "fingerprint", "epsilon", "simulated", "privacy")
    facts = {name: side.summary.get(name) for name in names}
    return {
        "name": side.name,
        **side.group,
        **facts,
        "of_shares": facts["mechanism"] not in _NUMBERS,
    }
