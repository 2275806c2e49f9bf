"""The `federate` job: sizes a sketch, charges the ledger, and has a table's rounds summed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError
from beam_ldp.core.hashing import fresh_hash_seed
from beam_ldp.core.limits import MAX_REPLAYED_CELLS
from beam_ldp.core.spec import BEST
from beam_ldp.federated.result import FederatedEstimates
from beam_ldp.federated.round_sum import as_curators, gather
from beam_ldp.federated.sizing import PILOT_ROWS, PILOT_WIDTH, Target
from beam_ldp.federated.spec import FederatedSpec

from ...engines.runner import Engine
from ...typed_numbers import parse_target
from ..inputs.outside import note_outside
from ..inputs.rounds import Rounds
from .federated_sums import DirectSums, SecureSums
from .releasing import ReleaseRun

# Every client answers the pilot too, so that the estimates cover the whole table.
_PILOT_SHARE = 0.1
_ITEMS_AS_CLIENTS = "The table names no users, so each item was taken for a client's."


def target_share(text: str, clients: int) -> float:
    target = parse_target(text) or 0
    if target > clients:
        raise InputError(f"--target-error {text} is more than all {clients:,} clients. Lower it.")
    return target if target < 1 else target / clients


def sketch_spec(arguments: Mapping[str, Any], **more: Any) -> FederatedSpec:
    """The spec that a command's arguments describe. They have the names of its parameters."""
    named = {field.name: arguments.get(field.name) for field in fields(FederatedSpec)} | more
    given = {name: value for name, value in named.items() if value is not None}
    return FederatedSpec(hash_seed=fresh_hash_seed(arguments["seed"]), **given)


def sampled(clients: Rounds, users: int | None, entropy: Entropy) -> tuple[Rounds, list[str]]:
    """About that many clients, and what a reader must know of whom the counts describe."""
    notes, total = [], sum(clients.sizes)
    if clients.users is not None:
        notes.append(
            "The counts are of the items that were kept: a random sample of each user's, within "
            "--items-per-client and --rounds-per-client."
        )
    if users is not None and users < total:
        clients = clients.thinned(users / total, entropy)
        drawn = sum(clients.sizes)
        notes.append(f"The counts are of a sample: {drawn:,} of the table's {total:,} reports.")
    return clients, notes


def without_overflow(clients: Rounds, spec: FederatedSpec) -> tuple[Rounds, list[str]]:
    """Empties each round that the modulus cannot hold, which an unattended run may not refuse."""
    room = spec.capacity(spec.bits)
    is_full = np.array(clients.sizes) > room
    notes = [f"Rounds of more than {room:,} clients were left empty."] if is_full.any() else []
    return clients.take(~is_full[clients.rounds]), notes


@dataclass(frozen=True)
class Replay:
    run: ReleaseRun
    engine: Engine
    secure: bool
    seed: int | None
    bits: int | None
    target_error: str | None
    unattended: bool

    def play(
        self,
        asked: FederatedSpec,
        clients: Rounds,
        candidates: list[str],
        notes: list[str],
    ) -> tuple[FederatedEstimates, dict[str, Any] | None]:
        """The result, and the facts of any pilot. All that can be refused is, before the charge."""
        sums = (SecureSums if self.secure else DirectSums)(self.run, self.engine, self.seed)
        share = 1 - _PILOT_SHARE if self.target_error else 1
        total, rounds = sum(clients.sizes), len(clients.labels)
        if not (total or self.unattended):
            raise InputError("--users happened to draw no client. Ask for more.")
        modulus: Any = {"bits": self.bits or BEST, "max_clients": max(1, *clients.sizes)}
        spec = replace(asked, budget_share=share, **sums.keys, **modulus)
        spec, target = replace(spec, hash_seed=self._hash_seed("hashes")), None
        if self.target_error:
            error = target_share(self.target_error, total)
            target = Target(spec, error, total, rounds, len(candidates))
            pilot = self._pilot(spec, total)
        widest = MAX_REPLAYED_CELLS // (rounds * (target or spec).rows)
        if not target and spec.width > widest:
            raise InputError(f"{rounds:,} rounds allow a width of {widest:,}. Use that, or --last.")
        sums.require_playable(spec, clients)
        if not self.unattended:
            held = np.bincount(clients.codes, clients.counts, len(clients.values))
            counts = dict(zip(clients.values, held, strict=True))
            note_outside("--candidates", counts, candidates, "and gets no estimate")

        facts = None
        accounting = self.run.pay(spec.privacy_loss, "federated sums of a table").accounting
        if target:
            estimates = pilot.estimate(sums("pilot", pilot, clients.pooled()), candidates)
            width = target.width(estimates.as_pilot())
            # To refuse now would show what the pilot found, and so waste its charge.
            allowed = min(width, widest, target.widest)
            spec = target.spec(allowed, hash_seed=spec.hash_seed, **modulus)
            facts = {
                "target_error": error,
                "width": width,
                "worst_case_width": target.worst_case_width,
                "bytes_per_client": pilot.bytes_per_client,
            }
        answers = gather(spec, sums("main", spec, clients))
        story = " ".join([_ITEMS_AS_CLIENTS, accounting] if clients.users is None else [accounting])
        result = spec.estimate([as_curators(parts, story) for parts in answers], candidates)
        notes = [*notes, *sums.caveats]
        if target and result.largest_error > error * total:
            notes.append(
                f"The target was probably missed: a decoy is {result.largest_error:,} off."
            )
            if width > allowed:
                notes.append(f"The pilot asked for a width of {width:,}, over the limit.")
        return replace(result, notes=tuple(notes)), facts

    def _pilot(self, spec: FederatedSpec, clients: int) -> FederatedSpec:
        """One table for all the rounds, in which one client may so have m R items."""
        return replace(
            spec,
            budget_share=_PILOT_SHARE,
            rows=PILOT_ROWS,
            width=PILOT_WIDTH,
            items_per_client=spec.items_per_client * spec.rounds_per_client,
            rounds_per_client=1,
            bits=BEST,
            max_clients=clients,
            hash_seed=self._hash_seed("pilot's hashes"),
        )

    def _hash_seed(self, purpose: str) -> int:
        """A rerun must have the same spec as the sums that it finds."""
        return int(self.run.journal.entropy(self.seed, purpose).below(2**32, 1)[0])
