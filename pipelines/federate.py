"""The `federate` job: sizes a sketch, charges the ledger, and has a table's rounds summed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from beam_ldp.core.budget import Loss
from beam_ldp.core.entropy import Entropy
from beam_ldp.core.errors import InputError, require_integer
from beam_ldp.core.estimates import SIMULATION_NOTICE
from beam_ldp.core.ledger import Ledger, charge
from beam_ldp.core.limits import MAX_REPLAYED_CELLS, MAX_USERS_PER_TABLE, MIN_DELTA, MIN_EPSILON
from beam_ldp.core.spec import BEST
from beam_ldp.federated.result import FederatedEstimates
from beam_ldp.federated.sizing import PILOT_ROWS, PILOT_WIDTH, Target
from beam_ldp.federated.spec import FederatedSpec

from .federated_sums import DirectSums, SecureSums
from .runner import Engine
from .tables import Table
from .tables.counts import whole_number
from .tables.rounds import Rounds, read_rounds

# Every client answers the pilot too, so that the estimates cover the whole table.
_PILOT_SHARE = Fraction(1, 10)


class Sizing(NamedTuple):
    """What was asked of the sketch's size, beyond what its spec holds."""

    target_error: str | None
    bits: int

    @classmethod
    def checked(
        cls, rows: int | None, width: int | None, target_error: str | None, bits: int | None
    ) -> "Sizing":
        if target_error is not None:
            parse_target(target_error, MAX_USERS_PER_TABLE)
            if (rows, width) != (None, None):
                raise InputError("--target-error chooses the rows and the width. Remove one side.")
        return cls(target_error, BEST if bits is None else bits)


class Outcome(NamedTuple):
    result: FederatedEstimates
    loss: Loss
    pilot: dict[str, Any] | None


def parse_target(text: str, clients: int) -> float:
    """A share of the clients, from 0.001, 0.1% or a number of clients."""
    number = text.strip().removesuffix("%")
    try:
        if number != text.strip():
            share = float(number.replace(",", ".")) / 100
        elif number.startswith(("0", ".")) or "e-" in number.lower():
            share = float(number.replace(",", "."))
        else:
            share = whole_number(number) / require_integer(
                "clients", clients, 1, MAX_USERS_PER_TABLE
            )
    except ValueError:
        share = 0
    if not 0 < share <= 1:
        raise InputError(
            f"--target-error {text} is not a share of the clients, or a number of them. Write it "
            "as 0.001, 0.1% or 500."
        )
    return share


def sketch_spec(seed: int | None, **parameters: Any) -> FederatedSpec:
    given = {name: value for name, value in parameters.items() if value is not None}
    return FederatedSpec(hash_seed=_hash_seed(seed, "hashes"), **given)


def read_clients(
    table: Table, spec: FederatedSpec, last: int | None, users: int | None, seed: int | None
) -> Rounds:
    entropy = Entropy(seed, "clients")
    clients = read_rounds(table, last).bounded(
        spec.items_per_client, spec.rounds_per_client, entropy
    )
    if users is not None:
        clients = clients.thinned(min(1, users / sum(clients.sizes)), entropy)
        if not sum(clients.sizes):
            raise InputError(f"--users {users} happened to draw no client. Ask for more.")
    return clients


@dataclass(frozen=True)
class Replay:
    scratch: str
    engine: Engine
    secure: bool
    seed: int | None

    def run(
        self,
        asked: FederatedSpec,
        sizing: Sizing,
        clients: Rounds,
        candidates: list[str],
        open_ledger: Callable[[], Ledger | None],
    ) -> Outcome:
        sums = (SecureSums if self.secure else DirectSums)(self.scratch, self.engine, self.seed)
        asked = replace(asked, **sums.keys)
        share = _PILOT_SHARE if sizing.target_error else Fraction(0)
        spec = _spending(asked, 1 - share, bits=sizing.bits, max_clients=max(clients.sizes))
        total, rounds = sum(clients.sizes), len(clients.labels)
        target = None
        if sizing.target_error:
            error = parse_target(sizing.target_error, total)
            target, pilot = (
                Target(spec, error, total, rounds, len(candidates)),
                self._pilot(asked, total),
            )
        widest = MAX_REPLAYED_CELLS // (rounds * (target.rows if target else spec.rows))
        if not target and spec.width > widest:
            raise InputError(f"{rounds:,} rounds allow a width of {widest:,}. Use that, or --last.")
        sums.require_playable(spec, clients)

        ledger = open_ledger()
        number, accounting = charge(ledger, asked._loss, "federated sums of a table")
        facts, notes = None, list(sums.caveats)
        try:
            if target:
                found = pilot.estimate(sums(pilot, clients.pooled()), candidates)
                width, widest = target.width(found.estimate / total), min(widest, target.widest)
                spec = target.spec(
                    min(width, widest),
                    hash_seed=spec.hash_seed,
                    bits=sizing.bits,
                    max_clients=max(clients.sizes),
                )
                facts = {
                    "target_error": error,
                    "worst_case_width": target.worst_case_width,
                    "bytes_per_client": pilot.bytes_per_client,
                    "epsilon": pilot.epsilon,
                    "delta": pilot.delta,
                }
            result = spec.estimate(sums(spec, clients), candidates)
        except InputError:
            if ledger:  # Every draw goes unseen with the draft.
                ledger._refund(number)
            raise
        if target and result._largest_error > error * total:
            notes.append(
                f"The target was probably missed: a decoy is off by {result._largest_error:,}. "
                "A wider sketch, by --width, would lower that."
            )
        sentences = [SIMULATION_NOTICE] * result.simulated + [asked._statement(asked._loss, False)]
        if clients.users is None:
            sentences.append("The table names no users, so each item was taken for a client's.")
        else:
            sentences.append("A user with more than that kept a random sample.")
        statement = " ".join([*sentences, accounting])
        return Outcome(
            replace(result, privacy_statement=statement, _notes=tuple(notes)), asked._loss, facts
        )

    def _pilot(self, asked: FederatedSpec, clients: int) -> FederatedSpec:
        """One table for all the rounds, in which one client may so have m R items."""
        least = MIN_EPSILON / _PILOT_SHARE, MIN_DELTA / _PILOT_SHARE
        if asked.epsilon < least[0] or asked.delta < least[1] * (1 - 1e-9):
            raise InputError(
                f"A pilot needs an epsilon of {least[0]:g} and a delta of {least[1]:g}, or more. "
                "Raise them, or give --width."
            )
        return _spending(
            asked,
            _PILOT_SHARE,
            rows=PILOT_ROWS,
            width=PILOT_WIDTH,
            items_per_client=asked.items_per_client * asked.rounds_per_client,
            rounds_per_client=1,
            bits=BEST,
            max_clients=clients,
            hash_seed=_hash_seed(self.seed, "pilot's hashes"),
        )


def _spending(spec: FederatedSpec, share: Fraction, **changes: Any) -> FederatedSpec:
    epsilon, delta = (float(share * part) for part in spec._loss)
    return replace(spec, epsilon=epsilon, delta=delta, **changes)


def _hash_seed(seed: int | None, purpose: str) -> int:
    return int(Entropy(seed, purpose).below(2**32, 1)[0])
