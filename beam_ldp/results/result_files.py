"""The files of an output folder: estimates as CSV and Avro, tallies, and a summary."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple

import fastavro
import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Ints
from ..core.times import iso
from ..counting import tally_format
from ..counting.estimates import Estimates
from ..counting.tally import Tally
from ..counting.tally_format import Window

Create = Callable[[str], IO[bytes]]

_TEXT_COLUMNS = ("key", "window_start", "window_end", "value", "query")
_ORDER = (
    "value",
    "estimate",
    "std_error",
    "low",
    "high",
    "raw",
    "truth",
    "truncated",
    *_TEXT_COLUMNS[:3],
)
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_ROWS_AT_ONCE = 2**16


class Section(NamedTuple):
    """The result for one key and window."""

    estimates: Estimates
    key: str | None = None
    window: Window | None = None
    truth: Ints | None = None

    @property
    def labels(self) -> dict[str, str]:
        labels = {} if self.key is None else {"key": self.key}
        if self.window:
            labels |= {"window_start": iso(self.window[0]), "window_end": iso(self.window[1])}
        return labels

    @property
    def columns(self) -> dict[str, Any]:
        return self.estimates.columns() | ({} if self.truth is None else {"truth": self.truth})


def write_results(
    create: Create,
    sections: Sequence[Section],
    tallies: Iterable[tally_format.Stored] | None = None,
    **more: Any,
) -> dict[str, Any]:
    """Writes the four files, with `more` added to the summary, and returns the summary.

    tally.avro gets `tallies`, or by default those of the sections.
    """
    if tallies is None:
        tallies = (part.estimates.tally.to_stored(part.key, part.window) for part in sections)
    present = set(_ORDER[:5]).union(*({*section.labels, *section.columns} for section in sections))
    names = [name for name in _ORDER if name in present]
    with create("estimates.csv") as file:
        write_csv(file, names, _rows(sections, names, _for_spreadsheet))
    with create("estimates.avro") as file:
        rows = _rows(sections, names, lambda name, column: column)
        records = (dict(zip(names, row, strict=True)) for row in rows)
        write_avro(file, estimates_schema(names), records)
    with create("tally.avro") as file:
        tally_format.write_file(file, tallies)
    summary = _summary(sections) | more
    with create("summary.json") as file:
        file.write(summary_json(summary))
    return summary


def write_columns(
    create: Create, columns: Mapping[str, NDArray[Any]], order: Ints | slice = slice(None)
) -> None:
    """Writes estimates.csv and estimates.avro from one array for each column."""
    names, cells = list(columns), [column[order].tolist() for column in columns.values()]
    with create("estimates.csv") as file:
        write_csv(file, names, zip(*map(_for_spreadsheet, names, cells), strict=True))
    with create("estimates.avro") as file:
        records = (dict(zip(names, row, strict=True)) for row in zip(*cells, strict=True))
        write_avro(file, estimates_schema(names), records)


def summary_json(summary: dict[str, Any]) -> bytes:
    return json.dumps(summary, indent=2, ensure_ascii=False).encode() + b"\n"


def write_avro(file: IO[bytes], schema: dict[str, Any], records: Iterable[dict[str, Any]]) -> None:
    # A fixed sync marker makes equal results equal files.
    fastavro.writer(file, schema, records, sync_marker=b"beam-ldp results")


def write_csv(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(rows)
    text.detach()


def defuse(text: str) -> str:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def estimates_schema(names: Sequence[str]) -> dict[str, Any]:
    kinds: dict[str, Any] = dict.fromkeys(_TEXT_COLUMNS, "string") | {
        "item": ["null", "string"],
        "query_rank": "int",
        "truth": "long",
        "level": "int",
        "truncated": "boolean",
    }
    fields = [{"name": name, "type": kinds.get(name, "double")} for name in names]
    return {"type": "record", "name": "beam_ldp.v1.Estimate", "fields": fields}


def _rows(
    sections: Sequence[Section], names: Sequence[str], show: Callable[[str, list[Any]], list[Any]]
) -> Iterator[tuple[Any, ...]]:
    """Each section's rows, largest estimate first."""
    for section in sections:
        if "window_start" in names and not (section.window or section.estimates.n):
            continue  # It only counts the reports that were rejected for having no time.
        ranking, labels = section.estimates.ranking(), section.labels
        columns = {"raw": section.estimates.raw} | section.columns
        for part in np.array_split(ranking, range(_ROWS_AT_ONCE, len(ranking), _ROWS_AT_ONCE)):
            cells = {name: columns[name][part].tolist() for name in names if name in columns}
            cells["value"] = list(map(str, cells["value"]))
            shown = (
                show(name, cells[name])
                if name in cells
                else show(name, [labels.get(name, "")]) * len(part)
                for name in names
            )
            yield from zip(*shown, strict=True)


def _for_spreadsheet(name: str, column: list[Any]) -> list[Any]:
    if name == "truncated":
        return ["true" if cut else "false" for cut in column]
    if name == "item":  # None is a wildcard. No record has an empty item.
        return [defuse(item or "") for item in column]
    return list(map(defuse, column)) if name in _TEXT_COLUMNS else column


def report_counts(tallies: Iterable[Tally]) -> dict[str, int]:
    counts = sum((tally.counts for tally in tallies), Counter())
    return {"reports": counts["accepted"]} | {
        name: counts[name] for name in tally_format.COUNTERS[1:]
    }


def _summary(sections: Sequence[Section]) -> dict[str, Any]:
    results = [section.estimates for section in sections]
    summary: dict[str, Any] = {
        **report_counts(result.tally for result in results),
        "epsilon": None,
        "delta": 0,
        "simulated": any(result.simulated for result in results),
    }
    if results:
        result = max(results, key=lambda result: result.simulated)
        summary |= {
            "epsilon": result.tally.spec.epsilon,
            "mechanism": result.tally.spec.name,
            "fingerprint": result.tally.spec.fingerprint,
            "confidence": result.confidence,
            "postprocess": result.postprocessed,
            "bias": next(filter(None, (result.bias for result in results)), None),
            "privacy": result.privacy_statement,
        }
    if any(section.labels for section in sections):
        summary["groups"] = [
            section.labels | report_counts([section.estimates.tally]) for section in sections
        ]
    return summary
