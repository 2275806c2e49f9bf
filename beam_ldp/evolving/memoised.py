"""Devices that randomise each value once for life, and the stored result again for each report."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ..core.arrays import Floats, Ints, Rows, select
from ..core.entropy import CERTAIN, Entropy
from ..core.hashing import Words
from ..core.payload import pack
from ..oracles.local_hashing import hash_items
from .bulletin import Bulletin
from .devices import Devices, State
from .parameters import SAMPLE, EvolvingParameters

_SECRET_BYTES = 32


class Memoised(Devices):
    """The first stage's coins follow from a secret and the value, so no table of values is kept.

    Argument: the first stage is an oracle at epsilon, and all reports of one value are computed
    from its one output. The second stage adds just enough noise that the two together are the same
    oracle at report_epsilon. Nothing hides when a device moves from one stored output to another.

    Anybody may know that an epoch is empty, as one that has not begun is. The stored output of the
    value that stands for nothing would then show which other reports are of that value. So an empty
    epoch is answered under a secret that is thrown away, and says nothing of any stored output.
    """

    def respond_idle(self, bulletin: Bulletin, entropy: Entropy) -> Rows:
        secret, self.state["secret"] = self.state["secret"], entropy.uniform("u1", _SECRET_BYTES)
        rows = super().respond_idle(bulletin, entropy)
        self.state["secret"] = secret
        return rows

    @classmethod
    def _draw_state(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> State:
        return {"secret": entropy.uniform("u1", _SECRET_BYTES)}

    @cached_property
    def _permanent(self) -> Any:
        return self.spec.oracle_at(self.spec.epsilon)

    def _respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows:
        if bulletin.epoch > self.spec.epochs:
            return np.empty(0, self.spec.payload_dtype)
        sent = self._both_stages(self._sample(shares, entropy), entropy)
        return self._message(bulletin.epoch, SAMPLE, sent)

    def _both_stages(self, items: Ints, entropy: Entropy) -> Rows:
        """RAPPOR (Erlingsson et al. 2014) has SUE's chances; L-OSUE (Arcolezi et al.) OUE's."""
        (p, q), target = self._permanent.support, self.spec.inner_oracle.support.q
        words, devices = self._coins(items, self.spec.item_count), np.arange(len(items))
        bits = words < int(q * CERTAIN)
        bits[devices, items] = words[devices, items] < int(p * CERTAIN)
        flip = math.ceil((target - q) / (1 - 2 * q) * CERTAIN)
        bits ^= entropy.coins(flip, bits.size).reshape(bits.shape)
        padded = np.zeros((len(items), self.spec.inner_oracle.payload_dtype.itemsize * 8), bool)
        padded[:, : self.spec.item_count] = bits
        return np.packbits(padded, bitorder="little").view(self.spec.inner_oracle.payload_dtype)

    def _coins(self, stored: Ints, count: int) -> Words:
        """Words that are fixed for each device and stored value. Changing this redraws them all."""
        blocks = np.empty((len(stored), -(-count // 2), 2), "<u8")
        blocks[:, :, 0] = (np.arange(len(stored)) << 16 | stored)[:, None]
        blocks[:, :, 1] = np.arange(blocks.shape[1])
        cipher = Cipher(algorithms.AES(self.state["secret"].tobytes()), modes.ECB()).encryptor()
        words = np.frombuffer(cipher.update(blocks.tobytes()), "<u8")
        return words.reshape(len(stored), -1)[:, :count]


class Loloha(Memoised):
    """LOLOHA (Arcolezi et al. 2023): one hash for life, and a stored output for each bucket."""

    @classmethod
    def _draw_state(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> State:
        hashes = entropy.below(spec.buckets, spec.inner_oracle.item_bits * count).reshape(-1, count)
        return super()._draw_state(spec, count, entropy) | {"hash": hashes}

    def _both_stages(self, items: Ints, entropy: Entropy) -> Rows:
        oracle: Any = self.spec.inner_oracle
        buckets = hash_items(self.state["hash"], items, oracle.g)
        coin, uniform = self._coins(buckets, 2).T
        truthful = self._permanent.truthful_tickets
        stored = select(coin < truthful, buckets, (uniform & oracle.g - 1).astype(np.uint8))
        kept = min(CERTAIN * oracle.truthful_tickets // truthful, CERTAIN - 1)
        sent = select(entropy.coins(kept, len(items)), stored, entropy.below(oracle.g, len(items)))
        return pack(oracle.payload_dtype, coefficients=self.state["hash"].T, bucket=sent)
