"""The one writer of an output folder: the table in three formats, further files and a summary."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import IO, Any

import numpy as np
import pyarrow as pa

from .result import SHARE_COLUMNS, Files, Result, Section
from .table_files import write_avro_table, write_csv_table, write_parquet_table

Create = Callable[[str], IO[bytes]]
# It gives the text of report.html, from the sections and their summary.
DrawPage = Callable[[Sequence[Section], dict[str, Any]], str]

_ARROW_TYPES = {
    "double": pa.float64(),
    "long": pa.int64(),
    "int": pa.int32(),
    "boolean": pa.bool_(),
}


def write_folder(
    create: Create,
    sections: Sequence[Section],
    *,
    summary: Mapping[str, Any] | None = None,
    files: Files | None = None,
    page: DrawPage | None = None,
    kind: type[Result] = Result,
    label_names: Sequence[str] = (),
) -> dict[str, Any]:
    """Writes results of one kind, and returns their summary.

    Args:
        create: opens a new file of the folder, by name.
        sections: a result for each key and window, or just `[Section(result)]`.
        summary, files: these add to the results' own, and replace any of the same name.
        page: draws report.html. Without it there is no page.
        kind: the class of result that the folder is for, in case there are no sections.
        label_names: columns of labels that the table has even if no section does.
    """
    kind = type(sections[0].result) if sections else kind
    facts = kind.joint_summary(sections) | dict(summary or {})
    subfolders = kind.subfolders(sections)
    for name, own in subfolders.items():
        write_folder(partial(_create_within, create, name), own)
    contents: dict[str, Any] = {
        **({} if subfolders else _table_files(sections, kind, label_names)),
        **kind.joint_files(sections),
        **(files or {}),
        "summary.json": json.dumps(facts, indent=2, ensure_ascii=False).encode() + b"\n",
    }
    if page:
        contents["report.html"] = page(sections, facts).encode()
    for name, content in contents.items():
        with create(name) as file:
            if callable(content):
                content(file)
            else:
                file.write(content)
    return facts


def _create_within(create: Create, folder: str, name: str) -> IO[bytes]:
    return create(f"{folder}/{name}")


def _table_files(
    sections: Sequence[Section], kind: type[Result], label_names: Sequence[str]
) -> Files:
    table, schema = tabulate(sections, kind, label_names)
    return {
        "estimates.csv": partial(write_csv_table, table=table),
        "estimates.avro": partial(write_avro_table, table=table, schema=schema),
        "estimates.parquet": partial(write_parquet_table, table=table, time_columns=kind.times),
    }


def tabulate(
    sections: Sequence[Section], kind: type[Result], label_names: Sequence[str] = ()
) -> tuple[pa.Table, dict[str, Any]]:
    """The rows of all the sections as one table, and the Avro schema of a row."""
    columns, labels = [it.columns for it in sections], [it.labels for it in sections]
    label_names = list(dict.fromkeys(chain(*labels, label_names)))
    given = chain(() if sections else kind.empty_columns(), *columns, label_names)
    names = sorted(dict.fromkeys(given), key=SHARE_COLUMNS.__contains__)  # Shares go last.
    orders = [_listed_rows(section, "window_start" in label_names) for section in sections]
    owners = np.repeat(np.arange(len(sections)), np.array(list(map(len, orders)), int))
    table, fields = {}, []
    leading = list(kind.leading_columns)
    if sections and leading[:1] == ["value"]:
        leading[:1] = sections[0].result.value_names
    for name in dict.fromkeys(name for name in (*leading, *names) if name in names):
        if name in label_names:
            avro_type = "string"
            table[name] = pa.array([own.get(name, "") for own in labels]).take(owners)
        else:
            # A result may have a column that it leaves out when it is alone, such as `raw`.
            parts = [
                (own[name] if name in own else getattr(section.result, name))[order]
                for section, own, order in zip(sections, columns, orders, strict=True)
            ]
            column = np.concatenate(parts or [np.empty(0)])
            avro_type = kind.avro_type(name, column)
            table[name] = _as_arrow(column, avro_type)
        fields.append({"name": name, "type": avro_type})
    return pa.table(table), {"type": "record", "name": kind.record_name, "fields": fields}


def _listed_rows(section: Section, windowed: bool) -> Any:
    """Among windows, a section with none may only count reports rejected for having no time."""
    is_listed = section.window or section.result.has_reports or not windowed
    return section.result.row_order() if is_listed else np.empty(0, int)


def _as_arrow(column: Any, avro_type: Any) -> pa.Array:
    if "string" not in avro_type:
        return pa.array(column, _ARROW_TYPES[avro_type])
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    texts = column.tolist()
    return pa.array(texts if "null" in avro_type else map(str, texts), pa.string(), size=len(texts))
