"""A collection's spec: its budget, and every version of each of its metrics."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows, group_positions
from ..core.counters import Counters
from ..core.entropy import Entropy
from ..core.errors import InputError, counted, require_between, require_integer
from ..core.payload import Field
from ..core.reports import Reports
from ..core.roles import Decoder
from ..core.spec import plain
from ..core.values import listed_candidates
from ..counting import wire
from ..counting.duplicates import DistinctTally
from ..counting.mechanism import LocalSpec, Mechanism
from ..counting.tally import Tally
from ..counting.tally_format import COUNTERS, Stored
from ..counting.windows import spelled
from ..oracles.oracle import Oracle
from ..sketches.sketch import Sketch, Stacked
from .budget import Limits

MAX_WEIGHT, MAX_SPECS = 1000, 4096
MAX_LIFETIME_EPSILON = 1e9
DEFAULT_TOP = 10


class EarlierVersion(NamedTuple):
    """It has a weight for each of the specs that the collection held at the time."""

    fingerprint: str
    weights: tuple[int, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Collection(LocalSpec, Decoder):
    """Named metrics that share one budget. `load_metrics` makes one, and `load_spec` reads one.

    Guarantee: epsilon-local DP for any two sets of values, of which "no value" is one.
    Unit: one device in one period. Over its life, a device spends at most `lifetime_epsilon`.
    Trusts: the device, with its entropy, its clock and its state file; nobody else.

    Argument: a device draws one metric without looking at its values, and sends that metric's
    report even if it has no value. So the metric, the length and the time do not depend on the
    values. Given the metric, any two sets of values become two inputs of its spec, whose epsilon
    is at most the collection's. The state file allows one draw in each period.

    Attributes:
        lifetime_epsilon: the most that a device spends in all periods together, if limited.
    """

    name = "collection"
    title = "one metric from each device"
    usage = (
        "This is a collection, and one metric's spec is needed here. In Python, take one from its "
        "`metrics`."
    )

    lifetime_epsilon: float | None = None
    # Every version of every metric, oldest first. One that devices no longer draw has weight 0.
    members: tuple[Any, ...]
    weights: tuple[int, ...]
    earlier: tuple[EarlierVersion, ...] = ()
    # The values to count under each sketch, by its metric's name.
    candidates: Mapping[str, Sequence[str]] = field(default_factory=dict, hash=False)

    @property
    def period(self) -> int:
        """The seconds in a period. A report's time is the start of its period."""
        return self.time_resolution

    @property
    def metrics(self) -> dict[str, Mechanism]:
        """The spec that devices now use for each metric, by name."""
        return {it.metric: it for it, weight in self._weighted() if weight}

    @property
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""
        lifetime = (
            "The periods add up without limit."
            if self.lifetime_epsilon is None
            else f"It stops before its periods add up to more than {self.lifetime_epsilon:g}."
        )
        return (
            f"In each period of {spelled(self.period)}, a device reports one metric, drawn without "
            "looking at its values. All its values together, and whether it has any, have local "
            f"differential privacy with epsilon {plain(self.epsilon)} and delta 0. The unit is one "
            f"device in one period. {lifetime} Only the device is trusted, with its random "
            "numbers, its clock and its state file. That it reported in a period, the metric that "
            "it drew and that metric's version are not hidden. Nor are its key, its network "
            "address and its request's headers: a User-Agent header gives away the browser."
        )

    @property
    def limits(self) -> Limits:
        return Limits(self.epsilon, self.period, self.lifetime_epsilon)

    def __repr__(self) -> str:
        return f"<Collection {self.fingerprint} of {counted(len(self.metrics), 'metric')}>"

    def _weighted(self) -> Iterator[tuple[Any, int]]:
        return zip(self.members, self.weights, strict=True)

    def _settle(self) -> None:
        if self.lifetime_epsilon is not None:
            bounds = self.epsilon, MAX_LIFETIME_EPSILON
            lifetime = require_between("lifetime_epsilon", self.lifetime_epsilon, *bounds)
            self._set("lifetime_epsilon", lifetime)
        count = require_integer("The number of metrics' specs", len(self.members), 1, MAX_SPECS)
        for weights in self._weights_by_version:
            for weight in weights:
                require_integer("A weight", weight, 0, MAX_WEIGHT)
            if not any(weights) or len(weights) > count or len(self.weights) != count:
                raise InputError("The weights do not fit the metrics. Make the collection again.")
        for member, weight in self._weighted():
            self._check(member, is_drawn=bool(weight))
        if len({it.fingerprint for it in self.members}) < count or len(self.metrics) < sum(
            map(bool, self.weights)
        ):
            raise InputError("A metric is listed twice. Make the collection again.")
        names = {name.lower(): name for name in self.versions}
        for name, numbers in self.versions.items():
            if names[name.lower()] != name:
                raise InputError(
                    f"metrics.{name} and metrics.{names[name.lower()]} would share a folder of "
                    "results on some systems. Rename one."
                )
            self._check_versions(name, [self.members[number] for number in numbers])
        self._set("candidates", {k: listed_candidates(it) for k, it in self.candidates.items()})

    def _check(self, member: Any, is_drawn: bool) -> None:
        """A file may come from anyone, so each promise about its metrics is checked here."""
        key = f"metrics.{member.metric}"
        if not (isinstance(member, Mechanism) and member.metric and _is_optional(member)):
            raise InputError(f"{key} needs a name, and optional set. Make the collection again.")
        if is_drawn and member.epsilon > self.epsilon:
            raise InputError(
                f"{key}.epsilon is {member.epsilon:g}, but a device may spend only "
                f"{self.epsilon:g} in a period. Remove it."
            )
        if is_drawn and member.time_resolution != self.period:
            raise InputError(f"{key}.time_resolution must be the period. Remove it.")

    def _check_versions(self, name: str, specs: list[Any]) -> None:
        if not all(_can_join(spec, specs[-1]) for spec in specs[:-1]):
            raise InputError(
                f"metrics.{name} could not be combined with its earlier versions: it is of "
                "another kind, or is a crosstab that has lost a value. Give it a new name."
            )
        if isinstance(specs[-1], Sketch) and name not in self.candidates:
            raise InputError(
                f"metrics.{name} is a sketch, which lists no values. Add candidates = [...], the "
                "values to count. They can be changed at any time."
            )

    def after(self, previous: "Collection") -> "Collection":
        """This collection as the version that follows `previous`, whose reports it also counts."""
        if loosened := previous.limits.loosened_by(self.limits):
            raise InputError(
                f"{loosened} Devices would refuse this version, since a new one may only tighten "
                "their budget."
            )
        members = {it.fingerprint: it for it in (*previous.members, *self.members)}
        drawn = {it.fingerprint: weight for it, weight in self._weighted()}
        weights = tuple(drawn.get(fingerprint, 0) for fingerprint in members)
        earlier = previous.earlier
        if (weights, self.limits) != (previous.weights, previous.limits):
            earlier += (EarlierVersion(previous.fingerprint, previous.weights),)
        candidates = {**previous.candidates, **self.candidates}
        changes: dict[str, Any] = {"weights": weights, "earlier": earlier, "candidates": candidates}
        return replace(self, members=tuple(members.values()), **changes)

    @cached_property
    def versions(self) -> dict[str, list[int]]:
        """For each metric, the places of its specs in `members`. The one in use comes last."""
        places: dict[str, list[int]] = {member.metric: [] for member in self.members}
        for number in sorted(range(len(self.members)), key=lambda it: bool(self.weights[it])):
            places[self.members[number].metric].append(number)
        return places

    @property
    def _weights_by_version(self) -> list[tuple[int, ...]]:
        return [*(version.weights for version in self.earlier), self.weights]

    @cached_property
    def chances(self) -> Any:
        """The chance of drawing each member, with a row for each version of the collection."""
        table = np.zeros((len(self.earlier) + 1, len(self.members)))
        for row, weights in zip(table, self._weights_by_version, strict=True):
            row[: len(weights)] = np.divide(weights, sum(weights))
        return table

    def draw_members(self, count: int, entropy: Entropy) -> Ints:
        """Which member each device reports. No value is passed here, so none can sway the draw."""
        return np.searchsorted(
            np.cumsum(self.weights), entropy.below(sum(self.weights), count), side="right"
        )

    def stored_parameters(self, role: str | None = None) -> dict[str, Any]:
        if role:
            settings = {it.fingerprint: it.stored_parameters(role) for it in self.members}
            decoding = {"specs": {fingerprint: it for fingerprint, it in settings.items() if it}}
            return {k: it for k, it in (decoding | {"candidates": self.candidates}).items() if it}
        parameters = {
            "epsilon": plain(self.epsilon),
            "period": self.period,
            "lifetime_epsilon": plain(self.lifetime_epsilon),
            "specs": [member.identity() for member in self.members],
            "weights": self.weights,
            "earlier": [version._asdict() for version in self.earlier],
        }
        return {key: value for key, value in parameters.items() if value}

    @classmethod
    def from_document(cls, document: Mapping[str, Any], build: Callable[..., Any]) -> Self:
        """`build` makes a member from its `identity`."""
        given, decoding = dict(document["parameters"]), document.get("decoding", {})
        members = (build(identity) for identity in given["specs"])
        settings = decoding.get("specs", {})
        return cls(
            epsilon=given["epsilon"],
            time_resolution=given["period"],
            lifetime_epsilon=given.get("lifetime_epsilon"),
            members=tuple(it.decoded_with(settings.get(it.fingerprint, {})) for it in members),
            weights=tuple(given["weights"]),
            earlier=tuple(
                EarlierVersion(str(it["fingerprint"]), tuple(it["weights"]))
                for it in given.get("earlier", ())
            ),
            candidates=decoding.get("candidates", {}),
        )

    def decoded_with(self, settings: Mapping[str, Any]) -> Self:
        """Each setting goes to the metrics that have a decoding parameter of its name."""
        known = [it.stored_parameters("decoding").keys() for it in self.members]
        for key in set(settings).difference(*known):
            raise InputError(f"No metric of this collection can have {key} set now. Remove it.")
        members = (
            member.decoded_with({key: settings[key] for key in own & settings.keys()})
            for member, own in zip(self.members, known, strict=True)
        )
        return replace(self, members=tuple(members)) if settings else self

    # In memory, a report is its member's place and its payload, padded to the longest. A tally
    # has each member's cells, and then its number of reports. So all that counts one spec's
    # reports by key and window counts a whole collection's, in one pass.

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        longest = max(member.payload_dtype.itemsize for member in self.members)
        return Field("member", len(self.members)), Field("payload", 256, longest)

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum([0, *(member.cell_count + 1 for member in self.members)])

    @property
    def cell_count(self) -> int:
        return int(self._starts[-1])

    @property
    def earlier_cell_counts(self) -> Mapping[str, int]:
        return {it.fingerprint: int(self._starts[len(it.weights)]) for it in self.earlier}

    def _by_member(self, rows: Rows) -> Iterator[tuple[int, Ints, Rows]]:
        for number, positions in group_positions(rows["member"]):
            if number < len(self.members):
                dtype = self.members[number].payload_dtype
                payloads = rows["payload"][:, : dtype.itemsize].take(positions, axis=0)
                yield number, positions, payloads.reshape(-1).view(dtype)

    def malformed(self, rows: Rows) -> Bools:
        bad = np.ones(len(rows), bool)
        for number, positions, payloads in self._by_member(rows):
            bad[positions] = self.members[number].malformed(payloads)
        return bad

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        for number, _, payloads in self._by_member(rows):
            own = self._cells_of(number, cells)
            self.members[number].add_payloads(own[:-1], payloads)
            own[-1] += len(payloads)

    def _cells_of(self, number: int, cells: Cells) -> Cells:
        return cells[self._starts[number] : self._starts[number + 1]]

    def sender_cells(self, cells: Cells) -> list[Cells]:
        return [cells[self._starts[1:] - 1]]

    def split(self, whole: Stored) -> list[Stored]:
        """Each member's own tally. What was rejected, late or repeated stays with the whole."""
        cells, parts = whole.cells.dense(), []
        for number, member in enumerate(self.members):
            own = self._cells_of(number, cells)
            counts = dict.fromkeys(COUNTERS, 0) | {"accepted": int(own[-1])}
            changes: dict[str, Any] = {"fingerprint": member.fingerprint, "counts": counts}
            parts.append(whole._replace(cells=Counters.smallest(own[:-1].copy()), **changes))
        return parts

    def aggregate(self, reports: Reports | Iterable[bytes]) -> Tally:
        """Counts devices' messages for any of the metrics. One that comes twice counts once."""
        if not isinstance(reports, Reports):
            reports = wire.decode_messages(self, reports).reports
        distinct = DistinctTally(self)
        distinct.add(reports)
        return distinct.tally

    def require_countable(self, has_candidates: bool) -> None:
        if has_candidates:
            raise InputError(
                "A collection holds its sketches' candidates. List them in its TOML file, and "
                "remove them here."
            )

    def require_searchable(self) -> None:
        """A search gives the same as a count, with the chosen number of strings."""

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        return self.discover(tally, confidence, DEFAULT_TOP, ask_again)

    def discover(self, tally: Tally, confidence: float, top: int, ask_again: Any) -> Any:
        from .result import CollectionEstimates  # A device need not load it.

        return CollectionEstimates.of_tally(tally, confidence, top, ask_again)


def _is_optional(spec: Any) -> bool:
    return getattr(spec, "optional", False) is True


def _can_join(old: Any, new: Any) -> bool:
    if isinstance(new, Oracle | Stacked):
        return _kind_of_counts(old) == _kind_of_counts(new)
    if old.name == new.name == "crosstab":
        return list(old.attributes) == list(new.attributes) and set(old.values) <= set(new.values)
    return bool(old.name == new.name)


def _kind_of_counts(spec: Any) -> tuple[bool, ...]:
    return isinstance(spec, Oracle), isinstance(spec, Sketch), spec.finds_strings
