"""The `hhh` job: a table goes through Beam and the release step, and into an output folder."""

import io
import os
from collections.abc import Iterator
from contextlib import redirect_stderr
from typing import Any

import apache_beam as beam

from beam_ldp.beam.central.hierarchies import publish, summarise
from beam_ldp.core.entropy import optional_seed
from beam_ldp.core.errors import InputError
from beam_ldp.hierarchies.methods.ordered import Ordered
from beam_ldp.hierarchies.query import HierarchyQuery
from beam_ldp.hierarchies.result import HeavyNodes
from beam_ldp.results.folder import write_folder
from beam_ldp.results.result import Section
from beam_ldp.tables.counts import whole_number

from ...engines.runner import Engine, running
from ...report.page import render
from ..inputs import Table
from ..inputs.nodes import read_records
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


def release_nodes(
    run: ReleaseRun,
    query: HierarchyQuery,
    table: Table,
    engine: Engine,
    seed: int | None,
    shards: int,
) -> str:
    engine.require_beam("hhh")
    seed = optional_seed(seed)
    release = run.pay(query.privacy_loss, query.purpose)
    if not release.holds():
        with running(engine) as pipeline:
            start = pipeline | "Start" >> beam.Create([None])
            publish(release, _summaries(start, query, table, seed, shards), query, seed)
    result = HeavyNodes.load(release.entry())
    write_folder(run.create, [Section(result)], page=render)
    return f"{result}\n\n{result.privacy_statement}"


def _summaries(
    start: beam.PCollection, query: HierarchyQuery, table: Table, seed: int | None, shards: int
) -> beam.PCollection:
    paths = [os.path.abspath(path) for path in table.paths]
    with redirect_stderr(io.StringIO()):  # The workers will give the same notes.
        if not any(next(read_records(table, path, query), None) for path in paths):
            raise InputError(f"{table.pattern} has no rows of values. Add some under its header.")
    if isinstance(query.algorithm, Ordered) and not query.max_contributions:
        return start | "Read in order" >> beam.Map(_summarise_in_order, paths, table, query)
    records = (
        start
        | "Files" >> beam.FlatMap(lambda _: map(os.fsencode, paths))  # They need not be UTF-8.
        | "Spread" >> beam.Reshuffle()
        | "Read" >> beam.FlatMap(_read, table, query)
    )
    return summarise(records, query, seed, shards)


def _read(path: str | bytes, table: Table, query: HierarchyQuery) -> Iterator[Any]:
    return read_records(table, os.fsdecode(path), query)


def _summarise_in_order(_: None, paths: list[str], table: Table, query: Any) -> Any:
    """The stream is the files by name, and each from top to bottom."""
    return query.algorithm.summarise(block for path in paths for block in _read(path, table, query))
