"""A released set of heavy nodes, and the format in which it is stored."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Ints
from ..results.pictures import Bars
from ..results.result import INTERVAL_COLUMNS, Columns, Files, Result
from ..results.text import label
from ..storage.documents import Envelope, read_bytes, typed
from ..storage.files import RELEASE_FILE, PathLike
from .findings import Findings

_COLUMNS = (*INTERVAL_COLUMNS, "level", "total", "total_low", "total_high")
_FORMAT = Envelope("heavy nodes", 2, indent=None, ensure_ascii=False)
_ARRAY_TYPES = dict.fromkeys(_COLUMNS, float) | {"value": str, "level": int, "parent": int}


@dataclass(frozen=True, eq=False, repr=False)
class HeavyNodes(Result):
    """The nodes that are heavy once the heavy nodes under them are taken out; largest first.

    All of it is differentially private, and may be published.

    Attributes:
        value: each node's label.
        estimate, std_error, low, high: its residual, which is the records under it and under no
            other node here, with an interval that holds at least 95 times in 100.
        level: its depth; 0 for the root. In two dimensions, the sum of both depths.
        total, total_low, total_high: its residual plus those of the nodes here that are under it.
        parent: the position of the nearest node here that is above it, or -1.
        records: a noisy number of records if the method has one, else None.
        caveats: what a reader must know besides the numbers.
        noise_scale: the Laplace scale of each draw, or sigma for misra-gries. None in a file of
            format version 1.
    """

    value: NDArray[Any]
    estimate: Floats
    std_error: Floats
    low: Floats
    high: Floats
    level: Ints
    total: Floats
    total_low: Floats
    total_high: Floats
    parent: Ints
    records: int | None
    caveats: tuple[str, ...]
    method: str
    threshold: int
    epsilon: float
    delta: float
    simulated: bool
    privacy_statement: str
    noise_scale: float | None = None

    title = "Hierarchical heavy hitters"
    unit = "records"
    column_names = _COLUMNS
    column_types = Result.column_types | {"level": "int"}
    row_noun = "nodes"
    nothing_found = "No node was selected as heavy."
    drawn_rows = 40
    picture_heading = "The tree"
    highlights: ClassVar = {"threshold": "Threshold", "reports": "Records, with noise"}

    @classmethod
    def of(cls, findings: Findings, **facts: Any) -> "HeavyNodes":
        order = np.argsort(-findings.columns["estimate"], kind="stable")
        columns = {name: column[order] for name, column in findings.columns.items()}
        columns["parent"] = np.append(np.argsort(order), -1)[columns["parent"]]
        return cls(**columns, records=findings.records, caveats=findings.caveats, **facts)

    @classmethod
    def load(cls, path: PathLike) -> "HeavyNodes":
        """Reads a `release.json`, or a window's file in a journal."""
        return cls.from_json(read_bytes(path), path)

    @classmethod
    def from_json(cls, content: bytes, name: PathLike) -> "HeavyNodes":
        kinds = {field.name: field.type for field in fields(cls)}
        with _FORMAT.opened(content, name) as (version, stored):
            if version != _version(stored):
                raise ValueError
            columns = {name: _column(stored.pop(name), kind) for name, kind in _ARRAY_TYPES.items()}
            _require_forest(columns)
            return cls(**columns, **{name: typed(it, kinds[name]) for name, it in stored.items()})

    @property
    def byline(self) -> str:
        return f"By the method {self.method}"

    def listed_rows(self, top: int) -> tuple[Ints, list[int]]:
        rows, indents = np.array(self.outline(top), int).reshape(-1, 2).T
        return rows, indents.tolist()

    def picture(self, top: int, truth: NDArray[Any] | None = None) -> Bars:
        rows, indents = self.listed_rows(top)
        # A long label keeps its end, since the tree shows how it starts.
        texts = [text if len(text) <= 52 else f"…{text[-51:]}" for text in self.value[rows]]
        tree = {"labels": [label(text, 52) for text in texts], "indents": indents}
        return self.bars(rows, truth, name="residual", threshold=self.threshold, **tree)

    def explanation(self) -> list[str]:
        return [
            "A node's estimate is its residual: the records under it and under no other heavy "
            "node. Its total adds the residuals of the heavy nodes below."
        ]

    def shown_columns(self) -> Columns:
        return {name: getattr(self, name) for name in (*INTERVAL_COLUMNS, "level", "total")}

    def format_text(self, column: str, value: Any) -> str:
        return label(value, 60)

    def facts(self) -> list[str | None]:
        loss = f"epsilon {self.epsilon:g}, delta {self.delta:g}"
        return [self.method, f"threshold {self.threshold:,}", loss]

    def summary(self) -> dict[str, Any]:
        copied = ("epsilon", "delta", "simulated", "method", "threshold", "caveats")
        return {
            "reports": self.records,
            "rejected": 0,  # A malformed record is counted at the root.
            **{name: getattr(self, name) for name in copied},
            "privacy": self.privacy_statement,
        }

    def files(self) -> Files:
        return {RELEASE_FILE: self.to_json()}

    def to_json(self) -> bytes:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.noise_scale is None:
            del stored["noise_scale"]
        return _FORMAT.dump(stored, _version(stored))

    def outline(self, top: int) -> list[tuple[int, int]]:
        """The largest nodes, each before those under it: (position, indent)."""
        children: dict[int, list[int]] = {}
        for node in sorted(range(min(top, len(self))), key=lambda node: self.total[node]):
            parent = self.parent[node]
            while parent >= top:
                parent = self.parent[parent]
            children.setdefault(int(parent), []).append(node)
        lines: list[tuple[int, int]] = []
        waiting = [(node, 0) for node in children.get(-1, [])]
        while waiting:
            lines.append(waiting.pop())
            node, indent = lines[-1]
            waiting += [(child, indent + 1) for child in children.get(node, [])]
        return lines


def no_findings() -> Findings:
    return Findings({name: _column([], kind) for name, kind in _ARRAY_TYPES.items()})


def _version(stored: dict[str, Any]) -> int:
    """Version 2 added the scale."""
    return 2 if "noise_scale" in stored else 1


def _column(items: Any, kind: Any) -> Any:
    return np.array(typed(items, list[kind]), object if kind is str else kind)


def _require_forest(columns: dict[str, Any]) -> None:
    """A parent is on a lower level, so following parents comes to an end."""
    level, parent = columns["level"], columns["parent"]
    if (
        len(set(map(len, columns.values()))) > 1
        or (parent < -1).any()
        or (np.append(level, -1)[parent] >= level).any()
        or (parent == len(level)).any()
    ):
        raise ValueError
