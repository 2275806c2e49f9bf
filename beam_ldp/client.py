"""The device's side. Imports neither Beam nor numba."""

from dataclasses import KW_ONLY, dataclass, replace
from datetime import date
from typing import Any

import numpy as np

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
        spec: the published mechanism.
        state: for a mechanism that remembers, such as RAPPOR, the file that the device keeps for
            life. The first report creates it. It is secret: never send it, and never copy it to
            another device.
        strict: whether a value that the spec cannot take is an error. A device that stops on one
            goes silent, and silence is public, so a real device should pass False. Such a value
            is then reported as 0 in an integer domain, as `(other)` in a listed one, as an
            unlisted query under a head list, and otherwise as the empty string.
    """

    spec: Randomiser
    state: PathLike | None = None
    _: KW_ONLY
    strict: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.spec, Spec):
            raise InputError("Client takes a spec. Read a spec file with load_spec first.")
        if self.state is not None:
            object.__setattr__(self, "state", str(anchored(require_path("state", self.state))))
        require_role(self.spec, Randomiser).device_drawer(self.state)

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
        item, draw = self._prepared(value)
        report = self.spec.report_items(item, entropy, draw)
        if at is not None:
            report = replace(
                report, times=np.array([floor_to(self.spec.time_resolution, as_seconds(at))])
            )
        return wire.encode_message(self.spec, report, entropy)

    def _prepared(self, value: Any) -> tuple[Ints, Draw]:
        """All that looks at the value. The stand-in is a value too, so the guarantee covers it."""
        spec = self.spec
        try:
            return spec.to_items([value]), spec.device_drawer(self.state, value)
        except Exception:  # A value's own code may raise anything.
            if self.strict:
                raise
        return spec.to_items([spec.stand_in]), spec.device_drawer(self.state, spec.stand_in)
