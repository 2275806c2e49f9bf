"""The `secure-sum` jobs. Each reads and writes files, so that roles can run far apart."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import apache_beam as beam

from beam_ldp.beam.central.aggregator import Aggregator
from beam_ldp.beam.io.file_systems import Draft, absolute, is_local, match_files
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, counted
from beam_ldp.federated.count_sketch import keys_of, require_round
from beam_ldp.federated.id_lists import IdList
from beam_ldp.federated.keys import read_public_key
from beam_ldp.federated.result import FederatedEstimates, described
from beam_ldp.federated.round_sum import RoundSum, load_sum
from beam_ldp.federated.shares import ROLES
from beam_ldp.federated.sizing import PILOT_ROWS, PILOT_WIDTH
from beam_ldp.federated.spec import FederatedSpec
from beam_ldp.storage.files import exists, is_inside, relative
from beam_ldp.storage.ledger import Ledger

from ...console import note
from ...engines.runner import Engine, running
from ..inputs import TableSource
from ..inputs.rounds import read_rounds
from ..overwriting import refuse_overwriting
from .federate import sketch_spec
from .federated_output import read_public_list
from .federated_sums import play, require_few


def write_spec(arguments: Mapping[str, Any], max_clients: int | None) -> str:
    more: dict[str, Any] = {f"{role}_key": read_public_key(arguments[role]) for role in ROLES}
    if arguments["pilot"]:
        if (arguments["rows"], arguments["width"]) != (None, None):
            raise InputError("--pilot chooses the rows and the width. Remove one side.")
        more |= {"rows": PILOT_ROWS, "width": PILOT_WIDTH}
    return save_spec(sketch_spec(arguments, max_clients=max_clients, **more), arguments["output"])


def save_spec(spec: FederatedSpec, output: str) -> str:
    if exists(output):
        raise InputError(
            f"{output} exists, and a new spec has new hashes that no earlier share would fit. "
            "Name another file."
        )
    spec.require_room(spec.min_batch)
    spec.save(output)
    return (
        f"Wrote {output}: a {spec.sketch} sketch of {spec.rows} x {spec.width:,}, spec "
        f"{spec.fingerprint}. A client uploads {spec.bytes_per_client:,} bytes in a round, which "
        f"has room for {spec.capacity(spec.bits):,} clients.\n"
        f"Devices pin its SHA-256: {spec.sha256}"
    )


def play_devices(
    spec_path: str, table: TableSource, round: int, output: str, seed: int | None
) -> str:
    spec, round = FederatedSpec.load(spec_path), require_round(round)
    spec.require_secure()
    with Draft(output) as draft, ExitStack() as stack:
        clients = read_rounds(table).bounded(spec.items_per_client, 1, Entropy(seed, "bounding"))
        require_few(clients.sizes[0], "Split the table.")
        files = [stack.enter_context(draft.create(f"{role}.avro")) for role in ROLES]
        play(files, spec, clients, keys_of(spec, clients.values), round, seed)
    kind = "client" if seed is None else "simulated client"
    names = " and ".join(os.path.join(output, f"{role}.avro") for role in ROLES)
    return f"Wrote {names}: {counted(clients.sizes[0], kind)}."


def receive_round(
    spec_path: str, home: str, inputs: Sequence[str], round: int, output: str, engine: Engine
) -> str:
    party = _party(spec_path, home, output, engine, filter(is_local, inputs))
    with running(engine) as pipeline:
        _ = pipeline | party.receive(inputs, round=round, id_list=output)
    if party.home.answer_path(round).exists():
        note(f"Round {round} has been answered, so shares that came since will never count.")
    listed = IdList.load(output)
    return (
        f"Wrote {output}: the {party.role} can use {counted(len(listed.ids), 'share')} of round "
        f"{round}. {described(listed.left_out)}"
    ).strip()


def answer_round(
    spec_path: str,
    home: str,
    id_lists: Sequence[str],
    output: str,
    engine: Engine,
    ledger: Ledger | None,
    seed: int | None,
) -> str:
    party = _party(spec_path, home, output, engine, id_lists)
    request = party.answer(id_lists, ledger=ledger, seed=seed)
    if party.home.answer_path(IdList.load(id_lists[0]).round).exists():
        note("This round was answered before, so this is the stored answer.")
    with running(engine) as pipeline:
        _ = pipeline | request | beam.Map(RoundSum.save, absolute(output))
    answer = load_sum(output)
    lines = [
        f"Wrote {output}: the {party.role}'s {'simulated' if answer.simulated else 'noisy'} share "
        f"of round {answer.round}, over {counted(answer.clients, 'client')}."
    ]
    if answer.left_out:
        places = relative(party.home.rejected_path(answer.round))
        lines.append(f"{described(answer.left_out)} Their places are in {places}.")
    return "\n".join(lines)


def collected(
    spec_path: str, answers: Sequence[str], candidates: str, column: str | None, encoding: str
) -> FederatedEstimates:
    spec = FederatedSpec.load(spec_path)
    paths = match_files(answers)
    return spec.estimate(paths, read_public_list(candidates, column, encoding)[0])


def _party(spec_path: str, home: str, output: str, engine: Engine, inputs: Any) -> Aggregator:
    engine.require_beam("An aggregator")
    party = Aggregator(FederatedSpec.load(spec_path), home)
    refuse_overwriting(output, spec_path, *inputs)
    if exists(output) and is_inside(output, home):
        raise InputError(f"{output} is part of the aggregator's home. Write outside {home}.")
    return party
