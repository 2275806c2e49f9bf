"""Sketches that a candidate is looked up in: Count-Min, Count-Sketch and Apple's presets."""

from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from ..core.arrays import Floats, Ints, Rows, unsigned_for
from ..core.entropy import Entropy
from ..core.errors import require_one_of
from ..core.spec import BEST, decoding
from ..counting.estimates import Counts
from ..oracles.by_name import ORACLES
from ..oracles.forecast import Crowd, Forecast
from .decoded import ESTIMATORS, DecodedSketch
from .sketch import Sketch


@dataclass(frozen=True, kw_only=True)
class LookupSketch(Sketch):
    """A sketch in which each candidate's count is looked up on its own.

    Args:
        rows: the number of hashes. More of them add no noise, and dilute each collision.
        columns: the number of results that each hash has.
        estimator: how rows combine: mean, which is unbiased; median; or min.
    """

    rows: int = BEST
    columns: int = BEST
    estimator: str = decoding("mean")

    def _settle(self) -> None:
        self._set("estimator", require_one_of("estimator", self.estimator, ESTIMATORS))
        super()._settle()

    def _estimate(self, table: DecodedSketch, texts: list[str]) -> Counts:
        debiased = table.count(self._keys(texts), self.estimator)
        return Counts(np.array(texts, object), debiased, ESTIMATORS[self.estimator])


class CountMin(LookupSketch):
    """The Count-Min layout over any oracle (Cormode, Maddock and Maple 2021). The best sketch.

    Guarantee: epsilon-local DP, for any two strings.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `Sketch`, which also describes `oracle`, `hash_seed` and `users`.
    `LookupSketch` describes `rows`, `columns` and `estimator`.
    """

    name = "count-min"
    title = "Count-Min sketch"


class AppleCMS(CountMin):
    """Apple's count-mean sketch (2017): `CountMin` over SUE. Apple's k is rows, and m columns.

    Guarantee: epsilon-local DP, for any two strings.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `Sketch`.
    """

    name = "apple-cms"
    title = "Apple's count-mean sketch"
    _only_oracle = MappingProxyType({"name": "sue"})


class AppleHCMS(CountMin):
    """Apple's Hadamard count-mean sketch (2017): `CountMin` over one Hadamard coefficient.

    Guarantee: epsilon-local DP, for any two strings.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `Sketch`.
    """

    name = "apple-hcms"
    title = "Apple's Hadamard count-mean sketch"
    _only_oracle = MappingProxyType({"name": "hm", "t": 1})


class CountSketch(LookupSketch):
    """Gives each value a sign in each row, so that collisions cancel (Bassily et al. 2017).

    One hash into twice the columns gives both the column and an independent sign. An oracle that
    can count -1 takes the sign itself; any other gets an item for each sign, which doubles the
    noise.

    Guarantee: epsilon-local DP, for any two strings.
    Unit: one report. A device that sends k spends k * epsilon.
    Trusts: the device and its entropy; nobody else.

    Argument: that of `Sketch`. For a signed oracle, see also its `negate`.
    """

    name = "count-sketch"
    title = "Count-Sketch"

    @property
    def hash_width(self) -> int:
        return 2 * self.columns

    @property
    def _oracle_takes_sign(self) -> bool:
        return getattr(ORACLES[self._choice["name"]], "is_signed", False)

    def _domain_for(self, columns: int) -> int:
        return columns if self._oracle_takes_sign else 2 * columns

    def send_columns(self, columns: Ints, entropy: Entropy) -> Rows:
        if not self._oracle_takes_sign:
            return super().send_columns(columns, entropy)
        negative = columns >= self.columns
        items = (columns - self.columns * negative).astype(unsigned_for(self.columns))
        rows = self.inner_oracle.draw_payloads(items, entropy)
        self.inner_oracle.negate(rows, negative)
        return rows

    def terms(self, counts: Floats, noise: Floats, senders: Floats) -> tuple[Floats, Floats]:
        if not self._oracle_takes_sign:
            counts = counts[:, : self.columns] - counts[:, self.columns :]
            noise = noise[:, : self.columns] + noise[:, self.columns :]
        return np.hstack([counts, -counts]), np.hstack([noise, noise])

    def forecast(self, crowd: Crowd) -> Forecast:
        oracle, items_read = self.inner_oracle, 1 if self._oracle_takes_sign else 2
        noise = items_read * crowd.users * oracle.mean_variance
        noise += crowd.holders * oracle.holder_variance * (1 - 1 / self.columns)
        collisions = (crowd.others + crowd.other_pairs / self.rows) / self.columns
        least, most = oracle.contribution_range
        sway = most if self._oracle_takes_sign else most - least
        return super().forecast(crowd)._replace(variance=noise + collisions, sway=sway)
