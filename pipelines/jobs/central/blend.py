"""The `blend` job: a log's opt-in users publish a head list, and the rest report against it."""

import json
from functools import partial
from typing import Any

import apache_beam as beam

from beam_ldp.beam import Blend, PublishHeadList, Randomise, ReadTable, SplitUsers
from beam_ldp.beam.io.file_systems import join, read_file
from beam_ldp.blender.query import HeadListQuery
from beam_ldp.blender.result import Blended
from beam_ldp.catalogue import load_spec
from beam_ldp.core.errors import InputError
from beam_ldp.counting.tally import Tally
from beam_ldp.storage.files import write_atomically
from beam_ldp.storage.journal import Journal
from beam_ldp.tables.reader import quietly
from beam_ldp.tables.reading import Reading

from ...engines.runner import Engine, running
from ...typed_numbers import as_share
from .blend_output import scored, write_blended
from .private_table import checked_table
from .releasing import ReleaseRun

_CLIENTS = "clients"


def parse_opt_in(text: str) -> float:
    if not 0 < (share := as_share(text)) < 1:
        raise InputError(f"--opt-in {text} is not a share between 0 and 1. Write 0.05 or 5%.")
    return share


def replay(
    run: ReleaseRun,
    query: HeadListQuery,
    pattern: str,
    reading: Reading,
    opt_in: float,
    engine: Engine,
    seed: int | None,
) -> str:
    """One charge covers both groups: no user is in both, and a client loses no more."""
    engine.require_beam("blend")
    log = checked_table(pattern, reading)
    release, journal = run.pay(query.privacy_loss, query.purpose), run.journal
    secret = int(journal.entropy(None, "opting in").uniform("<u8", 1)[0]) if seed is None else seed
    if not release.holds():
        publish = PublishHeadList(query, journal.store.folder, seed=seed).paid_by(release)
        with running(engine) as pipeline:
            _ = pipeline | log | SplitUsers(opt_in, secret) | publish
    head_list: Any = load_spec(release.entry())

    read_again = partial(ReadTable.of, pattern, quietly(reading))  # Its notes have been given.
    if not journal.holds(_CLIENTS):
        with running(engine) as pipeline:
            clients = pipeline | read_again() | SplitUsers(opt_in, secret, clients_of=head_list)
            reports = clients | Randomise(head_list, seed=seed)
            _ = reports | Blend(head_list) | beam.Map(_keep_first, journal)
    result = head_list.blend(
        Tally.from_bytes(head_list, read_file(str(journal.store.path(_CLIENTS))))
    )

    truth, scores = None, {}
    if result.simulated:
        path = join(run.scratch, "scores.json")
        with running(engine) as pipeline:
            everyone = pipeline | read_again() | SplitUsers(1, secret) | beam.combiners.ToList()
            _ = everyone | beam.Map(_store_scores, result, path)
        truth, scores = json.loads(read_file(path))
    has_users = any(column.role == "user" for column in reading.columns)
    return write_blended(run, result, has_users, truth, scores)


def _keep_first(result: Blended, journal: Journal) -> None:
    """The clients' noise is a draw too: a second would cost each of them epsilon again."""
    journal.draw(_CLIENTS, result.tally.to_bytes)


def _store_scores(blocks: list[Any], result: Blended, path: str) -> None:
    with write_atomically(path) as file:
        file.write(json.dumps(scored(result, blocks)).encode())
