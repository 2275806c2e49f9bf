"""A real device of an evolving collection. Imports neither Beam nor numba."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from typing import Any

import numpy as np

from ..core.arrays import Ints
from ..core.entropy import Entropy
from ..core.errors import InputError, require_integer
from ..core.reports import Reports
from ..core.times import as_seconds
from ..core.values import is_many
from ..counting import wire
from ..storage.documents import require_path
from ..storage.files import PathLike, anchored
from .bulletin import Bulletin
from .devices import DEVICES, Devices, State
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
        strict: whether `observe` refuses what it cannot count. A device that stops on a value goes
            silent, and silence is public, so a real device should pass False. A value that the
            spec cannot take then counts as 0, or as `(other)` in a listed domain. Anything but a
            list of values counts as one value, and observations of a closed epoch are left out.
    """

    def __init__(self, spec: EvolvingSpec, state: PathLike, *, strict: bool = True) -> None:
        self._spec, self._strict = _require_evolving(spec), strict
        self._path = anchored(require_path("state", state))
        with self._changing():
            pass

    @classmethod
    def enrol(
        cls, spec: EvolvingSpec, state: PathLike, *, seed: int | None = None, strict: bool = True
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
        path = anchored(require_path("state", state))
        create_state(path, document | {"device": _as_lists(devices.state)})
        return cls(spec, state, strict=strict)

    def observe(self, epoch: int, values: Iterable[Any]) -> None:
        """Adds observations to an epoch that is not yet closed. Nothing leaves the device."""
        spec = self._spec
        epoch = require_integer("epoch", epoch, 1, spec.epochs)
        cells = _cells(spec, values) if self._strict else _cells_of_anything(spec, values)
        counts = np.bincount(cells, minlength=spec.item_count)
        with self._changing() as (document, devices):
            observed = document["observed"]
            if devices.is_open(epoch):
                observed[str(epoch)] = (counts + observed.get(str(epoch), 0)).tolist()
            elif self._strict:
                raise InputError(f"Epoch {epoch} is over on this device. Observe in a later one.")

    def respond(self, bulletin: Bulletin, *, now: date | str | float | None = None) -> bytes | None:
        """The message for the bulletin's epoch, or None if this device has none.

        Call it once that epoch has ended, whether or not anything was observed.

        It closes that epoch and, within the horizon, the one before. The epoch that was answered
        last gives the same bytes again, and any other closed one gives None.

        Args:
            bulletin: the coordinator's latest.
            now: the time by this device's own clock. If the spec has a `start`, a bulletin for an
                epoch that has not ended by then gives None and changes nothing.
        """
        spec = self._spec
        spec.require_own(bulletin)
        for name in "epoch", "slot", "since":
            require_integer(f"The bulletin's {name}", getattr(bulletin, name), 0, 2**16)
        is_due = now is None or spec.is_due(bulletin.epoch, as_seconds(now))
        with self._changing() as (document, devices):
            if is_due and devices.is_open(bulletin.epoch):
                self._answer(bulletin, document, devices)
            is_current = devices.state["answered"][0] == bulletin.epoch
        return bytes.fromhex(document["pending"]) if is_current and document["pending"] else None

    def _answer(self, bulletin: Bulletin, document: dict[str, Any], devices: Devices) -> None:
        spec, observed = self._spec, document["observed"]
        entropy = Entropy(document["seed"], f"epoch {bulletin.epoch}")
        counts = np.array([observed.get(str(bulletin.epoch), [])])
        if counts.any():
            rows = devices.respond(bulletin, spec.shares_of(counts), entropy)
        else:
            rows = devices.respond_idle(bulletin, entropy)
        report = Reports(spec.fingerprint, rows, entropy.seeded)
        document.update(
            pending=wire.encode_message(spec, report, entropy).hex() if len(report) else None,
            observed={key: own for key, own in observed.items() if devices.is_open(int(key))},
            device=_as_lists(devices.state),
        )

    @contextmanager
    def _changing(self) -> Iterator[tuple[dict[str, Any], Devices]]:
        spec = self._spec
        with changing_state(self._path, spec, self._check) as document:
            yield document, DEVICES[spec.method](spec, _as_arrays(document["device"]))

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
        bytes.fromhex(pending or "")
        for epoch, counts in observed.items():
            fits = len(counts) == spec.item_count and 0 <= min(counts) <= max(counts) < 2**53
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


def _cells(spec: EvolvingSpec, values: Iterable[Any]) -> Ints:
    if isinstance(values, Mapping):
        raise InputError("observe takes a list of values, with repeats, and not their counts.")
    return spec.to_items(values)


def _cells_of_anything(spec: EvolvingSpec, values: Any) -> Ints:
    """Catches every exception, since a value's own code may raise any."""
    with suppress(Exception):
        if is_many(values):
            return _cells(spec, values)
    try:
        listed = [values] if isinstance(values, str | bytes | Mapping) else list(values)
    except Exception:
        listed = [values]
    cells = np.full(len(listed), spec.absent_item)
    for place, value in enumerate(listed):
        with suppress(Exception):
            (cells[place],) = spec.to_items([value])
    return cells


def _as_lists(state: State) -> dict[str, Any]:
    return {name: [array.dtype.name, array.tolist()] for name, array in state.items()}


def _as_arrays(lists: dict[str, Any]) -> State:
    return {name: np.array(items, kind) for name, (kind, items) in lists.items()}
