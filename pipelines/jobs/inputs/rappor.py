"""The CSV files of Google's RAPPOR: params, counts, map and reports."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from beam_ldp.core.arrays import Cells, Ints, unsigned_for
from beam_ldp.core.errors import InputError
from beam_ldp.core.payload import pack
from beam_ldp.core.reports import Reports
from beam_ldp.core.values import as_text
from beam_ldp.sketches.rappor import Rappor
from beam_ldp.sketches.regression import require_room
from beam_ldp.tables.cells import Column, Rows
from beam_ldp.tables.counts import whole_number
from beam_ldp.tables.files import text_blocks
from beam_ldp.tables.layout import SAMPLE_LINES, SEPARATORS, parse
from beam_ldp.tables.reader import read_file
from beam_ldp.tables.reading import COUNT, Reading, Wanted, folded

from ...console import note
from .source import table_files

_PARAMETERS = {"k": "bits", "h": "hashes", "m": "cohorts", "p": "p", "q": "q", "f": "f"}
_NUMERIC = re.compile(r"[-+]?[0-9][0-9,.'\s]*([eE][-+]?[0-9]+)?")

_Row = tuple[int, list[str]]


def read_params(path: str, encoding: str) -> Rappor:
    rows = list(islice(_rows(path, encoding), SAMPLE_LINES))
    headers = [
        i for i, (_, cells) in enumerate(rows) if _PARAMETERS.keys() <= {*map(folded, cells)}
    ]
    if not headers or len(rows) != headers[0] + 2 or len(rows[-1][1]) != len(rows[-2][1]):
        raise InputError(
            f"{path} must have the header k,h,m,p,q,f, and one row of numbers under it."
        )
    (_, header), (number, cells) = rows[-2:]
    given = dict(zip(map(folded, header), cells, strict=True))
    parameters = {}
    for letter, name in _PARAMETERS.items():
        try:
            text = given[letter]
            parameters[name] = (
                float(text.replace(",", ".")) if letter == name else whole_number(text)
            )
        except ValueError:
            kind = "a probability" if letter == name else "a whole number"
            raise InputError(f"{path}, row {number}: {letter} is not {kind}. Mend it.") from None
    try:
        return Rappor(hashing="md5", **parameters)  # type: ignore[arg-type]
    except InputError as error:
        raise InputError(f"{path}, row {number}: {error}") from None


def read_counts(spec: Rappor, path: str, encoding: str) -> Cells:
    """A row for each cohort: its number of reports, and then its bit sums."""
    sums = []
    for number, cells in islice(_data_rows(path, encoding), spec.cohorts + 1):
        if len(cells) != 1 + spec.bits:
            raise InputError(
                f"{path}, row {number}: there are {len(cells)} cells, not a total and "
                f"{spec.bits} bit sums. Pass the params that it was made with."
            )
        sums.append(_numbers(path, number, cells))
        if max(sums[-1]) > sums[-1][0]:
            raise InputError(
                f"{path}, row {number}: a bit's sum is over the first cell, the cohort's number "
                "of reports. Sum the reports again."
            )
    if len(sums) != spec.cohorts:
        raise InputError(
            f"{path} has {'fewer' if len(sums) < spec.cohorts else 'more'} rows than the "
            f"{spec.cohorts} cohorts. Pass the params that it was made with."
        )
    return np.array(sums, np.int64)


def read_map(spec: Rappor, path: str, encoding: str) -> tuple[list[str], Ints]:
    """The candidates, and the bits that each sets, by cohort and hash."""
    seen: dict[str, int] = {}
    mapped = []
    for number, cells in _data_rows(path, encoding):
        earlier = seen.setdefault(as_text(cells[0]) or "", number)
        if earlier != number:
            raise InputError(f"{path}, row {number}: this repeats row {earlier}. List it once.")
        require_room(len(seen), spec.cohorts * spec.hashes)
        cohorts, bits = np.divmod(
            np.sort(_numbers(path, number, cells[1:], 2)).astype(int) - 1, spec.bits
        )
        # Where two hashes coincide, some programs list the bit twice and some once.
        edges = cohorts.searchsorted(np.arange(spec.cohorts + 1))
        listed = np.diff(edges)
        if listed.sum() != len(bits) or listed.min() < 1 or listed.max() > spec.hashes:
            raise InputError(
                f"{path}, row {number}: a candidate needs 1 to {spec.hashes} numbers for each of "
                f"the {spec.cohorts} cohorts, each cohort * {spec.bits} + bit + 1. Pass the params "
                "that the map was made with."
            )
        picks = edges[:-1, None] + np.arange(spec.hashes) % listed[:, None]
        mapped.append(bits[picks].astype(unsigned_for(spec.bits)))
    if not seen:
        raise InputError(f"{path} has no candidates. List each with its m times h numbers.")
    return list(seen), np.array(mapped)


def read_reports(spec: Rappor, pattern: str, encoding: str) -> Iterator[Reports]:
    """Reads only cohort and irr. The columns bloom and prr, if filled, are not private."""
    columns = Wanted("irr", "irr"), Wanted("cohort", "cohort", kind=COUNT)
    reading = Reading(columns, encoding=encoding, note=note)
    for rows in chain.from_iterable(read_file(file, reading) for file in table_files(pattern)):
        cohorts, bits = _cohorts(spec, rows), _bits(spec, rows.column("irr"))
        yield Reports(spec.fingerprint, pack(spec.payload_dtype, cohort=cohorts, bits=bits))


def _cohorts(spec: Rappor, rows: Rows) -> Ints:
    cohorts = rows.cells["cohort"]
    if cohorts.max() >= spec.cohorts:
        raise rows.error(
            cohorts.argmax(), f"the cohort is over {spec.cohorts - 1}. Check m in the params."
        )
    return cohorts


def _bits(spec: Rappor, column: Column) -> Ints:
    characters = np.array(column.texts, f"U{spec.bits + 1}").view("<u4").reshape(-1, spec.bits + 1)
    digits = characters[:, -2::-1] - ord("0")  # The file has bit k - 1 first.
    wrong = (digits > 1).any(axis=1) | (characters[:, -1] != 0)
    if wrong.any():
        raise column.error(
            int(wrong.argmax()),
            f"irr is not {spec.bits} digits, each 0 or 1. Check k in the params, and that no "
            "spreadsheet has read it as a number.",
        )
    return np.packbits(digits.astype(bool), axis=1, bitorder="little")[column.codes]


def _rows(pattern: str, encoding: str) -> Iterator[_Row]:
    """The rows that hold anything, under the separator that finds most numbers."""
    file, *others = table_files(pattern)
    if others:
        raise InputError(f"{pattern} matches {1 + len(others)} files. Name one.")
    number = 0
    blocks = text_blocks(file, Reading((), encoding=encoding))
    lines = (line.decode() for block in blocks for line in block.splitlines(True))
    sample = list(islice(lines, 20))
    try:
        separator = max(SEPARATORS, key=lambda separator: _count_numbers(sample, separator))
        for number, row in enumerate(parse(chain(sample, lines), separator), 1):
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield number, cells
    except csv.Error:
        raise InputError(
            f"{file.path}, after row {number}: a cell is too long. Shorten it, or close its quote."
        ) from None


def _count_numbers(sample: list[str], separator: str) -> int:
    return sum(
        bool(_NUMERIC.fullmatch(cell.strip())) for row in parse(sample, separator) for cell in row
    )


def _data_rows(path: str, encoding: str) -> Iterator[_Row]:
    """These files have no header, but people add one, or a title."""
    rows = _rows(path, encoding)
    for number, cells in rows:
        if sum(bool(_NUMERIC.fullmatch(cell)) for cell in cells[1:]) * 2 >= len(cells) > 1:
            yield number, cells
            break
        note(f"{path}: skipped row {number}, a title or a header.")
    yield from rows


def _numbers(path: str, row: int, cells: list[str], first: int = 1) -> list[int]:
    numbers: list[int] = []
    try:
        numbers.extend(map(whole_number, cells))
    except ValueError as problem:
        raise InputError(f"{path}, row {row}: cell {first + len(numbers)} {problem}") from None
    return numbers
