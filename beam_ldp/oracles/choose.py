"""Picks the most accurate oracle that is practical."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..core.domain import Domain, DomainLike
from ..core.errors import InputError, require_integer
from ..core.limits import MAX_DOMAIN, MAX_PAYLOAD_BYTES
from .direct import DirectEncoding
from .hadamard_mechanism import HadamardMechanism
from .hadamard_response import HadamardResponse
from .local_hashing import OptimisedLocalHashing
from .oracle import Oracle
from .subset_selection import SubsetSelection
from .unary import OptimisedUnaryEncoding, SymmetricUnaryEncoding
from .walsh import MAX_BITS, WalshLocalHashing


def choose(
    epsilon: float,
    domain: DomainLike,
    *,
    max_bytes: int = 64,
    max_updates: int = 512,
    time_resolution: int = 3600,
    metric: str | None = None,
    optional: bool = False,
) -> Oracle:
    """The oracle of least exact variance, averaged over the domain, within two limits.

    Args:
        epsilon: the local privacy loss of one report.
        domain: a size D, for the integers below it, or the values to count.
        max_bytes: the largest payload that a device may send.
        max_updates: the most counters that the server may visit to add one report.
        time_resolution: seconds to which a report's time is floored.
        metric: a name for what is measured, which enters the fingerprint.
        optional: whether a device may say that it has no value, as privately as any value.
    """
    max_bytes = require_integer("max_bytes", max_bytes, 1, MAX_PAYLOAD_BYTES)
    max_updates = require_integer("max_updates", max_updates, 1, MAX_DOMAIN)
    shared = {"epsilon": epsilon, "domain": Domain(domain), "time_resolution": time_resolution}
    shared |= {"metric": metric, "optional": optional}
    practical = [
        oracle
        for oracle in _candidates(shared)
        if oracle.payload_dtype.itemsize <= max_bytes and oracle.updates_per_report <= max_updates
    ]
    if not practical:
        raise InputError(
            f"No oracle for this domain has a payload of {max_bytes} bytes. Raise max_bytes."
        )
    return min(practical, key=lambda oracle: oracle.mean_variance)


def _candidates(shared: dict[str, Any]) -> Iterator[Oracle]:
    """In order of preference on a tie. BLH and FLH never beat Walsh hashing and OLH."""
    yield DirectEncoding(**shared)  # Also checks the shared parameters.
    options: list[tuple[type[Oracle], dict[str, Any]]] = [
        (SubsetSelection, {}),
        (HadamardResponse, {}),
        *((WalshLocalHashing, {"t": t}) for t in range(1, MAX_BITS + 1)),
        (HadamardMechanism, {}),
        (OptimisedUnaryEncoding, {}),
        (SymmetricUnaryEncoding, {}),
        (OptimisedLocalHashing, {}),
    ]
    for kind, parameters in options:
        with suppress(InputError):  # Past the limits on a tally or a report.
            yield kind(**shared, **parameters)
