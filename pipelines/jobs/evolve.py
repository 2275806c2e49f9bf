"""The `evolve` job: a table's users play devices through the closed loop."""

import math
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from beam_ldp.beam.io.file_systems import Draft
from beam_ldp.core.arrays import Floats, Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, counted
from beam_ldp.core.times import iso
from beam_ldp.counting.estimates import SIMULATION_NOTICE
from beam_ldp.counting.windows import Windows, bounds, spelled
from beam_ldp.evolving.bulletin import Reading
from beam_ldp.evolving.parameters import MAX_EPOCHS, as_bit
from beam_ldp.evolving.simulation import closed_loop, final_readings
from beam_ldp.evolving.spec import EvolvingSpec
from beam_ldp.results.result_files import defuse, summary_json, write_avro, write_csv
from beam_ldp.tables.cells import Column

from ..console import note, progress
from ..report.evolve_picture import STATUSES, draw_series
from ..report.page import fill, svg
from .inputs import Table
from .inputs.streams import Streams, read_streams

_SETTINGS = ("observations", "subpopulations", "report_epsilon", "buckets", "oracle")
_MOST_SHARES = 2**27
_TEXT_COLUMNS = ("value", "status", "window_start", "window_end", "since")
_ROWS = 200


def plan_replay(
    table: Table,
    window: str,
    parameters: dict[str, Any],
    settings: dict[str, Any],
    above: float | None,
) -> tuple[EvolvingSpec, Streams]:
    """The table gives what a deployment would know beforehand: users, epochs and observations."""
    for key in settings.keys() - set(_SETTINGS):
        raise InputError(f"evolve has no setting {key!r}. It takes: {', '.join(_SETTINGS)}.")
    if above is not None and parameters["domain"] is not None:
        raise InputError(
            "--above makes the values 0 and 1, so there is no --domain. Pass only one."
        )
    if above is not None and not math.isfinite(above):
        raise InputError(f"--above must be a finite number, not {above}.")
    if "subpopulations" in settings:
        if (bit := as_bit(str(settings["subpopulations"]))) < 0:
            raise InputError("--set subpopulations takes true or false.")
        settings = settings | {"subpopulations": bool(bit)}
    period = Windows(window).size
    unsized = EvolvingSpec(epochs=1, users=1, epoch_seconds=period, **parameters, **settings)
    streams = read_streams(table, period, partial(_items, unsized, above), unsized.domain)
    epochs = int(streams.periods[-1] - streams.periods[0]) + 1
    if epochs > MAX_EPOCHS:
        raise InputError(
            f"{table.pattern} spans {epochs:,} windows of {spelled(period)}; the limit is "
            f"{MAX_EPOCHS:,}. Use a longer --window, or check its earliest and latest times."
        )
    if streams.user_count * unsized.item_count > _MOST_SHARES:
        raise InputError(
            f"Users times values may be at most {_MOST_SHARES:,}. Use fewer of either."
        )
    sizes: dict[str, Any] = {
        "epochs": epochs,
        "users": streams.user_count,
        "start": int(streams.periods[0]) * period,
    }
    settings = {"observations": min(streams.typical_observations(), 10**9)} | settings
    return EvolvingSpec(epoch_seconds=period, **sizes, **parameters, **settings), streams


def _items(spec: EvolvingSpec, above: float | None, column: Column) -> Ints:
    if spec.domain is not None:
        return spec.to_items(column.texts)
    items = np.array([_bit(text, above) if text else 0 for text in column.texts])
    if items.min() < 0:
        problem = "is not 0 or 1. List the values with --domain, or compare numbers with --above."
        if above is not None:
            problem = "is not a number such as 12.5, which --above needs. Mend it, or empty it."
        raise column.error(int(items.argmin()), f"the value {problem}")
    return items


def _bit(text: str, above: float | None) -> int:
    if above is None:
        return as_bit(text)
    try:
        return -1 if math.isnan(float(text)) else int(float(text) > above)
    except ValueError:
        return -1


