"""The one page, and the two ways to draw a picture."""

import re
from dataclasses import dataclass, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from beam_ldp_pipelines.report.drawing import draw_bars, draw_line
from beam_ldp_pipelines.report.page import render
from matplotlib.figure import Figure

import beam_ldp as ldp
from beam_ldp.counting.windows import bounds
from beam_ldp.evolving.bulletin import Bulletin, Reading
from beam_ldp.evolving.result import Shares
from beam_ldp.results.pictures import Bars, Line
from beam_ldp.results.result import Result, Section
from tests.support.specs import make


@dataclass(frozen=True, eq=False, repr=False)
class Mean(Result):
    """The least that a result must have."""

    mean: float

    title, unit, simulated = "A mean", "minutes", False
    caveats, privacy_statement = ("Delays were clipped.",), "Each report is private."

    def columns(self):
        mean = np.array([self.mean])
        return {"value": np.array(["<b>"]), "estimate": mean, "low": mean / 2, "high": mean * 2}

    def facts(self):
        return []

    def summary(self):
        return {}


def strokes(svg, kind):
    """The points of each stroke of a mark, as percentages from the left and from the top."""
    path = ElementTree.fromstring(svg).find(f".//path[@class='{kind}']").get("d")
    return [list(map(float, part.replace("L", " ").split())) for part in path.split("M")[1:]]


def bars(estimate, low, high, **more):
    figures = {"estimate": np.array(estimate), "low": np.array(low), "high": np.array(high)}
    return Bars(rows=np.arange(len(low)), labels=["a"] * len(low), unit="users", **figures, **more)


@pytest.mark.parametrize(("key", "window"), [(None, None), ("<i>", None), ("<i>", bounds(0, 60))])
def test_any_result_has_a_page_on_which_text_stays_text(key, window):
    page = render([Section(Mean(6.0), key, window)], {}, ldp.Windows("1m") if window else None)
    for text in "A mean", "Delays were clipped.", "Each report is private.", "&lt;b&gt;", "<svg":
        assert text in page
    assert not re.search("<(b|i|script)>", page)


def test_bars_intervals_and_truth_share_one_scale():
    svg = draw_bars(bars([60, -10], [40, -20], [80, 0], truth=np.array([50, 0])))
    assert strokes(svg, "bar") == [[20, 25, 80, 25], [20, 75, 10, 75]]
    assert strokes(svg, "estimate") == [[60, 25, 100, 25], [0, 75, 20, 75]]
    assert strokes(svg, "dot truth") == [[70, 25, 70, 25], [20, 75, 20, 75]]
    assert re.search(r'<text x="20.00%"[^>]*>0</text>', svg)


def test_a_line_has_gaps_bands_and_flags():
    estimate = np.array([1, np.nan, 3, 2])
    line = Line(
        title="", estimate=estimate, band=(estimate - 1, estimate + 1), flagged=estimate > 2
    )
    svg = draw_line(line, np.arange(5) * 3600)
    assert strokes(svg, "estimate") == [[0, 75, 25, 75], [50, 25, 75, 25, 75, 50, 100, 50]]
    assert strokes(svg, "band")[0] == [0, 100, 25, 100, 25, 50, 0, 50]
    assert strokes(svg, "flagged") == [[50, 100, 75, 100, 75, 0, 50, 0]]
    assert ">01-01 02:00</text>" in svg


def test_a_band_with_no_end_stops_at_the_edge():
    line = Line(title="", estimate=np.ones(1), band=(np.full(1, -np.inf), np.full(1, np.inf)))
    assert strokes(draw_line(line, np.arange(2)), "band") == [[0, 100, 100, 100, 100, 0, 0, 0]]


def test_an_axis_of_any_size_has_a_few_distinct_ticks():
    random = np.random.default_rng(1)
    for low, high in random.random((300, 2)) * 10.0 ** random.integers(-4, 12, (300, 2)):
        ticks = re.findall(">([^<]+)</text>", draw_bars(bars([0], [-low], [high])))
        assert 2 <= len(set(ticks)) == len(ticks) <= 5


def test_a_biased_figure_is_a_mark_and_never_the_bar():
    spec = make("de", domain=["a", "b"])
    result = spec.aggregate(spec.randomise(["a"] * 50, seed=1)).estimate()
    picture = replace(result, estimate=result.high + 1, postprocessed="norm").picture(3)
    assert ((picture.low < picture.estimate) & (picture.estimate < picture.high)).all()
    assert (picture.adjusted[1] > picture.high).all()


def test_shares_are_drawn_over_time_under_a_plain_title():
    figures = (0.7, 0.3), (0.1, 0.1), (0.5, 0.1), (0.9, 0.5)
    readings = Reading(1, "updated", 1, *figures), Reading(2, "pending", 2, *figures)
    spec = ldp.EvolvingSpec(epsilon=1, epochs=2, users=100)
    result = Shares.of(spec, [Bulletin(spec.fingerprint, readings=readings)])
    (line,) = result.picture(6).lines
    assert line.title == "Share of observations that are true"
    assert (line.updated.tolist(), line.flagged.tolist()) == ([True, False], [False, True])
    assert result.plot(ax=Figure().subplots()).axes[0].lines[0].get_ydata().tolist() == [0.3] * 4


@pytest.mark.parametrize(
    ("days", "labels"),
    [(3, ["1970-01-01", "1970-01-04"]), (4, ["1970-01-01", "1970-01-03", "1970-01-05"])],
)
def test_a_date_that_would_run_into_its_neighbour_is_left_out(days, labels):
    svg = draw_line(Line(title="", estimate=np.ones(days)), 86400 * np.arange(days + 1))
    assert sorted(re.findall(r"1970-\d\d-\d\d", svg)) == labels
