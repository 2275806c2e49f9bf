"""The page of a result with keys and windows. A browser tries its controls in clients/js."""

import base64
import gzip
import re

import numpy as np
import pytest
from beam_ldp_pipelines.report import dashboard as dashboard_module
from beam_ldp_pipelines.report.dashboard import dashboard
from beam_ldp_pipelines.report.page import render

import beam_ldp as ldp
from beam_ldp.analysis.comparing import changes
from beam_ldp.counting.windows import bounds
from beam_ldp.results.result import Section
from tests.support import collection
from tests.support.collection import DAY
from tests.support.specs import make

VALUES = ["a", "<b>", "c", "d", "e"]
SPEC = make("de", domain=VALUES[:3])
DAYS = ldp.Windows("1d")


def day(number, key=None, users=1000, chances=(0.6, 0.3, 0.1), spec=SPEC, length=DAY):
    seed = number + 1000 * int.from_bytes(str(key).encode())
    values = np.random.default_rng(seed).choice(VALUES[: len(chances)], users, p=chances)
    result = spec.aggregate(spec.randomise(values.tolist(), seed=seed)).estimate()
    return Section(result, key, bounds(number * DAY, length))


def panels(sections, windows=DAYS):
    return dashboard({"": sections}, windows).panels


def test_each_view_has_each_windows_band_and_a_gap_for_an_empty_one():
    sections = [day(0, users=500), day(2, users=900)]
    views = panels(sections)[0].charts[0].views
    assert [line.title for line in views["shares"].lines] == ["a", "<b>", "c", "(other)"]
    assert views["counts"].lines[-1].estimate.tolist() == [500, 0, 900]
    for view, names in ("counts", "estimate low high"), ("shares", "share share_low share_high"):
        first, last = ([it.columns[name][0] for name in names.split()] for it in sections)
        leader = views[view].lines[0]
        drawn = np.transpose([leader.estimate, *leader.band])
        np.testing.assert_array_equal(drawn, [first, [np.nan] * 3, last])


@pytest.mark.parametrize("windows", [DAYS, None])
def test_every_key_has_a_panel_on_its_own_scale_in_which_text_stays_text(windows):
    sections = [day(0, f"<i>{number}", users=10**5 if number == 5 else 100) for number in range(6)]
    page = render(sections, {}, windows)
    options = re.findall('data-panel="(.*?)">(.*?)</option>', page)
    assert [name for _, name in options] == [f"&lt;i&gt;{number}" for number in "501234"]
    unpacked = [gzip.decompress(base64.b64decode(packed)).decode() for packed, _ in options]
    assert ["k</text>" in html for html in unpacked] == [True] + [False] * 5
    assert all("&lt;b&gt;" in html and "%</text>" in html for html in unpacked)
    assert not re.search("<[bi]>", page + "".join(unpacked))


@pytest.mark.parametrize(
    ("windows", "drawn"), [(DAYS, ["busy", "moving"]), (None, ["busy", "calm"])]
)
def test_a_page_of_too_many_keys_says_so_and_keeps_those_that_changed(windows, drawn, monkeypatch):
    sections = [
        day(0, key, users)._replace(window=bounds(it * DAY, DAY))
        for key, users in [("calm", 2000), ("busy", 3000)]
        for it in range(2)
    ]
    sections += [day(0, "moving"), day(1, "moving", chances=(0.2, 0.7, 0.1))]
    assert "keys are drawn" not in render(sections, {}, windows)
    monkeypatch.setattr(dashboard_module, "KEYS", 2)
    assert [panel.name for panel in panels(sections, windows)] == drawn
    assert "Only 2 of the 3 keys are drawn" in render(sections, {}, windows)


