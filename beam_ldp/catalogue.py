"""Every mechanism by name, for spec files and the command line."""

import json
from typing import Any

from .blender.head_list import HeadList
from .core.building import Builders
from .core.errors import InputError
from .counting.mechanism import SPEC_FORMAT, SPEC_FORMAT_VERSION, Mechanism, require_pinned
from .evolving.spec import EvolvingSpec
from .heavy_hitters.pem import PrefixExtending
from .heavy_hitters.two_part import SequenceFragmentPuzzle, TreeHistogram
from .oracles.by_name import KINDS
from .oracles.choose import choose
from .sketches.by_name import SKETCHES
from .sketches.rappor import Rappor
from .storage.documents import MALFORMED, parse_object, read_bytes
from .storage.files import PathLike

_ALL: tuple[type[Mechanism], ...] = (
    *KINDS,
    *SKETCHES.values(),
    Rappor,
    PrefixExtending,
    SequenceFragmentPuzzle,
    TreeHistogram,
)
MECHANISMS = {kind.name: kind for kind in _ALL}
BUILDERS = Builders[Mechanism]("mechanism", {"auto": choose, **MECHANISMS})
_STORED = MECHANISMS | {EvolvingSpec.name: EvolvingSpec} | {HeadList.name: HeadList}


def load_spec(path: PathLike, *, sha256: str | None = None) -> Mechanism:
    """Reads a spec that `save` or `beam-ldp spec` wrote, and checks its fingerprint.

    Args:
        path: the spec's file.
        sha256: the `sha256` of the one spec to accept. A device should always give it, and must
            not take it from whoever sends the file.
    """
    document = _read_document(path)
    name = document.get("mechanism")
    kind = _STORED.get(name) if isinstance(name, str) else None
    versions = document.get("format_version"), document.get("version")
    if kind is None or versions != (SPEC_FORMAT_VERSION, kind.version):
        raise InputError(
            f"{path} has a format or a mechanism that this release lacks. Upgrade beam-ldp."
        )
    try:
        spec = Builders[Mechanism]("mechanism", _STORED).build(
            kind.name, document.get("decoding", {}) | document["parameters"]
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except MALFORMED:
        raise InputError(
            f"{path} lacks some parameters, or has some of the wrong kind. Make it again with "
            "`beam-ldp spec`."
        ) from None
    if spec.fingerprint != document.get("fingerprint"):
        raise InputError(
            f"{path} was edited: its parameters do not give its fingerprint. "
            "Restore the file, or make a new spec with `beam-ldp spec`."
        )
    require_pinned(path, spec.sha256, sha256)
    return spec


def _read_document(path: PathLike) -> dict[str, Any]:
    mend, content = "Pass a file that `beam-ldp spec` wrote.", read_bytes(path)
    try:
        document = parse_object(content)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: this is not valid JSON. {mend}") from None
    except MALFORMED:
        document = {}
    if document.get("format") == "beam-ldp federated spec":
        raise InputError(
            f"{path} is a federated spec. Use it with `beam-ldp secure-sum`, or FederatedSpec.load."
        )
    if document.get("format") != SPEC_FORMAT:
        raise InputError(f"{path} is not a spec. {mend}")
    return document
