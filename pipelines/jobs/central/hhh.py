"""The `hhh` job: a table goes through Beam and the release step, and into an output folder."""

from collections.abc import Callable

from beam_ldp.beam.central.hierarchies import HierarchicalHeavyHitters, value_column
from beam_ldp.beam.central.release import PaidRelease
from beam_ldp.core.errors import InputError, counted
from beam_ldp.counting.windows import Windows
from beam_ldp.hierarchies.names import Columns, Date
from beam_ldp.hierarchies.query import HierarchyQuery
from beam_ldp.hierarchies.result import HeavyNodes, no_findings
from beam_ldp.results.folder import write_folder
from beam_ldp.results.grouped_release import load_windows
from beam_ldp.results.result import Section
from beam_ldp.storage.files import RELEASE_FILE
from beam_ldp.tables.counts import whole_number
from beam_ldp.tables.reading import DATE, TEXT, TIME, Reading, Wanted

from ...engines.runner import Engine, running
from ...report.page import render
from .hhh_windows import ENTRY, ReleaseOfAllWindows, into_windows, overlap, window_accounting
from .private_table import checked_table
from .releasing import ReleaseRun


def parse_threshold(text: str) -> int:
    if text.endswith("%"):
        raise InputError("--threshold is a number of records: a share would give their total away.")
    try:
        return whole_number(text.strip())
    except ValueError as problem:
        raise InputError(f"--threshold {problem}") from None


def records_for_each_user(user_column: str | None, most: int | None) -> int | None:
    if user_column is None and most is not None:
        raise InputError("--max-contributions needs users. Name them with --user-column.")
    return None if user_column is None else 1 if most is None else most


def hierarchy_columns(query: HierarchyQuery, names: list[str]) -> list[Wanted]:
    needed = sum(not isinstance(tree, Columns) for tree in query.trees)
    if len(names) != needed and (names or len(query.trees) == 2):
        raise InputError(
            f"These hierarchies take {needed} --column, not {len(names)}: one for each that is "
            "not columns:A,B,C."
        )
    given, columns = iter(names), list[tuple[str | None, str, str]]()
    for tree in query.trees:
        if isinstance(tree, Columns):
            columns += [(name, "--hierarchy", TEXT) for name in tree.names]
        else:
            columns += [(next(given, None), "--column", DATE if isinstance(tree, Date) else TEXT)]
    return [Wanted(value_column(place), *column) for place, column in enumerate(columns)]


def parse_windows(size: str | None, every: str | None, time_column: str | None) -> Windows | None:
    if (size is None) != (time_column is None):
        raise InputError("--window and --time-column go together. Give both, or neither.")
    if size is None and every is not None:
        raise InputError("--every needs windows. Give their length with --window.")
    return None if size is None else Windows(size, every=every)


def time_columns(name: str | None) -> list[Wanted]:
    return [] if name is None else [Wanted(TIME, name, "--time-column", TIME)]


def release_nodes(
    run: ReleaseRun,
    query: HierarchyQuery,
    pattern: str,
    reading: Reading,
    engine: Engine,
    seed: int | None,
    shards: int,
    windows: Windows | None,
) -> str:
    engine.require_beam("hhh")

    def draw(release: PaidRelease) -> None:
        table = checked_table(pattern, reading)
        heavy = HierarchicalHeavyHitters(query, run.journal.store.folder, seed=seed, shards=shards)
        heavy.paid_by(release)
        with running(engine) as pipeline:
            if windows:
                _ = into_windows(pipeline | table, windows, reading) | heavy
            else:
                heavy.apply_to(pipeline, table)

    if windows:
        return _release_windows(run, query, draw, seed, windows)
    return _release_whole(run, query, draw)


def _release_whole(
    run: ReleaseRun, query: HierarchyQuery, draw: Callable[[PaidRelease], None]
) -> str:
    release = run.pay(query.privacy_loss, query.purpose)
    if not release.holds():
        draw(release)
    result = HeavyNodes.load(release.entry())
    write_folder(run.create, [Section(result)], page=render)
    return f"{result}\n\n{result.privacy_statement}"


def _release_windows(
    run: ReleaseRun,
    query: HierarchyQuery,
    draw: Callable[[PaidRelease], None],
    seed: int | None,
    windows: Windows,
) -> str:
    loss = query.privacy_loss.times(overlap(windows))
    paid = run.pay(loss, f"{query.purpose}, in {windows}")
    accounting = f"{window_accounting(windows, query.privacy_loss)} {paid.accounting}"
    if not run.journal.holds(ENTRY):
        draw(ReleaseOfAllWindows(run.journal, accounting))
    release = run.journal.store.read(ENTRY) or b""
    results = load_windows(release, f"The journal's {ENTRY}", HeavyNodes.from_json)
    # If no window has a heavy node, a result without nodes still states the guarantee.
    sections = [Section(result, window=window) for window, result in results.items()] or [
        Section(query.result_of(no_findings(), seed, accounting))
    ]
    spent = {"epsilon": float(loss.epsilon), "delta": float(loss.delta)}
    write_folder(
        run.create,
        sections,
        summary=spent if results else spent | {"groups": []},
        files={RELEASE_FILE: release},
        page=render,
        label_names=("window_start", "window_end"),
    )
    last = sections[-1]
    heading = f"{counted(len(results), 'window')} had heavy nodes."
    if results:
        heading += " The last is from {window_start} to {window_end}:".format_map(last.labels)
    return f"{heading}\n{last.result}\n\n{last.result.privacy_statement}"
