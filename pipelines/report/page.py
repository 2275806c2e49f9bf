"""report.html: the picture, the table and the privacy statement, in one file that works offline."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jinja2
import matplotlib

from beam_ldp.core.arrays import Ints
from beam_ldp.core.limits import MAX_VALUE_BYTES
from beam_ldp.counting.estimates import Estimates
from beam_ldp.counting.windows import Windows
from beam_ldp.results.plotting import detached_figure
from beam_ldp.results.result import Section
from beam_ldp.results.text import label

from ..jobs.local.sections import overview
from .group_pictures import key_bars, time_series

_BARS = 20
_ROWS = 200


def render(section: Section, summary: dict[str, Any]) -> str:
    result = section.result
    return _page("report", result, summary, *bars_and_rows(result, section.truth))


def bars_and_rows(result: Any, truth: Ints | None) -> tuple[tuple[str, str], list[str], list[Any]]:
    """The picture, and the table's header and rows."""
    shown = result.row_order()[:_ROWS]
    columns = result.columns() | ({} if truth is None else {"truth": truth})
    columns.pop("truncated", None)  # The value shows it.
    rows = zip(*(column[shown].tolist() for column in columns.values()), strict=True)
    return svg(lambda: (detached_figure(result, _BARS, truth), "")), list(columns), list(rows)


def render_groups(
    sections: Sequence[Section], summary: dict[str, Any], windows: Windows | None
) -> str:
    sizes = {
        name: len(groups)
        for name, groups in (
            ("Windows", {section.window for section in sections}),
            ("Keys", {section.key for section in sections}),
        )
        if None not in groups
    }
    caveats = (caveat for section in sections for caveat in section.result.caveats)
    return _page(
        "groups",
        max((section.result for section in sections), key=lambda result: result.simulated),
        summary,
        svg(lambda: time_series(sections, windows) if windows else key_bars(sections)),
        *overview(sections[-_ROWS:]),
        windows=windows,
        sizes=sizes,
        caveats=dict.fromkeys(caveats),
    )


def _page(
    template: str,
    result: Estimates,
    summary: dict[str, Any],
    picture: tuple[str, str],
    names: list[str],
    rows: Sequence[Any],
    **more: Any,
) -> str:
    return fill(
        template,
        title="Frequent strings" if result.searched else "Frequency estimates",
        searched=result.searched,
        nothing_found=result.nothing_found,
        result=result,
        spec=result.tally.spec,
        summary=summary,
        picture=picture[0],
        caption=picture[1],
        names=names,
        rows=rows,
        **more,
    )


def fill(template: str, **facts: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["whole"] = lambda number: f"{round(number):,}"
    environment.filters["visible"] = lambda value: label(value, MAX_VALUE_BYTES)
    return environment.get_template(f"{template}.html.j2").render(facts)


def svg(draw: Callable[[], tuple[Any, str]]) -> tuple[str, str]:
    """SVG whose labels stay text, so the browser's fonts draw scripts that matplotlib's lack.

    `draw` gives a figure and its caption.
    """
    text = io.StringIO()
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "beam-ldp", "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, caption = draw()
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :], caption
