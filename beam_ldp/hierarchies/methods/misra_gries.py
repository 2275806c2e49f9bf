"""One pass in bounded memory, private under any bundling.

Never add noise to a merged Misra-Gries sketch: one record can change the bundles, and with them a
counter by thousands. Here Misra-Gries only names the keys. A Count-Min table, whose sums ignore
order, decides which are released and supplies their counts.
"""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ...core.arrays import Cells, Ints, slices
from ...core.central.budget import Loss
from ...core.central.noise import Noise, gaussian_multiplier
from ...core.errors import InputError
from ..findings import MISS, Findings, Totals, extract, from_totals
from ..forest import Forest
from ..records import Counted, Records, count_levels
from .method import Method

DEFAULT_COUNTERS = 1024

_MOST_VALUES = 2**40  # Distinct ones. A count adds no node, so no count can break this bound.
_MOST_CELLS = 2**26
_DECOYS = 64
_DIGEST_BYTES = 14
_KEYS_AT_ONCE = 2**13


def trimmed(counted: Counted, counters: int) -> Counted:
    """The Misra-Gries merge (Agarwal et al. 2012): no count falls by more than n/(counters + 1)."""
    if len(counted.counts) <= counters:
        return counted
    cut = np.partition(counted.counts, -counters - 1)[-counters - 1]
    return counted._replace(counts=counted.counts - cut).above(0)


def missing_caveat(threshold: int, least: float, counters: int) -> tuple[str, ...]:
    if threshold >= least:
        return ()
    return (
        f"With {counters:,} counters and this many records, a node is sure to be found only if its "
        f"residual is {math.ceil(least):,} or more. Use more counters or a higher threshold.",
    )


CONSERVATIVE = (
    "A node is shown if its residual could reach the threshold, so some shown are lighter. The "
    "intervals are bounds that all hold together at least 95 times in 100."
)


def window_key(hash_key: bytes, window: str) -> bytes:
    """A release shows something of its key, which must not help to choose later records."""
    return hashlib.blake2b(window.encode(), key=hash_key, digest_size=len(hash_key)).digest()


@dataclass(repr=False)
class Sketches:
    """For each level that has records: the Misra-Gries counters, and the flat Count-Min table."""

    hash_key: bytes
    records: int
    counters: dict[int, Counted]
    tables: dict[int, Cells]


