"""The `hhh` job: a table goes through Beam and the release step, and into an output folder."""

from beam_ldp.beam.central.hierarchies import HierarchicalHeavyHitters, value_column
from beam_ldp.core.errors import InputError
from beam_ldp.hierarchies.names import Columns, Date
from beam_ldp.hierarchies.query import HierarchyQuery
from beam_ldp.hierarchies.result import HeavyNodes
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.tables.counts import whole_number
from beam_ldp.tables.reading import DATE, TEXT, Reading, Wanted

from ...engines.runner import Engine, running
from ...report.page import render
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


def release_nodes(
    run: ReleaseRun,
    query: HierarchyQuery,
    pattern: str,
    reading: Reading,
    engine: Engine,
    seed: int | None,
    shards: int,
) -> str:
    engine.require_beam("hhh")
    release = run.pay(query.privacy_loss, query.purpose)
    if not release.holds():
        table = checked_table(pattern, reading)
        heavy = HierarchicalHeavyHitters(query, run.journal.store.folder, seed=seed, shards=shards)
        with running(engine) as pipeline:
            heavy.paid_by(release).apply_to(pipeline, table)
    result = HeavyNodes.load(release.entry())
    write_folder(run.create, [Section(result)], page=render)
    return f"{result}\n\n{result.privacy_statement}"