def test_a_change_is_flagged_in_its_own_key_and_window_as_compare_finds_it():
    steady = [day(0, "FR", 2000)._replace(window=bounds(it * DAY, DAY)) for it in range(3)]
    moving = [day(0, "NZ"), day(1, "NZ"), day(2, "NZ", chances=(0.2, 0.7, 0.1))]
    france, zealand = panels(steady + moving)
    compared = ldp.compare(moving[1].result, moving[2].result)
    assert not france.changes
    assert [(flag.start, flag.value, flag.movement) for flag in zealand.changes] == [
        ("1970-01-03", "a", f"fell from {compared.a[0]:.1%} to {compared.b[0]:.1%}"),
        ("1970-01-03", "<b>", f"rose from {compared.a[1]:.1%} to {compared.b[1]:.1%}"),
    ]
    flagged = [
        np.flatnonzero(it.flagged).tolist() for it in zealand.charts[0].views["shares"].lines
    ]
    assert flagged == [[2], [2], [], []]


def test_many_steady_keys_share_one_false_discovery_rate():
    """Of 20 pages, over 5 have a flag with a chance of 0.0004, if each has a chance of 5%."""
    pages = [
        [[day(number, f"{page}/{key}", 300) for number in range(2)] for key in range(15)]
        for page in range(20)
    ]

    def is_flagged(keys):
        series = {it[0].key: changes.Series(it, VALUES) for it in keys}
        return any(changes.changes(series)[0].values())

    assert sum(map(is_flagged, pages)) <= 5
    # A rate for each key alone would flag about half of the pages.
    assert sum(any(is_flagged([key]) for key in page) for page in pages) > 5


def test_windows_that_overlap_or_have_few_reports_are_not_compared():
    def tests(sections):
        return changes.changes({"": changes.Series(sections, ["a"])})[1]

    assert tests([day(number, length=2 * DAY) for number in range(3)]) == 1
    assert tests([day(0), day(1, users=29), day(2)]) == 0


def test_a_crowded_page_draws_fewer_values_but_keeps_other_and_what_changed(monkeypatch):
    monkeypatch.setattr(dashboard_module, "POINTS", 1)
    spec = make("de", domain=VALUES)
    chances = (0.4, 0.3, 0.2, 0.1, 0), (0.37, 0.27, 0.18, 0.08, 0.1)
    (panel,) = panels([day(number, None, 50_000, it, spec) for number, it in enumerate(chances)])
    titles = [line.title for line in panel.charts[0].views["shares"].lines]
    assert titles[:2] + titles[-2:] == ["a", "<b>", "e", "(other)"]
    (panel,) = panels([day(0, None, 50_000, chances[0], spec)])
    assert [line.title for line in panel.charts[0].views["shares"].lines] == ["a", "<b>", "(other)"]


def test_a_post_processed_figure_is_never_drawn_outside_its_band():
    section = day(0)
    result = ldp.postprocess(section.result, "non-negative")
    result.estimate[:] = result.high + 50
    for windows in DAYS, None:
        for picture in (
            panels([section._replace(result=result)], windows)[0].charts[0].views.values()
        ):
            drawn = picture.lines[0] if windows else picture
            low, high = drawn.band if windows else (drawn.low, drawn.high)
            assert low[0] < drawn.estimate[0] < high[0]


def test_a_collection_has_one_set_of_controls_for_all_its_metrics(tmp_path):
    spec = collection.make(tmp_path)
    sections = []
    for number, latency in enumerate([200, 800]):
        columns = {"browser": ["Chrome"] * 800, "latency": [latency] * 800}
        result = spec.aggregate(collection.messages(spec, columns, number)).estimate()
        sections.append(Section(result, "FR", bounds(number * DAY, DAY)))
    page = render(sections, {}, DAYS)
    assert re.findall("<h3><bdi>(.*?)<", page) == ["browser", "latency"]
    assert re.findall("<li>(.*?) from", page) == ["1970-01-02: latency, <bdi>mean</bdi> rose"]
    assert (page.count("<select"), page.count('id="shares"'), page.count("<table")) == (1, 1, 2)
    bars = render([sections[0]._replace(window=None)], {}, None)
    assert (bars.count("<div><bdi>Chrome<"), bars.count("<div><bdi>(no value)<")) == (2, 1)
