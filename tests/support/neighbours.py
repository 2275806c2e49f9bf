"""Tables with odd rows among them, and what a central command shows of one.

A row is a tuple of cells, or bytes, which stand in a text file as they are.
"""

import io
import json
import shutil
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pytest
from beam_ldp_pipelines.cli import main
from pyarrow import parquet

from tests.tables.saving import save_avro

FORMATS = ["csv", "tsv", "jsonl", "json", "parquet", "avro"]
ODD_CELLS = [
    *("", " ", None, "total", "(2 rows)", "value", "NA", "=1+1", "\x00", "\ufeff", "e\u0301"),
    *('"', '"open', 'a"b', "a,b", "a;b|c", "01/02/2024", "45000", "1e400", "x" * 200_000),
]
ODD_COUNTS = ["", None, "-1", "1.5", "1.234", "many"]
_SEPARATORS = {"csv": ",", "tsv": "\t"}


def odd_lines(kind, header):
    """Lines that a careful reader would refuse or remark on. Each is one row, and is not blank."""
    if kind in _SEPARATORS:
        gap = _SEPARATORS[kind].encode()
        repeated = gap.join(name.encode() for name in header)
        return [repeated, b'"open' + gap, b'x"' + gap + b'"y"z', b"\xff\xfe", (b"x" + gap) * 9]
    objects = [{}, {"other": "key"}, dict.fromkeys(header, ("a", "list")), [1], 7]
    lines = [json.dumps(odd).encode() for odd in objects]
    return {"json": lines, "jsonl": [*lines, b'{"cut', b"\xff\xfe"]}.get(kind, [])


def save(kind, header, rows):
    """Writes t.KIND in the working folder, and gives its name."""
    path = Path(f"t.{kind}")
    if kind in _SEPARATORS:
        lines = [_delimited(row, _SEPARATORS[kind]) for row in (header, *rows)]
        path.write_bytes(b"\n".join([*lines, b""]))
        return path.name
    records = [row if isinstance(row, bytes) else _record(header, row) for row in rows]
    if kind == "parquet":
        schema = pa.schema(dict.fromkeys(header, pa.string()))
        parquet.write_table(pa.Table.from_pylist(records, schema), path)
    elif kind == "avro":
        save_avro(path, dict.fromkeys(header, "string"), records)
    else:
        lines = [row if isinstance(row, bytes) else json.dumps(row).encode() for row in records]
        path.write_bytes(b"[%s]" % b",".join(lines) if kind == "json" else b"\n".join(lines))
    return path.name


class Shown(NamedTuple):
    """All that a run shows apart from its noisy results."""

    status: int
    messages: str
    files: list[str]
    figures: dict


def shown_by(command, noisy=()):
    """Runs the command in the working folder. `noisy` names the summary's figures with noise."""
    shutil.rmtree("out", ignore_errors=True)
    messages = io.StringIO()
    with (
        redirect_stdout(io.StringIO()),
        redirect_stderr(messages),
        pytest.raises(SystemExit) as stop,
    ):
        main([*command.split(), "-o", "out"])
    summary = {} if stop.value.code else json.loads(Path("out/summary.json").read_bytes())
    figures = {name: figure for name, figure in summary.items() if name not in noisy}
    files = sorted(path.name for path in Path("out").glob("*"))
    return Shown(stop.value.code, messages.getvalue(), files, figures)


def watch(monkeypatch, owner, method):
    """Gives a list that gains the arguments of each call, such as the exact summary of a draw."""
    calls, original = [], getattr(owner, method)

    def watched(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, method, watched)
    return calls


def _record(header, row):
    return dict(zip(header, _texts(row), strict=True))


def _texts(row):
    return [None if cell is None else str(cell) for cell in row]


def _delimited(row, separator):
    if isinstance(row, bytes):
        return row
    cells = [cell or "" for cell in _texts(row)]
    quoted = (
        '"{}"'.format(cell.replace('"', '""')) if {separator, '"'} & {*cell} or not cell else cell
        for cell in cells
    )
    return separator.join(quoted).encode()
