"""The device's side. Imports neither Beam nor numba."""

import time
from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from .collection.budget import Budget
from .collection.spec import Collection
from .core.arrays import Ints
from .core.entropy import Entropy
from .core.errors import InputError
from .core.roles import Draw, Randomiser, require_role
from .core.spec import Spec
from .core.times import as_seconds, floor_to
from .counting import wire
from .storage.documents import require_path
from .storage.files import PathLike, anchored


@dataclass(frozen=True)
class Client:
    """Turns a device's value into a message that is safe to send.

    It holds no randomness, so it may be forked, pickled and shared between threads.

    Args:
        spec: the published mechanism, or collection.
        state: for a collection, or a mechanism that remembers such as RAPPOR, the file that the
            device keeps for life. Its first use creates it. It is secret: never send it, and never
            copy it to another device. It serves every version of a collection, and refuses one
            that would loosen the budget.
        strict: whether a value that the spec cannot take is an error. A device that stops on one
            goes silent, and silence is public, so a real device should pass False. Such a value
            is then reported as 0 in an integer domain, as `(other)` in a listed one, as an
            unlisted query under a head list, as `low` for a number, as the empty set, as a
            crosstab's stand-ins for all its domains, and otherwise as the empty string. Under an
            optional spec it is reported as no value, and so it always is under a collection.
    """

    spec: Randomiser | Collection
    state: PathLike | None = None
    _: KW_ONLY
    strict: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Spec):
            raise InputError("Client takes a spec. Read a spec file with load_spec first.")
        if self.state is not None:
            object.__setattr__(self, "state", str(anchored(require_path("state", self.state))))
        if isinstance(self.spec, Collection):
            self._budget.open()
        else:
            require_role(self.spec, Randomiser).device_drawer(self.state)

    def report(
        self, value: Any, *, at: date | str | float | None = None, seed: int | None = None
    ) -> bytes | Any:
        """One Avro message, of the same length whatever the value.

        Every call spends epsilon. To retry, send the same bytes again.

        Under a collection, only a period's first call spends epsilon. Later ones give the same
        bytes until those are acknowledged, and then None, as they do once the lifetime budget is
        spent. Call it on a schedule that does not depend on the values.

        Args:
            value: text or a number. Under a collection, a mapping from metrics' names to values.
            at: the event's time, as a datetime, ISO 8601 text or seconds since 1970. It is floored
                to the spec's resolution. Without it the report carries no time. Under a
                collection it is the present by default, and must come from the device's own clock.
            seed: makes the noise repeatable, and marks the report as a simulation.
        """
        if isinstance(self.spec, Collection):
            now = as_seconds(time.time() if at is None else at)
            return self._budget.spend(now, partial(_report_one, self.spec, value, seed))
        entropy = Entropy(seed)
        item, draw = self._prepared(self.spec, value)
        report = self.spec.report_items(item, entropy, draw)
        if at is not None:
            report = replace(
                report, times=np.array([floor_to(self.spec.time_resolution, as_seconds(at))])
            )
        return wire.encode_message(self.spec, report, entropy)

    def acknowledge(self, message: bytes) -> None:
        """Under a collection, notes that the collector has a message, which is then not resent."""
        wire.require_messages([message])
        self._budget.acknowledge(bytes(message))

    def unacknowledged(self) -> list[bytes]:
        """Under a collection, the messages still to be sent, with those of earlier periods."""
        return self._budget.unacknowledged()

    @property
    def _budget(self) -> Budget:
        if not isinstance(self.spec, Collection):
            raise InputError("Only a collection's client keeps its messages. Keep them yourself.")
        if self.state is None:
            raise InputError("A collection's budget is kept in a file. Pass its name as state.")
        return Budget(str(self.state), self.spec.limits)

    def _prepared(self, spec: Randomiser, value: Any) -> tuple[Ints, Draw]:
        """All that looks at the value. The stand-in is a value too, so the guarantee covers it."""
        try:
            return spec.to_items([value]), spec.device_drawer(self.state, value)
        except Exception:  # A value's own code may raise anything.
            if self.strict:
                raise
        return spec.to_items([spec.stand_in]), spec.device_drawer(self.state, spec.stand_in)


def _report_one(collection: Collection, values: Any, seed: int | None, start: int) -> bytes:
    """Draws a metric before it looks at the values, and reports it whatever they are."""
    member = collection.members[collection.draw_members(1, Entropy(seed, "metric"))[0]]
    try:
        value = values[member.metric]
    except Exception:  # The values' own code may raise anything.
        value = None
    return Client(member, strict=False).report(value, at=start, seed=seed)
