"""Counts over all rounds, with intervals measured on keys that nobody holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Cells, Floats
from ..core.central.calibration import SLACK
from ..core.errors import counted
from ..core.hashing import splitmix64
from ..core.values import listed_candidates
from ..counting.estimates import interval_meaning, require_confidence
from ..results.result import SHARE_COLUMNS, Columns, Result, marked
from ..storage.files import PathLike
from . import sizing
from .count_sketch import decode, keys_of
from .parameters import BITS, FederatedParameters
from .round_sum import CURATOR, RoundSum, gather, opened

# Their 95th percentile is then right to about 0.1 of a percentage point.
_DECOYS = 2**15
_MOST_DECOYS = 2**22


@dataclass(frozen=True, eq=False, repr=False)
class FederatedEstimates(Result):
    """How often each candidate was held, over all the rounds. All of it may be published.

    Attributes:
        value: the candidates, in order.
        estimate: their counts. Errors are symmetric, so a count may be negative.
        std_error, low, high: from the errors of decoys, keys that no client holds. An interval is
            for one value that was chosen beforehand.
    """

    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    confidence: float
    spec: FederatedParameters
    rounds: list[list[RoundSum]]
    # The largest error among as many decoys as there are candidates.
    largest_error: int
    notes: tuple[str, ...] = ()

    title = "Federated frequency estimates"
    highlights: ClassVar = {
        "reports": "Reports",
        "rounds": "Rounds",
        "rejected": "Shares left out",
        "bytes_per_client": "Bytes per client and round",
        "std_error": "Error, measured on decoys",
    }
    postprocessed = bias = None

    @classmethod
    def of(
        cls,
        spec: FederatedParameters,
        sums: Iterable[RoundSum | PathLike],
        candidates: Iterable[Any],
        confidence: float,
    ) -> "FederatedEstimates":
        confidence, listed = require_confidence(confidence), listed_candidates(candidates)
        rounds = gather(spec, sums)
        tables = {parts[0].round: opened(spec, parts) for parts in rounds}
        estimate = decode(spec, tables, keys_of(spec, listed)).astype(float)
        # A decoy is a 64-bit key and no text, so a client holds it only by a 2**-64 chance.
        decoys = int(np.clip(100 / (1 - confidence), _DECOYS, _MOST_DECOYS))
        errors = decode(spec, tables, splitmix64(spec.hash_seed, np.arange(decoys)))
        margin = _margin(np.abs(errors), confidence)
        return cls(
            np.array(listed, object),
            estimate,
            np.full(len(listed), np.sqrt(np.mean(errors.astype(float) ** 2))),
            estimate - margin,
            estimate + margin,
            confidence,
            spec,
            rounds,
            int(np.abs(errors[: len(listed)]).max()),
        )

    def share_columns(self) -> Columns:
        shares = np.array([self.estimate, self.low, self.high]) / (self.n or np.nan)
        return dict(zip(SHARE_COLUMNS, shares, strict=True))

    @property
    def raw(self) -> Floats:
        return self.estimate

    @property
    def n(self) -> int:
        """The number of reports: one for each client in each of its rounds."""
        return sum(parts[0].clients for parts in self.rounds)

    @property
    def left_out(self) -> dict[str, int]:
        """How many shares the two aggregators left out, by reason."""
        return dict(sum((Counter(part.left_out) for part in self.sums), Counter()))

    @property
    def simulated(self) -> bool:
        return any(part.simulated for part in self.sums)

    @property
    def sigma(self) -> float:
        """The least scale of noise in any sum. The spec's stands in where none is stored."""
        return min(part.sigma or self.spec.sigma for part in self.sums)

    @property
    def privacy_statement(self) -> str:
        sentences = [
            self.spec.statement_for(all(part.source != CURATOR for part in self.sums)),
            self._shortfall,
            *dict.fromkeys(part.accounting for part in self.sums),
        ]
        return marked(" ".join(filter(None, sentences)), self.simulated)

    def sized(self, target_error: float, *, clients: int, rounds: int = 1) -> Any:
        """Takes this as a pilot, and gives its spec with the shape that a target needs.

        The new spec has the rest of the pilot's budget. If the pilot took it all, so does the new
        spec, and no client may join both.

        Args:
            target_error: the largest error allowed for any candidate, as a share of the clients.
            clients, rounds: of the collection to come; `clients` is the sum over its rounds.
        """
        like = replace(self.spec, budget_share=1 - self.spec.budget_share or 1)
        target = sizing.Target(like, target_error, clients, rounds, len(self))
        width = target.width(self.as_pilot())
        # One round may have all the clients, unless no modulus would hold them.
        return target.spec(width, max_clients=min(clients, like.capacity(BITS[-1]) // 2))

    def as_pilot(self) -> sizing.Pilot:
        order = self.row_order()
        return sizing.Pilot(self.spec, self.rounds, self.n, self.value[order], self.estimate[order])

    @property
    def sums(self) -> list[RoundSum]:
        return [part for parts in self.rounds for part in parts]

    @property
    def _shortfall(self) -> str:
        if self.sigma >= self.spec.sigma * (1 - SLACK):
            return ""
        return (
            f"But a sum was drawn with a sigma of {self.sigma:.4g} where the spec needs "
            f"{self.spec.sigma:.4g}, so that guarantee may not hold."
        )

    @property
    def unit(self) -> str:
        return (
            "items" if self.spec.items_per_client * self.spec.rounds_per_client > 1 else "clients"
        )

    @property
    def byline(self) -> str:
        spec = self.spec
        summed = "directly" if self.sums[0].source == CURATOR else "by two aggregators"
        return (
            f"By a {spec.sketch} CountSketch of {spec.rows} x {spec.width:,} cells, summed "
            f"{summed}, under spec {spec.fingerprint}"
        )

    def explanation(self) -> list[str]:
        return [
            f"{interval_meaning(self.confidence)} The estimates are unbiased, so a rare value's "
            "can be negative. Among many values, some rank high by noise alone.",
            "Decoys are keys that nobody holds, so their estimates are pure error: collisions and "
            f"noise. The bytes are both shares of the secure sum, at {self.spec.bits} bits a cell.",
        ]

    def facts(self) -> list[str | None]:
        return [
            f"{counted(self.n, 'report')} in {counted(len(self.rounds), 'round')}",
            f"{self.spec.sketch} sketch of {self.spec.rows} x {self.spec.width:,}",
            f"{100 * self.confidence:g}% intervals",
        ]

    @property
    def caveats(self) -> list[str]:
        return [*filter(None, [described(self.left_out)]), *self.notes]

    def summary(self) -> dict[str, Any]:
        shape = ("fingerprint", "sketch", "rows", "width", "bits", "bytes_per_client")
        privacy_unit = ("neighbours", "items_per_client", "rounds_per_client")
        return {
            "reports": self.n,
            "rejected": sum(self.left_out.values()),
            "left_out": self.left_out,
            "epsilon": self.spec.epsilon,
            "delta": self.spec.delta,
            "simulated": self.simulated,
            "secure": self.sums[0].source != CURATOR,
            "rounds": len(self.rounds),
            **{name: getattr(self.spec, name) for name in shape},
            "sigma": self.sigma,
            **{name: getattr(self.spec, name) for name in privacy_unit},
            "std_error": float(self.std_error[0]),
            "margin": float(self.high[0] - self.estimate[0]),
            "confidence": self.confidence,
            "pilot": None,
            "caveats": self.caveats,
            "privacy": self.privacy_statement,
        }


def described(left_out: dict[str, int]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items())
    return reasons and f"Shares left out: {reasons}."


def _margin(errors: Cells, confidence: float) -> int:
    """Errors are whole numbers and tie, so take the margin whose level is nearest, if near."""
    margin = int(np.quantile(errors, confidence, method="inverted_cdf"))
    over, under = np.mean(errors <= margin) - confidence, confidence - np.mean(errors < margin)
    return margin - bool(under < min(over, (1 - confidence) / 8))
