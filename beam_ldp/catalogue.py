"""Every mechanism by name, for spec files and the command line."""

import json
import os
from typing import Any

from .blender.head_list import HeadList
from .core.building import Builders
from .core.errors import InputError
from .core.files import PathLike, open_to_read
from .core.limits import MAX_SPEC_BYTES
from .core.spec import SPEC_FORMAT, SPEC_FORMAT_VERSION, Mechanism
from .evolving.spec import EvolvingSpec
from .heavy_hitters.pem import PrefixExtending
from .heavy_hitters.two_part import SequenceFragmentPuzzle, TreeHistogram
from .oracles.by_name import KINDS
from .oracles.choose import choose
from .sketches.by_name import SKETCHES
from .sketches.rappor import Rappor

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


def load_spec(path: PathLike) -> Mechanism:
    """Reads a spec that `save` or `beam-ldp spec` wrote, and checks its fingerprint."""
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
