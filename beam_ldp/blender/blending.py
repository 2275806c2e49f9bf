"""Blends the groups' estimates. All of this is post-processing, and all in shares of the users."""

from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, onto_simplex
from ..counting.tally import Tally
from .groups import Groups, mixed
from .listing import Listing
from .two_stage import Shares, TwoStage


class Blending(NamedTuple):
    """For each cell, an estimate with its variance and one to rank by; and each query's score."""

    estimate: Shares
    ranking: Floats
    scores: Floats


def improved(listing: Listing, groups: Groups, alike: bool) -> Blending:
    """Weights come from discovery, which is independent of the two groups that they weigh."""
    _, estimation, clients = groups
    pilot = _pilot(listing, groups)
    if alike:
        theirs = clients.variance(pilot)
        weight = theirs / (estimation.variance(pilot) + theirs) if clients.users else 1.0
        estimate = mixed(weight, estimation.share, clients.share)
        variance = _squared(weight, estimation.variance(pilot), theirs)
        ranking = _with_discovery(listing, groups, Shares(estimate, variance))
        held = ranking.clip(0, 1)
    else:  # Each group speaks for itself alone.
        weight = 1 - clients.users / groups.users
        estimate = mixed(weight, estimation.share, clients.share)
        own = opt_in_alone(listing, groups).value
        ranking, held = mixed(weight, own, clients.share), own.clip(0, 1)
    among_clients = held if alike else clients.share.clip(0, 1)
    variance = _squared(weight, estimation.randomness(held), clients.randomness(among_clients))
    # The aim is these users' own counts, so their being a sample of a population is no error.
    sampling = _squared(weight, 1 / estimation.users, 1 / max(clients.users, 1)) - 1 / groups.users
    variance += np.maximum(sampling, 0) * held * (1 - held)
    wildcards = listing.wildcards[:-1]
    ranking[wildcards] = _shrunk(Shares(estimate[wildcards], variance[wildcards]))
    return Blending(Shares(estimate, variance), ranking, listing.by_query(ranking))


def paper(listing: Listing, groups: Groups, channel: TwoStage, tally: Tally) -> Blending:
    """Each estimate is weighed by its own estimated variance, and the blend is projected."""
    _, estimation, clients = groups
    n = estimation.users

    def blended(share: Floats, draws: Floats | int, theirs: Shares) -> Shares:
        held = share.clip(0, 1)
        own = (held * (1 - held) + draws * estimation.noise * n) / max(n - 1, 1)
        weight = theirs.variance / (own + theirs.variance) if clients.users else 1.0
        return Shares(mixed(weight, share, theirs.value), _squared(weight, own, theirs.variance))

    cells, queries = channel.denoise(tally.dense_cells(), tally.n)
    estimate = blended(estimation.share, 1, cells)
    scores = blended(listing.by_query(estimation.share), listing.sizes.astype(float), queries).value
    return Blending(estimate, onto_simplex(estimate.value, 1), scores)


def opt_in_alone(listing: Listing, groups: Groups) -> Shares:
    """Both opt-in groups, without the clients."""
    pilot, (discovery, estimation, _) = _pilot(listing, groups), groups
    held_back = Shares(estimation.share, estimation.variance(pilot))
    joint = 1 / (1 / held_back.variance + listing.named / discovery.variance(pilot))
    return Shares(_with_discovery(listing, groups, held_back), joint)


def _pilot(listing: Listing, groups: Groups) -> Floats:
    """Discovery's shares. It has none for a wildcard, which is guessed to match its named items.

    A guess of 0 would trust the small estimation group most where it is least accurate.
    """
    share = groups.discovery.share
    return np.where(listing.named, share, listing.by_query(share)[listing.owners]).clip(0, 1)


def _with_discovery(listing: Listing, groups: Groups, rest: Shares) -> Floats:
    """More accurate, but biased upwards: a record is listed because this count was high."""
    own = groups.discovery.variance(_pilot(listing, groups))
    weight = listing.named * rest.variance / (own + rest.variance)
    return mixed(weight, groups.discovery.share, rest.value)


def _shrunk(wildcards: Shares) -> Floats:
    """Draws the wildcards towards their mean, as far as their spread is only noise.

    At a low epsilon that noise would drown what discovery knows of the queries' order. So the
    spread is believed only beyond two of its own standard errors.
    """
    value, variance = wildcards
    doubt = variance.mean() * (1 + 2 * np.sqrt(2 / len(value)))
    signal = max(value.var() - doubt, 0)
    return mixed(signal / (signal + variance), value, np.full_like(value, value.mean())).clip(0)


def _squared(weight: Floats | float, first: Floats | float, second: Floats | float) -> Floats:
    """The variance of a mixture of independent estimates that have these variances."""
    return np.asarray(weight**2 * first + (1 - weight) ** 2 * second)
