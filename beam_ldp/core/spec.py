"""The interface that every mechanism implements."""

import dataclasses
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from . import wire
from .arrays import Bools, Cells, Ints, Rows
from .domain import Domain
from .entropy import Entropy
from .errors import InputError, require_between, require_integer
from .estimates import Debiased
from .files import PathLike, write_atomically
from .limits import MAX_EPSILON, MAX_PAYLOAD_BYTES, MAX_TALLY_CELLS, MIN_EPSILON
from .payload import Field, out_of_range, payload_dtype
from .reports import Reports
from .tally import Tally

SPEC_FORMAT = "beam-ldp spec"
SPEC_FORMAT_VERSION = 1

# The default of a parameter that the mechanism works out from the others.
BEST: Any = None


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

    epsilon: float
    time_resolution: int = 3600

    def __post_init__(self) -> None:
        self._set("epsilon", require_between("epsilon", self.epsilon, MIN_EPSILON, MAX_EPSILON))
        self._settle_integer("time_resolution", 1, 366 * 86400, best=3600)
        self._settle()
        for what, size, limit in (
            ("counters in a tally", self._cell_count, MAX_TALLY_CELLS),
            ("bytes in a report", self._dtype.itemsize, MAX_PAYLOAD_BYTES),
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
        return self._report(self._encode(values), Entropy(seed))

    def aggregate(self, reports: Reports | Iterable[bytes]) -> Tally:
        """Counts a block of reports, or devices' messages. Malformed ones count as rejected."""
        if not isinstance(reports, Reports):
            reports = wire.decode_messages(self, reports).reports
        tally = Tally.empty(self)
        tally.add(reports)
        return tally

    def save(self, path: PathLike) -> None:
        """Writes the JSON file that devices and `load_spec` read."""
        with write_atomically(path) as file:
            file.write(self._to_json())

    @cached_property
    def fingerprint(self) -> str:
        """16 hex digits that differ between any two specs whose reports must not be mixed."""
        canonical = json.dumps(
            self._identity(), ensure_ascii=False, sort_keys=True, separators=(",", ":")
        )
        return hashlib.sha256(canonical.encode()).hexdigest()[:16]

    @property
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""
        epsilon = self._identity()["parameters"]["epsilon"]
        odds = np.ceil(np.exp(self.epsilon) * 100) / 100
        return (
            f"Each report has local differential privacy with epsilon {epsilon} and delta 0: "
            f"whatever it says, it is at most {odds:,.2f} times as likely under one value as under "
            "any other. The unit is one report, so a person who sends k reports spends k times "
            "epsilon. Only the device that randomises the value is trusted, with its random "
            "numbers; the collector, the pipeline and the analyst are not. That a report was "
            f"sent, its key and its time, floored to {self.time_resolution:,} seconds, are not "
            "hidden."
        )

    # What a mechanism implements.

    def _settle(self) -> None:  # noqa: B027 - a mechanism need have no parameters of its own
        """Checks the mechanism's own parameters, and fills in those left as BEST."""

    @property
    @abstractmethod
    def _fields(self) -> tuple[Field, ...]:
        """The payload's layout."""

    @property
    @abstractmethod
    def _cell_count(self) -> int:
        """How many integers a tally holds."""

    @property
    @abstractmethod
    def _values(self) -> NDArray[Any]:
        """The values that `_debias` estimates, in order."""

    @abstractmethod
    def _encode(self, values: Iterable[Any]) -> Ints:
        """Maps values to the items that `_randomise` takes, one along the first axis for each."""

    @abstractmethod
    def _randomise(self, items: Ints, entropy: Entropy) -> Rows:
        """Draws one payload for each item."""

    @abstractmethod
    def _add(self, cells: Cells, rows: Rows) -> None:
        """Adds well-formed payloads to a tally's cells. Must be exact and commutative."""

    @abstractmethod
    def _debias(self, cells: Cells, n: int) -> Debiased:
        """Estimates every count, and its variance, from the cells of n reports."""

    def _malformed(self, rows: Rows) -> Bools:
        """Which payloads no honest device could have sent."""
        return out_of_range(self._fields, rows)

    # What every mechanism gets.

    @cached_property
    def _dtype(self) -> np.dtype[np.void]:
        return payload_dtype(self._fields)

    def _report(self, items: Ints, entropy: Entropy) -> Reports:
        rows = np.empty(len(items), self._dtype)
        raw = wire.opaque(rows)
        # Work in pieces whose temporary arrays stay in the processor's cache.
        step = max(1, min(2**15, 2**18 // rows.itemsize))
        for start in range(0, len(items), step):
            raw[start : start + step] = wire.opaque(
                self._randomise(items[start : start + step], entropy)
            )
        return Reports(self.fingerprint, rows, simulated=entropy.seeded)

    def _to_json(self) -> bytes:
        header = {
            "format": SPEC_FORMAT,
            "format_version": SPEC_FORMAT_VERSION,
            "fingerprint": self.fingerprint,
        }
        return json.dumps(header | self._identity(), ensure_ascii=False, indent=2).encode() + b"\n"

    def _identity(self) -> dict[str, Any]:
        parameters = {name: _plain(value) for name, value in self.__getstate__().items()}
        return {"mechanism": self.name, "version": self.version, "parameters": parameters}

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
