"""What every sketch over an oracle shares, and how its rows lie in a tally."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Bools, Cells, Floats, Ints, Rows, unsigned_for
from ..core.domain import NO_VALUE
from ..core.entropy import Entropy
from ..core.errors import InputError, require_flag, require_integer
from ..core.hashing import MAX_HASH_SEED, Words, fresh_hash_seed, hash_strings
from ..core.limits import MAX_DOMAIN, MAX_USERS_PER_TABLE
from ..core.payload import Field, joined, payload_dtype, separated
from ..core.spec import BEST, added_later, sizing
from ..core.values import distinct_strings
from ..counting.estimates import Counts, Estimates
from ..counting.mechanism import Mechanism
from ..counting.tally import Tally
from ..oracles.by_name import ORACLES
from ..oracles.choose import choose
from ..oracles.forecast import Crowd, Forecast
from ..oracles.oracle import Oracle
from .decoded import DecodedSketch, columns_of
from .sizing import EXPECTED_USERS, best_shape

MAX_ROWS = 2**16

_SET_BY_WRAPPER = ("epsilon", "domain", "time_resolution", "metric", "optional")
# Sizing tries every oracle at every width, and a plan sizes many sketches at one epsilon.
_best_oracle = lru_cache(maxsize=64)(choose)


class OracleChoice(dict[str, Any]):
    """An oracle's name and its own parameters. Hashable, so that a frozen spec can hold it."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    @classmethod
    def given(cls, given: Any, fixed: Mapping[str, Any] | None = None) -> "OracleChoice":
        """From the `oracle` that a user gave: a name, a mapping or nothing."""
        choice = cls({"name": "auto", **(fixed or {})})
        if given is not BEST:
            choice.update(given if isinstance(given, Mapping) else {"name": given})
        choice["name"] = str(choice["name"]).strip().lower()
        ORACLES.parameter_names(choice["name"])
        for key in set(_SET_BY_WRAPPER).intersection(choice):
            raise InputError(f"The spec sets its oracle's {key}. Remove oracle.{key}.")
        return choice

    @classmethod
    def of(cls, oracle: Oracle) -> "OracleChoice":
        """With every parameter filled in, as a spec stores it."""
        stored = oracle.stored_parameters().items()
        return cls(
            name=oracle.name, **{key: it for key, it in stored if key not in _SET_BY_WRAPPER}
        )


@dataclass(frozen=True, kw_only=True)
class Stacked(Mechanism):
    """A mechanism for any string, whose payloads and cells are those of a `Stack`.

    Args:
        optional: whether the empty string, which a device sends for a missing value, means that
            it has no value. Results then have a last row for it, `(no value)`.
    """

    optional: bool = added_later(False)

    def __post_init__(self) -> None:
        self._set("optional", require_flag("optional", self.optional))
        super().__post_init__()

    @property
    @abstractmethod
    def _stack(self) -> "Stack": ...

    @property
    def payload_fields(self) -> tuple[Field, ...]:
        return self._stack.fields

    @property
    def cell_count(self) -> int:
        return self._stack.cell_count

    def malformed(self, rows: Rows) -> Bools:
        return self._stack.malformed(rows)

    def add_payloads(self, cells: Cells, rows: Rows) -> None:
        self._stack.add(cells, rows)

    def sender_cells(self, cells: Cells) -> list[Cells]:
        return [self._stack.senders(cells)]

    def shown_as(self, values: Sequence[str]) -> list[Any]:
        return [value or NO_VALUE for value in values] if self.optional else list(values)

    def decode(self, tally: Tally, confidence: float, candidates: list[str], ask_again: Any) -> Any:
        if not self.optional:
            return super().decode(tally, confidence, candidates, ask_again)
        listed = [text for text in candidates if text not in ("", NO_VALUE)]
        counts = self.estimate_counts(tally.checked_cells(), tally.n, [*listed, ""])
        counts.value[-1] = NO_VALUE
        return Estimates.of(tally, counts, confidence, ask_again)


