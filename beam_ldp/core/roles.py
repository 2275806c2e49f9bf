"""The roles that a spec takes on as it needs them. Code that needs one role asks for that role."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np

from .arrays import Bools, Cells, Ints, Rows
from .central.budget import Loss
from .entropy import Entropy
from .errors import InputError
from .payload import Field, opaque, out_of_range, payload_dtype
from .reports import Reports
from .spec import Spec

Draw = Callable[[Ints, Entropy], Rows]
Role = TypeVar("Role")


def require_role(spec: Any, role: type[Role]) -> Role:
    """Gives the spec back if it really inherits the role, which `isinstance` does not promise."""
    if role in type(spec).__mro__:
        return spec
    if isinstance(spec, Spec):
        raise InputError(spec.usage)
    raise InputError(f"Expected a spec, not a {type(spec).__name__}. Use load_spec or choose.")


class Reporting(Spec):
    """What a device and a collector must agree on: the layout of a report."""

    title: ClassVar[str]
    time_resolution: int
    # Devices send no reports of a collection's own, but those of these specs.
    members: tuple[Any, ...] = ()

    @property
    @abstractmethod
    def payload_fields(self) -> tuple[Field, ...]:
        """The payload's layout."""

    @cached_property
    def payload_dtype(self) -> np.dtype[np.void]:
        return payload_dtype(self.payload_fields)

    def malformed(self, rows: Rows) -> Bools:
        """Which payloads no honest device could have sent."""
        return out_of_range(self.payload_fields, rows)


class Randomiser(Reporting):
    """The device's role: a value becomes an item, and an item becomes a random payload."""

    @abstractmethod
    def to_items(self, values: Iterable[Any]) -> Ints:
        """Maps values to the items that `draw_payloads` takes, one for each along axis 0."""

    @abstractmethod
    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        """Draws one payload for each item."""

    @property
    def stand_in(self) -> Any:
        """What a device that must not go silent reports for a value that `to_items` refuses."""
        domain = getattr(self, "domain", None)
        return None if domain is None or isinstance(domain.definition, tuple) else 0

    def device_drawer(self, state: str | os.PathLike[str] | None, value: Any = None) -> Draw:
        """How one device draws this value's payload, given the file in which it may keep state."""
        if state is not None:
            raise InputError(
                f"{self.name} remembers nothing: each report spends epsilon. Remove state."
            )
        return self.draw_payloads

    def report_items(self, items: Ints, entropy: Entropy, draw: Draw | None = None) -> Reports:
        draw = draw or self.draw_payloads
        rows = np.empty(len(items), self.payload_dtype)
        raw = opaque(rows)
        # Work in pieces whose temporary arrays stay in the processor's cache.
        step = max(1, min(2**15, 2**18 // rows.itemsize))
        for start in range(0, len(items), step):
            raw[start : start + step] = opaque(draw(items[start : start + step], entropy))
        return Reports(self.fingerprint, rows, simulated=entropy.seeded)


class Summable(Reporting):
    """The collector's role: payloads add into the integer cells of a tally."""

    @property
    @abstractmethod
    def cell_count(self) -> int:
        """How many integers a tally holds."""

    @abstractmethod
    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        """Adds well-formed payloads to a tally's cells. Must be exact and commutative."""

    @property
    def earlier_cell_counts(self) -> Mapping[str, int]:
        """By fingerprint, the earlier specs whose cells are the first so many of this one's."""
        return {}

    def sender_cells(self, cells: Cells) -> list[Cells]:
        """Each group of cells, if any, that counts every report exactly once."""
        return []


class Decoder(Spec):
    """The analyst's role: a tally becomes a result, of whichever kind suits the spec.

    The result may keep `tally`, and `ask_again`, which puts the same question to another tally.
    """

    finds_strings: ClassVar[bool] = False
    gives_counts: ClassVar[bool] = True
    # Whether each user counts for one value only, so that all the counts add up to the users.
    counts_add_up: ClassVar[bool] = True

    @abstractmethod
    def decode(self, tally: Any, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        """The result for the spec's own values, or for the candidates if it lists none."""

    def discover(self, tally: Any, confidence: float, top: int, ask_again: Any) -> Any:
        """The result for the most frequent strings, if `finds_strings`."""
        raise NotImplementedError

    @property
    def advice(self) -> str | None:
        """How other parameters would serve a search better, if they plainly would."""
        return None

    def shown_as(self, values: Sequence[str]) -> list[Any]:
        """Under which value a result would count each of these."""
        return list(values)

    def require_countable(self, has_candidates: bool) -> None:
        """Refuses, before any work is done, what `decode` could not do."""
        if not has_candidates:
            also = ", or find the frequent ones with discover" if self.finds_strings else ""
            raise InputError(
                f"A {self.name} spec lists no values. Pass the candidates to count, as "
                f"--candidates TABLE or candidates=[...]{also}."
            )

    def require_counts(self, rule: str) -> None:
        """Refuses to post-process figures that do not suit the rule."""
        if not self.counts_add_up and rule.startswith(("norm", "power-law")):
            raise InputError(
                f"{rule} assumes that the counts add up to the users, which a {self.name}'s do "
                "not. Use non-negative, base-cut or empirical-bayes."
            )
        if not self.gives_counts:
            raise InputError(
                f"Post-processing is for counts, and a {self.name} spec gives none. Remove it."
            )

    def require_searchable(self) -> None:
        if not self.finds_strings:
            raise InputError(
                f"Reports under {self.name} can only be counted for known values. Use estimate, "
                "or collect under pem, sfp or treehist to discover strings."
            )


class Query:
    """A curator's role: raw records become an exact summary, which is released with noise."""

    epsilon: float
    delta: float

    @cached_property
    def privacy_loss(self) -> Loss:
        """What one release charges to a ledger."""
        return Loss.checked(self.epsilon, self.delta)

    @property
    @abstractmethod
    def purpose(self) -> str:
        """What the ledger says that the charge was for."""
