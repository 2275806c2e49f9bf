"""Two ways to turn a table's rounds into noisy sums: directly, or through the whole protocol."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import IO, Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.transforms.window import IntervalWindow
from pyarrow import parquet

from beam_ldp.beam.central.aggregator import Aggregator
from beam_ldp.beam.central.federated import SumRounds
from beam_ldp.beam.central.release import PaidRelease
from beam_ldp.beam.io.file_systems import read_file, remove
from beam_ldp.beam.io.read_table import ReadTable
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.hashing import Words
from beam_ldp.core.limits import MAX_PLAYED_SHARES
from beam_ldp.federated.count_sketch import keys_of
from beam_ldp.federated.id_lists import require_batch
from beam_ldp.federated.keys import PUBLIC_FILE, SECRET_FILE, keep_keys
from beam_ldp.federated.round_sum import RoundSum, dump_sums, load_sum, load_sums
from beam_ldp.federated.share_files import write_shares
from beam_ldp.federated.shares import ROLES, Clients
from beam_ldp.federated.spec import FederatedSpec
from beam_ldp.results.text import label
from beam_ldp.storage.files import located, write_atomically
from beam_ldp.storage.store import create_once

from ...console import progress
from ...engines.runner import Engine, running
from ..inputs.rounds import Rounds
from ..local.devices import require_disk
from .releasing import ReleaseRun


class DirectSums:
    """One pipeline with a window for each round. The caller charges the ledger."""

    caveats: tuple[str, ...] = ()

    def __init__(self, run: ReleaseRun, engine: Engine, seed: int | None) -> None:
        self.keys: dict[str, Any] = {}
        self._scratch, self._engine, self._seed = located(run.scratch), engine, seed
        self._journal = run.journal

    def require_playable(self, spec: FederatedSpec, clients: Rounds) -> None:
        self._engine.require_beam("federate")

    def __call__(self, name: str, spec: FederatedSpec, clients: Rounds) -> list[RoundSum]:
        release = PaidRelease(self._journal, "", f"{name}-")
        windows = [IntervalWindow(round, round + 1) for round in range(len(clients.sizes))]
        if not all(map(release.holds, windows)):
            self._sum(release, spec, clients)
        return [load_sum(release.entry(window)) for window in windows]

    def _sum(self, release: PaidRelease, spec: FederatedSpec, clients: Rounds) -> None:
        # Workers read the items from a file, since `Create` would put them in the job graph. Its
        # first rows hold no item, and give each round its size.
        path, rounds = self._scratch / "rounds.parquet", np.arange(len(clients.sizes))
        pairs, places = np.unique(clients.codes * len(rounds) + clients.rounds, return_inverse=True)
        counts = np.bincount(places, clients.counts).astype(np.int64)
        totals = {
            "value": pa.array(clients.values).take(np.r_[0 * rounds, pairs // len(rounds)]),
            "round": np.r_[rounds, pairs % len(rounds)],
            "clients": np.r_[clients.sizes, 0 * pairs],
            "count": np.r_[0 * rounds, counts],
        }
        with write_atomically(path) as file:
            parquet.write_table(pa.table(totals), file)
        rows = ReadTable(path, ["round", "value", "clients"], count_column="count")
        sums = SumRounds(spec, self._journal.store.folder, seed=self._seed, round_column="round")
        with running(self._engine) as pipeline:
            _ = pipeline | rows | sums.paid_by(release)


class SecureSums(DirectSums):
    """Plays the devices and both aggregators, a round at a time."""

    caveats = (
        "One operator played both aggregators, so this run has the protocol's two draws of "
        "noise, and none of its protection.",
    )

    def __init__(self, run: ReleaseRun, engine: Engine, seed: int | None) -> None:
        super().__init__(run, engine, seed)
        # The spec names the keys, so they stay with the draws.
        self.keys = {f"{role}_key": keep_keys(self._journal.store.path(role)) for role in ROLES}

    def require_playable(self, spec: FederatedSpec, clients: Rounds) -> None:
        super().require_playable(spec, clients)
        require_few(sum(clients.sizes), "Pass --users N for a sample, or leave out --secure.")
        for name, size in zip(clients.labels, clients.sizes, strict=True):
            require_batch(spec, size, f"Round {label(name)}")

    def __call__(self, name: str, spec: FederatedSpec, clients: Rounds) -> list[RoundSum]:
        keys = keys_of(spec, clients.values)
        answers: list[RoundSum] = []
        for round in range(len(clients.labels)):
            entry, one = f"{name}-{round}.json", clients.take(clients.rounds == round)
            self._journal.draw(entry, partial(self._both_answers, spec, one, keys, round))
            answers += load_sums(self._journal.store.path(entry))
        return answers

    def _both_answers(self, spec: FederatedSpec, one: Rounds, keys: Words, round: int) -> bytes:
        """Another run's answer fits only that run's shares, so this run has homes of its own."""
        folder = self._scratch / "round"
        for role, name in product(ROLES, (SECRET_FILE, PUBLIC_FILE)):
            create_once(folder / role / name, read_file(str(self._journal.store.path(role) / name)))
        parties = [Aggregator(spec, folder / role) for role in ROLES]
        shares, lists, sums = (
            [folder / f"{role}{end}" for role in ROLES] for end in (".avro", ".ids", ".sum")
        )
        with ExitStack() as stack:
            files = [stack.enter_context(write_atomically(path)) for path in shares]
            play(files, spec, one, keys, round, self._seed)
        with running(self._engine) as pipeline:
            for party, path, id_list in zip(parties, shares, lists, strict=True):
                _ = pipeline | party.receive(path, round=round, id_list=id_list)
        with running(self._engine) as pipeline:
            for party, path in zip(parties, sums, strict=True):
                answer = pipeline | party.answer(lists, seed=self._seed)
                _ = answer | f"Save as {party.role}" >> beam.Map(RoundSum.save, str(path))
        both = dump_sums(map(load_sum, sums))
        remove(str(folder))
        return both


def require_few(clients: int, mend: str) -> None:
    if clients > MAX_PLAYED_SHARES:
        raise InputError(
            f"The table has {clients:,} clients, and one run seals shares for at most "
            f"{MAX_PLAYED_SHARES:,}. {mend}"
        )


def play(
    files: Sequence[IO[bytes]],
    spec: FederatedSpec,
    one: Rounds,
    keys: Words,
    round: int,
    seed: int | None,
) -> None:
    """Writes the shares of one round's clients, shuffled, since their order follows their items."""
    # One seed must not give two tables' clients the same ids.
    table = hashlib.sha256(keys[one.codes].tobytes() + one.counts.tobytes()).hexdigest()
    entropy, size = Entropy(seed, f"shares {round} {table}"), sum(one.sizes)
    require_disk(files[0], size * spec.bytes_per_client, "The shares", "Use a narrower sketch")
    items = keys[one.codes].repeat(one.held)
    owners = np.arange(len(items)) if one.users is None else one.clients.repeat(one.held)
    turns = np.argsort(entropy.uniform("<u8", size))[owners]
    order = np.argsort(turns, kind="stable")
    clients = Clients(items[order], turns[order].searchsorted(np.arange(size + 1)))
    with progress("Sealing", size) as advance:
        for written in write_shares(files, spec, clients, round, entropy):
            advance(written)
