"""The commands that read Google's RAPPOR files."""

from pathlib import Path

import numpy as np
import pytest

from tests.support.files import read_rows, read_summary
from tests.support.rappor import GOOGLE
from tests.support.reference_strings import StringReference

FRUIT = {"apple": 30_000, "banana": 10_000, "=cherry": 0}


def numbers(rows):
    return [float(row[name]) for row in rows for name in ("estimate", "std_error")]


@pytest.fixture
def files(cli):
    """Google's four files, for a collection under GOOGLE."""
    rows = GOOGLE.randomise(np.repeat(list(FRUIT), list(FRUIT.values())), seed=1).rows
    bits = np.unpackbits(rows["bits"], axis=1, bitorder="little")
    reference = StringReference.of(GOOGLE)
    tables = {
        "params": [['"k"', '"h"', '"m"', '"p"', '"q"', '"f"'], [16, 2, 4, 0.5, 0.75, 0.5]],
        "counts": [
            [np.sum(rows["cohort"] == c), *bits[rows["cohort"] == c].sum(axis=0)] for c in range(4)
        ],
        "map": [
            [value, *(16 * c + bit + 1 for c in range(4) for bit in reference.columns(value, c))]
            for value in FRUIT
        ],
        "reports": [["client", "cohort", "bloom", "prr", "irr"]]
        + [
            ["c1", cohort, "", "", "".join(map(str, row[::-1]))]
            for cohort, row in zip(rows["cohort"], bits.tolist(), strict=True)
        ],
        "fruit": [["value"], *([value] for value in FRUIT)],
    }
    for name, table in tables.items():
        Path(f"{name}.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in table))


def test_every_way_of_importing_gives_the_same_estimates(cli, files):
    assert not cli("import-rappor params.csv --counts counts.csv --map map.csv -o a").err
    cli("import-rappor params.csv --reports reports.csv --candidates fruit.csv -o b")
    cli("estimate a/rappor-spec.json a/tally.avro --candidates fruit.csv -o c")
    for name in "params", "counts", "map":
        text = Path(f"{name}.csv").read_text().replace(",", ";").replace(".", ",")
        Path(f"{name}.csv").write_text(f"\ufeffMy study\n\n{text}\n".replace("\n", "\r\n"))
    cli("import-rappor params.csv --counts counts.csv --map map.csv -o d")
    rows = read_rows("a/estimates.csv")
    assert [row["value"] for row in rows] == ["apple", "banana", "'=cherry"]
    for row, truth in zip(rows, FRUIT.values(), strict=True):
        assert abs(float(row["estimate"]) - truth) < 6 * float(row["std_error"]) < 10_000
    for folder in "bcd":
        assert numbers(read_rows(f"{folder}/estimates.csv")) == pytest.approx(numbers(rows))


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("params", "16,2,4", "16,2,5", "fewer rows than the 5 cohorts"),
        ("params", "16,2,4", "17,2,4", "counts.csv, row 1: there are 17 cells"),
        ("params", "0.75", "high", "row 2: q is not a probability"),
        ("params", '"k"', "x", "header k,h,m,p,q,f"),
        ("counts", "\n", "0000\n", "row 1: a bit's sum is over"),
        ("counts", "\n", ".5\n", "row 1: cell 17 is fractional"),
        ("map", "apple,5,", "apple,99,", "map.csv, row 1: a candidate needs"),
        ("map", "banana", "apple", "row 2: this repeats row 1"),
        ("reports", "irr\nc1,", "irr\nc1,9", "reports.csv, row 2: the cohort"),
        ("reports", ",,,0", ",,,", "irr is not 16 digits"),
        ("reports", "irr", "bits", "has no column 'irr'"),
    ],
)
def test_bad_files_are_explained(name, old, new, message, cli, files):
    path = Path(f"{name}.csv")
    path.write_text(path.read_text().replace(old, new, 1))
    sums = "--reports reports.csv" if name == "reports" else "--counts counts.csv"
    values = "--candidates fruit.csv" if name == "params" else "--map map.csv"
    assert message in cli.refuses(f"import-rappor params.csv {sums} {values} -o out")


def test_googles_sample(cli, data):
    params, counts, mapped = (
        data / f"formats/rappor/{name}.csv" for name in ("params", "counts", "map")
    )
    assert (
        "keep to --map"
        in cli("import-rappor", params, "--counts", counts, "--map", mapped, "-o out").err
    )
    rows = read_rows("out/estimates.csv")
    assert (read_summary("out")["reports"], len(rows), rows[0]["value"]) == (10**7, 300, "V_1")
    assert sum(float(row["estimate"]) for row in rows[:100]) == pytest.approx(10**7, rel=0.05)
