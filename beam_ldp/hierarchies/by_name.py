"""The built-in hierarchies, by the names that users type."""

from collections.abc import Callable
from functools import partial

from ..core.errors import InputError, require_integer
from ..core.limits import MAX_DEPTH
from .addresses import IPv4, IPv6
from .hierarchy import Hierarchy
from .names import Columns, Date, DomainName, Geohash, Path, Url

# The constructor, the default depth and the greatest.
_BUILT_IN: dict[str, tuple[Callable[[int], Hierarchy], int, int]] = {
    "ipv4": (partial(IPv4, 8), 4, 4),
    "ipv4-bits": (partial(IPv4, 1), 32, 32),
    "ipv6": (IPv6, 16, 32),
    "path": (Path, 8, MAX_DEPTH),
    "url": (Url, 8, MAX_DEPTH),
    "domain": (DomainName, 8, MAX_DEPTH),
    "date": (Date, 4, 4),
    "geohash": (Geohash, 8, 12),
}


def as_hierarchy(given: "str | Hierarchy") -> Hierarchy:
    """A name may end in :DEPTH, as in path:12."""
    if isinstance(given, Hierarchy):
        require_integer("The hierarchy's depth", getattr(given, "depth", None), 1, MAX_DEPTH)
        return given
    name, _, rest = (part.strip() for part in str(given).partition(":"))
    name = name.lower()
    if name == "columns":
        names = [column.strip() for column in rest.split(",")]
        if not all(names):
            raise InputError("Name the columns from the widest down, as in columns:country,city.")
        return Columns(names, len(names))
    if name not in _BUILT_IN:
        raise InputError(
            f"There is no hierarchy {name!r}. Use one of: {', '.join(_BUILT_IN)}, columns:A,B,C."
        )
    build, usual, most = _BUILT_IN[name]
    depth = int(rest) if rest.isdecimal() else rest or usual
    return build(require_integer(f"The depth of {name}", depth, 1, most))
