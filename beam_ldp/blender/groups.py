"""Each group's own estimates, and a test of whether opt-in users resemble clients."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..core.arrays import Floats
from ..core.central.noise import laplace_deviation
from ..counting.tally import Tally
from .opt_in import noise_scale, threshold
from .parameters import HeadListParameters


class Group(NamedTuple):
    """A group's share in each cell. Privacy adds the variance `noise + slope * share`."""

    users: int
    share: Floats
    noise: Floats | float
    slope: float = 0.0

    def randomness(self, share: Floats) -> Floats:
        return np.maximum(self.noise + self.slope * share, 0)

    def variance(self, share: Floats) -> Floats:
        """As an estimate of the population from which the group was sampled."""
        return self.randomness(share) + share * (1 - share) / max(self.users, 1)


class Groups(NamedTuple):
    discovery: Group
    estimation: Group
    clients: Group

    @classmethod
    def of(cls, head_list: HeadListParameters, tally: Tally) -> "Groups":
        deviation = laplace_deviation(noise_scale(head_list.privacy_loss))
        opt_in = head_list.opt_in_group

        def central(users: int, counts: tuple[int, ...]) -> Group:
            return Group(users, np.divide(counts, max(users, 1)), (deviation / max(users, 1)) ** 2)

        estimate, noise, slope = head_list.estimate_counts(
            tally.checked_cells(), tally.n, []
        ).debiased
        n = max(tally.n, 1)
        return cls(
            central(opt_in.discovery_users, opt_in.discovery_counts),
            central(opt_in.estimation_users, opt_in.estimation_counts),
            Group(tally.n, estimate / n, noise / n**2, slope / n),
        )

    @property
    def users(self) -> int:
        return sum(group.users for group in self)


def mixed(weight: Floats | float, first: Floats, second: Floats) -> Floats:
    return weight * first + (1 - weight) * second


def resemblance(head_list: HeadListParameters, groups: Groups) -> float | None:
    """The p-value of "discovery's users and the clients come from one population".

    A record is listed because its discovery count was high, which a plain chi-square test would
    take for a difference. So each count is judged by its law given the pooled estimate, which is
    independent of the gap between the groups, and given that it passed the cut.
    """
    listing, (discovery, _, clients) = head_list.listing, groups
    if not (clients.users and len(head_list)):
        return None
    siblings = listing.by_query(discovery.share)[listing.owners] - discovery.share
    cut = np.maximum(
        threshold(head_list.privacy_loss) / discovery.users,
        head_list.opt_in_group.least_total / discovery.users - siblings,
    )
    pooled = discovery.share
    for _ in range(2):
        # Small counts have heavier tails than a normal law, so no variance is taken under the cut.
        at = np.maximum(pooled, cut).clip(0, 1)
        own, theirs = discovery.variance(at), clients.variance(at)
        pooled = mixed(theirs / (own + theirs), discovery.share, clients.share)
    deviation, half = own / np.sqrt(own + theirs), 0.5 / discovery.users
    above = special.log_ndtr((pooled - discovery.share) / deviation)
    passed = special.log_ndtr((pooled - cut + half) / deviation)
    scores = special.ndtri_exp((above - passed)[listing.named].clip(max=-1e-300))
    # Large shares move together, so they are weighed down as in Pearson's statistic.
    weights = np.maximum(1 - at[listing.named], 0.5)
    return float(special.chdtrc(len(scores), weights @ scores**2))
