"""Bulletin format 1: what the coordinator publishes after each round. All of it is public."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

from ..storage.documents import Envelope, call_typed, typed

_FORMAT = Envelope("bulletin", mend="Fetch it again.", indent=None)
_MEMORY = {"estimate": list[float], "trail": list[list[float]]}


@dataclass(frozen=True)
class Reading:
    """One epoch's shares, one for each of the spec's `values`, kept from 0 to 1.

    Attributes:
        epoch: the epoch that it is for, from 1.
        status: where the estimate comes from; see the manual. Whatever it is, the interval is for
            this epoch.
        since: the first epoch whose reports are in the estimate.
        low, high: the 95% interval: 1.96 standard errors, and `drift`, on each side.
        drift: how far the share could have moved since then without being noticed.
    """

    epoch: int
    status: str
    since: int
    estimate: tuple[float, ...]
    std_error: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    drift: float = 0.0


@dataclass(frozen=True)
class Bulletin:
    """What devices need for the next round, and the results of the last. It is the whole state.

    Attributes:
        epoch: the epoch for which devices are to answer.
        slot, since: under Thresh, whose turn it is, and the epoch of the current estimate.
        readings: the last round's results. One may revise an earlier epoch's pending reading.
        counts: the last round's messages: accepted, rejected, late and duplicate.
        simulated: whether any message so far came from a seed.
    """

    fingerprint: str
    epoch: int = 1
    slot: int = 0
    since: int = 1
    readings: tuple[Reading, ...] = ()
    counts: dict[str, int] = field(default_factory=dict)
    simulated: bool = False
    _memory: dict[str, Any] = field(default_factory=dict, repr=False)

    # The bytes name the spec only by its fingerprint. `with_spec` attaches the spec itself.
    spec: ClassVar[Any] = None

    @property
    def memory(self) -> dict[str, Any]:
        """The samples that the coordinator carries from one round to the next."""
        return self._memory

    def with_spec(self, spec: Any) -> "Bulletin":
        """An equal bulletin that knows its spec, and so the values and times of its readings."""
        bulletin = replace(self)
        object.__setattr__(bulletin, "spec", spec)
        return bulletin

    def to_bytes(self) -> bytes:
        return _FORMAT.dump(asdict(self))

    @classmethod
    def from_bytes(cls, text: bytes) -> "Bulletin":
        with _FORMAT.opened(text, "This") as (_, fields):
            bulletin = call_typed(cls, fields)
            for name, samples in bulletin.memory.items():
                typed(samples, _MEMORY[name])
            return bulletin
