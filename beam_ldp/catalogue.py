"""Every mechanism by name, for spec files and the command line."""

from typing import Any

from .blender.head_list import HeadList
from .collection.spec import Collection
from .core.building import Builders
from .core.errors import InputError
from .core.roles import Role, require_role
from .counting.mechanism import SPEC_FORMAT, Mechanism
from .evolving.spec import EvolvingSpec
from .heavy_hitters.pem import PrefixExtending
from .heavy_hitters.two_part import SequenceFragmentPuzzle, TreeHistogram
from .numbers.crosstab import CrossTab
from .numbers.distribution import Distribution
from .numbers.mean import Mean
from .numbers.value_set import ValueSet
from .oracles.by_name import KINDS
from .oracles.choose import choose
from .sketches.by_name import SKETCHES
from .sketches.rappor import Rappor
from .storage.documents import MALFORMED, read_bytes, too_new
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
# These measure a number, where the others count values.
NUMBERS: dict[str, type[Mechanism]] = {Mean.name: Mean, Distribution.name: Distribution}
# These count values that have several parts.
COMPOUNDS: dict[str, type[Mechanism]] = {ValueSet.name: ValueSet, CrossTab.name: CrossTab}
BUILDERS = Builders[Mechanism]("mechanism", {"auto": choose, **MECHANISMS, **NUMBERS, **COMPOUNDS})
_STORED: dict[str, Any] = MECHANISMS | NUMBERS | COMPOUNDS
_STORED |= {EvolvingSpec.name: EvolvingSpec, HeadList.name: HeadList}


def load_spec(path: PathLike, *, sha256: str | None = None) -> Mechanism | Any:
    """Reads a spec of any kind that `save` or `beam-ldp spec` wrote, and checks its fingerprint.

    Args:
        path: the spec's file.
        sha256: the `sha256` of the one spec to accept. A device should always give it, and must
            not take it from whoever sends the file.
    """
    content = read_bytes(path)
    try:
        _, document = SPEC_FORMAT.unwrap(content, path)
    except InputError:
        if b'"beam-ldp federated spec"' not in content:
            raise
        from .federated.spec import FederatedSpec  # Other devices need not import it.

        return FederatedSpec.load(path, sha256=sha256)
    try:
        spec = _built(document, _STORED | {Collection.name: Collection})
    except _UnknownKindError:
        raise too_new(path) from None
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
    spec.require_pinned(path, sha256)
    return spec


class _UnknownKindError(Exception):
    pass


def _built(document: dict[str, Any], kinds: dict[str, Any] = _STORED) -> Any:
    name = document.get("mechanism")
    kind = kinds.get(name) if isinstance(name, str) else None
    if kind is None or document.get("version") != kind.version:
        raise _UnknownKindError
    if kind is Collection:
        return Collection.from_document(document, _built)
    parameters = document.get("decoding", {}) | document["parameters"]
    return Builders[Any]("mechanism", kinds).build(kind.name, parameters)


def load_spec_as(role: type[Role], path: PathLike) -> Role:
    """Reads a spec, and refuses one that lacks the role."""
    spec = load_spec(path)
    try:
        return require_role(spec, role)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