@dataclass(frozen=True, kw_only=True)
class Sketch(Stacked):
    """Draws one row, hashes the value to a column of that row, and reports it through an oracle.

    Argument: the row is drawn without looking at the value. Given the row, any two values become
    two items of the oracle, whose guarantee covers every pair. So the hashes need not be secret
    or even good.

    Args:
        oracle: an oracle's name, or a mapping such as {"name": "flh", "k": 500}.
        hash_seed: the hashes' public seed, by default a random one. One seed repeats its
            collisions in every run, so draw a new one for each collection.
        users: the number of reports expected, from which the default size follows.
    """

    # What the subclass calls its numbers of rows and of columns.
    shape_names: ClassVar[tuple[str, str]] = ("rows", "columns")
    _fewest_columns: ClassVar[int] = 2
    _only_oracle: ClassVar[Mapping[str, Any] | None] = None

    oracle: str | Mapping[str, Any] = BEST
    hash_seed: int = BEST
    users: int = sizing(EXPECTED_USERS)

    @abstractmethod
    def _estimate(self, table: DecodedSketch, texts: list[str]) -> Counts:
        """Estimates the candidates from a table that holds some reports."""

    @property
    def shape(self) -> tuple[int, int]:
        rows, columns = self.shape_names
        return getattr(self, rows), getattr(self, columns)

    @property
    def hash_width(self) -> int:
        """How many results a hash has."""
        return self.shape[1]

    @property
    def probes(self) -> int:
        """How many hashes each row has."""
        return 1

    def _domain_for(self, columns: int) -> int:
        return columns

    def send_columns(self, columns: Ints, entropy: Entropy) -> Rows:
        return self.inner_oracle.draw_payloads(
            columns.astype(unsigned_for(self.hash_width)), entropy
        )

    def terms(self, counts: Floats, noise: Floats, senders: Floats) -> tuple[Floats, Floats]:
        """From each row's item counts: every column's unbiased term, and its oracle noise.

        Each other user lands on a key's column with chance 1/width, which is taken out.
        """
        width = self.hash_width
        return (width * counts - senders) / (width - 1), noise * (width / (width - 1)) ** 2

    def forecast(self, crowd: Crowd) -> Forecast:
        """For a look-up of `terms` with the mean."""
        (rows, columns), oracle = self.shape, self.inner_oracle
        stretch = columns / (columns - 1)
        noise = crowd.users * oracle.mean_variance
        noise += crowd.holders * oracle.holder_variance / stretch
        collisions = (crowd.others + crowd.other_pairs / rows) / (columns - 1)
        return Forecast(
            variance=stretch**2 * noise + collisions,
            sway=max(stretch * abs(added - 1 / columns) for added in oracle.contribution_range),
            updates=oracle.updates_per_report + 1,
            decoding=rows * (oracle.decoding_steps + self.probes * crowd.size),
        )

    def _settle(self) -> None:
        self._settle_integer("hash_seed", 0, MAX_HASH_SEED, fresh_hash_seed())
        self._set("oracle", self._checked_choice())
        users = require_integer("users", self.users, 1, MAX_USERS_PER_TABLE)
        (row_name, column_name), (rows, columns) = self.shape_names, self.shape
        self._settle_integer(row_name, 1, MAX_ROWS, BEST)
        self._settle_integer(column_name, self._fewest_columns, MAX_DOMAIN // 2, BEST)
        if rows is BEST or columns is BEST:
            rows, columns = best_shape(self._oracle_for, users, *self.shape)
            self._set(row_name, rows)
            self._set(column_name, columns)
        self._set("oracle", OracleChoice.of(self._oracle_for(self.shape[1])))

    def _checked_choice(self) -> OracleChoice:
        choice = OracleChoice.given(self.oracle, self._only_oracle)
        if self._only_oracle and choice != self._only_oracle:
            raise InputError(f"{self.name} has an oracle of its own. To pick one, use count-min.")
        return choice

    @property
    def _choice(self) -> OracleChoice:
        return OracleChoice(self.oracle)  # type: ignore[arg-type]

    def _oracle_for(self, columns: int) -> Oracle:
        given = self._choice
        name = given.pop("name")
        if name == "auto" and not given:
            return _best_oracle(self.epsilon, self._domain_for(columns))
        known = ORACLES.parameter_names(name)
        seed = {"hash_seed": self.hash_seed} if "hash_seed" in known else {}
        defaults = getattr(ORACLES[name], "row_defaults", {}) | seed
        shared = {"epsilon": self.epsilon, "domain": self._domain_for(columns)}
        return ORACLES.build(name, defaults | given | shared)

    @cached_property
    def inner_oracle(self) -> Oracle:
        return self._oracle_for(self.shape[1])

    @cached_property
    def _stack(self) -> "Stack":
        return Stack(self)

    def to_items(self, values: Iterable[Any]) -> Words:
        strings, codes = distinct_strings(values)
        return hash_strings(strings, self.hash_seed)[codes]

    def _keys(self, texts: list[str]) -> Words:
        return hash_strings([text.encode(errors="replace") for text in texts], self.hash_seed)

    def draw_payloads(self, items: Ints, entropy: Entropy) -> Rows:
        return self._stack.randomise(items, 0, entropy)

    def estimate_counts(self, cells: Cells, n: int, candidates: list[str]) -> Counts:
        if not n:
            return Counts.of_nobody(np.array(candidates, object))
        return self._estimate(self._stack.decode(cells)[0], candidates)


class Stack:
    """Copies of a sketch with unrelated hashes, numbered from `first`. A report goes to one.

    A payload is a slot and the oracle's payload. The cells are each slot's oracle's, and then the
    number of reports in each slot.
    """

    def __init__(self, sketch: Sketch, layers: int = 1, first: int = 0) -> None:
        self._sketch, self._oracle = sketch, sketch.inner_oracle
        self._rows, self._layers = sketch.shape[0], layers
        self._slots, self._first_slot = layers * self._rows, first * self._rows
        self.fields = (Field("slot", self._slots), *self._oracle.payload_fields)
        self.dtype = payload_dtype(self.fields)
        self.cell_count = self._slots * (self._oracle.cell_count + 1)

    def randomise(self, keys: Ints, layers: Ints | int, entropy: Entropy) -> Rows:
        """`layers` must not depend on the values: the slot is sent as it is."""
        count, probes = len(keys), self._sketch.probes
        slots = entropy.below(self._rows, count) + np.uint32(self._rows) * layers
        salts = (slots + self._first_slot) * probes
        if probes > 1:
            salts += entropy.below(probes, count)
        sent = self._sketch.send_columns(columns_of(keys, salts, self._sketch.hash_width), entropy)
        return joined(self.dtype, slots.astype(unsigned_for(self._slots)), sent)

    def malformed(self, rows: Rows) -> Bools:
        slots, sent = self._parts(rows)
        return (slots >= self._slots) | self._oracle.malformed(sent)

    def add(self, cells: Cells, rows: Rows) -> None:
        slots, sent = self._parts(rows)
        by_slot, senders = self._views(cells)
        self._oracle.add_by_slot(by_slot, slots, sent)
        np.add.at(senders, slots, 1)

    def senders(self, cells: Cells) -> Cells:
        return cells[-self._slots :]

    def decode(self, cells: Cells) -> list[DecodedSketch]:
        """One table for each layer, of those of its rows that hold reports."""
        by_slot, senders = self._views(cells)
        layers = np.arange(self._slots).reshape(self._layers, self._rows)
        return [self._table(by_slot, senders, slots[senders[slots] > 0]) for slots in layers]

    def _table(self, by_slot: Cells, senders: Cells, slots: Ints) -> DecodedSketch:
        shape, slope = (len(slots), self._oracle.item_count), 0.0
        counts, noise = np.empty(shape), np.empty(shape)
        for row, slot in enumerate(slots.tolist()):
            counts[row], noise[row], slope = self._oracle.debias(by_slot[slot], int(senders[slot]))
        terms, spread = self._sketch.terms(counts, noise, senders[slots, None].astype(float))
        probes = self._sketch.probes
        salts = (slots[:, None] + self._first_slot) * probes + np.arange(probes)
        return DecodedSketch(terms, spread, slope, senders[slots], salts, self._sketch.shape[1])

    def _parts(self, rows: Rows) -> list[Any]:
        return separated(rows, unsigned_for(self._slots), self._oracle.payload_dtype)

    def _views(self, cells: Cells) -> tuple[Cells, Cells]:
        return cells[: -self._slots].reshape(self._slots, -1), self.senders(cells)
