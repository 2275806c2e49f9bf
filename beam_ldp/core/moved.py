"""Lets pickles from earlier releases, in Beam's state or users' files, find their classes."""

import importlib
from functools import partial
from importlib.machinery import ModuleSpec
from typing import Any

_METHODS = ("baselines", "misra_gries", "offline", "ordered")
_NEW_NAMES = {
    "beam_ldp.core.budget": "beam_ldp.core.central.budget",
    "beam_ldp.core.estimates": "beam_ldp.counting.estimates",
    "beam_ldp.core.ledger": "beam_ldp.storage.ledger",
    "beam_ldp.core.tally": "beam_ldp.counting.tally",
    "beam_ldp.core.windows": "beam_ldp.counting.windows",
} | {f"beam_ldp.hierarchies.{name}": f"beam_ldp.hierarchies.methods.{name}" for name in _METHODS}


class MovedModules:
    """Imports a module's old name as a stand-in that gives whatever the new module holds."""

    def find_spec(self: Any, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _NEW_NAMES else None

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary module."""

    def exec_module(self, module: Any) -> None:
        module.__getattr__ = partial(getattr, importlib.import_module(_NEW_NAMES[module.__name__]))
