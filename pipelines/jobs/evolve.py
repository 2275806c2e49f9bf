"""The `evolve` job: a table's users play devices through the closed loop."""

import math
from collections import Counter
from functools import partial
from typing import Any, cast

import numpy as np

from beam_ldp.beam.counting.evolving import TrackReplay, latest_bulletin
from beam_ldp.beam.io.file_systems import Draft, create, join, remove
from beam_ldp.beam.io.read_reports import ReadReports
from beam_ldp.core.arrays import Floats, Ints
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, counted
from beam_ldp.core.reports import Reports
from beam_ldp.counting.report_files import ReportWriter
from beam_ldp.counting.windows import Windows, spelled
from beam_ldp.evolving.bulletin import Bulletin
from beam_ldp.evolving.parameters import MAX_EPOCHS, as_bit
from beam_ldp.evolving.result import Shares
from beam_ldp.evolving.simulation import close_here, closed_loop
from beam_ldp.evolving.spec import EvolvingSpec
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.results.table_files import write_csv
from beam_ldp.tables.cells import Column

from ..console import note, progress
from ..engines.runner import Engine, running
from ..report.page import render
from .inputs import TableSource
from .inputs.streams import Streams, read_streams

_SETTINGS = ("observations", "subpopulations", "report_epsilon", "buckets", "oracle")
_MOST_SHARES = 2**27


def plan_replay(
    table: TableSource,
    windows: Windows,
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
    period = windows.size
    unsized = EvolvingSpec(epochs=1, users=1, epoch_seconds=period, **parameters, **settings)
    streams = read_streams(table, windows, partial(_items, unsized, above), unsized.domain)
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
        "start": int(streams.periods[0]) * period + windows.align,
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


def _close_on_beam(
    engine: Engine, folder: str, spec: EvolvingSpec, bulletin: Bulletin, reports: Reports
) -> Bulletin:
    """A round is a pipeline of its own, since the devices need its bulletin for the next."""
    name = f"round-{bulletin.epoch}.avro"
    with create(folder, name) as file:
        ReportWriter(file, spec, Entropy(None)).write(reports)
    path = join(folder, name)
    with running(engine) as pipeline:
        blocks = pipeline | ReadReports(path, cast(Any, spec), timestamps=False)
        _ = blocks | TrackReplay(spec, folder, through=bulletin.epoch)
    remove(path)
    following = latest_bulletin(spec, folder)
    if following.epoch == bulletin.epoch:
        raise InputError(f"The workers left no bulletin in {folder}. Name an output that they see.")
    return following


def replay(
    draft: Draft, spec: EvolvingSpec, streams: Streams, seed: int | None, engine: Engine
) -> str:
    close_round = (
        close_here if engine == Engine() else partial(_close_on_beam, engine, draft.scratch)
    )
    truth = []

    def shares_in(epoch: int) -> Floats:
        shares = spec.shares_of(streams.counts_in(streams.periods[0] + epoch - 1, spec.item_count))
        truth.append(shares.mean(axis=0))
        return shares

    def bulletins() -> Any:
        with progress("Replaying", spec.epochs + 1) as advance:
            for _, bulletin in closed_loop(spec, shares_in, Entropy(seed), close_round):
                advance(1)
                yield bulletin

    # Even with secure noise it is a simulation, since the truth is published beside it.
    result = Shares.of(spec, bulletins(), simulated=True)
    section = Section(result, truth=np.array(truth)[result.epoch - 1, result.item])
    summary = _write(draft, section, streams)
    statuses = ", ".join(f"{count:,} {status}" for status, count in summary["statuses"].items())
    return (
        f"Replayed {counted(streams.user_count, 'user')} over {counted(spec.epochs, 'epoch')} by "
        f"{spec.method}. {spec.reason}\nEpochs: {statuses}.\nRoot mean squared error "
        f"{summary['rmse']:.3g}, worst {summary['worst_error']:.3g}. {summary['coverage']:.1%} of "
        f"intervals hold the truth.\n\n{summary['privacy']}"
    )


def _write(draft: Draft, section: Section, streams: Streams) -> dict[str, Any]:
    result, truth = section.result, section.truth
    errors = result.estimate - truth
    scores = {
        "rejected": len(streams.left_out),
        "rows_left_out": Counter(reason for *_, reason in streams.left_out),
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "worst_error": float(np.abs(errors).max()),
        "coverage": float(np.mean((result.low <= truth) & (truth <= result.high))),
    }
    files = {"simulated-spec.json": result.spec.to_json()}
    summary = write_folder(draft.create, [section], summary=scores, files=files, page=render)
    if streams.left_out:
        with draft.create("rejected.csv") as file:
            write_csv(file, ("file", "row", "reason"), streams.left_out)
        reasons = ", ".join(
            f"{count:,} with {why}" for why, count in summary["rows_left_out"].items()
        )
        note(
            f"left out {counted(len(streams.left_out), 'row')}: {reasons}. rejected.csv lists them."
        )
    return summary
