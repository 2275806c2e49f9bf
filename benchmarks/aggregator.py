"""An aggregator's whole round against bare HPKE decryption, and its memory and disk."""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import apache_beam as beam
import numpy as np

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.federated import keys
from beam_ldp.federated.count_sketch import keys_of
from beam_ldp.federated.round_sum import load_sum
from beam_ldp.federated.share_files import write_shares
from beam_ldp.federated.shares import CLEAR_BYTES, ROLES, Clients, record_bytes

from .processes import Usage, measure
from .table import Table, rate
from .workload import cpu_seconds, zipf_values

# A file of the leader's is 0.8 GB.
_PER_FILE, _FILES = 10_000, (2, 12)
_BARE_SHARES = 5000
_RUNS = 3


class _Run(NamedTuple):
    receive: Usage
    answer: Usage
    stored_bytes: int
    bare_rate: float


def _prepare(folder: Path) -> ldp.FederatedSpec:
    leader, helper = (ldp.Aggregator.create(folder / role) for role in ROLES)
    spec = ldp.FederatedSpec(
        epsilon=1, delta=1e-6, rows=5, width=4096, leader_key=leader, helper_key=helper
    )
    spec.save(folder / "spec.json")
    return spec


def _write(folder: Path, spec: ldp.FederatedSpec, round: int, files: int) -> None:
    clients = Clients(keys_of(spec, zipf_values(20_000, _PER_FILE)), np.arange(_PER_FILE + 1))
    for number in range(files):
        with ExitStack() as stack:
            paths = (folder / f"{role}-{number}.avro" for role in ROLES)
            opened = [stack.enter_context(path.open("wb")) for path in paths]
            sum(write_shares(opened, spec, clients, round, Entropy()))


def _step(folder: str, role: str, step: str, round: str) -> None:
    """Prints the CPU time of one pipeline, without that of importing libraries."""
    import apache_beam.runners.portability.fn_api_runner  # noqa: F401
    import opendp.prelude  # noqa: F401

    spec = ldp.FederatedSpec.load(f"{folder}/spec.json")
    party, _ = ldp.Aggregator(spec, f"{folder}/{role}"), spec.sigma
    start = time.process_time()
    with beam.Pipeline("FnApiRunner", argv=[]) as pipeline:
        if step == "receive":
            shares, listed = f"{folder}/{role}-*.avro", f"{folder}/{role}.ids"
            _ = pipeline | party.receive(shares, round=int(round), id_list=listed)
        else:
            answers = pipeline | party.answer([f"{folder}/{one}.ids" for one in ROLES])
            _ = answers | beam.Map(lambda answer: answer.save(f"{folder}/{role}.sum"))
    print(time.process_time() - start)


def _receive(folder: Path, role: str, round: int) -> Usage:
    """Reads the files first, so that no run pays for the disk while another finds them cached."""
    for path in folder.glob(f"{role}-*.avro"):
        with path.open("rb") as file:
            while file.read(2**20):
                pass
    return measure(__spec__.name, folder, role, "receive", round)


def _run_round(folder: Path, spec: ldp.FederatedSpec, round: int, shares: int) -> dict[str, _Run]:
    journals = {role: folder / role / spec.storage_name for role in ROLES}
    received = {role: _receive(folder, role, round) for role in ROLES}
    runs = {}
    for role, journal in journals.items():
        stored = sum(path.stat().st_size for path in (*journal.iterdir(), folder / f"{role}.ids"))
        answered = measure(__spec__.name, folder, role, "answer", round)
        if load_sum(folder / f"{role}.sum").clients != shares:
            raise SystemExit("The answer does not account for the shares.")
        runs[role] = _Run(received[role], answered, stored, _bare_rate(folder, spec, role))
        shutil.rmtree(journal)  # The shares are made up, so the next run may answer again.
    return runs


def _least(runs: list[_Run], figure: str) -> np.ndarray:
    """The least of a figure in any run, for `receive` and for `answer`."""
    return np.min([[getattr(step, figure) for step in run[:2]] for run in runs], axis=0)


def _bare_rate(folder: Path, spec: ldp.FederatedSpec, role: str) -> float:
    """Decrypts one share of the role's size, over and over, from the processor's cache."""
    secret = keys.read_secret_key(folder / role)
    size = record_bytes(spec, role) - CLEAR_BYTES - keys.SEALING_BYTES
    sealed = keys.SUITE.encrypt(bytes(size), secret.public_key())

    def decrypt() -> None:
        for _ in range(_BARE_SHARES):
            keys.SUITE.decrypt(sealed, secret)

    return _BARE_SHARES / cpu_seconds(decrypt)


def main() -> None:
    small, large = (files * _PER_FILE for files in _FILES)
    runs: dict[tuple[str, int], list[_Run]] = {}
    with tempfile.TemporaryDirectory() as name:
        spec = _prepare(folder := Path(name))
        for round, shares in enumerate((small, large)):
            _write(folder, spec, round, shares // _PER_FILE)
            rounds = [_run_round(folder, spec, round, shares) for _ in range(_RUNS)]
            runs |= {(role, shares): [one[role] for one in rounds] for role in ROLES}

    print()
    table = Table(
        "Role",
        "Shares",
        "Shares a second",
        "Bare HPKE",
        "Ratio",
        "Peak memory",
        "CPU time with imports",
        "Ratio with imports",
    )
    for (role, shares), some in runs.items():
        own, whole = (_least(some, figure).sum() for figure in ("own_seconds", "cpu_seconds"))
        bare = max(run.bare_rate for run in some)
        table.row(
            role,
            f"{shares:,}",
            rate(shares / own),
            rate(bare),
            f"{shares / own / bare:.2f}",
            f"{_least(some, 'megabytes').max():.0f} MB",
            f"{whole:.1f} s",
            f"{shares / whole / bare:.2f}",
        )

    print(f"\nBytes for each further share, from {small:,} to {large:,}:\n")
    table = Table(
        "Role", "Peak memory of `receive`", "Peak memory of `answer`", "Receipt and id list on disk"
    )
    for role in ROLES:
        few, many = runs[role, small], runs[role, large]
        memory = 1e6 * (_least(many, "megabytes") - _least(few, "megabytes"))
        disk = many[0].stored_bytes - few[0].stored_bytes
        table.row(role, *(f"{growth / (large - small):.0f}" for growth in (*memory, disk)))


if __name__ == "__main__":
    if sys.argv[1:]:
        _step(*sys.argv[1:])
    else:
        main()
