"""Evolving client state formats 1 and 2: a JSON document in SQLite, changed whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..counting.wire import require_same_spec
from ..storage.documents import MALFORMED, Envelope, call_typed
from ..storage.state_files import StateFile
from .spec import EvolvingSpec

_STOP = "The device must stop until the horizon ends: enrolling again would be a new budget."
_FORMAT = Envelope("evolving client state", 2, _STOP, indent=None, ending=b"")


def create_state(path: Path, document: dict[str, Any]) -> None:
    if not StateFile(path, _FORMAT).create(document):
        raise InputError(
            f"{path} already exists. A device enrols once: a second time would be a second "
            "budget. Open it with EvolvingClient(spec, state)."
        )


@contextmanager
def changing_state(
    path: Path, spec: EvolvingSpec, check: Callable[..., None]
) -> Iterator[dict[str, Any]]:
    """Locks the file and gives its document, whose changes are on disk when the block is left.

    `check` takes the document's fields by name and as it annotates them, and raises on a bad one.
    """
    if not os.path.isfile(path):
        raise InputError(
            f"{path} is missing. If it was never made, enrol first. If it is lost: {_STOP}"
        )

    def parse(version: int, document: dict[str, Any]) -> None:
        require_same_spec(spec, str(document.get("fingerprint")), str(path))
        try:
            if version == 1:
                # Version 1 kept only the latest epoch answered, so any up to it may have been.
                _, (answered,) = document["device"]["answered"]
                closed = [epoch < answered for epoch in range(spec.epochs + 1)]
                document["device"]["closed"] = ["bool", closed]
            call_typed(check, document)
        except MALFORMED:
            raise _FORMAT.damaged(path) from None

    with StateFile(path, _FORMAT).changing(parse) as (document, _):
        yield document
