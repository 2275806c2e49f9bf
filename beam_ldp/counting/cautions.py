"""Warnings of results that could mislead. They use only what is published anyway."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median_low

from ..core.domain import OTHER
from ..core.errors import counted
from ..core.times import iso
from ..results.result import Section
from ..results.text import listed
from .period import Coverage
from .tally_format import Window

_LARGE_OTHER = 0.1
# A run of windows is stray only if it has under this share of the busiest run's reports.
_STRAY = 0.01
# A window is partial only if the reports miss more than this share of it.
_MISSING = 0.05


def warnings_of(sections: Sequence[Section]) -> list[str]:
    """Sentences on stray windows, on groups that are too small, and on a large `(other)`."""
    sections = [section for section in sections if section.result.has_reports]
    usual, strays = _divided(sections)
    warnings = []
    if strays:
        starts = [iso(start) for start, _ in sorted(strays)]
        warnings.append(
            f"Stray windows, with few reports and far from the rest: {listed(starts)}. Some "
            f"devices' clocks may be wrong. To leave them out, pass --from {iso(usual[0][0])} "
            f"--to {iso(usual[-1][1])}."
        )
    return [*warnings, *_row_warnings([it for it in sections if it.window not in strays])]


def partial_windows(sections: Sequence[Section], coverage: Coverage) -> list[str]:
    """A sentence on the windows that begin before the first report, or end after the last."""
    windows, _ = _divided([section for section in sections if section.result.has_reports])
    edges = [(start.timestamp(), end.timestamp()) for start, end in windows]
    spans = sorted(
        it for it in coverage.spans if edges and it[1] > edges[0][0] and it[0] < edges[-1][1]
    )
    if not spans:
        return []
    # Reports that come only once a day, say, still cover the whole day.
    usual_gap = median_low([max(b[0] - a[1], 0) for a, b in pairwise(spans)] or [0])
    first, last = spans[0][0], max(end for _, end in spans)
    partial = [
        iso(window[0])
        for window, (start, end) in zip(windows, edges, strict=True)
        if max(first - start, end - last) > usual_gap + _MISSING * (end - start)
    ]
    if not partial:
        return []
    return [
        f"Partial windows, which begin before the first report or end after the last: "
        f"{listed(partial, 4)}. Their counts are low for that reason, so compare their shares."
    ]


def _row_warnings(sections: Sequence[Section]) -> Iterator[str]:
    for name, own in (sections[0].result.subfolders(sections) if sections else {}).items():
        yield from (f"{name}: {warning}" for warning in _row_warnings(own))
    if not sections or sections[0].result.subfolders(sections[:1]):
        return
    if small := [it for it in sections if it.result.is_too_small]:
        yield (
            f"Too few reports to say anything{_where(small, sections)}: the noise swamps "
            "every estimate. Pool more reports, or use a larger epsilon."
        )
    if large := [it for it in sections if _surely_other(it) > _LARGE_OTHER]:
        yield (
            f"Over {_LARGE_OTHER:.0%} of users fall under {OTHER}{_where(large, sections)}. The "
            "domain may lack a common value, or devices may spell one differently."
        )


def _surely_other(section: Section) -> float:
    """The low end of the interval for the share of `(other)`, which is last but for no value."""
    result = section.result
    last = result.value[-2:].tolist()
    return result.share_low[last.index(OTHER) - len(last)] if OTHER in last else 0


def _where(some: Sequence[Section], sections: Sequence[Section]) -> str:
    if len(sections) == 1 and not sections[0].labels:
        return ""
    names = [" ".join(list(section.labels.values())[: 2 if section.key else 1]) for section in some]
    return f" in {len(some):,} of {counted(len(sections), 'group')} ({listed(names)})"


def _divided(sections: Sequence[Section]) -> tuple[list[Window], set[Window]]:
    """The windows from the first busy run to the last, in order, and those beyond.

    A run is a series of windows that touch or overlap.
    """
    reports = Counter[Window]()
    for section in sections:
        if section.window:
            reports[section.window] += section.result.n
    runs: list[list[Window]] = []
    for window in sorted(reports):
        if not runs or runs[-1][-1][1] < window[0]:
            runs.append([])
        runs[-1].append(window)
    sizes = [sum(map(reports.__getitem__, run)) for run in runs]
    least = _STRAY * max(sizes, default=0)
    busy = [number for number, size in enumerate(sizes) if size >= least] or [0]
    usual = [window for run in runs[busy[0] : busy[-1] + 1] for window in run]
    return usual, reports.keys() - usual
