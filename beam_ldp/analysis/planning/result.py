"""A plan, and how it reads."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from ...core.errors import InputError, counted
from ...counting.mechanism import Mechanism
from ...results.text import aligned
from .ranking import FALSE_ALARM, FORGED_SHARE, POWER, Choice, grouped
from .round_numbers import percent, plain

if TYPE_CHECKING:
    import pandas as pd

# Past these a choice comes with a caution. The first two are the default limits of `choose`.
_LIGHT_BYTES, _LIGHT_UPDATES, _LIGHT_DECODING = 64, 512, 10**10
_WIDTH = 100
_LEGEND = (
    "std_error   the typical error of a count, in users\n"
    f"detectable  the least share found {POWER:.0%} of the time, at a {FALSE_ALARM:.0%} risk of "
    "any false find\n"
    "updates     the counters that the server visits to add a report; decoding, to estimate all\n"
    f"forged      the users that {FORGED_SHARE:.0%} more reports, all forged, could add to a count "
    "or take from it"
)


def _scaled(number: float, base: int, units: tuple[str, ...]) -> str:
    power = max(power for power in range(len(units)) if base**power <= max(number, 1))
    return f"{plain(number / base**power)}{units[power]}"


_COLUMNS: dict[str, Callable[[Choice], str]] = {
    "std_error": lambda choice: plain(choice.std_error),
    "detectable": lambda choice: (
        percent(choice.detectable_share) if choice.detectable_share <= 1 else "none"
    ),
    "payload": lambda choice: f"{choice.payload_bytes:,} B",
    "message": lambda choice: f"{choice.message_bytes:,} B",
    "tally": lambda choice: _scaled(choice.tally_bytes, 1024, (" B", " KiB", " MiB")),
    "updates": lambda choice: f"{choice.updates:,}",
    "decoding": lambda choice: _scaled(choice.decoding_steps, 1000, ("", *"kMGTP")),
    "forged": lambda choice: plain(choice.forged_shift),
}


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The mechanisms, best first. Iterate over them, or take one by position or by name.

    Attributes:
        choices: each has the columns of `to_pandas` as attributes, and its `spec`.
        left_out: for each mechanism that is not ranked, the reason.
        users, epsilon: as given, or as solved for.
        central_epsilon, delta: the guarantee if all the reports pass through a shuffler.
        discoverable: for each protocol, roughly the least share of users that must hold a string of
            typical length for a search to find it.
    """

    choices: tuple[Choice, ...]
    left_out: dict[str, str]
    users: int
    epsilon: float
    central_epsilon: float
    delta: float
    discoverable: dict[str, float]
    _typical_length: int
    _assumed: str
    _solved: str | None
    _tuned: Choice | None

    column_names: ClassVar[tuple[str, ...]] = tuple(_COLUMNS)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release's pickles say nothing of searches."""
        vars(self).update({"discoverable": {}} | state)

    @property
    def legend(self) -> str:
        return _LEGEND

    @property
    def spec(self) -> Mechanism:
        """The spec of least predicted error."""
        return self.choices[0].spec

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each choice, best first."""
        import pandas as pd

        return pd.DataFrame(self.rows())

    def __getitem__(self, which: int | str) -> Choice:
        if not isinstance(which, str):
            return self.choices[which]
        for choice in self.choices:
            if choice.mechanism == which:
                return choice
        ranked = f"It ranks {', '.join(choice.mechanism for choice in self)}."
        raise InputError(f"This plan has no {which!r}. {self.left_out.get(which, ranked)}")

    def __iter__(self) -> Iterator[Choice]:
        return iter(self.choices)

    def __len__(self) -> int:
        return len(self.choices)

    def __repr__(self) -> str:
        shuffled = (
            f"Through a shuffler that mixes {counted(self.users, 'report')}, the central "
            f"epsilon is at most {self.central_epsilon:g}, with delta {self.delta:g}."
        )
        paragraphs = [
            textwrap.fill(text, _WIDTH, break_on_hyphens=False)
            for text in (shuffled, *self.caveats())
        ]
        left_out = "\n  ".join(["Left out:", *grouped(self.left_out)]) if self.left_out else None
        return "\n\n".join(
            filter(None, [self._solved, self.format_table(), self.legend, *paragraphs, left_out])
        )

    def format_table(self) -> str:
        names = {"mechanism": [choice.mechanism for choice in self]}
        lines = aligned(names, {name: map(_COLUMNS[name], self) for name in self.column_names})
        facts = f"({counted(self.users, 'user')}, epsilon {self.epsilon:g}, best first)"
        return "\n".join([*lines, facts])

    def rows(self) -> list[dict[str, Any]]:
        shared = ("users", "epsilon", "central_epsilon", "delta")
        return [
            {name: value for name, value in choice._asdict().items() if name != "spec"}
            | {name: getattr(self, name) for name in shared}
            | {"discoverable_share": self.discoverable.get(choice.mechanism)}
            for choice in self
        ]

    def caveats(self) -> Iterator[str]:
        """What a reader must know besides the numbers."""
        best = self.choices[0]
        if best.mechanism == "set":
            yield "The error leaves out the bias from the cap, which `simulate` shows on a table."
        elif best.mechanism != "crosstab":
            yield (
                "Hash collisions, in flh and in whatever takes any string, depend on the data. "
                f"This assumes {self._assumed}."
            )
        if self.discoverable:
            shares = (
                f"{percent(share) if share <= 1 else 'more than all'} under {name}"
                for name, share in self.discoverable.items()
            )
            yield (
                f"For {', '.join(self.discoverable)} the figures are for listed candidates. To be "
                f"discovered with no list, a string of {counted(self._typical_length, 'byte')} "
                f"needs a larger share of the users: about {', '.join(shares)}."
            )
        if costs := _costs(best):
            caution = f"The best, {best.mechanism}, is costly: it takes {' and '.join(costs)}."
            if light := next((choice for choice in self if not _costs(choice)), None):
                caution += (
                    f" Consider mechanism {light.mechanism}, which is light and has "
                    f"{abs(light.std_error / best.std_error - 1):.1%} more error."
                )
            yield caution
        if self._tuned and self._tuned.std_error < 0.99 * best.std_error:
            yield (
                f"With other parameters than its defaults, {self._tuned.mechanism} has a standard "
                f"error of {plain(self._tuned.std_error)}. Mechanism auto, given max_bytes "
                f"{self._tuned.payload_bytes} and max_updates {self._tuned.updates}, finds them."
            )


def _costs(choice: Choice) -> list[str]:
    return [
        f"{amount:,} {what}"
        for amount, light, what in (
            (choice.payload_bytes, _LIGHT_BYTES, "bytes in each payload"),
            (choice.updates, _LIGHT_UPDATES, "updates for each report"),
            (choice.decoding_steps, _LIGHT_DECODING, "steps to estimate every value"),
        )
        if amount > light
    ]
