"""The clients that an audit draws messages from: a spec's own, or any function."""

import os
import reprlib
import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from ...blender.head_list import HeadList
from ...client import Client
from ...core.domain import Domain
from ...core.entropy import Entropy
from ...core.errors import InputError
from ...core.reports import Reports
from ...counting import wire
from ...counting.mechanism import Mechanism
from ...evolving.client import EvolvingClient
from ...evolving.devices import DEVICES
from ...evolving.spec import EvolvingSpec
from ...numbers.bounded import BoundedNumber
from ...numbers.crosstab import CrossTab
from ...numbers.value_set import ValueSet
from .events import Messages
from .features import Layout

MAX_MESSAGE_BYTES = 2**17 + 2**10

_LONG_TEXT = "A long value, not all ASCII (ąč€), that no domain lists. " * 16 + "Not listed."
_TIME = "2024-01-01T12:34:56Z"
# A client waits for its state to reach the disk, which would be most of an audit's time.
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class Source(ABC):
    """Independent trials of a client. Whatever `seeds` is, a source uses it for one draw only."""

    layout = Layout()

    @abstractmethod
    def draw(self, values: Sequence[Any], count: int, seeds: Entropy) -> list[Messages]:
        """`count` messages for each value. Unless `seeds` is seeded, the noise is the real one."""


@dataclass(frozen=True)
class OneByOne(Source):
    """Calls a function of a value and a seed for each message.

    If there is a `judge`, `rejections` counts the messages that it rejects, by reason.
    """

    send: Callable[[Any, int | None], bytes]
    layout: Layout = Layout()  # noqa: RUF009 - immutable
    judge: "SpecClient | None" = None
    rejections: Counter[str] = field(default_factory=Counter)

    def draw(self, values: Sequence[Any], count: int, seeds: Entropy) -> list[Messages]:
        # In a random order, so that a clock or a counter in the messages does not look like a leak.
        turns = seeds.uniform("<u8", len(values) * count).argsort() % len(values)
        sent: list[list[bytes]] = [[] for _ in values]
        for turn, seed in zip(turns.tolist(), _seeds(seeds, len(turns)), strict=True):
            sent[turn].append(self.send(values[turn], seed))
        if self.judge:
            self.rejections.update(self.judge.faults(chain.from_iterable(sent)))
        return list(map(Messages.of, sent))


def foreign(client: Callable[[Any], bytes], judge: "SpecClient | None") -> OneByOne:
    """A team's own client, of which nothing is assumed."""

    def send(value: Any, seed: int | None) -> bytes:
        try:
            message: Any = client(value)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The client raised {type(error).__name__} for the test value {shown(value)}. "
                "Mend it, or give values that it takes."
            ) from error
        if not isinstance(message, bytes | bytearray | memoryview):
            raise InputError(
                f"The client returned {type(message).__name__}. Return the bytes that it sends."
            )
        _require_small(len(message := bytes(message)))
        return message

    return OneByOne(send, judge=judge)


class SpecClient(Source):
    """The code under `Client.report`, run for many new devices at once."""

    entry = "Client.report"

    def __init__(self, spec: Mechanism) -> None:
        self.spec: Any = spec  # Each subclass names its own kind.
        record = wire.record_dtype(spec)
        blank = wire.as_messages(spec, np.zeros(1, record))[0]
        _require_small(len(blank))
        self._header, self.width = blank[: -record.itemsize], len(blank)
        payload = self.width - spec.payload_dtype.itemsize
        first, *others = spec.payload_fields
        self.layout = Layout(
            payload,
            spec.payload_dtype[0].itemsize if others and first.count_ is None else 0,
            (
                (0, "the header"),
                *_fields(record, len(self._header), "the {}"),
                *_fields(spec.payload_dtype, payload, "the payload's {}"),
            ),
        )
        try:
            Client(spec)
            self._remembers = False
        except InputError:
            self._remembers = True

    @property
    def claim(self) -> float:
        return self.spec.epsilon

    @property
    def scope(self) -> str:
        if not self._remembers:
            return "Each trial is one report."
        return (
            "Each trial is a new device's first report. The lifetime epsilon, over many reports "
            "from one state file, was not tested."
        )

    @property
    def values(self) -> list[Any]:
        """Two neighbours, and one as unlike them as possible."""
        domain = getattr(self.spec, "domain", None)
        if not isinstance(domain, Domain):
            return ["a", "", _LONG_TEXT]
        if isinstance(domain.definition, int):
            return sorted({0, 1, domain.size - 1})
        return [*domain.definition[:2], _LONG_TEXT]

    def draw(self, values: Sequence[Any], count: int, seeds: Entropy) -> list[Messages]:
        return [
            self.messages(value, count, Entropy(seed))
            for value, seed in zip(values, _seeds(seeds, len(values)), strict=True)
        ]

    def messages(self, value: Any, count: int, entropy: Entropy) -> Messages:
        """Devices that send nothing come last, with empty messages."""
        records = wire.encode_records(self.spec, self._reports(value, count, entropy), entropy)
        table, lengths = np.zeros((count, self.width), np.uint8), np.zeros(count, np.intp)
        sent = table.view([("header", f"V{len(self._header)}"), ("record", f"V{records.itemsize}")])
        sent["header"][: len(records)] = np.void(self._header)
        sent["record"][: len(records), 0] = wire.opaque(records)
        lengths[: len(records)] = self.width
        return Messages(table, lengths)

    def faults(self, messages: Iterable[bytes]) -> list[str]:
        """The reason for each message that the spec's server would reject."""
        return [wire.REASONS[code] for code in wire.decode_messages(self.spec, messages).reasons]

    def one_by_one(self) -> OneByOne:
        """The public client itself, with a new state file for each trial if it keeps one."""

        def send(value: Any, seed: int | None) -> bytes:
            if not self._remembers:
                return self._send(value, seed, None)
            with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder:
                return self._send(value, seed, os.path.join(folder, "state"))

        return OneByOne(send, self.layout)

    def _reports(self, value: Any, count: int, entropy: Entropy) -> Reports:
        return self.spec.report_items(self.spec.to_items([value]).repeat(count, axis=0), entropy)

    def _send(self, value: Any, seed: int | None, state: Any) -> bytes:
        return Client(self.spec, state).report(value, at=_TIME, seed=seed)


