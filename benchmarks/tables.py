"""The table reader beside bare pyarrow, on a value, a user and a time. One process for each."""

import sys
import tempfile
import time
from pathlib import Path

from .processes import measure
from .table import Table, verdict

_SIZES = 1_000_000, 10_000_000
_ROWS_AT_ONCE = 250_000
_MOST_RATIO = 3


def _write(folder: str, rows: int) -> None:
    """The Parquet file has a time type, and the CSV file has the same times as text."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc
    from pyarrow import csv, parquet

    random, times = np.random.default_rng(0), pa.timestamp("s", "UTC")
    schema = pa.schema({"value": pa.string(), "user": pa.string(), "time": times})
    plain = csv.WriteOptions(include_header=False, quoting_style="none")
    with (
        parquet.ParquetWriter(Path(folder, "t.parquet"), schema) as typed,
        Path(folder, "t.csv").open("wb") as text,
    ):
        text.write(b"value,user,time\n")
        for _ in range(rows // _ROWS_AT_ONCE):
            values = np.char.add("page-", (random.zipf(1.3, _ROWS_AT_ONCE) % 10**4).astype(str))
            users = np.char.add("user-", random.integers(10**6, size=_ROWS_AT_ONCE).astype(str))
            seconds = random.integers(1_700_000_000, 1_710_000_000, _ROWS_AT_ONCE)
            typed.write_table(table := pa.table([values, users, seconds], schema))
            iso = pc.utf8_replace_slice(
                table["time"].cast(pa.timestamp("s")).cast(pa.string()), 10, 11, "T"
            )
            table = table.set_column(2, "time", pc.binary_join_element_wise(iso, "Z", ""))
            csv.write_csv(table, text, plain)


def _read(reader: str, path: str) -> None:
    import pandas  # noqa: F401  # pyarrow imports it on first use, which is not reading.
    from pyarrow import csv, parquet

    from beam_ldp.tables.files import TableFile
    from beam_ldp.tables.reader import read_file
    from beam_ldp.tables.reading import PRIVATE, TIME, Reading, Wanted

    start = time.process_time()
    if reader == "beam-ldp":
        columns = Wanted("value", "value"), Wanted("user", "user"), Wanted(TIME, TIME, kind=TIME)
        batches = (it.numbers for it in read_file(TableFile(path), Reading(columns, PRIVATE)))
    elif path.endswith(".csv"):
        batches = csv.open_csv(path, csv.ReadOptions(use_threads=False))
    else:
        batches = parquet.ParquetFile(path).iter_batches(use_threads=False)
    print(sum(map(len, batches)), time.process_time() - start)


def main() -> None:
    print()
    table = Table("Format", "Rows", "beam-ldp", "pyarrow", "Ratio", "Peak memory", "Target")
    for rows in _SIZES:
        with tempfile.TemporaryDirectory() as folder:
            measure(__spec__.name, "write", folder, rows)
            for name, file in ("CSV", "t.csv"), ("Parquet", "t.parquet"):
                path = Path(folder, file)
                ours, bare = (measure(__spec__.name, it, path) for it in ("beam-ldp", "pyarrow"))
                if int(ours.printed.split()[0]) != rows:
                    raise SystemExit(f"The reader lost rows of the {name} file.")
                ratio = ours.own_seconds / bare.own_seconds
                table.row(
                    name,
                    f"{rows:,}",
                    f"{ours.own_seconds:.2f} s",
                    f"{bare.own_seconds:.2f} s",
                    f"{ratio:.1f}x",
                    f"{ours.megabytes:.0f} MB",
                    verdict(f"{_MOST_RATIO}x at most", ratio <= _MOST_RATIO),
                )


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, rows]:
            _write(folder, int(rows))
        case [reader, path]:
            _read(reader, path)
        case _:
            main()
