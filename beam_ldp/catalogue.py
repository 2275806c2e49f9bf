"""Every mechanism by name, for spec files and the command line."""

import difflib
import inspect
import json
import os
from collections.abc import Callable, Mapping
from typing import Any

from .core.errors import InputError
from .core.files import PathLike, open_to_read
from .core.limits import MAX_SPEC_BYTES
from .core.spec import SPEC_FORMAT, SPEC_FORMAT_VERSION, Mechanism
from .oracles.choose import choose
from .oracles.direct import DirectEncoding
from .oracles.fast_local_hashing import FastLocalHashing
from .oracles.hadamard_mechanism import HadamardMechanism
from .oracles.hadamard_response import HadamardResponse
from .oracles.local_hashing import BinaryLocalHashing, OptimisedLocalHashing
from .oracles.subset_selection import SubsetSelection
from .oracles.unary import OptimisedUnaryEncoding, SymmetricUnaryEncoding
from .oracles.walsh import WalshLocalHashing

MECHANISMS: dict[str, type[Mechanism]] = {
    kind.name: kind
    for kind in (
        DirectEncoding,
        SymmetricUnaryEncoding,
        OptimisedUnaryEncoding,
        BinaryLocalHashing,
        OptimisedLocalHashing,
        FastLocalHashing,
        HadamardMechanism,
        HadamardResponse,
        WalshLocalHashing,
        SubsetSelection,
    )
}

_BUILDERS: dict[str, Callable[..., Mechanism]] = {"auto": choose, **MECHANISMS}


def parameter_names(name: str) -> list[str]:
    """The parameters that the mechanism called `name` takes."""
    if name not in _BUILDERS:
        close = difflib.get_close_matches(name, _BUILDERS, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise InputError(
            f"There is no mechanism {name!r}. {hint}Use one of: {', '.join(_BUILDERS)}."
        )
    return list(inspect.signature(_BUILDERS[name]).parameters)


def build_spec(name: str, parameters: Mapping[str, Any]) -> Mechanism:
    known = parameter_names(name)
    for key in parameters:
        if key not in known:
            raise InputError(f"{name} has no parameter {key!r}. It takes: {', '.join(known)}.")
    return _BUILDERS[name](**parameters)


def load_spec(path: PathLike) -> Mechanism:
    """Reads a spec that `save` or `beam-ldp spec` wrote, and checks its fingerprint."""
    document = _read_document(path)
    name = document.get("mechanism")
    kind = MECHANISMS.get(name) if isinstance(name, str) else None
    versions = document.get("format_version"), document.get("version")
    if kind is None or versions != (SPEC_FORMAT_VERSION, kind.version):
        raise InputError(
            f"{path} has a format or a mechanism that this release lacks. Upgrade beam-ldp."
        )
    try:
        spec = build_spec(kind.name, document["parameters"])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (KeyError, TypeError):
        raise InputError(
            f"{path} lacks some parameters. Make it again with `beam-ldp spec`."
        ) from None
    if spec.fingerprint != document.get("fingerprint"):
        raise InputError(
            f"{path} was edited: its parameters do not give its fingerprint. "
            "Restore the file, or make a new spec with `beam-ldp spec`."
        )
    return spec


def _read_document(path: PathLike) -> dict[str, Any]:
    mend = "Pass a file that `beam-ldp spec` wrote."
    with open_to_read(path) as file:
        if os.fstat(file.fileno()).st_size > MAX_SPEC_BYTES:
            raise InputError(
                f"{path} is over {MAX_SPEC_BYTES // 2**30} GiB, too large for a spec. {mend}"
            )
        try:
            document = json.load(file)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: this is not valid JSON. {mend}"
            ) from None
        except (ValueError, RecursionError):
            document = None
    if not isinstance(document, dict) or document.get("format") != SPEC_FORMAT:
        raise InputError(f"{path} is not a spec. {mend}")
    return document
