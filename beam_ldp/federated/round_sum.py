"""One round's noisy table, or one aggregator's noisy share of it: what may be published."""

import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from ..core.arrays import Cells
from ..core.central.noise import Noise
from ..core.errors import InputError, require_between, require_integer, require_one_of
from ..core.limits import MAX_USERS_PER_TABLE
from ..counting.wire import require_same_spec
from ..storage.documents import Envelope, as_base64, from_base64, short_digest, typed
from ..storage.files import PathLike, write_atomically
from .count_sketch import ExactSum, Residues, as_signed, require_round
from .parameters import FederatedParameters
from .shares import ROLES

CURATOR = "curator"

_FORMAT = Envelope("round sums", 2, checksum=short_digest)


@dataclass(frozen=True, eq=False, repr=False)
class RoundSum:
    """A noisy sum for `FederatedSpec.estimate`.

    Attributes:
        round: the round's number.
        source: `curator` for a whole sum; `leader` or `helper` for a share.
        clients: how many clients are in it.
        left_out: how many of an aggregator's shares are not in it, by reason.
        simulated: whether the noise or any share came from a seed.
        sigma: the scale with which its noise was drawn; None if its file does not record that.
    """

    round: int
    source: str
    clients: int
    simulated: bool
    fingerprint: str
    cells: Residues
    accounting: str
    # A digest of the ids in a share. With one unmatched report, two shares add up to garbage.
    batch: str = ""
    left_out: dict[str, int] = field(default_factory=dict)
    sigma: float | None = None
    # How many draws of that scale are in each cell.
    draws: int = 1

    @classmethod
    def with_noise(
        cls,
        spec: FederatedParameters,
        table: ExactSum,
        seed: int | None,
        source: str = CURATOR,
        simulated: bool = False,
        **facts: Any,
    ) -> "RoundSum":
        """Only the release step may call this: every call spends privacy."""
        spec.require_room(table.clients, f"Round {table.round}")
        noise = Noise(seed, f"{source} {spec.hash_seed} {table.round}")
        cells = table.cells + noise.gaussian(spec.sigma, len(table.cells)).astype(np.uint32)
        # The bits above the modulus have no noise or mask that hides them.
        cells &= np.uint32(2**spec.bits - 1)
        seeded = simulated or seed is not None
        facts["sigma"] = spec.sigma
        return cls(table.round, source, table.clients, seeded, spec.fingerprint, cells, **facts)

    def save(self, path: PathLike) -> None:
        """Writes a file that `FederatedSpec.estimate` and `beam-ldp secure-sum collect` read."""
        with write_atomically(path) as file:
            file.write(self.to_json())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Earlier releases pickled some fields with an underscore before their names."""
        vars(self).update({name.lstrip("_"): value for name, value in state.items()})

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        return f"<The {self.source}'s noisy sum of round {self.round}: {self.clients:,} clients>"

    def to_json(self) -> bytes:
        return dump_sums([self])


def dump_sums(sums: Iterable[RoundSum]) -> bytes:
    stored = [vars(one) | {"cells": as_base64(one.cells.astype("<u4"))} for one in sums]
    if any(one["sigma"] for one in stored):
        return _FORMAT.dump({"sums": stored}, 2)
    # Sums from a version 1 file are saved as they came.
    for one in stored:
        del one["sigma"], one["draws"]
    return _FORMAT.dump({"sums": stored}, 1)


def load_sums(path: PathLike) -> list[RoundSum]:
    return _FORMAT.load(path, _parse_all)


def load_sum(path: PathLike) -> RoundSum:
    return _FORMAT.load(path, lambda sums: _parse_all(sums)[0])


def gather(spec: FederatedParameters, given: Iterable[RoundSum | PathLike]) -> list[list[RoundSum]]:
    """Each round's whole sum or its two shares, in order. A repeated one counts once."""
    if isinstance(given, RoundSum | str | os.PathLike):
        given = [given]
    rounds: defaultdict[int, dict[str, RoundSum]] = defaultdict(dict)
    for entry in given:
        name = "A sum" if isinstance(entry, RoundSum) else os.fspath(entry)
        for one in [entry] if isinstance(entry, RoundSum) else load_sums(entry):
            require_same_spec(spec, one.fingerprint, name)
            if len(one) != spec.cell_count:
                raise InputError(f"{name} does not have the spec's shape. Ask for it again.")
            if not np.array_equal(rounds[one.round].setdefault(one.source, one).cells, one.cells):
                raise InputError(
                    f"{name} is a second draw of the {one.source}'s round {one.round}. Pass only "
                    "one: together they are not as private as the spec says."
                )
    if not rounds:
        raise InputError("There are no sums. Pass at least one round's.")
    return [_complete(round, rounds[round]) for round in sorted(rounds)]


def opened(spec: FederatedParameters, parts: Sequence[RoundSum]) -> Cells:
    return as_signed(spec, as_curators(parts, "").cells)


def noise_variance(spec: FederatedParameters, parts: Sequence[RoundSum]) -> float:
    """The variance in a cell of a round's sum. Where no scale is stored, the spec's is used."""
    return math.fsum(
        part.draws * part.sigma**2 if part.sigma else spec.noise_deviation**2 / len(parts)
        for part in parts
    )


def as_curators(parts: Sequence[RoundSum], accounting: str) -> RoundSum:
    """A round's sum as it stands when one party made every part of it."""
    return replace(
        parts[0],
        source=CURATOR,
        cells=reduce(np.add, (part.cells for part in parts)),
        accounting=accounting,
        batch="",
        draws=sum(part.draws for part in parts),
    )


def _complete(round: int, parts: dict[str, RoundSum]) -> list[RoundSum]:
    if set(parts) not in ({CURATOR}, set(ROLES)):
        raise InputError(
            f"Round {round} has only the sum of the {' and the '.join(parts)}. Pass one answer "
            "from the leader and one from the helper."
        )
    if len({(part.clients, part.batch) for part in parts.values()}) > 1:
        raise InputError(
            f"In round {round}, the aggregators summed different reports "
            f"({' and '.join(f'{part.clients:,}' for part in parts.values())}), so their shares "
            "do not add up. Leave that round out, and give both the same two id lists in future."
        )
    return [parts[source] for source in sorted(parts, reverse=True)]


def _parse_all(sums: list[Any]) -> list[RoundSum]:
    return [_checked(RoundSum(**one | {"cells": from_base64(one["cells"], "<u4")})) for one in sums]


def _checked(one: RoundSum) -> RoundSum:
    require_round(one.round)
    require_integer("draws", one.draws, 1, len(ROLES))
    for count in one.clients, *one.left_out.values():
        require_integer("A count", count, 0, MAX_USERS_PER_TABLE)
    if one.sigma is not None:
        require_between("sigma", one.sigma, 2**-32, 2**32)
    typed([one.fingerprint, one.accounting, one.batch], list[str])
    typed(one.simulated, bool)
    return replace(one, source=require_one_of("source", one.source, (CURATOR, *ROLES)))
