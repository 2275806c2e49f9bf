"""The device's side of the secure sum. Imports neither Beam nor numba."""

from typing import Any

import numpy as np

from ..core.entropy import Entropy
from ..core.errors import InputError, counted
from ..core.hashing import Words
from ..core.values import is_array
from ..storage.documents import Envelope, as_base64, from_base64, short_digest
from ..storage.files import PathLike, anchored
from ..storage.store import create_once
from .count_sketch import keys_of, require_round
from .shares import ROLES, Clients, message_header, split
from .spec import FederatedSpec

_FORMAT = Envelope("federated client state", checksum=short_digest)


class FederatedClient:
    """Turns a device's items into two messages, neither of which says anything alone.

    Args:
        spec: the published spec, with both aggregators' keys.
        state: a folder that the device keeps for the life of the spec. It records the rounds that
            the device has joined, which the guarantee bounds, and the sealed messages.
        strict: whether items that the spec cannot take are an error, which makes the device
            visibly silent. If False, it reports the first `items_per_client` of too many, and none
            if any is not text or a number. The sensitivity is that of any other report.
        require_binding: refuses a spec whose `binding` is not `sha256`.
    """

    def __init__(
        self,
        spec: FederatedSpec,
        state: PathLike,
        *,
        strict: bool = True,
        require_binding: bool = False,
    ) -> None:
        require_spec(spec).require_secure()
        if require_binding and not spec.is_bound:
            raise InputError(
                f"Spec {spec.fingerprint} binds shares only to its fingerprint, which another "
                'spec can have. Ask its publisher for one with binding="sha256".'
            )
        self._spec, self._state, self._strict = spec, anchored(state), strict

    def report(self, items: Any, *, round: int, seed: int | None = None) -> tuple[bytes, bytes]:
        """(the leader's message, the helper's). Their lengths do not depend on the items.

        A second call for a round gives the first call's bytes, so a retry never counts twice.

        Args:
            items: text or a number; or a list of them, which may be empty.
            round: the round's number.
            seed: makes the shares repeatable, and marks them as a simulation.
        """
        spec, round = self._spec, require_round(round)
        keys = self._keys(items)
        for turn in range(spec.rounds_per_client):
            path = self._state / f"{spec.storage_name}-{turn}.json"
            if not path.exists():
                device = Clients(keys, np.array([0, len(keys)]))
                create_once(path, self._sealed(device, round, seed))
            joined, messages = _FORMAT.load(path, _parse)
            if joined == round:
                return messages
        raise InputError(
            f"This device has joined {counted(spec.rounds_per_client, 'round')}, all that the "
            "spec's guarantee allows. Sit this round out."
        )

    def _keys(self, items: Any) -> Words:
        spec = self._spec
        try:
            is_list = is_array(items) or isinstance(items, list | tuple)
            keys = keys_of(spec, items if is_list else [items])
        except Exception:  # An item's own methods may raise anything.
            if self._strict:
                raise
            keys = keys_of(spec, [])
        if self._strict and len(keys) > spec.items_per_client:
            raise InputError(
                f"This spec allows {counted(spec.items_per_client, 'item')} in a report. Choose "
                "that many, or use a spec with a larger items_per_client."
            )
        return keys[: spec.items_per_client]

    def _sealed(self, clients: Clients, round: int, seed: int | None) -> bytes:
        (records,) = split(self._spec, clients, round, Entropy(seed, f"shares {round}"))
        messages = {
            role: as_base64(message_header(self._spec, role) + record)
            for role, (record,) in zip(ROLES, records, strict=True)
        }
        return _FORMAT.dump({"round": round} | messages)


def require_spec(spec: Any) -> FederatedSpec:
    if not isinstance(spec, FederatedSpec):
        raise InputError(
            f"Expected a FederatedSpec, not a {type(spec).__name__}. Use FederatedSpec.load."
        )
    return spec


def _parse(round: int, leader: str, helper: str) -> tuple[int, tuple[bytes, bytes]]:
    return require_round(round), (from_base64(leader).tobytes(), from_base64(helper).tobytes())
