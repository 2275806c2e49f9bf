"""Decodes Bloom filters: which shares of the candidates explain how often each bit is set?"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ..core.arrays import Floats, Ints, slices
from ..core.errors import InputError
from ..counting.estimates import Counts, Debiased
from ..oracles.forecast import Crowd

SELECTED = (
    "There are more candidates than the filters can tell apart, so the clearest were picked and "
    "fitted first. That biases counts near the noise."
)

# All candidates are fitted at once up to this share of the bits, as in RAPPOR, and this number.
_SHARE_OF_BITS = 0.8
_MOST_FITTED = 4096
_MOST_PLACES = 2**28
# A prior so wide (10 times all users) that it only matters for candidates that collide everywhere.
_RIDGE = 0.01
_MOST_ROUNDS = 12
_FIRST_BATCH = 32
_LOOKUPS_AT_ONCE = 2**17


class Bits(NamedTuple):
    """For each bit of each cohort that has reports: the share of its users who set it.

    The weights must not depend on the noise in the shares, or the fit would be biased.
    """

    share: Floats
    variance: Floats
    weight: Floats


class _Fit(NamedTuple):
    share: Floats
    variance: Floats
    residual: Floats
    bit_variance: Floats


class Outlook(NamedTuple):
    """What to expect of a fit.

    Attributes:
        variance: of a count, on average over the candidates.
        stray: a count leans on other candidates' bits too, to undo their collisions. This is the
            norm of those weights in one cohort, where each of its own bits has the weight 1.
        steps: to solve the fit.
    """

    variance: float
    stray: float
    steps: int


def require_room(candidates: int, bits_each: int) -> None:
    if candidates * bits_each > _MOST_PLACES:
        raise InputError(
            f"With {bits_each:,} bits for each, over all cohorts, at most "
            f"{_MOST_PLACES // bits_each:,} candidates can be decoded. List fewer."
        )


def regress(bits: Bits, places: Ints, repeats_add: bool, texts: list[str], n: int) -> Counts:
    """Row i of `places` lists the bits that candidate i sets, cohort by cohort."""
    room = _room(len(bits.share))
    fits = len(places) <= room
    fit = _fit(bits, places, repeats_add) if fits else _select(bits, places, repeats_add, room // 2)
    debiased = Debiased(n * fit.share, n**2 * fit.variance, 0.0)
    return Counts(np.array(texts, object), debiased, None if fits else SELECTED)


def outlook(
    crowd: Crowd, alone: float, cohorts: int, bits: int, hashes: int, repeats_add: bool = False
) -> Outlook:
    """`alone` is the variance that a count would have if no other candidate shared its fit.

    The bits of random hashes are much like the rows of a random matrix: fitting a share s of the
    free dimensions multiplies each variance by 1/(1 - s).
    """
    require_room(crowd.size, cohorts * hashes)
    room, free = _room(cohorts * bits), cohorts * (bits - 1)
    if crowd.size <= room:
        fitted, variance = float(crowd.size), alone / (1 - crowd.size / free)
    else:
        fitted, variance = _selection_outlook(crowd, alone, free, room // 2)
        if not repeats_add:  # Hashes that meet then set fewer bits, which carry less information.
            variance *= (bits / (bits - 1)) ** (2 * hashes - 2)
    return Outlook(variance, math.sqrt(hashes * fitted / (free - fitted)), round(fitted) ** 3)


def _selection_outlook(crowd: Crowd, alone: float, free: int, room: int) -> tuple[float, float]:
    """How many candidates `_select` fits, and the variance. The rest collide, as in any sketch."""
    order = np.argsort(-crowd.shares)
    counts, repeats = crowd.users * crowd.shares[order], crowd.repeats[order]
    with_room = np.clip(room - (repeats.cumsum() - repeats), 0, repeats)
    fitted, spread = 0.0, alone + crowd.other_pairs / free
    for _ in range(_MOST_ROUNDS):
        picked = with_room * (counts > _threshold(crowd.size) * math.sqrt(spread))
        fitted, missed = float(picked.sum()), float((repeats - picked) @ counts**2)
        spread = alone + missed / free
    # The fit soaks up this share of the residual: of its noise, and of the other values' counts.
    soaked, chosen = fitted / free, fitted / crowd.size
    noise = spread * (chosen / (1 - soaked) + (1 - chosen) * (1 - soaked))
    return fitted, noise + soaked**2 * missed / crowd.size


def _room(bits: int) -> int:
    return min(_MOST_FITTED, max(1, int(_SHARE_OF_BITS * bits)))


def _threshold(candidates: int) -> float:
    """Noise lifts about one candidate by this many standard errors."""
    return math.sqrt(2 * math.log(candidates))


def _filters(bits: Bits, places: Ints, repeats_add: bool) -> sparse.csr_array:
    """What one holder of each candidate adds to each bit."""
    entries = np.ones(places.size), places.flatten(), places.shape[1] * np.arange(len(places) + 1)
    filters = sparse.csr_array(entries, shape=(len(places), len(bits.share)))
    filters.sum_duplicates()
    if not repeats_add:
        filters.data[:] = 1
    return filters


def _information(bits: Bits, places: Ints, repeats_add: bool) -> float:
    """How far a unit of a candidate's share moves the sum of the weighted residuals at its places.

    It depends a little on how often a candidate's hashes meet, so it is the mean over a sample.
    """
    sample = places[:: 1 + places.size // _LOOKUPS_AT_ONCE]
    filters, looked_up = _filters(bits, sample, repeats_add), _filters(bits, sample, True)
    constant = filters @ bits.weight / bits.weight.sum()
    moved = (filters * looked_up) @ bits.weight - constant * (looked_up @ bits.weight)
    return max(float(moved.mean()), 1e-6 * bits.weight[places[0]].sum()) + _RIDGE


def _fit(bits: Bits, places: Ints, repeats_add: bool) -> _Fit:
    """Weighted least squares. A constant takes up the average of the values that nobody listed."""
    candidates = _filters(bits, places, repeats_add)
    design = sparse.vstack([candidates, np.ones((1, len(bits.share)))], format="csr")
    weighted = (design * bits.weight).tocsr()
    normal = (weighted @ design.T).toarray()
    normal[np.diag_indices_from(normal)] *= 1 + 1e-12  # Keeps rounding from undoing the ridge.
    inverse = linalg.inv(normal + _RIDGE * np.eye(len(normal)))
    share = inverse @ (design @ (bits.weight * bits.share))
    residual = bits.share - design.T @ share

    # Those values do not fall evenly. What the noise leaves unexplained is their collisions.
    free = max(1 - len(normal) / len(residual), 1 / len(residual))
    unexplained = bits.weight @ (residual**2 / free - bits.variance) / bits.weight.sum()
    bit_variance = bits.variance + max(unexplained, 0)
    spread = ((weighted * bit_variance) @ weighted.T).toarray() + _RIDGE * np.eye(len(normal))
    variance = np.sum((inverse @ spread) * inverse, axis=1)
    return _Fit(share[:-1], variance[:-1], residual, bit_variance)


def _select(bits: Bits, places: Ints, repeats_add: bool, room: int) -> _Fit:
    """Adds the candidates that stand out from the residual, refits, and drops those that fade.

    Any other candidate gets the share that it would have if it alone joined the fit.
    """
    threshold = _threshold(len(places))
    information = _information(bits, places, repeats_add)
    chosen = np.empty(0, np.intp)
    for attempt in range(_MOST_ROUNDS):
        fit = _fit(bits, places[chosen], repeats_add)
        clear = fit.share > 0.8 * threshold * np.sqrt(fit.variance)
        if not clear.all():
            chosen = chosen[clear]
            fit = _fit(bits, places[chosen], repeats_add)
        share = _sums(bits.weight * fit.residual / information, places)
        noise = bits.weight**2 * fit.bit_variance / information**2
        stands_out = share > threshold * math.sqrt(places.shape[1] * noise.mean())
        stands_out[chosen], fitted = False, chosen
        fresh = np.flatnonzero(stands_out)
        batch = min(_FIRST_BATCH * 2**attempt, room - len(chosen))
        if not len(fresh) or batch <= 0:
            break
        chosen = np.concatenate([chosen, fresh[np.argsort(-share[fresh])[:batch]]])
    variance = _sums(noise, places)
    share[fitted], variance[fitted] = fit.share, fit.variance
    return fit._replace(share=share, variance=variance)


def _sums(by_bit: Floats, places: Ints) -> Floats:
    step = max(1, _LOOKUPS_AT_ONCE // places.shape[1])
    sums = [by_bit.take(places[part]).sum(axis=1) for part in slices(len(places), step)]
    return np.concatenate(sums)