class MisraGries(Method):
    """Releases a Misra-Gries key if the least of its L noisy Count-Min cells is over a cutoff.

    Argument, with the keyed hash taken as random: a record changes h L cells and n by 1 each, so
    Gaussian noise on them all is (epsilon, delta/2)-DP. So is testing every node of either input
    against it. The real release differs from that ideal one only if N < n, or if a node that
    Misra-Gries lost, whose count is at most n/k in any order, passes the cutoff 2N/k + 3 sigma.
    One row is n/k + 3 sigma too high with chance under 1/8 + exp(-4.5) < exp(-1.99), and there
    are under h 2**40 nodes. N and L make each event rarer than d = delta / (4 (1 + exp(epsilon))),
    which adds 2d (1 + exp(epsilon)) = delta/2.

    Each window has a key of its own, so other windows tell nothing of this one's hash. But if a
    record changes how another window's records are bundled, that window's release stays the same
    only as far as it equals its ideal one. Each such window adds another delta/2.
    """

    name = "misra-gries"
    size_name = "counters"
    proviso = (
        " If there are windows, each other window whose bundling a unit can change adds half of "
        "delta."
    )

    @property
    def counters(self) -> int:
        return self.size or DEFAULT_COUNTERS

    @property
    def width(self) -> int:
        return 8 * self.counters

    @cached_property
    def _slip(self) -> float:
        """The d of the argument."""
        return float(self.loss.delta) / (4 * (1 + math.exp(self.loss.epsilon)))

    @cached_property
    def rows(self) -> int:
        rows = math.ceil(math.log(self.height * _MOST_VALUES / self._slip) / 1.99)
        if self.height * rows * self.width > _MOST_CELLS:
            most = _MOST_CELLS // (8 * self.height * rows)
            raise InputError(
                f"At this height, misra-gries can have at most {most:,} counters. Use fewer."
            )
        return rows

    @cached_property
    def scale(self) -> float:
        multiplier = gaussian_multiplier(Loss(self.loss.epsilon, self.loss.delta / 2))
        return multiplier * math.sqrt(self.height * self.rows + 1) * (1 + 1e-12)

    @property
    def _allowance(self) -> int:
        """What is added to the noisy n, to make it an upper bound."""
        return math.ceil(self.scale * math.sqrt(2 * math.log(1 / self._slip)))

    @property
    def _reach(self) -> float:
        return self.scale * math.sqrt(2 * math.log(self.height * self.counters * self.rows / MISS))

    @property
    def least_threshold(self) -> int:
        return math.floor(self._cutoff(self._allowance) + self._reach) + 1

    def _cutoff(self, most_records: int) -> float:
        return 2 * most_records / self.counters + 3 * self.scale

    def add(self, sketches: Sketches, records: Records) -> None:
        sketches.records += int(records.counts.sum())
        for level, counted in count_levels(self.trees[0], records.nodes[0], records.counts):
            if len(counted.counts):
                table = self._merge_level(sketches, level, counted)
                for some in slices(len(counted.counts), _KEYS_AT_ONCE):
                    cells = self.cells(sketches.hash_key, level, counted.keys[some])
                    np.add.at(table, cells.ravel(), counted.counts[some].repeat(self.rows))

    def merge(self, sketches: Sketches, other: Sketches) -> None:
        sketches.hash_key = sketches.hash_key or other.hash_key
        sketches.records += other.records
        for level, counted in other.counters.items():
            self._merge_level(sketches, level, counted)[:] += other.tables[level]

    def _merge_level(self, sketches: Sketches, level: int, counted: Counted) -> Cells:
        """Merges the counters, and gives the level's table."""
        if level in sketches.counters:
            counted = Counted.summed(sketches.counters[level], counted)
        else:
            sketches.tables[level] = np.zeros(self.rows * self.width, np.int64)
        sketches.counters[level] = trimmed(counted, self.counters)
        return sketches.tables[level]

    def cells(self, hash_key: bytes, level: int, keys: pa.Array) -> Ints:
        """Each key's cell in each row: AES of the key or its digest, the level and a counter."""
        if pa.types.is_integer(keys.type):
            names = keys.to_numpy().astype("<u8").view(np.uint8).reshape(-1, 8)
        else:
            digests = (
                hashlib.blake2b(key, digest_size=_DIGEST_BYTES, key=hash_key[:32]).digest()
                for key in keys.to_pylist()
            )
            names = np.frombuffer(b"".join(digests), np.uint8).reshape(-1, _DIGEST_BYTES)
        first = np.zeros((len(names), 16), np.uint8)
        first[:, : names.shape[1]], first[:, _DIGEST_BYTES] = names, level
        per_key = -(-self.rows // 4)
        blocks = first.view("<u8").repeat(per_key, axis=0)
        blocks[:, 1] |= np.tile(np.arange(per_key, dtype="<u8") << 56, len(names))
        cipher = Cipher(algorithms.AES(hash_key[32:]), modes.ECB()).encryptor()
        words = np.frombuffer(cipher.update(blocks.tobytes()), "<u4").reshape(-1, 4 * per_key)
        cells = words[:, : self.rows] * np.int64(self.width)
        return (cells >> 32) + self.width * np.arange(self.rows)

    def draw(self, summary: Sketches, noise: Noise) -> Findings:
        records = summary.records + int(noise.gaussian(self.scale, 1)[0])
        most = max(records + self._allowance, 0)
        cutoff, released = self._cutoff(most), {}
        biases, deviations = np.zeros((2, self.height))
        for level, table in sorted(summary.tables.items()):
            noise_at = noise.gaussian_table(self.scale, len(table))
            decoys = noise.entropy.below(self.width, _DECOYS * self.rows).reshape(_DECOYS, -1)
            decoys = decoys + self.width * np.arange(self.rows)
            keys = summary.counters[level].keys
            cells = self.cells(summary.hash_key, level, keys)
            least, alive = np.full(len(keys), np.iinfo(np.int64).max), np.arange(len(keys))
            for row in cells.T:  # A key that fails in one row needs no noise in the others.
                least[alive] = np.minimum(least[alive], table[row[alive]] + noise_at(row[alive]))
                alive = alive[least[alive] > cutoff]
            if len(alive):
                released[level] = Counted(keys, least).take(alive)
                # Keys that nobody holds show how far the least cell is off.
                errors = (table[decoys] + noise_at(decoys)).min(axis=1)
                biases[level], deviations[level] = errors.mean(), errors.std(ddof=1)
        forest = Forest(self.trees[0], released)
        low = forest.counts - most / self.counters - 3 * self.scale
        high = forest.counts + self._reach
        estimate = np.clip(forest.counts - biases[forest.levels], low, high)
        totals = Totals(estimate, np.floor(low), np.ceil(high), deviations[forest.levels])
        columns = from_totals(forest, extract(forest, low, high, self.threshold), totals)
        caveats = CONSERVATIVE, *missing_caveat(self.threshold, cutoff + self._reach, self.counters)
        return Findings(columns, caveats, max(records, 0))
