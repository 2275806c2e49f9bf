"""Devices as arrays. A simulation has many, and a real client is an array of one."""

import math
from abc import ABC, abstractmethod
from functools import cache, cached_property
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ..core.arrays import Floats, Ints, Rows, select, unsigned_for
from ..core.entropy import CERTAIN, Entropy, exp_lower_bound
from ..core.hashing import Words
from ..core.payload import joined, pack, payload_dtype
from ..oracles.local_hashing import hash_items
from . import tuning
from .bulletin import Bulletin
from .parameters import ESTIMATE, SAMPLE, VOTE_NO, EvolvingParameters

VOTER, ESTIMATOR, AUDITOR = range(3)

State = dict[str, Any]

_SECRET_BYTES = 32


class Devices(ABC):
    """`state` maps names to arrays, and is all that the devices remember.

    Each device sends at most one message for an epoch. Whether it sends, and which kind, follows
    from its role and the bulletins, never from its data.

    A bulletin closes its epoch and the one before, and no others: it may be false, and one that
    closed all earlier epochs could end the device. `answered` is the epoch that was answered last.
    """

    def __init__(self, spec: EvolvingParameters, state: State) -> None:
        self.spec, self.state = spec, state

    @classmethod
    def enrolled(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> "Devices":
        progress = {"answered": np.zeros(1, np.int64), "closed": np.zeros(spec.epochs + 1, bool)}
        return cls(spec, progress | cls._draw_state(spec, count, entropy))

    def is_open(self, epoch: int) -> bool:
        return 1 <= epoch <= self.spec.epochs + 1 and not self.state["closed"][epoch - 1]

    def respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows:
        """`shares` has each device's local shares in the bulletin's epoch, and is kept: do not
        change it afterwards.
        """
        epoch = bulletin.epoch
        if not self.is_open(epoch):
            return np.empty(0, self.spec.payload_dtype)
        rows = self._respond(bulletin, shares, entropy)
        self.state["answered"][0] = epoch
        self.state["closed"][epoch - 1] = True
        if 1 < epoch <= self.spec.epochs:
            self.state["closed"][epoch - 2] = True
        return rows

    def respond_idle(self, bulletin: Bulletin, entropy: Entropy) -> Rows:
        """For one device that observed nothing in the bulletin's epoch."""
        nothing = self.spec.shares_of(np.zeros((1, self.spec.item_count)))
        return self.respond(bulletin, nothing, entropy)

    @classmethod
    def _draw_state(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> State:
        return {}

    @abstractmethod
    def _respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows: ...

    def _sample(self, shares: Floats, entropy: Entropy) -> Ints:
        """One value for each device, in proportion to its shares. Privacy holds for any choice."""
        points = entropy.uniform("<u4", len(shares)) / 2**32
        items = np.zeros(len(shares), unsigned_for(self.spec.item_count))
        for share in shares.T[:-1]:
            points -= share
            items += points >= 0
        return items

    def _message(self, epoch: int, kind: Any, sent: Rows) -> Rows:
        head = np.empty(len(sent), payload_dtype(self.spec.head_fields))
        head["epoch"], head["kind"] = epoch, kind
        return joined(self.spec.payload_dtype, head, sent)

    def _report(self, epoch: int, kind: int, shares: Floats, entropy: Entropy) -> Rows:
        """Spends the oracle's epsilon."""
        reports = self.spec.inner_oracle.report_items(self._sample(shares, entropy), entropy)
        return self._message(epoch, kind, reports.rows)


class EveryEpoch(Devices):
    """Argument: at most T reports of an oracle at epsilon/T."""

    def _respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows:
        sending = shares if bulletin.epoch <= self.spec.epochs else shares[:0]
        return self._report(bulletin.epoch, SAMPLE, sending, entropy)


class OneEpoch(Devices):
    """Argument: one report of an oracle at epsilon, in an epoch drawn without the data."""

    @classmethod
    def _draw_state(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> State:
        return {"turn": entropy.below(spec.epochs, count).astype(np.uint16) + 1}

    def _respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows:
        sending = np.flatnonzero(self.state["turn"] == bulletin.epoch)
        return self._report(bulletin.epoch, SAMPLE, shares[sending], entropy)


class Thresh(Devices):
    """Thresh (Joseph, Roth, Ullman and Waggoner 2018), with one role for each device.

    A voter serves one slot, and says yes once if its share has moved since that slot's epoch. An
    estimator reports once for one slot, and an auditor once in one epoch.

    Argument: the role is drawn without the data. Estimators and auditors send one report of an
    oracle at epsilon. A voter sends 1 with chance 1/2 in at most one epoch, and with chance q, just
    over 1/(exp(epsilon) + 1), in all others. Between two streams, whatever the bulletins, one epoch
    changes a transcript's chance by at most (1/2)/q, another by at most (1 - q)/(1/2), and the rest
    not at all. The product is (1 - q)/q, under exp(epsilon).
    """

    @classmethod
    def _draw_state(cls, spec: EvolvingParameters, count: int, entropy: Entropy) -> State:
        fifth = entropy.below(tuning.ALL, count)
        role = np.digitize(fifth, [tuning.VOTERS, tuning.VOTERS + tuning.ESTIMATORS]).astype(
            np.uint8
        )
        epochs = entropy.below(spec.epochs, count).astype(np.uint16) + 1
        return {
            "role": role,
            # A slot, or for an auditor an epoch.
            "turn": np.where(role == AUDITOR, epochs, entropy.below(spec.update_slots, count)),
            "spent": np.zeros(count, bool),
            "reference": np.zeros((count, spec.item_count)),
            "reference_epoch": np.zeros(count, np.uint16),
            "last": np.zeros((count, spec.item_count)),
        }

    def _respond(self, bulletin: Bulletin, shares: Floats, entropy: Entropy) -> Rows:
        state, epoch, since = self.state, bulletin.epoch, bulletin.since
        # A device that no longer holds its shares of the epoch `since` abstains.
        held = None
        if since == epoch <= self.spec.epochs:
            held = shares
        elif 1 <= since == epoch - 1 == state["answered"][0]:
            held = state["last"]
        voters, estimators = (self._serving(role, bulletin.slot) for role in (VOTER, ESTIMATOR))
        parts = [self._report(epoch, SAMPLE, shares[self._serving(AUDITOR, epoch)], entropy)]
        if held is not None:
            state["reference"][voters], state["reference_epoch"][voters] = held[voters], since
            estimators = estimators[~state["spent"][estimators]]
            state["spent"][estimators] = True
            parts.append(self._report(epoch, ESTIMATE, held[estimators], entropy))
        if 1 <= since < epoch <= self.spec.epochs:
            voters = voters[state["reference_epoch"][voters] == since]
            parts.append(self._vote(epoch, voters, shares, entropy))
        state["last"] = shares
        packed = np.concatenate([part.view(f"V{part.itemsize}") for part in parts])
        return packed.view(self.spec.payload_dtype)

    def _serving(self, role: int, turn: int) -> Ints:
        order, duties = self._by_duty
        return order[slice(*duties.searchsorted([3 * turn + role, 3 * turn + role + 1]))]

    @cached_property
    def _by_duty(self) -> tuple[Ints, Ints]:
        duties = 3 * self.state["turn"].astype(np.int64) + self.state["role"]
        order = np.argsort(duties, kind="stable")
        return order, duties[order]

    def _vote(self, epoch: int, voters: Ints, shares: Floats, entropy: Entropy) -> Rows:
        moves = np.abs(shares.take(voters, axis=0) - self.state["reference"].take(voters, axis=0))
        yes = np.zeros(len(voters), bool)
        for move in moves.T:
            yes |= move > self.spec.vote_threshold(epoch)
        yes &= ~self.state["spent"][voters]
        self.state["spent"][voters[yes]] = True
        half, idle = np.uint64(CERTAIN // 2), np.uint64(idle_threshold(self.spec.epsilon))
        ones = entropy.uniform("<u8", len(voters)) < np.where(yes, half, idle)
        blank = np.zeros(len(voters), self.spec.inner_oracle.payload_dtype)
        return self._message(epoch, VOTE_NO + ones, blank)


@cache
def idle_threshold(epsilon: float) -> int:
    """q, the chance of a 1 from a voter that is not saying yes. Rounded up, towards privacy."""
    return math.ceil(CERTAIN / (exp_lower_bound(epsilon) + 1))


class Memoised(Devices):
    """Randomises each value once for life, and the stored result again for each report.

    The first stage's coins follow from a secret and the value, so no table of values is kept.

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


DEVICES: dict[str, type[Devices]] = {
    "thresh": Thresh,
    "per-epoch": EveryEpoch,
    "split": OneEpoch,
    "pooled": OneEpoch,
    "rappor": Memoised,
    "l-osue": Memoised,
    "loloha": Loloha,
}
