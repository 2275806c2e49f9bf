"""The role that every result takes on, so that one writer and one page serve them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Ints
from ..core.errors import require_integer
from ..core.times import iso
from ..storage.files import RELEASE_FILE
from .grouped_release import dump_groups
from .pictures import Bars, Lines
from .text import aligned, label

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Columns = dict[str, NDArray[Any]]
# Each file's name, with its bytes or a function that writes them.
Files = Mapping[str, bytes | Callable[[IO[bytes]], object]]

INTERVAL_COLUMNS = ("value", "estimate", "std_error", "low", "high")
SHARE_COLUMNS = ("share", "share_low", "share_high")
SIMULATION_NOTICE = (
    "This result is a simulation and protects nobody: it holds true counts, or noise that anyone "
    "who knows the seed can undo. A real collection would have this guarantee:"
)


class Result(ABC):
    """A table of estimates, with all that is needed to print, draw and store it.

    It assumes nothing about what is estimated, or about where the error bars come from.
    """

    # The columns, each of which is an attribute that holds an array.
    column_names: ClassVar[tuple[str, ...]] = INTERVAL_COLUMNS
    # The Avro type of each column that does not simply take its array's.
    column_types: ClassVar[dict[str, Any]] = {"value": "string"}
    # In files these columns come first, and in this order. They may include a section's own.
    leading_columns: ClassVar[tuple[str, ...]] = ()
    # The columns whose text is a time, or empty.
    times: ClassVar[tuple[str, ...]] = ("window_start", "window_end")
    record_name: ClassVar[str] = "beam_ldp.v1.Estimate"
    row_noun: ClassVar[str] = "values"
    nothing_found: ClassVar[str] = "No string stands out from the noise."
    # Whether the rows compete for the top, as counts do. A mean and a sum do not.
    is_ranked: ClassVar[bool] = True
    printed_rows: ClassVar[int] = 15
    drawn_rows: ClassVar[int] = 20
    picture_heading: ClassVar[str] = "The most frequent values"
    # The whole numbers of the summary that head the page, with their names there.
    highlights: ClassVar[dict[str, str]] = {
        "reports": "Reports",
        "rejected": "Rejected",
        "late": "Late",
        "duplicate": "Duplicate",
        "outside": "Outside the period",
    }

    if TYPE_CHECKING:  # A result may give each of these as a field or as a property.

        @property
        def title(self) -> str: ...

        @property
        def unit(self) -> str:
            """What the estimates measure, such as "users" or "minutes"."""

        @property
        def simulated(self) -> bool: ...

        @property
        def privacy_statement(self) -> str: ...

        @property
        def caveats(self) -> Sequence[str]:
            """What a reader must know besides the numbers."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """What summary.json says of this result. The page shows its "privacy"."""

    @abstractmethod
    def facts(self) -> list[str | None]:
        """The phrases under the printed table. Any that is None is left out."""

    def files(self) -> Files:
        """What an output folder stores besides the table and the summary."""
        return {}

    def columns(self) -> Columns:
        return {name: getattr(self, name) for name in self.column_names}

    @classmethod
    def empty_columns(cls) -> tuple[str, ...]:
        """The header of a table of no results."""
        return cls.column_names

    def row_order(self) -> Ints:
        """The positions of the rows as files list them. By default the largest comes first."""
        return np.argsort(-self.columns()["estimate"], kind="stable")

    @property
    def value_names(self) -> tuple[str, ...]:
        """The columns that stand in the place of "value"."""
        return ("value",)

    @property
    def has_reports(self) -> bool:
        return True

    @classmethod
    def joint_summary(cls, sections: Sequence["Section"]) -> dict[str, Any]:
        """The summary of a folder: what its sections agree on, and under "groups" the rest."""
        summaries = [section.result.summary() for section in sections]
        if len(sections) == 1 and not sections[0].labels:
            return summaries[0]
        shared = {
            name: fact
            for summary in summaries[:1]
            for name, fact in summary.items()
            if all(other.get(name) == fact for other in summaries)
        }
        groups = [
            section.labels | {name: fact for name, fact in summary.items() if name not in shared}
            for section, summary in zip(sections, summaries, strict=True)
        ]
        simulated = any(section.result.simulated for section in sections)
        return shared | {"simulated": simulated, "groups": groups}

    @classmethod
    def joint_files(cls, sections: Sequence["Section"]) -> Files:
        """The further files of a folder. Those of a group start with its number in "groups"."""
        files, releases = {}, []
        for number, section in enumerate(sections, 1):
            prefix = f"group-{number}-" if section.labels else ""
            for name, content in section.result.files().items():
                files[prefix + name] = content
                if prefix and name == RELEASE_FILE:
                    releases.append((section.labels, content))
        # It is this name that keeps a folder from being replaced.
        return files | ({RELEASE_FILE: dump_groups(releases)} if releases else {})

    @classmethod
    def subfolders(cls, sections: Sequence["Section"]) -> dict[str, list["Section"]]:
        """For a result made of others: their sections by name, which stand for its table."""
        return {}

    def shown_rows(self, top: int) -> Ints:
        """The positions of the rows that a reader sees, if there is room for `top`."""
        return self.row_order()[:top]

    def shown_columns(self) -> Columns:
        """The columns that a reader sees."""
        return self.columns()

    def share_columns(self) -> Columns:
        """The `SHARE_COLUMNS`, if the rows count members of a crowd of known size."""
        return {}

    @property
    def byline(self) -> str:
        """The line under the page's title, which says how the result was made."""
        return ", ".join(filter(None, self.facts()))

    def listed_rows(self, top: int) -> tuple[Ints, list[int] | None]:
        """The rows of the page's table, and their indents if they form a tree."""
        return self.shown_rows(top), None

    def listed_columns(self) -> Columns:
        """The columns of the page's table."""
        return self.shown_columns()

    def row_label(self, row: int) -> str:
        return self.format_text("value", self.columns()["value"][row])

    def explanation(self) -> list[str]:
        """Paragraphs for the page that say how to read the picture and the table."""
        return []

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars | Lines:
        """What to draw, if there is room for `top` rows."""
        return self.bars(self.shown_rows(top), truth)

    def further_pictures(self) -> dict[str, Bars]:
        """What else the page of this result alone draws, by heading."""
        return {}

    def bars(self, rows: Ints, truth: NDArray[Any] | None, **changes: Any) -> Bars:
        """A picture of these rows. `changes` are further fields, or replace the usual ones."""
        usual: dict[str, Any] = {
            **{name: self.columns()[name][rows] for name in ("estimate", "low", "high")},
            "labels": list(map(self.row_label, rows)),
            "truth": None if truth is None else truth[rows],
            "confidence": getattr(self, "confidence", 0.95),
        }
        return Bars(rows=rows, unit=self.unit, **usual | changes)

    def format_number(self, number: float) -> str:
        return f"{round(number):,}"

    def format_figure(self, column: str, number: float) -> str:
        if column not in SHARE_COLUMNS:
            return self.format_number(number)
        return "" if np.isnan(number) else f"{number:z.2%}"

    def format_text(self, column: str, value: Any) -> str:
        return label(value)

    def format_table(self, top: int | None = None, **more: NDArray[Any]) -> str:
        """The first rows, with `more` as further columns, and then the facts and caveats."""
        shown = self.shown_rows(self.printed_rows if top is None else top)
        texts, numbers = {}, {}
        # A terminal has room for a share, but not for its interval too.
        share = dict(list(self.share_columns().items())[:1])
        for name, column in (self.shown_columns() | more | share).items():
            if "string" in self.avro_type(name, column):
                texts[name] = [self.format_text(name, value) for value in column[shown]]
            else:
                numbers[name] = [self.format_figure(name, number) for number in column[shown]]
        facts = [
            f"{len(shown):,} of {len(self):,} {self.row_noun}",
            *self.facts(),
            "simulation" if self.simulated else None,
        ]
        lines = aligned(texts, numbers) if len(self) else [self.nothing_found]
        return "\n".join([*lines, f"({', '.join(filter(None, facts))})", *self.caveats])

    @classmethod
    def avro_type(cls, name: str, column: NDArray[Any]) -> Any:
        kinds = {"f": "double", "i": "long", "u": "long", "b": "boolean"}
        return cls.column_types.get(name) or kinds.get(column.dtype.kind, "string")

    def to_pandas(self) -> "pd.DataFrame":
        """The columns as a data frame, with the rows in the order of the arrays."""
        import pandas as pd

        return pd.DataFrame(self.columns() | self.share_columns())

    def plot(self, top: int | None = None, ax: "Axes | None" = None) -> "Figure":
        """Draws the first `top` rows with their intervals, on `ax` or in a new figure."""
        from .plotting import plot

        top = self.drawn_rows if top is None else require_integer("top", top, 1, 1000)
        return plot(self.picture(top), ax, self.simulated, self.nothing_found)

    def __len__(self) -> int:
        return len(self.columns()["estimate"])

    def __repr__(self) -> str:
        return self.format_table()


class Section(NamedTuple):
    """The result for one key and window. In a simulation, `truth` has each row's true figure."""

    result: Any
    key: str | None = None
    window: tuple[datetime, datetime] | None = None
    truth: NDArray[Any] | None = None

    @property
    def labels(self) -> dict[str, str]:
        labels = {} if self.key is None else {"key": self.key}
        if self.window:
            labels |= {"window_start": iso(self.window[0]), "window_end": iso(self.window[1])}
        return labels

    @property
    def columns(self) -> Columns:
        truth = {} if self.truth is None else {"truth": self.truth}
        return self.result.columns() | truth | self.result.share_columns()


def marked(statement: str, simulated: bool) -> str:
    """A privacy statement, with a warning in front if the result is a simulation."""
    return f"{SIMULATION_NOTICE} {statement}" if simulated else statement
