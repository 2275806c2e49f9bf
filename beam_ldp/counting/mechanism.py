"""The interface that every mechanism implements."""

import dataclasses
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Bools, Cells, Ints, Rows
from ..core.domain import Domain
from ..core.entropy import Entropy
from ..core.errors import InputError, require_between, require_integer
from ..core.limits import MAX_EPSILON, MAX_PAYLOAD_BYTES, MAX_TALLY_CELLS, MIN_EPSILON
from ..core.payload import Field, out_of_range, payload_dtype
from ..core.reports import Reports
from ..storage.documents import Envelope, digest_of, require_path
from ..storage.files import PathLike, write_atomically
from . import wire
from .estimates import Counts
from .tally import Tally

SPEC_FORMAT = Envelope(
    "spec",
    mend="Pass a file that `beam-ldp spec` wrote.",
    ensure_ascii=False,
    mix_ups={"federated spec": "Use it with `beam-ldp secure-sum`, or FederatedSpec.load."},
)

Draw = Callable[[Ints, Entropy], Rows]

# The default of a parameter that the mechanism works out from the others.
BEST: Any = None


def decoding(default: Any) -> Any:
    """A parameter that only the server reads: saved, but no part of the fingerprint."""
    return dataclasses.field(default=default, metadata={"role": "decoding"})


def sizing(default: Any) -> Any:
    """A hint that only picks other parameters' defaults, and is not saved."""
    return dataclasses.field(default=default, compare=False, metadata={"role": "sizing"})


