"""RAPPOR: a Bloom filter, randomised once for life and again for each report."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, group_positions, unsigned_for
from ..core.entropy import CERTAIN, Entropy
from ..core.errors import InputError, require_between, require_one_of
from ..core.hashing import MAX_HASH_SEED, fresh_hash_seed, hash_strings
from ..core.limits import MAX_EPSILON, MIN_EPSILON
from ..core.payload import Field, pack
from ..core.roles import Draw
from ..core.spec import BEST
from ..core.values import distinct_strings
from ..counting.estimates import Counts
from ..counting.mechanism import Mechanism
from ..oracles.forecast import Crowd, Forecast
from ..storage.files import PathLike
from .decoded import columns_of
from .rappor_chances import Chances, solve
from .rappor_state import open_memo
from .sketch import MAX_ROWS

_MAX_BITS = 2**16
_MAX_HASHES = 16


@dataclass(frozen=True, kw_only=True)
class Rappor(Mechanism):
    """RAPPOR (Erlingsson, Pihur and Korolova 2014), with both stages.

    `randomise` plays a new device for each value. A real device uses `Client(spec, state=path)`.

    Guarantee: epsilon-local DP for one report, for any two strings; and `lifetime_epsilon` for any
        number of reports of one unchanged value. For m values it is m times that, but only between
        streams with the same pattern of repeats: of values, or with a version 1 state, of filters.
    Unit: one report; for the lifetime guarantee, one value on one device that keeps its state.
    Trusts: the device, its entropy and its state file; nobody else.

    Argument: the cohort is drawn without looking at the value, and given it the bits are
    independent. A set bit is reported as 1 with chance q* and a clear one with p* < q*. Changing
    the value clears at most h bits and sets at most h, so no report's chance moves by more than
    the factor (q*(1 - p*) / (p*(1 - q*)))**h, which `_settle_chances` holds under e**epsilon. All
    reports of one value are computed from its permanent bits, for which q* = 1 - f/2 and p* = f/2.
    Each value has its own, even if another has the same filter.

    Args:
        epsilon: of one report. It decides whichever of f, p and q are left out, and is lowered if
            those given spend less. With all three it may be left out.
        bits, hashes, cohorts: the paper's k, h and m.
        f: the chance that the permanent stage replaces a bit by a fair coin. By default, that
            for which the lifetime epsilon is twice epsilon.
        p, q: the chances of reporting 1 for a permanent bit of 0 and of 1. With p = 0 and q = 1
            this is a plain noisy Bloom filter.
        hashing: murmur3; or md5, which is slow but is what Google's clients use.
        hash_seed: the public seed of murmur3, by default a random one.
    """

    name = "rappor"
    title = "RAPPOR"

    epsilon: float = BEST
    bits: int = BEST
    hashes: int = BEST
    cohorts: int = BEST
    f: float = BEST
    p: float = BEST
    q: float = BEST
    hashing: str = "murmur3"
    hash_seed: int = BEST

    def __post_init__(self) -> None:
        self._set("hashing", require_one_of("hashing", self.hashing, ("murmur3", "md5")))
        self._settle_integer("bits", 1, _MAX_BITS, 128)
        self._settle_integer("hashes", 1, _MAX_HASHES // self._digest_bytes_per_hash, 2)
        self._settle_chances()
        super().__post_init__()

    def _settle(self) -> None:
        self._settle_integer("cohorts", 1, MAX_ROWS, 64)
        seed = fresh_hash_seed() if self.hashing == "murmur3" else 0
        self._settle_integer("hash_seed", 0, MAX_HASH_SEED, seed)

    def _settle_chances(self) -> None:
        chances, claimed = (self.f, self.p, self.q), math.inf
        if self.epsilon is not BEST or BEST in chances:
            claimed = require_between("epsilon", self.epsilon, MIN_EPSILON, MAX_EPSILON)
        if BEST in chances:
            chances = solve(claimed, self.hashes, *chances)
        exact = Chances.of(*chances)
        for name, chance in zip("fpq", chances, strict=True):
            self._set(name, float(chance))
        spent = exact.epsilon(self.hashes)
        if not exact.spend_at_most(min(claimed, spent, MAX_EPSILON), self.hashes):
            raise InputError(
                f"With these f, p, q and hashes one report spends epsilon {spent:g}, over "
                f"{min(claimed, MAX_EPSILON):g}. Raise f, bring p and q closer, or raise epsilon."
            )
        self._set("epsilon", max(min(claimed, spent), MIN_EPSILON))

    @property
    def lifetime_epsilon(self) -> float:
        """What any number of reports of one unchanged value spend. Infinite if f is 0."""
        return self._chances.lifetime_epsilon(self.hashes)

    @property
    def _unit_statement(self) -> str:
        if not self.f:
            return f"{super()._unit_statement} As f is 0, there is no lifetime guarantee."
        return (
            "The unit is one report. A device that keeps its state file spends at most epsilon "
            f"{math.ceil(self.lifetime_epsilon * 1e4) / 1e4:g} on any number of reports of one "
            "unchanged value, and that much again on each new value, but only between streams with "
            "the same pattern of repeats. Over many reports, its cohort and its permanent bits can "
            "show that they come from one device, and when its value changed. A state file of "
            "format version 1 also shows whether two values share a Bloom filter, which a chosen "
            "hash seed can make into a test of which values they are."
        )

    @cached_property
    def _chances(self) -> Chances:
        return Chances.of(self.f, self.p, self.q)

    @property
    def _digest_bytes_per_hash(self) -> int:
        return 2 if self.hashing == "md5" and self.bits > 256 else 1

    @property
    def _bytes(self) -> int:
        return -(-self.bits // 8)

    @property
    def _last_byte_mask(self) -> int:
        return 0xFF >> (-self.bits % 8)

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return Field("cohort", self.cohorts), Field("bits", 256, self._bytes)

    @property
    def cell_count(self) -> int:
        """Each cohort's number of reports and then its bit sums, as in Google's counts file."""
        return self.cohorts * (1 + self.bits)

    def to_items(self, values: Iterable[Any]) -> Ints:
        """A key for each value or, since MD5 takes no arrays, its bits in every cohort."""
        strings, codes = distinct_strings(values)
        if self.hashing == "md5":
            return self._md5_bits(strings)[codes]
        return hash_strings(strings, self.hash_seed)[codes]

    def _md5_bits(self, strings: Sequence[bytes]) -> Ints:
        cohorts = [cohort.to_bytes(4, "big") for cohort in range(self.cohorts)]
        bits = np.empty((len(strings), self.cohorts, self.hashes), unsigned_for(self.bits))
        for row, string in enumerate(strings):
            digests = [hashlib.md5(c + string, usedforsecurity=False).digest() for c in cohorts]
            numbers = np.frombuffer(b"".join(digests), f">u{self._digest_bytes_per_hash}")
            bits[row] = numbers.reshape(self.cohorts, -1)[:, : self.hashes] % np.int64(self.bits)
        return bits

    def _set_bits(self, items: Ints, cohorts: Ints) -> Ints:
        """For each item, the bits that it sets in its cohort."""
        if self.hashing == "md5":
            return items[np.arange(len(items)), cohorts].astype(np.intp)
        salts = cohorts.astype(np.intp)[:, None] * self.hashes + np.arange(self.hashes)
        return columns_of(items[:, None], salts, self.bits)

    def _filters(self, items: Ints, cohorts: Ints) -> Ints:
        filters = np.zeros(len(items) * self._bytes, np.uint8)
        starts = np.arange(0, len(filters), self._bytes)
        for bits in self._set_bits(items, cohorts).T:
            filters[starts + (bits >> 3)] |= (1 << (bits & 7)).astype(np.uint8)
        return filters

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        cohorts = entropy.below(self.cohorts, len(items))
        filters = self._filters(items, cohorts)
        # Replacing a bit by a fair coin with chance f is flipping it with chance f/2.
        flips = _coins(entropy, self._chances.f / 2, len(filters))
        return self._instantaneous(cohorts, filters ^ flips, entropy)

    def device_drawer(self, state: PathLike | None, value: Any = None) -> Draw:
        if state is None:
            raise InputError(
                "A RAPPOR device must remember its permanent noise. Pass Client(spec, state=path)."
            )
        (text,), _ = distinct_strings([value])
        return partial(self._draw_remembered, state, text)

    def _draw_remembered(self, state: PathLike, text: bytes, item: Ints, entropy: Entropy) -> Rows:
        memo = open_memo(state, self.fingerprint, self.cohorts, entropy)
        cohort = np.array([memo.cohort])
        bloom = self._filters(item, cohort)
        words = memo.permanent_words(bloom.tobytes(), text, self.bits)
        flips = words < int(self._chances.f / 2 * CERTAIN)
        return self._instantaneous(cohort, bloom ^ np.packbits(flips, bitorder="little"), entropy)

    def _instantaneous(self, cohorts: Ints, permanent: Ints, entropy: Entropy) -> Rows:
        _, p, q = self._chances
        sent = permanent & _coins(entropy, q, len(permanent))
        sent |= ~permanent & _coins(entropy, p, len(permanent))
        table = sent.reshape(len(cohorts), self._bytes)
        table[:, -1] &= self._last_byte_mask
        return pack(self.payload_dtype, cohort=cohorts, bits=table)

    def malformed(self, rows: Rows) -> Bools:
        return (rows["cohort"] >= self.cohorts) | (rows["bits"][:, -1] > self._last_byte_mask)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        from ..oracles.kernels import add_bit_columns

        by_cohort, bits = cells.reshape(self.cohorts, -1), np.ascontiguousarray(rows["bits"])
        for cohort, positions in group_positions(rows["cohort"]):
            by_cohort[cohort, 0] += len(positions)
            add_bit_columns(by_cohort[cohort, 1:], bits.take(positions, axis=0))

    def sender_cells(self, cells: Cells) -> list[Cells]:
        return [cells.reshape(self.cohorts, -1)[:, 0]]

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        return self.count_mapped(cells, n, candidates, self.candidate_bits(candidates))

    def forecast(self, crowd: Crowd) -> Forecast:
        from .regression import outlook

        (p, q), hashes, bits = map(float, self._chances.overall), self.hashes, self.bits
        noise = crowd.users * p * (1 - p) / (q - p) ** 2
        alone = (noise / hashes + crowd.others / bits) * bits / (bits - 1)
        fit = outlook(crowd, alone, self.cohorts, bits, hashes)
        # A forger sets each bit whose weight is positive. The stray weights sum to about 0, and
        # their sizes to at most sqrt(bits) times their norm.
        sway = (1 + fit.stray * math.sqrt(bits) / (2 * hashes)) / (q - p)
        decoding = self.cohorts * hashes * crowd.size + fit.steps
        return Forecast(fit.variance, sway, bits + 1, decoding)

    def candidate_bits(self, texts: list[str]) -> Ints:
        """The bits that each candidate sets, by cohort and hash."""
        from .regression import require_room

        require_room(len(texts), self.cohorts * self.hashes)
        items = self.to_items(texts)
        bits = np.empty((len(texts), self.cohorts, self.hashes), unsigned_for(self.bits))
        for cohort in range(self.cohorts):
            bits[:, cohort] = self._set_bits(items, np.array([cohort]))
        return bits

    def count_mapped(self, cells: Cells, n: int, texts: list[str], mapped: Ints) -> Counts:
        from .regression import Bits, regress

        if not n:
            return Counts.of_nobody(np.array(texts, object))
        by_cohort = cells.reshape(self.cohorts, -1)
        filled = np.flatnonzero(by_cohort[:, 0])
        senders, sums = by_cohort[filled, :1], by_cohort[filled, 1:]
        p, q = map(float, self._chances.overall)
        share = (sums / senders - p) / (q - p)
        held = share.clip(0, 1)
        information = senders * (q - p) ** 2
        variance = (held * q * (1 - q) + (1 - held) * p * (1 - p)) / information
        weight = np.broadcast_to(information / (p * (1 - p)), share.shape)
        starts = self.bits * np.arange(len(filled), dtype=np.int32)[:, None]
        places = (mapped[:, filled] + starts).reshape(len(texts), -1)
        return regress(
            Bits(share.ravel(), variance.ravel(), weight.ravel()), places, False, texts, n
        )


def _coins(entropy: Entropy, chance: Any, size: int) -> Ints:
    """`size` bytes of independent bits."""
    return entropy.biased_bits(int(chance * CERTAIN), -(-size // 8)).view(np.uint8)[:size]
