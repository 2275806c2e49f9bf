"""An aggregator's whole round against bare HPKE decryption, and its memory."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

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
from .table import Table, rate, verdict
from .workload import cpu_seconds, zipf_values

# A file of the leader's is 0.8 GB.
_PER_FILE, _FILES = 10_000, (2, 12)
_BARE_SHARES = 5000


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


def _least_to_receive(folder: Path, role: str, round: int) -> Usage:
    """Of three runs, as for the bare rate. A round can be answered only once."""
    runs = (measure(__spec__.name, folder, role, "receive", round) for _ in range(3))
    return min(runs, key=lambda run: run.own_seconds)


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
    print()
    table = Table("Role", "Shares", "Shares a second", "Bare HPKE", "Ratio", "Peak memory")
    ratios, peaks = {}, {}
    with tempfile.TemporaryDirectory() as name:
        spec = _prepare(folder := Path(name))
        for round, files in enumerate(_FILES):
            _write(folder, spec, round, files)
            received = {role: _least_to_receive(folder, role, round) for role in ROLES}
            for role in ROLES:
                steps = received[role], measure(__spec__.name, folder, role, "answer", round)
                if load_sum(folder / f"{role}.sum").clients != (shares := files * _PER_FILE):
                    raise SystemExit("The answer does not account for the shares.")
                ours, bare = (
                    shares / sum(step.own_seconds for step in steps),
                    _bare_rate(folder, spec, role),
                )
                ratios[role], peaks[role, files] = (
                    ours / bare,
                    max(step.megabytes for step in steps),
                )
                figures = (
                    rate(ours),
                    rate(bare),
                    f"{ratios[role]:.2f}",
                    f"{peaks[role, files]:.0f} MB",
                )
                table.row(role, f"{shares:,}", *figures)
    growth = max(peaks[role, _FILES[1]] / peaks[role, _FILES[0]] for role in ROLES)
    print(
        "\n-",
        verdict("Half the rate of bare HPKE, in the larger round", min(ratios.values()) >= 0.5),
    )
    print("-", verdict("Six times the sketches in under 1.2 times the memory", growth < 1.2))


if __name__ == "__main__":
    if sys.argv[1:]:
        _step(*sys.argv[1:])
    else:
        main()
