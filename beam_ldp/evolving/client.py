"""A real device of an evolving collection. Imports neither Beam nor numba."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..core import wire
from ..core.entropy import Entropy
from ..core.errors import InputError, require_integer
from ..core.files import PathLike, anchored
from ..core.reports import Reports
from .bulletin import Bulletin
from .by_name import DEVICES
from .devices import State
from .spec import EvolvingSpec
from .state_file import changing_state, create_state


class EvolvingClient:
    """Answers bulletins within its own budget, whatever they say.

    Its counters and its message are on disk before the message is returned, so a crash at any
    point can neither overspend nor change what is sent. Missing or damaged state is an error, and
    never a fresh budget. The file holds raw observations: keep it private, and out of backups,
    since restoring an old copy would undo what it has spent.

    Args:
        spec: the spec under which the device enrolled.
        state: the file that `enrol` made.
    """

    def __init__(self, spec: EvolvingSpec, state: PathLike) -> None:
        self._spec, self._path = _require_evolving(spec), anchored(state)
        with changing_state(self._path, self._check):
            pass

    @classmethod
    def enrol(
        cls, spec: EvolvingSpec, state: PathLike, *, seed: int | None = None
    ) -> "EvolvingClient":
        """Opens a budget. Call it once for a spec, when the user agrees; never to repair a device.

        A seed makes all the device's noise repeatable, and marks its messages as a simulation.
        """
        devices = DEVICES[_require_evolving(spec).method].enrolled(spec, 1, Entropy(seed, "enrol"))
        document: dict[str, Any] = {
            "fingerprint": spec.fingerprint,
            "seed": None if seed is None else int(seed),
            "observed": {},
            "pending": None,
        }
        create_state(anchored(state), document | {"device": _as_lists(devices.state)})
        return cls(spec, state)

    def observe(self, epoch: int, values: Iterable[Any]) -> None:
        """Adds observations to an epoch that is not yet answered. Nothing leaves the device."""
        epoch = require_integer("epoch", epoch, 1, self._spec.epochs)
        if isinstance(values, Mapping):
            raise InputError("observe takes a list of values, with repeats, and not their counts.")
        counts = np.bincount(self._spec._encode(values), minlength=self._spec._size)
        with changing_state(self._path, self._check) as document:
            if epoch <= _as_arrays(document["device"])["answered"][0]:
                raise InputError(f"Epoch {epoch} is over on this device. Observe in a later one.")
            observed = document["observed"]
            observed[str(epoch)] = (counts + observed.get(str(epoch), 0)).tolist()

    def respond(self, bulletin: Bulletin) -> bytes | None:
        """The message for the bulletin's epoch, or None if this device has none.

        Call it once that epoch has ended, whether or not anything was observed. The same epoch
        again gives the same bytes, and an earlier one gives None.
        """
        spec = self._spec
        spec._require_own(bulletin)
        for name in "epoch", "slot", "since":
            require_integer(f"The bulletin's {name}", getattr(bulletin, name), 0, 2**16)
        with changing_state(self._path, self._check) as document:
            devices = DEVICES[spec.method](spec, _as_arrays(document["device"]))
            if devices.state["answered"][0] < bulletin.epoch <= spec.epochs + 1:
                entropy, observed = (
                    Entropy(document["seed"], f"epoch {bulletin.epoch}"),
                    document["observed"],
                )
                counts = np.array([observed.get(str(bulletin.epoch), [0] * spec._size)])
                report = Reports(
                    spec.fingerprint,
                    devices.respond(bulletin, spec._shares(counts), entropy),
                    entropy.seeded,
                )
                document["pending"] = (
                    wire.encode_message(spec, report, entropy).hex() if len(report) else None
                )
                document["observed"] = {
                    key: own for key, own in observed.items() if int(key) > bulletin.epoch
                }
                document["device"] = _as_lists(devices.state)
            is_current = devices.state["answered"][0] == bulletin.epoch
        return bytes.fromhex(document["pending"]) if is_current and document["pending"] else None

    def _check(
        self,
        fingerprint: str,
        seed: int | None,
        observed: dict[str, list[int]],
        pending: str | None,
        device: dict[str, list[Any]],
    ) -> None:
        """Raises unless the state has the shape of a new device's, with nothing negative."""
        spec = self._spec
        wire.require_same_spec(spec, fingerprint, str(self._path))
        bytes.fromhex(pending or "")
        for epoch, counts in observed.items():
            fits = len(counts) == spec._size and 0 <= min(counts) <= max(counts) < 2**53
            if not fits or int(epoch) < 1:
                raise ValueError
        fresh = DEVICES[spec.method].enrolled(spec, 1, Entropy()).state
        arrays = {name: np.array(device[name][1], like.dtype) for name, like in fresh.items()}
        if _as_lists(arrays) != device or any(
            array.shape != fresh[name].shape or array.min() < 0 for name, array in arrays.items()
        ):
            raise ValueError


def _require_evolving(spec: Any) -> EvolvingSpec:
    if not isinstance(spec, EvolvingSpec):
        raise InputError("EvolvingClient takes an EvolvingSpec. For other specs, use Client.")
    return spec


def _as_lists(state: State) -> dict[str, Any]:
    return {name: [array.dtype.name, array.tolist()] for name, array in state.items()}


def _as_arrays(lists: dict[str, Any]) -> State:
    return {name: np.array(items, kind) for name, (kind, items) in lists.items()}
