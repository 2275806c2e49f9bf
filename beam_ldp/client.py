"""The device's side. Imports neither Beam nor numba."""

from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import numpy as np

from .core import wire
from .core.entropy import Entropy
from .core.errors import InputError
from .core.files import PathLike, anchored
from .core.spec import Mechanism
from .core.times import as_seconds, floor_to


@dataclass(frozen=True)
class Client:
    """Turns a device's value into a message that is safe to send.

    It holds no randomness, so it may be forked, pickled and shared between threads.

    Args:
        spec: the published mechanism.
        state: for a mechanism that remembers, such as RAPPOR, the file that the device keeps for
            life. The first report creates it. It is secret: never send it, and never copy it to
            another device.
    """

    spec: Mechanism
    state: PathLike | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Mechanism):
            raise InputError("Client takes a spec. Read a spec file with load_spec first.")
        if self.state is not None:
            object.__setattr__(self, "state", str(anchored(self.state)))
        self.spec._remembering(self.state)

    def report(
        self, value: Any, *, at: date | str | float | None = None, seed: int | None = None
    ) -> bytes:
        """One Avro message, of the same length whatever the value.

        Every call spends epsilon. To retry, send the same bytes again.

        Args:
            value: text or a number.
            at: the event's time, as a datetime, ISO 8601 text or seconds since 1970. It is floored
                to the spec's resolution. Without it the report carries no time.
            seed: makes the noise repeatable, and marks the report as a simulation.
        """
        entropy = Entropy(seed)
        draw = self.spec._remembering(self.state)
        report = self.spec._report(self.spec._encode([value]), entropy, draw)
        if at is not None:
            report = replace(
                report, _times=np.array([floor_to(self.spec.time_resolution, as_seconds(at))])
            )
        return wire.encode_message(self.spec, report, entropy)
