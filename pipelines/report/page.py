"""report.html: any result's picture, table and privacy statement, in one offline file."""

import base64
import gzip
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import jinja2

from beam_ldp.core.limits import MAX_VALUE_BYTES
from beam_ldp.counting.windows import Windows
from beam_ldp.results.result import Section
from beam_ldp.results.text import label

from .dashboard import dashboard
from .drawing import draw_bars, draw_line
from .groups import overview

LISTED_ROWS = 500
# How a simulation's result compares with the truth. None stands for the result's own format.
SCORES = {
    "rmse": ("Root mean squared error", None),
    "zero_guess_rmse": ("That of always guessing zero", None),
    "max_error": ("Largest error", None),
    "coverage": ("Intervals that hold the truth", "{:.1%}"),
    "ndcg_of_ndcgs": ("NDCG of NDCGs", "{:.3f}"),
}
SEARCH_SCORES = {
    "f1": ("F1 against the true top {top}", "{:.2f}"),
    "held_by_nobody": ("Held by nobody", None),
}


def render(
    sections: Sequence[Section],
    summary: dict[str, Any],
    windows: Windows | None = None,
    part: str = "",
) -> str:
    """The page for sections of one kind. With their `windows`, it shows them over time.

    With the name of a `part`, it gives only what goes into a collection's page for that metric.
    """
    result, _, _, truth = max(sections, key=lambda section: section.result.simulated)
    is_grouped = any(section.labels for section in sections)
    metrics = result.subfolders(sections)
    parts = {
        name: render(own, type(own[0].result).joint_summary(own), windows, name)
        for name, own in metrics.items()
    }
    board = dashboard(metrics or {"": sections}, windows) if is_grouped and not part else None
    if is_grouped:
        pictures = {}
        table = overview(sections[-LISTED_ROWS:])
        texts, indents = ["window_start", "key", "top_value"], None
    else:
        pictures = {None: result.picture(result.drawn_rows, truth)} if len(result) else {}
        pictures |= result.further_pictures()
        table, texts, indents = _table(sections[0])
    return _template().render(
        result=result,
        part=part,
        parts=parts,
        summary=summary,
        highlights=_highlights(result, sections, summary),
        windows=windows,
        pictures=pictures,
        board=board,
        notes=[*(board.notes if board else ()), *(() if parts else result.explanation())],
        caveats=dict.fromkeys(caveat for section in sections for caveat in section.result.caveats),
        is_grouped=is_grouped,
        header=list(table),
        texts=texts,
        rows=list(zip(*table.values(), strict=True)),
        all_rows=len(sections if is_grouped else result),
        indents=indents,
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals |= {"draw_bars": draw_bars, "draw_line": draw_line}
    environment.filters |= {"packed": _packed, "sha256": _sha256}
    return environment.get_template("report.html.j2")


def _packed(html: str) -> str:
    """A key's pictures take a fraction of the room this way. keys.js unpacks the chosen one."""
    return base64.b64encode(gzip.compress(html.encode(), 6, mtime=0)).decode()


def _sha256(script: str) -> str:
    """The page's security policy names its one script by this digest, so no other can run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _highlights(
    result: Any, sections: Sequence[Section], summary: dict[str, Any]
) -> Iterator[tuple[str, str]]:
    """The figures at the top of the page, each with its name."""
    for key, name in result.highlights.items():
        if getattr(result, "devices", None) is not None and key != "reports":
            continue  # What was left out is counted for a whole collection, not for each metric.
        if summary.get(key) or (
            summary.get(key) == 0 and key not in ("late", "duplicate", "outside")
        ):
            yield name, f"{round(summary[key]):,}"
    for name in "window", "key":
        if groups := {getattr(section, name) for section in sections} - {None}:
            yield f"{name.capitalize()}s", f"{len(groups):,}"
    if not sections[0].labels and result.row_noun != "rows":
        yield result.row_noun.capitalize(), f"{len(result):,}"
    for key in "epsilon", "delta":
        if summary.get(key):
            yield key.capitalize(), f"{summary[key]:g}"
    scores = summary | ({"rmse": summary["mse"] ** 0.5} if summary.get("mse") else {})
    named = SEARCH_SCORES if getattr(result, "searched", False) else SCORES
    for key, (name, form) in named.items():
        if scores.get(key) is not None:
            yield (
                name.format_map(summary),
                (form.format if form else result.format_number)(scores[key]),
            )


def _table(section: Section) -> tuple[dict[str, list[str]], list[str], Sequence[int] | None]:
    """Each column's cells, the columns of text, and a tree's indents."""
    result = section.result
    rows, indents = result.listed_rows(LISTED_ROWS)
    truth = {} if section.truth is None else {"truth": section.truth}
    columns = result.listed_columns() | truth | result.share_columns()
    texts = [name for name, column in columns.items() if "string" in result.avro_type(name, column)]

    def cell(name: str, value: Any) -> str:
        if name not in texts:
            return result.format_figure(name, value)
        # The page has room for a long value, which a terminal would cut short.
        whole = label(value, MAX_VALUE_BYTES)
        return result.format_text(name, value) if whole == label(value) else whole

    cells = {name: [cell(name, it) for it in column[rows]] for name, column in columns.items()}
    return cells, texts, indents
