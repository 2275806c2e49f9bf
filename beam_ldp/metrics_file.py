"""The TOML file in which a team names its metrics and their budget."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from .catalogue import BUILDERS, load_spec
from .collection.spec import MAX_WEIGHT, Collection
from .core.errors import InputError, require_between, require_integer, require_metric_name
from .core.limits import MAX_EPSILON, MIN_EPSILON
from .counting.windows import as_duration
from .sketches.by_name import SKETCHES
from .storage.documents import MALFORMED, read_bytes
from .storage.files import PathLike

_KEYS = ("epsilon", "period", "lifetime_epsilon", "metrics")
_SET_BY_COLLECTION = ("metric", "optional", "time_resolution")
_LONGEST_PERIOD = 366 * 86_400


def load_metrics(path: PathLike, *, previous: Collection | PathLike | None = None) -> Collection:
    """Makes a collection from a TOML file of metrics. Save it, and give that file to devices.

    Args:
        path: the TOML file.
        previous: the collection that devices have used so far, or its file. The new one then
            counts their reports too, and a metric that has not changed keeps its fingerprint.
    """
    old = previous if isinstance(previous, Collection | None) else load_spec(previous)
    if not isinstance(old, Collection | None):
        raise InputError(f"{previous} is one spec. Pass the collection that devices have used.")
    content = read_bytes(path)
    with _blamed_on(str(path)):
        try:
            document = tomllib.loads(content.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError("This is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"This is not valid TOML: {error}. Mend that line.") from None
        new = _collection(document, old.metrics if old else {})
        return new.after(old) if old else new


def _collection(document: dict[str, Any], before: Mapping[str, Any]) -> Collection:
    _require_known(document, _KEYS)
    for key, example in ("epsilon", "4"), ("period", '"1d"'):
        if key not in document:
            raise InputError(f"{key} is missing. Add {key} = {example} above the first metric.")
    metrics = document.get("metrics")
    if not (isinstance(metrics, dict) and metrics):
        raise InputError("metrics is missing. Add a table for each, headed as [metrics.browser].")
    epsilon = require_between("epsilon", document["epsilon"], MIN_EPSILON, MAX_EPSILON)
    # As text, a bare number is refused. It would mean seconds, where days may have been meant.
    period = as_duration("period", str(document["period"]), most=_LONGEST_PERIOD)
    members, weights, candidates = [], [], {}
    for name, table in metrics.items():
        require_metric_name(name)
        if not isinstance(table, dict):
            raise InputError(f"metrics.{name} must be a table. Head it as [metrics.{name}].")
        with _blamed_on(f"metrics.{name}"):
            shared = {"epsilon": epsilon, "time_resolution": period, "metric": name}
            members.append(_member(table, shared, before.get(name)))
            weights.append(require_integer("weight", table.get("weight", 1), 1, MAX_WEIGHT))
        if "candidates" in table:
            candidates[name] = table["candidates"]
    return Collection(
        epsilon=epsilon,
        time_resolution=period,
        lifetime_epsilon=document.get("lifetime_epsilon"),
        members=tuple(members),
        weights=tuple(weights),
        candidates=candidates,
    )


def _member(table: dict[str, Any], shared: dict[str, Any], before: Any) -> Any:
    mechanism = str(table.get("mechanism", "auto")).strip().lower()
    known = BUILDERS.parameter_names(mechanism)
    if "optional" not in known:
        raise InputError(
            f"The mechanism {mechanism} keeps a state of its own, so it cannot share a budget. "
            "Use count-min."
        )
    for key in _SET_BY_COLLECTION:
        if key in table:
            raise InputError(f"{key} is set by the collection. Remove it.")
    own = ["mechanism", "weight", *(["candidates"] if mechanism in SKETCHES else [])]
    _require_known(table, [*own, *(key for key in known if key not in _SET_BY_COLLECTION)])
    if "domain" in known and "domain" not in table:
        raise InputError("domain is missing. List the values, or name another mechanism.")
    defaults = {"weights": "by-length"} if "weights" in known else {}
    if "hash_seed" in known and hasattr(before, "hash_seed"):
        defaults["hash_seed"] = before.hash_seed
    given = {key: value for key, value in table.items() if key not in own}
    return BUILDERS.build(mechanism, defaults | shared | given | {"optional": True})


def _require_known(table: Iterable[str], known: Iterable[str]) -> None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            if key in _KEYS:
                hint = "It belongs above the first metric. "
            raise InputError(f"There is no key {key!r}. {hint}The keys are: {', '.join(known)}.")


@contextmanager
def _blamed_on(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except MALFORMED:
        raise InputError(f"{place}: A value is of the wrong kind. Check each one.") from None