def replay(draft: Draft, spec: EvolvingSpec, streams: Streams, seed: int | None) -> str:
    truth, counts = [], Counter[str]()

    def shares_in(epoch: int) -> Floats:
        shares = spec.shares_of(streams.counts_in(streams.periods[0] + epoch - 1, spec.item_count))
        truth.append(shares.mean(axis=0))
        return shares

    def bulletins() -> Any:
        with progress("Replaying", spec.epochs + 1) as advance:
            for _, bulletin in closed_loop(spec, shares_in, Entropy(seed)):
                counts.update(bulletin.counts)
                advance(1)
                yield replace(bulletin, _memory={})

    readings = final_readings(bulletins())
    rows = _rows(spec, readings, truth)
    summary = _summary(spec, streams, rows, readings, counts["accepted"])
    _write(draft, spec, streams, rows, summary)
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary["statuses"].items())
    return (
        f"Replayed {counted(streams.user_count, 'user')} over {counted(spec.epochs, 'epoch')} by "
        f"{spec.method}. {spec.reason}\nEpochs: {statuses}.\nRoot mean squared error "
        f"{summary['rmse']:.3g}, worst {summary['worst_error']:.3g}. {summary['coverage']:.1%} of "
        f"intervals hold the truth.\n\n{summary['privacy']}"
    )


def _rows(spec: EvolvingSpec, readings: list[Reading], truth: list[Floats]) -> list[dict[str, Any]]:
    """In order of time, and within an epoch largest first. Of 0 and 1, only 1 is shown."""

    def span(epoch: int) -> list[str]:
        return list(
            map(iso, bounds(spec.start + (epoch - 1) * spec.epoch_seconds, spec.epoch_seconds))
        )

    values = spec.values
    return [
        {"value": str(values[item])}
        | {name: getattr(reading, name)[item] for name in ("estimate", "std_error", "low", "high")}
        | {"truth": float(true[item]), "status": reading.status}
        | dict(zip(("window_start", "window_end"), span(reading.epoch), strict=True))
        | {"since": span(reading.since)[0], "drift": reading.drift}
        for reading, true in zip(readings, truth, strict=True)
        for item in (
            [1] if spec.domain is None else np.argsort(np.negative(reading.estimate), kind="stable")
        )
    ]


def _summary(
    spec: EvolvingSpec,
    streams: Streams,
    rows: list[dict[str, Any]],
    readings: list[Reading],
    reports: int,
) -> dict[str, Any]:
    errors = np.array([row["estimate"] - row["truth"] for row in rows])
    return {
        "reports": reports,
        "rejected": len(streams.left_out),
        "rows_left_out": Counter(reason for *_, reason in streams.left_out),
        "epsilon": spec.epsilon,
        "delta": 0,
        "simulated": True,  # Even with secure noise, the truth is published beside it.
        "method": spec.method,
        "reason": spec.reason or None,
        "users": streams.user_count,
        "epochs": spec.epochs,
        "statuses": Counter(reading.status for reading in readings),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "worst_error": float(np.abs(errors).max()),
        "coverage": float(np.mean([row["low"] <= row["truth"] <= row["high"] for row in rows])),
        "privacy": f"{SIMULATION_NOTICE} {spec.privacy_statement}",
    }


def _write(
    draft: Draft,
    spec: EvolvingSpec,
    streams: Streams,
    rows: list[dict[str, Any]],
    summary: dict[str, Any],
) -> None:
    with draft.create("estimates.csv") as file:
        write_csv(
            file,
            list(rows[0]),
            (list((row | {"value": defuse(row["value"])}).values()) for row in rows),
        )
    with draft.create("estimates.avro") as file:
        fields = [
            {"name": name, "type": "string" if name in _TEXT_COLUMNS else "double"}
            for name in rows[0]
        ]
        schema = {"type": "record", "name": "beam_ldp.v1.Share", "fields": fields}
        write_avro(file, schema, rows)
    if streams.left_out:
        with draft.create("rejected.csv") as file:
            write_csv(
                file,
                ("file", "row", "reason"),
                ((defuse(path), *rest) for path, *rest in streams.left_out),
            )
        reasons = ", ".join(
            f"{count:,} with {why}" for why, count in summary["rows_left_out"].items()
        )
        note(
            f"left out {counted(len(streams.left_out), 'row')}: {reasons}. rejected.csv lists them."
        )
    page = fill(
        "evolve",
        title="A share over time",
        result={"simulated": True},
        summary=summary,
        picture=svg(lambda: (draw_series(rows), ""))[0],
        statuses=STATUSES,
        rows=rows[-_ROWS:],
        all_rows=len(rows),
    )
    draft.write(
        {
            "simulated-spec.json": spec.to_json(),
            "summary.json": summary_json(summary),
            "report.html": page.encode(),
        }
    )
