"""The picture of an `evolve` run: truth, estimate, band and updates."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from beam_ldp.results.text import label

from .time_axis import time_along

STATUSES = {
    "current": "measured in this epoch",
    "pooled": "the mean since the last change that showed; the band also covers this epoch alone",
    "updated": "measured afresh, after a vote or an audit",
    "steady": "no change was noticed; the band allows for one too small to notice",
    "pending": "a change was noticed; only this epoch's few audit reports are shown",
    "exhausted": "there were more changes than planned; only the few audit reports are left",
    "unknown": "too few messages came to notice a change; the band says how little is known",
}

_PANELS = 6
_FLAGGED = ("pending", "exhausted", "unknown")


def draw_series(rows: list[dict[str, Any]]) -> Figure:
    by_value = defaultdict(list)
    for row in rows:
        by_value[row["value"]].append(row)
    shown = sorted(by_value, key=lambda value: -sum(row["estimate"] for row in by_value[value]))[
        :_PANELS
    ]
    figure = Figure(figsize=(8, 2 + 1.6 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    edges = [row[edge] for row in by_value[shown[0]] for edge in ("window_start", "window_end")]
    times = np.array([edge.removesuffix("Z") for edge in edges], "datetime64[s]")
    for panel, value in zip(panels, shown, strict=True):
        _draw_panel(panel, times, by_value[value])
        panel.set_title(f"Share of {label(value)}", loc="left", size=10, parse_math=False)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=5, frameon=False
    )
    time_along(panels[-1], times[0], times[-1], "UTC")
    return figure


def _draw_panel(panel: Any, times: Any, rows: list[dict[str, Any]]) -> None:
    def steps(name: str) -> Any:
        return np.repeat([row[name] for row in rows], 2)

    status = steps("status")
    panel.fill_between(
        times,
        steps("low"),
        steps("high"),
        color="#9cc3e6",
        alpha=0.6,
        linewidth=0,
        label="95% band",
    )
    panel.plot(times, steps("estimate"), color="#1f3b57", linewidth=1.2, label="estimate")
    panel.plot(times, steps("truth"), color="#c2410c", linewidth=1, linestyle="--", label="truth")
    if len(updates := np.flatnonzero(status == "updated")[::2]):
        panel.plot(
            times[updates],
            steps("estimate")[updates],
            "o",
            color="#1f3b57",
            markersize=5,
            label="update",
        )
    if (flagged := np.isin(status, _FLAGGED)).any():
        whole_height = panel.get_xaxis_transform()
        panel.fill_between(
            times,
            0,
            1,
            flagged,
            transform=whole_height,
            color="#f2c14e",
            alpha=0.25,
            linewidth=0,
            label="flagged",
        )
    panel.spines[["top", "right"]].set_visible(False)
