"""The closed loop in one process, with devices as arrays. Its memory does not grow over time."""

from collections.abc import Callable, Iterable, Iterator

from ..core.arrays import Floats
from ..core.entropy import Entropy
from ..core.reports import Reports
from .bulletin import Bulletin, Reading
from .coordinator import advance
from .devices import DEVICES
from .spec import EvolvingSpec

# It gives the bulletin that follows a round's bulletin and reports.
CloseRound = Callable[[EvolvingSpec, Bulletin, Reports], Bulletin]


def close_here(spec: EvolvingSpec, bulletin: Bulletin, reports: Reports) -> Bulletin:
    return advance(spec, bulletin, spec.aggregate(reports))


def closed_loop(
    spec: EvolvingSpec,
    shares_in: Callable[[int], Floats],
    entropy: Entropy,
    close_round: CloseRound = close_here,
) -> Iterator[tuple[Reports, Bulletin]]:
    """Each round's reports, and the bulletin that follows. `shares_in` is asked once an epoch."""
    bulletin, shares = spec.first_bulletin(), shares_in(1)
    devices = DEVICES[spec.method].enrolled(spec, len(shares), entropy)
    for epoch in range(1, spec.epochs + 2):
        shares = shares_in(epoch) if 1 < epoch <= spec.epochs else shares
        reports = Reports(
            spec.fingerprint, devices.respond(bulletin, shares, entropy), entropy.seeded
        )
        bulletin = close_round(spec, bulletin, reports)
        yield reports, bulletin


def final_readings(bulletins: Iterable[Bulletin]) -> list[Reading]:
    """Each epoch's latest reading, in order."""
    latest = {reading.epoch: reading for bulletin in bulletins for reading in bulletin.readings}
    return [latest[epoch] for epoch in sorted(latest)]
