"""The public description of a release of hierarchical heavy hitters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..core.central.noise import Noise
from ..core.entropy import Entropy, optional_seed
from ..core.errors import InputError, require_integer, require_one_of
from ..core.limits import MAX_CONTRIBUTIONS, MAX_USERS_PER_TABLE
from ..core.roles import Query
from ..storage.ledger import Ledger, spending
from .by_name import as_hierarchy
from .findings import Findings, labels
from .hierarchy import Hierarchy
from .lattice import Lattice, place
from .methods.baselines import PerLevelLaplace, TreeCounting
from .methods.method import ExactMethod, Method
from .methods.misra_gries import MisraGries, Sketches
from .methods.offline import Offline
from .methods.ordered import Ordered
from .names import as_tuples
from .records import Counted, Records, bounded
from .result import HeavyNodes
from .trie import Trie

METHODS: dict[str, type[Method]] = {
    kind.name: kind for kind in (Offline, MisraGries, Ordered, PerLevelLaplace, TreeCounting)
}

_MOST_SIZE = 2**20
_LEAST_EPSILON_OF_A_RECORD = 0.001
_SIMULATION = (
    "This result is a simulation and protects nobody: anyone who knows the seed can undo its "
    "noise. A real release would have this guarantee: "
)


@dataclass(frozen=True, kw_only=True)
class HierarchyQuery(Query):
    """Asks which nodes of a hierarchy are heavy once their heavy descendants are taken out.

    Guarantee: (epsilon, delta)-DP for each release. Each method's class has the argument.
    Unit: one record added or removed; with `max_contributions`, one user with all their records.
    Trusts: whoever runs it, and every worker: they see the raw records. Not the result's readers.

    Args:
        hierarchy: a `Hierarchy` or a name: ipv4, ipv4-bits, ipv6, path, url, domain, date, geohash
            or columns:A,B,C. Give a pair for two dimensions; values are then pairs.
        threshold: the least residual of a heavy node. One too low for the budget is refused.
        method: offline; misra-gries or ordered, in bounded memory; or a baseline, laplace or
            tree-counting.
        max_contributions: how many of each user's records are kept, at random.
        counters: for misra-gries and ordered, the keys kept on each level; 1,024 by default. It
            should be over twice the records divided by the threshold.
        rounds: for tree-counting, how many levels may hold heavy nodes.
    """

    hierarchy: str | Hierarchy | Sequence[str | Hierarchy]
    threshold: int
    epsilon: float
    delta: float
    method: str = "offline"
    max_contributions: int | None = None
    counters: int | None = None
    rounds: int | None = None

    def __post_init__(self) -> None:
        least = self.algorithm.least_threshold
        if self.algorithm.threshold < least:
            raise InputError(
                f"A threshold of {self.threshold:,} is too low for this budget. The least usable "
                f"one is {least}: raise the threshold to that, or raise epsilon or delta."
            )

    def release(
        self,
        values: Iterable[Any],
        *,
        counts: Iterable[int] | None = None,
        users: Iterable[Any] | None = None,
        ledger: Ledger | None = None,
        seed: int | None = None,
    ) -> HeavyNodes:
        """Answers in this process's memory. Every call spends epsilon and delta again.

        Args:
            values: one for each row. A malformed or missing one starts at the root.
            counts: how many records each row stands for.
            users: each row's user, if the query has `max_contributions`.
            ledger: charged before the values are read.
            seed: makes the noise repeatable, and marks the result as a simulation.
        """
        self.require_users(users is not None)
        seed = optional_seed(seed)
        with spending(ledger, self.privacy_loss, self.purpose) as accounting:
            records = self.records_of(values, counts, users)
        if self.max_contributions:
            records = bounded(records, self.max_contributions, Entropy(seed, "bounding")).in_order()
        return self.draw(self.summarise(records, seed), seed, "", accounting)

    def exact(
        self, values: Iterable[Any], *, counts: Iterable[int] | None = None
    ) -> dict[str, int]:
        """The true heavy nodes and their residuals. NOT private: only for scoring on test data."""
        lattice = self._lattice(self.records_of(values, counts, None), self.threshold - 1)
        forests, nodes, residuals = lattice.sweep(lambda residuals: residuals >= self.threshold)
        return dict(zip(labels(forests, nodes), residuals.tolist(), strict=True))

    @cached_property
    def trees(self) -> tuple[Hierarchy, ...]:
        given: Any = (
            self.hierarchy if isinstance(self.hierarchy, list | tuple) else [self.hierarchy]
        )
        if len(given) not in (1, 2):
            raise InputError(f"There can be one hierarchy or two, not {len(given)}.")
        return tuple(map(as_hierarchy, given))

    @cached_property
    def algorithm(self) -> Method:
        if str(self.method).lower() == "exact":
            raise InputError(
                "No method turns the noise off. To score a method on test data, call "
                "HierarchyQuery.exact in Python."
            )
        kind = METHODS[require_one_of("method", self.method, METHODS)]
        if len(self.trees) == 2 and not kind.takes_two_dimensions:
            raise InputError(f"{kind.name} takes one hierarchy. For two, use offline.")
        size = None
        for name, value in ("counters", self.counters), ("rounds", self.rounds):
            if value is not None and name != kind.size_name:
                raise InputError(f"The method {kind.name} has no {name}. Leave it out.")
            size = size if value is None else require_integer(name, value, 1, _MOST_SIZE)
        each = 1 if self.max_contributions is None else self.max_contributions
        most = min(MAX_CONTRIBUTIONS, round(self.privacy_loss.epsilon / _LEAST_EPSILON_OF_A_RECORD))
        loss = self.privacy_loss.for_each_of(require_integer("max_contributions", each, 1, most))
        return kind(
            self.trees,
            require_integer("threshold", self.threshold, 1, MAX_USERS_PER_TABLE),
            loss,
            size,
        )

    @property
    def purpose(self) -> str:
        unit = "user" if self.max_contributions else "row"
        return f"heavy nodes by {self.algorithm.name}, for each {unit}"

    def require_users(self, given: bool) -> None:
        if given != bool(self.max_contributions):
            raise InputError("Users and max_contributions go together. Give both, or neither.")

    def records_of(self, values: Any, counts: Any, users: Any, time: int = 0) -> Records:
        columns = [values]
        if len(self.trees) == 2:
            pairs = as_tuples(values, ("one value", "the other"))
            if set(map(len, pairs)) - {2}:
                raise InputError("With two hierarchies, each value must be a pair.")
            columns = [[pair[side] for pair in pairs] for side in (0, 1)]
        return Records.of(self.trees, columns, counts, users, time)

    def empty_sketches(self, seed: int | None) -> Sketches:
        """With a hash key that whoever supplies the records cannot know."""
        return Sketches(Entropy(seed, "count-min").uniform("u1", 64).tobytes(), 0, {}, {})

    def _lattice(self, records: Records, floor: int) -> Lattice:
        tries = [
            Trie.of(tree, Counted(tree.sort_keys(nodes), records.counts)).pruned(floor)
            for tree, nodes in zip(self.trees, records.nodes, strict=True)
        ]
        return Lattice(tries, [place(tries, records)] if len(tries) == 2 else [])

    def summarise(self, records: Records, seed: int | None) -> Any:
        method: Any = self.algorithm
        if isinstance(method, ExactMethod):
            return self._lattice(records, method.floor)
        if isinstance(method, Ordered):
            return method.summarise([records])
        sketches = self.empty_sketches(seed)
        method.add(sketches, records)
        return sketches

    def draw(self, summary: Any, seed: int | None, window: str, accounting: str) -> HeavyNodes:
        return self.result_of(self.algorithm.draw(summary, Noise(seed, window)), seed, accounting)

    def result_of(self, findings: Findings, seed: int | None, accounting: str) -> HeavyNodes:
        return HeavyNodes.of(
            findings,
            method=self.algorithm.name,
            threshold=self.algorithm.threshold,
            epsilon=float(self.epsilon),
            delta=float(self.delta),
            simulated=seed is not None,
            privacy_statement=("" if seed is None else _SIMULATION)
            + f"{self._guarantee} {accounting}",
            noise_scale=float(self.algorithm.scale),
        )

    @property
    def _guarantee(self) -> str:
        unit = (
            "The unit is one row, or one of the records that a row's count stands for: a person "
            "with several is protected less."
        )
        if self.max_contributions:
            unit = (
                f"The unit is one user, with all their rows. At most {self.max_contributions} of "
                "each user's records were kept, at random, and the counts describe those."
            )
        return (
            f"This release has differential privacy with {self.privacy_loss}: "
            "adding or removing one unit "
            f"multiplies the chance of any result by at most exp(epsilon), and adds at most delta. "
            f"{unit}{self.algorithm.proviso} Whoever ran it, "
            "and its workers, saw the raw rows and are trusted; its readers are not."
        )
