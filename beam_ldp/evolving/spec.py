"""The public description of a collection that runs over many epochs."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..counting.mechanism import Mechanism
from ..counting.wire import decode_messages
from .bulletin import Bulletin
from .coordinator import advance, tally_round
from .parameters import EvolvingParameters


@dataclass(frozen=True, kw_only=True)
class EvolvingSpec(EvolvingParameters):
    """Tracks, for each epoch, the mean over devices of each value's share of their observations.

    Guarantee: epsilon-local DP over the whole horizon, for any two streams of observations and
        whatever the bulletins say. The memoised methods are weaker: see `privacy_statement`.
    Unit: one device's whole stream.
    Trusts: the device, its entropy and its state file; nobody else.

    Argument: beside each kind of device, in `devices`.

    Args:
        epsilon: the budget of the whole horizon; for a memoised method, of one stored value.
        epochs: the horizon. A new one costs a new epsilon.
        method: auto, thresh, per-epoch, split, pooled; or memoised: rappor, l-osue, loloha.
        users: the devices expected, which `auto` needs.
        domain: up to 255 values, or a size up to 256. By default the values are 0 and 1.
        observations: how many independent ones a device makes in an epoch. Give fewer if they
            are correlated.
        changes: for Thresh, how many to plan for, over all subpopulations.
        subpopulations: whether groups may change on their own. Thresh's intervals then allow for
            a group too small to outvote the rest.
        report_epsilon: for a memoised method, the loss of one report; epsilon/2 by default.
        buckets: for LOLOHA, a power of two. 2 has the best long-run bound.
        start, epoch_seconds: when epoch 1 starts, and how long each lasts. A pipeline needs them,
            and only with a start can a device refuse a bulletin that comes too early.
    """

    def first_bulletin(self) -> Bulletin:
        """What devices answer for epoch 1."""
        return Bulletin(self.fingerprint)

    def advance(self, bulletin: Bulletin, messages: Iterable[bytes]) -> Bulletin:
        """The coordinator: the next bulletin, from the last one and the messages that answer it.

        A pure function. A repeated message counts once, and one for another epoch as late.
        """
        reports = decode_messages(self, messages).reports
        return advance(self, bulletin, tally_round(self, reports, bulletin.epoch))


# It lacks two of a mechanism's roles, but programs may rely on `isinstance`.
Mechanism.register(EvolvingSpec)