def require_pinned(path: PathLike, sha256: str, pin: str | None) -> None:
    if pin is None:
        return
    if not (isinstance(pin, str) and re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", pin)):
        raise InputError("sha256 must be all 64 hex digits, as printed when the spec was made.")
    if sha256 != pin.strip().lower():
        raise InputError(
            f"{path} is not the pinned spec: its SHA-256 is {sha256}. Send nothing under it, "
            "and fetch the spec that was agreed."
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mechanism(ABC):
    """A frozen, public description of how devices randomise and how their reports are counted.

    It holds no counts and no randomness, so it can be published, pickled and shared freely.

    Args:
        epsilon: the local privacy loss of one report.
        time_resolution: seconds to which a report's time is floored; exact times identify people.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    version: ClassVar[int] = 1
    finds_strings: ClassVar[bool] = False

    epsilon: float
    time_resolution: int = 3600

    def __post_init__(self) -> None:
        self._set("epsilon", require_between("epsilon", self.epsilon, MIN_EPSILON, MAX_EPSILON))
        self._settle_integer("time_resolution", 1, 366 * 86400, best=3600)
        self._settle()
        self._require_within_limits()

    def _require_within_limits(self) -> None:
        for what, size, limit in (
            ("counters in a tally", self.cell_count, MAX_TALLY_CELLS),
            ("bytes in a report", self.payload_dtype.itemsize, MAX_PAYLOAD_BYTES),
        ):
            if size > limit:
                raise InputError(
                    f"This {self.name} spec needs {size:,} {what}; the limit is {limit:,}. "
                    "Use smaller parameters or another mechanism."
                )

    def randomise(self, values: Iterable[Any], *, seed: int | None = None) -> Reports:
        """One report for each value, in order. Every call spends epsilon again.

        A seed makes the noise repeatable, hence worthless as privacy: the reports are marked as
        a simulation.
        """
        return self.report_items(self.to_items(values), Entropy(seed))

    def aggregate(self, reports: Reports | Iterable[bytes]) -> Tally:
        """Counts a block of reports, or devices' messages. Malformed ones count as rejected."""
        if not isinstance(reports, Reports):
            reports = wire.decode_messages(self, reports).reports
        tally = Tally.empty(self)
        tally.add(reports)
        return tally

    def save(self, path: PathLike) -> None:
        """Writes the JSON file that devices and `load_spec` read."""
        with write_atomically(require_path("path", path)) as file:
            file.write(self.to_json())

    @cached_property
    def fingerprint(self) -> str:
        """16 hex digits that differ between any two specs whose reports must not be mixed."""
        return self.sha256[:16]

    @cached_property
    def sha256(self) -> str:
        """64 hex digits that pin all that a device uses. The fingerprint is only their start.

        It is a digest of the parameters, and not of the file's bytes.
        """
        return digest_of(self._identity())

    @property
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""
        epsilon = _plain(self.epsilon)
        odds = np.ceil(np.exp(self.epsilon) * 100) / 100
        return (
            f"Each report has local differential privacy with epsilon {epsilon} and delta 0: "
            f"whatever it says, it is at most {odds:,.2f} times as likely under one value as under "
            f"any other. {self._unit_statement} "
            "Only the device that randomises the value is trusted, with its random "
            "numbers; the collector, the pipeline and the analyst are not. That a report was "
            f"sent, its key and its time, floored to {self.time_resolution:,} seconds, are not "
            "hidden."
        )

    # What a mechanism implements.

    @property
    def _unit_statement(self) -> str:
        return "The unit is one report, so a person who sends k reports spends k times epsilon."

    def _settle(self) -> None:  # noqa: B027 - a mechanism need have no parameters of its own
        """Checks the mechanism's own parameters, and fills in those left as BEST."""

    @property
    @abstractmethod
    def payload_fields(self) -> tuple[Field, ...]:
        """The payload's layout."""

    @property
    @abstractmethod
    def cell_count(self) -> int:
        """How many integers a tally holds."""

    @abstractmethod
    def to_items(self, values: Iterable[Any]) -> Ints:
        """Maps values to the items that `draw_payloads` takes, one for each along axis 0."""

    @abstractmethod
    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        """Draws one payload for each item."""

    @abstractmethod
    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        """Adds well-formed payloads to a tally's cells. Must be exact and commutative."""

    @abstractmethod
    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        """Estimates the domain's counts, or the candidates', from the cells of n reports."""

    def search_strings(self, cells: Cells, n: int, top: int) -> Counts:
        """Finds the most frequent strings without a list, if `finds_strings`."""
        raise NotImplementedError

    def sender_cells(self, cells: Cells) -> list[Cells]:
        """Each group of cells, if any, that counts every report exactly once."""
        return []

    def shown_as(self, values: Sequence[str]) -> list[Any]:
        """Under which value a result would count each of these."""
        return list(values)

    def require_countable(self, has_candidates: bool) -> None:
        """Refuses, before any work is done, what `estimate_counts` could not do."""
        if not has_candidates:
            also = ", or find the frequent ones with discover" * self.finds_strings
            raise InputError(
                f"A {self.name} spec lists no values. Pass the candidates to count, as "
                f"--candidates TABLE or candidates=[...]{also}."
            )

    @property
    def stand_in(self) -> Any:
        """What a device that must not go silent reports for a value that `to_items` refuses."""
        domain = getattr(self, "domain", None)
        return None if domain is None or isinstance(domain.definition, tuple) else 0

    def device_drawer(self, state: PathLike | None, value: Any = None) -> Draw:
        """How one device draws this value's payload, given the file in which it may keep state."""
        if state is not None:
            raise InputError(
                f"{self.name} remembers nothing: each report spends epsilon. Remove state."
            )
        return self.draw_payloads

    def malformed(self, rows: Rows) -> Bools:
        """Which payloads no honest device could have sent."""
        return out_of_range(self.payload_fields, rows)

    # What every mechanism gets.

    @cached_property
    def payload_dtype(self) -> np.dtype[np.void]:
        return payload_dtype(self.payload_fields)

    def require_searchable(self) -> None:
        if not self.finds_strings:
            raise InputError(
                f"Reports under {self.name} can only be counted for known values. Use estimate, "
                "or collect under pem, sfp or treehist to discover strings."
            )

    def decoded_with(self, settings: Mapping[str, Any]) -> Self:
        """The same spec with other decoding parameters."""
        known = list(self.stored_parameters("decoding"))
        for key in settings:
            if key not in known:
                raise InputError(
                    f"{key} cannot be set after collection. For {self.name}, "
                    + (f"these can: {', '.join(known)}." if known else "nothing can. Remove it.")
                )
        return dataclasses.replace(self, **settings) if settings else self

    def report_items(self, items: Ints, entropy: Entropy, draw: Draw | None = None) -> Reports:
        draw = draw or self.draw_payloads
        rows = np.empty(len(items), self.payload_dtype)
        raw = wire.opaque(rows)
        # Work in pieces whose temporary arrays stay in the processor's cache.
        step = max(1, min(2**15, 2**18 // rows.itemsize))
        for start in range(0, len(items), step):
            raw[start : start + step] = wire.opaque(draw(items[start : start + step], entropy))
        return Reports(self.fingerprint, rows, simulated=entropy.seeded)

    def to_json(self) -> bytes:
        document = {"fingerprint": self.fingerprint} | self._identity()
        if settings := self.stored_parameters("decoding"):
            document["decoding"] = settings
        return SPEC_FORMAT.dump(document)

    def _identity(self) -> dict[str, Any]:
        return {
            "mechanism": self.name,
            "version": self.version,
            "parameters": self.stored_parameters(),
        }

    def stored_parameters(self, role: str | None = None) -> dict[str, Any]:
        """The parameters of one role, as JSON holds them. By default, those that devices use."""
        return {
            field.name: _plain(getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.metadata.get("role") == role
        }

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _settle_integer(self, name: str, low: int, high: int, best: int) -> None:
        value = getattr(self, name)
        self._set(name, best if value is BEST else require_integer(name, value, low, high))

    def __getstate__(self) -> dict[str, Any]:
        """The parameters alone: cached tables are rebuilt, not shipped to workers."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


def _plain(value: Any) -> Any:
    """A parameter as JSON holds it. 3.0 is written 3, as most languages would write it."""
    if isinstance(value, Domain):
        return value.definition
    return int(value) if isinstance(value, float) and value.is_integer() else value
