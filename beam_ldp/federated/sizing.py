"""Two-phase sizing: a pilot's largest shares give a Zipf law, and the law gives a width."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError, require_between, require_integer
from ..core.limits import MAX_SKETCH_CELLS, MAX_USERS_PER_TABLE
from ..core.spec import BEST
from .count_sketch import MAX_ROUND, keys_of, sketch
from .parameters import FederatedParameters
from .round_sum import RoundSum, noise_variance, opened

PILOT_ROWS, PILOT_WIDTH = 15, 100

_FITTED_RANKS = 20
# Buckets for each unit of hardness. Found by simulation, not proved: see docs/federated.md.
_BUCKETS = 7
_LEAST_WIDTH = 16
_NOISE_RISK = 0.01
_NOISE_SLACK, _TAIL_SLACK = 1.2, 2


class Pilot(NamedTuple):
    """A small first collection: its noisy sums, and the candidates with their counts, by rank."""

    spec: FederatedParameters
    rounds: Sequence[Sequence[RoundSum]]
    n: int
    value: Any
    estimate: Any


class Target:
    """The largest error that any of `candidates` values may have, as a share of all clients.

    Noise takes its part of the error first, and the width holds collisions to the rest.
    """

    def __init__(
        self, like: FederatedParameters, error: float, clients: int, rounds: int, candidates: int
    ) -> None:
        error = require_between("The target error", error, 1e-12, 1)
        clients = require_integer("clients", clients, 1, MAX_USERS_PER_TABLE)
        rounds = require_integer("rounds", rounds, 1, MAX_ROUND)
        self._like, self._candidates = like, candidates
        self.rows = max(PILOT_ROWS, math.ceil(1.5 * math.log(candidates))) | 1
        # A median has about 1.25 times a mean's deviation. Sigma grows with the root of the rows,
        # so their number drops out.
        deviation = 1.25 * like.noise_deviation * math.sqrt(rounds / like.rows) / clients
        floor = deviation * NormalDist().inv_cdf(1 - _NOISE_RISK / (2 * candidates))
        least = 1.1 * floor
        if error < least:
            raise InputError(
                f"A target error of {error:g} is below the noise floor, which no width lowers. "
                + (
                    f"Use at least {_rounded_up(least):g}, or more clients or a larger epsilon."
                    if least < 0.9
                    else f"It needs {math.ceil(clients * least / error):,} clients."
                )
            )
        self._left = math.sqrt(error**2 - floor**2)

    @property
    def worst_case_width(self) -> int:
        """Enough whatever the clients hold."""
        return self._buckets(self._like.items_per_client / self._left)

    @property
    def widest(self) -> int:
        return MAX_SKETCH_CELLS // self.rows

    def width(self, pilot: Pilot) -> int:
        """From the hardness of Wu et al., the sum of min(1, (share / error)**2), under the fit."""
        law = fit_zipf(pilot.estimate / max(pilot.n, 1))
        if law is None:
            return self.worst_case_width
        top, exponent = law
        # The law goes on past the candidates, since values that nobody listed collide too.
        shares = top * np.arange(1, max(self._candidates, 2**16) + 1) ** -exponent
        shares = shares[: shares.cumsum().searchsorted(self._like.items_per_client) + 1]
        if not _explains(pilot, float((shares[_FITTED_RANKS:] ** 2).sum())):
            return self.worst_case_width
        hardness = np.minimum(1, (shares / self._left) ** 2).sum()
        return min(self._buckets(hardness), self.worst_case_width)

    def spec(self, width: int, **changes: Any) -> Any:
        if width > self.widest:
            raise InputError(
                f"This target needs a width of {width:,}; the limit is {self.widest:,}. Raise it "
                f"to {_rounded_up(_BUCKETS * self._like.items_per_client / self.widest):g} or more."
            )
        changes = {"hash_seed": BEST, "bits": BEST} | changes
        return replace(self._like, rows=self.rows, width=width, **changes)

    @staticmethod
    def _buckets(hardness: float) -> int:
        return max(_LEAST_WIDTH, math.ceil(_BUCKETS * hardness))


def fit_zipf(shares: Floats) -> tuple[float, float] | None:
    """(the top share, the exponent) by least squares on the largest shares' logarithms."""
    largest = np.sort(shares[shares > 0])[::-1][:_FITTED_RANKS]
    if len(largest) < 3:
        return None
    slope, intercept = np.polyfit(np.log(np.arange(1, len(largest) + 1)), np.log(largest), 1)
    return math.exp(intercept), -float(slope)


def _explains(pilot: Pilot, tail: float) -> bool:
    """Whether the pilot's cells, less the fitted values, hold just noise and the law's tail.

    If heavy values are not among the candidates, they do not. `tail` is a sum of squared shares.
    """
    spec, fitted = pilot.spec, slice(_FITTED_RANKS)
    keys, found, expected = keys_of(spec, pilot.value[fitted]), 0.0, 0.0
    for parts in pilot.rounds:
        round, clients = parts[0].round, parts[0].clients
        counts = np.rint(pilot.estimate[fitted] * clients / pilot.n).astype(np.int64)
        rest = opened(spec, parts) - sketch(spec, keys, counts, round, 0).cells.view(np.int32)
        found += np.median((rest.reshape(spec.rows, -1).astype(float) ** 2).sum(axis=1))
        expected += _NOISE_SLACK * spec.width * noise_variance(spec, parts)
        expected += _TAIL_SLACK * tail * clients**2
    return found <= expected


def _rounded_up(number: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return math.ceil(number / unit * (1 + 1e-9)) * unit