class EvolvingFirstRound(SpecClient):
    """The code under `EvolvingClient.respond`. Silence is an outcome like any other."""

    entry = "EvolvingClient"
    spec: Any  # An EvolvingSpec, which is a Mechanism only at run time.

    @property
    def claim(self) -> float:
        return self.spec.inner_oracle.epsilon

    @property
    def scope(self) -> str:
        return (
            "Each trial is a new device's answer to the first bulletin, and the spec's claim is "
            "that of one report. Votes, and the budget over many rounds, were not tested."
        )

    @property
    def values(self) -> list[Any]:
        return [0, 1] if self.spec.domain is None else super().values

    def faults(self, messages: Iterable[bytes]) -> list[str]:
        return super().faults(filter(None, messages))

    def _reports(self, value: Any, count: int, entropy: Entropy) -> Reports:
        spec = self.spec
        observed = np.bincount(spec.to_items([value]), minlength=spec.item_count)
        shares = np.broadcast_to(spec.shares_of(observed[None]), (count, spec.item_count))
        devices = DEVICES[spec.method].enrolled(spec, count, entropy)
        rows = devices.respond(spec.first_bulletin(), shares, entropy)
        return Reports(spec.fingerprint, rows, entropy.seeded)

    def _send(self, value: Any, seed: int | None, state: Any) -> bytes:
        device = EvolvingClient.enrol(self.spec, state, seed=seed)
        device.observe(1, [value])
        return device.respond(self.spec.first_bulletin()) or b""


class HeadListClient(SpecClient):
    """A head list's client, whose values are (query, item) pairs."""

    spec: HeadList

    @property
    def values(self) -> list[Any]:
        """The query with most items is the hardest to hide."""
        if not self.spec.queries:
            raise InputError("This head list is empty, so its reports say nothing. Audit another.")
        listed = zip(self.spec.queries, self.spec.items, strict=True)
        query, items = max(listed, key=lambda own: len(own[1]))
        return [(query, items[0]), (_LONG_TEXT, _LONG_TEXT), (query, _LONG_TEXT)]


class NumberClient(SpecClient):
    """The client of a mean or a distribution."""

    spec: BoundedNumber

    @property
    def values(self) -> list[Any]:
        """Both bounds, and no value at all or one between them."""
        low, high = self.spec.low, self.spec.high
        return [low, high, None if self.spec.optional else (low + high) / 2]


class SetClient(SpecClient):
    spec: ValueSet

    @property
    def values(self) -> list[Any]:
        """A set at the cap and an empty one, which share no cell; and a set that must be cut."""
        cap, domain = self.spec.max_items, self.spec.domain
        last = domain.values[-2 * cap :].tolist()
        return [domain.values[:cap].tolist(), [], None if self.spec.optional else last]


class CrossTabClient(SpecClient):
    spec: CrossTab

    @property
    def values(self) -> list[Any]:
        """Two neighbours, and no value at all or one that differs in every attribute."""
        first, last = (
            [domain.values[[end]].item() for domain in self.spec.attributes.values()]
            for end in (0, -1)
        )
        return [first, first[:-1] + last[-1:], None if self.spec.optional else last]


def client_of(spec: Mechanism) -> SpecClient:
    if isinstance(spec, ValueSet):
        return SetClient(spec)
    if isinstance(spec, CrossTab):
        return CrossTabClient(spec)
    if isinstance(spec, BoundedNumber):
        return NumberClient(spec)
    if isinstance(spec, EvolvingSpec):
        return EvolvingFirstRound(spec)
    return HeadListClient(spec) if isinstance(spec, HeadList) else SpecClient(spec)


def shown(value: Any) -> str:
    """Test values are made up or chosen by the caller, so they are not private."""
    return reprlib.repr(value)


def _seeds(seeds: Entropy, count: int) -> list[Any]:
    return seeds.uniform("<u8", count).tolist() if seeds.seeded else [None] * count


def _fields(dtype: np.dtype[np.void], start: int, words: str) -> list[tuple[int, str]]:
    return [(start + own[1], words.format(name)) for name, own in (dtype.fields or {}).items()]


def _require_small(size: int) -> None:
    if size > MAX_MESSAGE_BYTES:
        raise InputError(
            f"A message has {size:,} bytes, and an audit takes at most {MAX_MESSAGE_BYTES:,}. "
            "Audit the same client with a smaller domain."
        )
