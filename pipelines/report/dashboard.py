"""What the page shows of a result with windows or keys: a panel of charts for each key."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beam_ldp.analysis.comparing.changes import (
    FALSE_DISCOVERY_RATE,
    LEAST_REPORTS,
    Change,
    Series,
    changes,
)
from beam_ldp.core.domain import OTHER
from beam_ldp.counting.windows import Windows
from beam_ldp.results.pictures import Bars, Lines
from beam_ldp.results.result import Section
from beam_ldp.results.text import label

from .groups import VALUES, reports_in
from .views import PERIODS, Timeline, bar_views, leading_values, line_views

BARRED_WINDOWS, TESTED_VALUES = 4, 50
# Past this many values times periods, over all keys and metrics, each gets fewer values.
POINTS = 100_000
# Each key's pictures take some milliseconds to draw, and some kilobytes of the page.
KEYS = 250

# The sections of one key, by metric. A single spec's one metric has an empty name.
Metrics = Mapping[str, Sequence[Section]]


class Chart(NamedTuple):
    """`views` has a picture of "shares" and one of "counts", or else just one of "figures"."""

    heading: str
    views: Mapping[str, Bars | Lines]
    caveats: Sequence[str]


class Flag(NamedTuple):
    start: str
    metric: str
    value: str
    movement: str


class Panel(NamedTuple):
    name: str
    charts: list[Chart]
    changes: list[Flag]


class Dashboard(NamedTuple):
    """The busiest key's panel is the first."""

    panels: list[Panel]
    notes: list[str]

    @property
    def has_shares(self) -> bool:
        return any("shares" in chart.views for panel in self.panels for chart in panel.charts)


def dashboard(metrics: Metrics, windows: Windows | None) -> Dashboard:
    sections = [section for own in metrics.values() for section in own]
    if windows is None or not hasattr(sections[0].result, "value"):
        keys = _by_key(metrics)
        panels = [Panel(key, list(_bar_charts(own)), []) for key, own in keys[:KEYS]]
        notes = ["Each picture has a scale of its own.", *_undrawn(len(keys), "the busiest")]
        if len({section.window for section in sections}) > BARRED_WINDOWS:
            notes.append(f"Only the last {BARRED_WINDOWS} are drawn. estimates.csv has them all.")
        return Dashboard(panels, notes)
    return _over_time(metrics, Timeline.busiest(sections, windows))


def _by_key(metrics: Metrics) -> list[tuple[str, Metrics]]:
    """Each key's name and sections, from the busiest key down."""
    keys: dict[Any, Any] = defaultdict(lambda: defaultdict(list))
    reports: Counter[str | None] = Counter()
    for metric, sections in metrics.items():
        for section in sections:
            keys[section.key][metric].append(section)
            reports[section.key] += reports_in(section)
    return [("(no key)" if it is None else label(it), keys[it]) for it, _ in reports.most_common()]


def _undrawn(keys: int, which: str) -> Iterator[str]:
    if keys > KEYS:
        yield f"Only {KEYS} of the {keys:,} keys are drawn: {which}. estimates.csv has them all."


def _bar_charts(metrics: Metrics) -> Iterator[Chart]:
    for metric, sections in metrics.items():
        for section in sections[-BARRED_WINDOWS:]:
            heading = ", ".join(filter(None, [metric, section.labels.get("window_start")]))
            if len(section.result):
                yield Chart(heading, bar_views(section.result), _caveats(metric, [section]))
            else:
                yield Chart(heading, {}, [section.result.nothing_found])


def _caveats(metric: str, sections: Sequence[Section]) -> list[str]:
    """A single spec's caveats are at the top of the page already."""
    return list(dict.fromkeys(it for own in sections for it in own.result.caveats if metric))


def _over_time(metrics: Metrics, timeline: Timeline) -> Dashboard:
    keys, series = _by_key(metrics), {}
    for number, (_, own) in enumerate(keys):
        for metric, sections in own.items():
            drawn = [_unbiased(it) for it in sections if it in timeline and it.result.has_reports]
            series[number, metric] = Series(drawn, leading_values(drawn, TESTED_VALUES))
    found, tests = changes(series)
    # The busiest key heads the page. After it, those with a flagged change have the first claim.
    flagged = {0} | {number for (number, _), own in found.items() if own}
    chosen = sorted(sorted(range(len(keys)), key=lambda it: it not in flagged)[:KEYS])
    panels = {number: Panel(keys[number][0], [], []) for number in chosen}
    series = {place: one for place, one in series.items() if place[0] in panels}
    room = int(np.clip(POINTS // (len(series) * len(timeline)), 2, VALUES))
    for (number, metric), one in series.items():
        panels[number].charts.append(_chart(metric, one, found[number, metric], timeline, room))
        panels[number].changes.extend(_flag(metric, it) for it in found[number, metric])
    for panel in panels.values():
        panel.changes.sort(key=lambda flag: flag.start, reverse=True)
    undrawn = _undrawn(len(keys), "those with a flagged change, and then the busiest")
    return Dashboard(list(panels.values()), [*_notes(metrics, timeline, room, tests), *undrawn])


def _unbiased(section: Section) -> Section:
    """A post-processed estimate could lie outside its band, which belongs to the raw count."""
    if not getattr(section.result, "postprocessed", None):
        return section
    return section._replace(result=replace(section.result, estimate=section.result.raw))


def _chart(
    metric: str, series: Series, found: list[Change], timeline: Timeline, room: int
) -> Chart:
    if not series.sections:
        return Chart(metric, {}, ["There are no reports in these windows."])
    values = list(series.values)
    if series.sections[0].result.is_ranked:
        changed = {change.value for change in found}
        rest = [it for it in values[room:] if str(it) in changed][:VALUES]
        values = [it for it in values if it in (*values[:room], *rest, OTHER)]
    views = line_views(series.sections, values, found, timeline)
    return Chart(metric, views, _caveats(metric, series.sections))


def _flag(metric: str, change: Change) -> Flag:
    result = change.section.result
    form = "{:z.1%}".format if result.is_ranked else result.format_number
    verb = "rose" if change.after > change.before else "fell"
    start = change.section.labels["window_start"].removesuffix("T00:00:00Z")
    movement = f"{verb} from {form(change.before)} to {form(change.after)}"
    return Flag(start, metric, label(change.value), movement)


def _notes(metrics: Metrics, timeline: Timeline, room: int, tests: int) -> Iterator[str]:
    sections = [section for own in metrics.values() for section in own]
    yield (
        f"Each picture has a scale of its own. Of a list of values, the leading {room} are drawn, "
        f"with {OTHER} and some that changed. The share beside a name is the last window's. A gap "
        "is a window with too few reports, or one in which a string was not found."
    )
    if tests:
        yield (
            f"Each window with {LEAST_REPORTS} reports or more is compared with the one that ends "
            f"as it begins, in its numbers or its {TESTED_VALUES} leading shares. That makes "
            f"{tests:,} tests over the whole page. Of the changes flagged, at most "
            f"{FALSE_DISCOVERY_RATE:.0%} are expected to be chance. A slow drift may go unflagged."
        )
    if timeline.windows.every != timeline.windows.size:
        yield (
            "Windows that overlap share their noise, so a bump that lasts one window's length may "
            "be chance. Each is drawn just before its end."
        )
    if any(getattr(section.result, "postprocessed", None) for section in sections):
        yield "The lines are drawn before post-processing, since the bands belong to those figures."
    if not all(section in timeline for section in sections):
        yield f"Only the busiest {PERIODS:,} periods in a row are drawn."
