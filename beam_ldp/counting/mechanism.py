"""Specs under local privacy, and `Mechanism`, which has all four of their roles."""

import dataclasses
from abc import ABC
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.arrays import Cells
from ..core.entropy import Entropy
from ..core.errors import InputError, require_between, require_metric_name
from ..core.limits import MAX_EPSILON, MAX_PAYLOAD_BYTES, MAX_TALLY_CELLS, MIN_EPSILON
from ..core.reports import Reports
from ..core.roles import Decoder, Randomiser, Summable, require_role
from ..core.spec import added_later, plain
from ..storage.documents import Envelope, require_path
from ..storage.files import PathLike, write_atomically
from . import wire
from .estimates import Counts, Estimates
from .tally import Tally

SPEC_FORMAT = Envelope("spec", mend="Pass a file that `beam-ldp spec` wrote.", ensure_ascii=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LocalSpec(Summable, ABC):
    """A spec whose devices add the noise, and whose reports add into a `Tally`."""

    epsilon: float
    time_resolution: int = 3600
    metric: str | None = added_later(None)

    def __post_init__(self) -> None:
        self._set("epsilon", require_between("epsilon", self.epsilon, MIN_EPSILON, MAX_EPSILON))
        self._settle_integer("time_resolution", 1, 366 * 86400, best=3600)
        if self.metric is not None:
            require_metric_name(self.metric)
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

    def _settle(self) -> None:
        """Checks the mechanism's own parameters, and fills in those left as BEST."""

    def randomise(self, values: Iterable[Any], *, seed: int | None = None) -> Reports:
        """One report for each value, in order. Every call spends epsilon again.

        A seed makes the noise repeatable, hence worthless as privacy: the reports are marked as
        a simulation.
        """
        device = require_role(self, Randomiser)
        return device.report_items(device.to_items(values), Entropy(seed))

    def aggregate(self, reports: Reports | Iterable[bytes]) -> Tally:
        """Counts a block of reports, or devices' messages. Malformed ones count as rejected."""
        if not isinstance(reports, Reports):
            reports = wire.decode_messages(self, reports).reports
        tally = Tally(self)
        tally.add(reports)
        return tally

    def save(self, path: PathLike) -> None:
        """Writes the JSON file that devices and `load_spec` read."""
        with write_atomically(require_path("path", path)) as file:
            file.write(self.to_json())

    def to_json(self) -> bytes:
        return SPEC_FORMAT.dump(self._document())

    def _document(self) -> dict[str, Any]:
        document = {"fingerprint": self.fingerprint} | self.identity()
        if settings := self.stored_parameters("decoding"):
            document["decoding"] = settings
        return document

    def __getstate__(self) -> dict[str, Any]:
        """The parameters alone: cached tables are rebuilt, not shipped to workers."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mechanism(LocalSpec, Randomiser, Decoder):
    """A frozen, public description of how devices randomise and how their reports are counted.

    It holds no counts and no randomness, so it can be published, pickled and shared freely.

    Args:
        epsilon: the local privacy loss of one report.
        time_resolution: seconds to which a report's time is floored; exact times identify people.
        metric: a name for what is measured. It enters the fingerprint, so the reports of two
            metrics with the same parameters cannot be mixed.
    """

    @property
    def privacy_statement(self) -> str:
        """The guarantee, its unit and whom it trusts, in plain words."""
        epsilon = plain(self.epsilon)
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

    @property
    def _unit_statement(self) -> str:
        return "The unit is one report, so a person who sends k reports spends k times epsilon."

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        counts = self.estimate_counts(tally.checked_cells(), tally.n, candidates)
        return Estimates.of(tally, counts, confidence, ask_again)

    def discover(self, tally: Tally, confidence: float, top: int, ask_again: Any) -> Any:
        counts = self.search_strings(tally.checked_cells(), tally.n, top)
        return Estimates.of(tally, counts, confidence, ask_again)

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        """Estimates the domain's counts, or the candidates', from n reports, if `gives_counts`."""
        raise NotImplementedError

    def search_strings(self, cells: Cells, n: int, top: int) -> Counts:
        """Finds the most frequent strings without a list, if `finds_strings`."""
        raise NotImplementedError
