"""The public description of a federated collection, and its privacy argument."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..storage.files import PathLike
from .parameters import FederatedParameters
from .shares import upload_bytes

if TYPE_CHECKING:
    from .result import FederatedEstimates
    from .round_sum import RoundSum


@dataclass(frozen=True, kw_only=True)
class FederatedSpec(FederatedParameters):
    """A CountSketch for each round, summed over clients and released with Gaussian noise.

    After Wu, Zhu, Kairouz and Braverman (2023).

    Guarantee: central (epsilon, delta)-DP for all the rounds' noisy sums together.
    Unit: one client, with up to m items in each of up to R rounds. That it took part is public.
    Trusts: whoever runs `SumRounds`; or, in the secure sum, either one of two aggregators.

    Argument: a client moves each of the L rows by at most m in L1 norm, and so in L2 norm. To
    remove its items moves a round's table by at most m sqrt(L), and to replace them by twice that:
    two items can share a bucket with opposite signs. Over R rounds that is a distance D of
    sqrt(R) times as much. Discrete Gaussian noise in every cell then has Renyi divergence at most
    a D**2 / (2 sigma**2) at each order a (Canonne, Kamath and Steinke 2020), from which sigma is
    calibrated. Reducing modulo 2**bits is post-processing. Each aggregator adds all of that
    noise, so the guarantee stands if the other adds none, and tells all that it knows.

    Args:
        sketch: `hybrid` keeps its buckets and draws new signs in each round, `shared` keeps both
            and `fresh` neither.
        rows, width: the table's shape. Rows are odd.
        neighbours: `replace` hides which items a client holds. `add-remove` hides them only
            against holding none, with half the noise.
        items_per_client, rounds_per_client: m and R.
        budget_share: the part of the budget that it spends, if clients also join other specs
            with this epsilon and delta. Divergences add, so the shares may sum to 1.
        bits: of the modulus: 8, 16, 24 or 32. By default the fewest that `max_clients` allows.
        max_clients: the most clients in one round. It only sizes `bits`, and is not saved.
        min_batch: the fewest reports for which an aggregator answers.
        leader_key, helper_key: the aggregators' public keys, for a secure sum.
        binding: what a share is sealed to. Use `sha256`: a dishonest publisher can give two specs
            one `fingerprint`, and have shares made under one answered with the other's noise.
        metric: a name for what is measured, which enters the fingerprint.
    """

    def estimate(
        self,
        sums: "Iterable[RoundSum | PathLike]",
        candidates: Iterable[Any],
        confidence: float = 0.95,
    ) -> "FederatedEstimates":
        """The collector: each candidate's count over all the rounds. Spends no privacy.

        Args:
            sums: what `SumRounds` gave, or both aggregators' answers for each round; or the files
                that hold them.
            candidates: a public list. One that was read from the clients' data gives it away.
        """
        from .result import FederatedEstimates  # A device need not load it.

        return FederatedEstimates.of(self, sums, candidates, confidence)

    @property
    def bytes_per_client(self) -> int:
        """What a client uploads in one round of the secure sum, to both aggregators together."""
        return upload_bytes(self)
