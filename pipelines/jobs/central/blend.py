"""The `blend` job: a log's opt-in users publish a head list, and the rest report against it."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from beam_ldp.beam.central.blender import publish
from beam_ldp.beam.counting.combine import TallyReports
from beam_ldp.blender.head_list import HeadList
from beam_ldp.blender.query import HeadListQuery
from beam_ldp.blender.records import cells_of, histogram
from beam_ldp.blender.result import Blended
from beam_ldp.catalogue import load_spec
from beam_ldp.core.arrays import group_positions
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.counting.epochs import KeyEpoch
from beam_ldp.counting.tally import Tally

from ...engines.runner import Engine, running
from ...engines.scratch import load_tallies, store_tally
from ...typed_numbers import as_share
from ..inputs import Table
from ..inputs.clicks import ClickLog, one_click_each
from ..inputs.rows import read_rows
from ..local.devices import in_order
from .releasing import ReleaseRun

_SHARDS, _BLOCK_ROWS = 16, 2**17


def open_log(table: Table, opt_in: str, entropy: Entropy) -> ClickLog:
    """Reads the start of each file, so that a mistyped column is refused before any charge."""
    share = as_share(opt_in)
    if not 0 < share < 1:
        raise InputError(f"--opt-in {opt_in} is not a share between 0 and 1. Write 0.05 or 5%.")
    paths = table.paths
    if not [path for path in paths if next(read_rows(table, path), None)]:
        raise InputError(f"{table.pattern} has no rows of clicks. Add some under its header.")
    paths = list(map(os.path.abspath, paths))
    return ClickLog.of(replace(table, quiet=True), paths, share, entropy)


def replay(
    run: ReleaseRun, query: HeadListQuery, log: ClickLog, engine: Engine, seed: int | None
) -> Blended:
    """One charge covers both pipelines: no user is in both, and a client loses no more."""
    engine.require_beam("blend")
    release, scratch = run.pay(query.privacy_loss, query.purpose), run.scratch
    if not release.holds():
        with running(engine) as pipeline:
            opted = _files(pipeline, log) | "Opt in" >> beam.FlatMap(_opt_in, log)
            records = _each_user_once(opted, log) | "Records" >> beam.Map(_records)
            publish(release, records, query, seed)
    head_list: Any = load_spec(release.entry())

    def play_clients() -> bytes:
        with running(engine) as pipeline:
            cells = _files(pipeline, log) | "Look up" >> beam.FlatMap(_clients, log, head_list)
            size = len(head_list.listing)
            _ = (
                _each_user_once(cells, log)
                | "Count" >> beam.Map(_count, size)
                | "Sum" >> beam.CombineGlobally(_sum, size)
                | "Report" >> beam.FlatMap(_report, head_list, seed)
                | TallyReports(head_list, per_key=False)
                | "Store"
                >> beam.Map(lambda tally: store_tally(scratch, KeyEpoch(None, None), tally))
            )
        ((_, tally),) = load_tallies(scratch, head_list)
        return tally.to_bytes()

    # The clients' noise is a draw too: a second would cost each of them epsilon again.
    return head_list.blend(Tally.from_bytes(head_list, run.journal.draw("clients", play_clients)))


def _files(pipeline: beam.Pipeline, log: ClickLog) -> beam.PCollection:
    return pipeline | "Files" >> beam.Create(range(len(log.paths)))


def _opt_in(file: int, log: ClickLog) -> Iterator[Any]:
    return _joined(b.take(np.flatnonzero(b["opted"].to_numpy())) for b in log.blocks(file))


def _records(block: Any) -> Any:
    return block.select(["query", "item"]).append_column("count", block["opted"])


def _clients(file: int, log: ClickLog, head_list: HeadList) -> Iterator[Any]:
    """Each record becomes its cell at once, which is far smaller to shuffle."""

    def looked_up(block: pa.Table) -> pa.Table:
        cells = head_list.narrowed(cells_of(head_list.listing, block))
        counts = block["count"].to_numpy() - block["opted"].to_numpy()
        if log.has_users:
            return block.select(["user", "clock"]).append_column("cell", [cells]).filter(counts > 0)
        return pa.table({"cell": cells, "count": counts})

    return _joined(map(looked_up, log.blocks(file)))


def _joined(blocks: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Fewer and larger blocks: Beam spends on an element as much as we do on thousands of rows."""
    waiting: list[pa.Table] = []
    for block in blocks:
        waiting.append(block)
        if sum(map(len, waiting)) >= _BLOCK_ROWS:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _each_user_once(blocks: beam.PCollection, log: ClickLog) -> beam.PCollection:
    if not log.has_users:
        return blocks
    return (
        blocks
        | "By user" >> beam.FlatMap(_by_user)
        | "Group" >> beam.GroupByKey()
        | "Pick" >> beam.MapTuple(lambda _, parts: one_click_each(pa.concat_tables(parts)))
    )


def _by_user(block: Any) -> Iterator[tuple[int, Any]]:
    block = one_click_each(block)
    for shard, positions in group_positions(block["user"].to_numpy().astype(np.uint8) % _SHARDS):
        yield shard, block.take(positions)


def _count(block: Any, size: int) -> Any:
    counts = block["count"].to_numpy() if "count" in block.column_names else None
    return histogram(block["cell"].to_numpy(), counts, size)


def _sum(histograms: Iterable[Any], size: int) -> Any:
    return sum(histograms, np.zeros(size, np.int64))


def _report(users: Any, head_list: HeadList, seed: int | None) -> Iterator[Any]:
    """Plays each client's device. The reports stay in the pipeline, so their order tells nobody."""
    entropy = Entropy(seed, "clients")
    for cells in in_order(users):
        yield head_list.report_items(head_list.narrowed(cells), entropy)
