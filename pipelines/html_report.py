"""report.html: the picture, the table and the privacy statement, in one file that works offline."""

import io
import warnings
from importlib import resources
from typing import Any

import jinja2
import matplotlib

from beam_ldp.analysis.result_files import Section
from beam_ldp.core.estimates import NOTHING_FOUND, label
from beam_ldp.core.limits import MAX_VALUE_BYTES
from beam_ldp.core.plotting import detached_figure

_BARS = 20
_ROWS = 200


def render(section: Section, summary: dict[str, Any]) -> str:
    result = section.estimates
    shown = result._ranking()[:_ROWS]
    columns = {name: column[shown].tolist() for name, column in section.columns.items()}
    columns.pop("truncated", None)  # The value shows it.
    source = (resources.files(__package__) / "assets" / "report.html.j2").read_text(
        encoding="utf-8"
    )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["whole"] = lambda number: f"{round(number):,}"
    environment.filters["visible"] = lambda value: label(value, MAX_VALUE_BYTES)
    return environment.from_string(source).render(
        title="Frequent strings" if result._searched else "Frequency estimates",
        searched=result._searched,
        nothing_found=NOTHING_FOUND,
        result=result,
        spec=result.tally.spec,
        summary=summary,
        picture=_picture(section),
        names=list(columns),
        rows=list(zip(*columns.values(), strict=True)),
    )


def _picture(section: Section) -> str:
    """SVG whose labels stay text, so the browser's fonts draw scripts that matplotlib's lack."""
    svg = io.StringIO()
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "beam-ldp", "text.usetex": False}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = detached_figure(section.estimates, _BARS, section.truth)
        figure.savefig(
            svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
