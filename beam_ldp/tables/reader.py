"""One file's rows, whatever its format, and the shares into which workers can divide it."""

import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.limits import MAX_UNATTENDED_COUNT, MAX_USERS_PER_TABLE
from ..storage.avro import MAGIC as AVRO_MAGIC
from .cells import Rows
from .counts import whole_number
from .dates import iso_dates
from .delimited import DelimitedFile
from .files import TableFile, codec_name, text_blocks
from .json_rows import read_json
from .reading import COUNT, DATE, DEFAULT_COLUMN, PRIVATE, PUBLIC, TEXT, TIME, Reading, folded
from .times import TimeParser
from .typed_rows import open_parquet, read_avro, read_parquet

_TOTAL = re.compile(r"(totals?|grand total|sum|):?")
_ROW_COUNT = re.compile(r"\([0-9]+ rows?( affected)?\)")  # Database shells end an export with it.


def read_file(file: TableFile, reading: Reading) -> Iterator[Rows]:
    """Batches, none empty, of Arrow texts and of NumPy counts and seconds since 1970."""
    is_whole = not file.start and file.stop is None
    # A share of a file cannot know which number the file's other rows show to be the day.
    clock = TimeParser(
        reading.time_format, PRIVATE if reading.mode == PUBLIC and not is_whole else reading.mode
    )
    given = _partition_cells(file, reading)
    counted = next((column.role for column in reading.columns if column.kind == COUNT), None)
    last, size, total = None, 0, 0.0
    for raw in _raw_rows(file, _without(reading, given)):
        if not len(raw.numbers):
            continue
        raw.cells.update({role: pa.repeat(text, len(raw.numbers)) for role, text in given.items()})
        cells = {}
        for role, _, _, kind, *_ in reading.columns:
            if kind == TIME:
                cells[role] = clock.read(raw, role)
            elif kind == DATE:
                column = raw.column(role, reading.attended)
                cells[role] = iso_dates(column, clock, reading.time_format)
            elif kind == COUNT:
                cells[role] = _counts(raw, role, reading.attended)
            else:
                cells[role] = raw.texts(role, reading.attended)
        yield (last := raw._replace(cells=cells))
        size += len(raw.numbers)
        total += cells[counted].sum(dtype=float) if counted else 0
    has_labels = reading.columns[0].kind in (TEXT, DATE)
    if not (last and reading.attended and file.stop is None and has_labels):
        return
    label = folded(last.cells[reading.columns[0].role][-1].as_py())
    if _ROW_COUNT.fullmatch(label):
        raise last.error(-1, "this counts the rows above, and is not one of them. Remove it.")
    if counted and _TOTAL.fullmatch(label):
        if not is_whole:
            deque(read_file(file._replace(start=0), quietly(reading)), 0)
        elif size > 2 and total == 2 * last.cells[counted][-1]:
            raise last.error(
                -1, "this is the total of the rows above, and would count twice. Remove it."
            )
    elif label.startswith(("total", "grand")) and _TOTAL.fullmatch(label):
        reading.note(f"{last.place(-1)}: this counts as a row. If it is a total, remove it.")


def split_file(file: TableFile, reading: Reading, share_bytes: int) -> Iterator[TableFile]:
    """Shares of about that size, which between them hold each row once."""
    kind, starts = _format(file), [0]
    if kind == "parquet":
        with open_parquet(file) as source:
            groups = map(source.metadata.row_group, range(source.num_row_groups))
            ends = np.cumsum([group.total_byte_size for group in groups])
        starts += (1 + np.flatnonzero(np.diff(ends[:-1] // share_bytes, prepend=0))).tolist()
    elif kind == "delimited" and not file.compression and codec_name(reading.encoding) == "utf-8":
        text = DelimitedFile(file, quietly(_without(reading, _partition_cells(file, reading))))
        with file.opener(file.path) as stream:
            stream.seek(0, io.SEEK_END)
            size = stream.tell()
        heading = 4 * sum(len(line) + 1 for line in text.layout.heading)
        for start in range(heading + share_bytes, size, share_bytes):
            # A private row is one line. In a public file, that holds up to the first open quote.
            blocks = text_blocks(file._replace(start=starts[-1], stop=start), reading)
            if reading.mode == PUBLIC and any(map(text.has_open_quote, blocks)):
                break
            starts.append(start)
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        yield file._replace(start=start, stop=stop)


def quietly(reading: Reading) -> Reading:
    return replace(reading, note=_ignore)


def _ignore(note: str) -> None:
    pass


def _partition_cells(file: TableFile, reading: Reading) -> dict[str, str]:
    names = {column.role: folded(column.name or DEFAULT_COLUMN) for column in reading.columns}
    partitions = file.partitions
    return {role: partitions[name] for role, name in names.items() if name in partitions}


def _without(reading: Reading, roles: dict[str, str]) -> Reading:
    return replace(reading, columns=tuple(c for c in reading.columns if c.role not in roles))


def _format(file: TableFile) -> str:
    if file.suffix in (".json", ".jsonl", ".ndjson"):  # The first bytes here are a row's.
        return "json"
    with file.opener(file.path) as stream:
        magic = stream.read(4)
    if magic == AVRO_MAGIC or file.suffix == ".avro":
        return "avro"
    return "parquet" if magic == b"PAR1" or file.suffix == ".parquet" else "delimited"


def _raw_rows(file: TableFile, reading: Reading) -> Iterator[Rows]:
    if (kind := _format(file)) == "delimited":
        return DelimitedFile(file, reading).rows()
    return {"avro": read_avro, "parquet": read_parquet, "json": read_json}[kind](file, reading)


def _counts(rows: Rows, role: str, strict: bool) -> np.ndarray:
    """Unless `strict`, what is not a count is 0, and a count past the limit is cut there."""
    most = MAX_USERS_PER_TABLE if strict else MAX_UNATTENDED_COUNT
    texts = rows.texts(role, strict)
    if pc.all(pc.ascii_is_decimal(texts)).as_py():
        with suppress(pa.ArrowInvalid):
            if (counts := texts.cast(pa.int64()).to_numpy()).max() <= most:
                return counts
    column = rows.column(role, strict)
    counts = np.zeros(len(column.texts), np.int64)
    for code, text in enumerate(column.texts):
        try:
            counts[code] = min(whole_number(text, is_limited=strict), most)
        except ValueError as problem:
            if strict:
                raise column.error(code, f"the {role} {problem}") from None
    return counts[column.codes]
