"""Unattended, `federate` shows no more of one client than its guarantee allows."""

import math
import random
from pathlib import Path

import numpy as np
import pytest
from beam_ldp_pipelines.jobs.central import federated_output
from beam_ldp_pipelines.jobs.central.federated_sums import DirectSums

import beam_ldp as ldp
from beam_ldp.federated.count_sketch import keys_of, sketch
from beam_ldp.federated.round_sum import RoundSum, load_sums, opened
from tests.support.files import read_summary
from tests.support.neighbours import FORMATS, ODD_CELLS, ODD_COUNTS, odd_lines, save, shown_by

HEADER = ("week", "who", "value", "n")
RUN = (
    "federate {} --round-column week --count-column n --candidates list.csv --epsilon 9 "
    "--delta 1e-6 --seed 1"
)
UNATTENDED = "--unattended --round-list 1,2"
SHAPE = "--rows 3 --width 8"
NOISY = ("std_error", "margin", "rmse", "max_error", "zero_guess_rmse", "coverage")
# Each guarantee's flags, and the most by which one client may move a row of the exact cells.
GUARANTEES = {
    "replace": ("", 2),
    "add-remove": ("--neighbours add-remove", 1),
    "user": ("--user-column who --items-per-client 2 --rounds-per-client 2", 4 * math.sqrt(2)),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("list.csv").write_text("value\na\nb\n45000.0\n")
    # The page is made from the summary and the estimates, and would take most of the time.
    monkeypatch.setattr(federated_output, "render", lambda *_, **__: "")


def sums_without_beam(_, name, spec, clients):
    """Beam takes a third of a second for each run, so most cases do without it."""
    keys, sums = keys_of(spec, clients.values), []
    for round, size in enumerate(clients.sizes):
        one = clients.take(clients.rounds == round)
        exact = sketch(spec, keys[one.codes], one.held, round, size)
        sums.append(RoundSum.with_noise(spec, exact, 1, accounting=""))
    return sums


def others(kind, draw):
    """No user here has items to spare, so that a seed samples them alike in any table."""
    rows = [(1 + n % 2, f"u{n}", cell, 1) for n, cell in enumerate(["a", "b"] * 9 + ODD_CELLS)]
    rows += [(cell, f"r{n}", "a", 1) for n, cell in enumerate(ODD_CELLS)]
    rows += [(1, f"c{n}", "a", count) for n, count in enumerate(ODD_COUNTS)]
    rows += [(2, "", "b", 1), *odd_lines(kind, HEADER)]
    return draw.sample(rows, len(rows))


def one_client(guarantee, draw):
    """Its rows in each of two neighbouring tables. It joins the same rounds in both."""
    odd = draw.choice([cell for cell in ODD_CELLS if cell and cell.strip()])
    if guarantee == "user":
        cells, counts = draw.sample(ODD_CELLS, 8), [*draw.sample(ODD_COUNTS, 6), 10**15, 10**15]
        return [(1, "me", "a", 500), (2, "me", "a", 500)], [
            (1 + n % 2, "me", *row) for n, row in enumerate(zip(cells, counts, strict=True))
        ]
    return [(2, "me", "a" if guarantee == "replace" else "", 1)], [(2, "me", odd, 1)]


def release(kind, rows, flags):
    """What is shown, and the cells. One seed gives one noise, so cells differ as exact ones do."""
    shown = shown_by(f"{RUN.format(save(kind, HEADER, rows))} {UNATTENDED} {flags}", NOISY)
    assert (shown.status, shown.messages) == (0, "")
    if "--secure" in flags:
        del shown.figures["fingerprint"]  # Each run makes new keys.
    spec, sums = ldp.FederatedSpec.load("out/federated-spec.json"), load_sums("out/release.json")
    cells = np.concatenate([opened(spec, [one]) for one in sums])
    return (shown, [one.clients for one in sums]), cells / math.sqrt(spec.rows)


@pytest.mark.parametrize(
    ("kind", "guarantee", "way", "on_beam"),
    [
        *((kind, guarantee, SHAPE, False) for kind in FORMATS for guarantee in GUARANTEES),
        ("jsonl", "replace", "--target-error 90%", False),
        ("tsv", "user", SHAPE, True),
        ("csv", "user", f"{SHAPE} --secure --min-batch 2 --last 1 --users 20", True),
    ],
)
def test_neighbours_differ_only_under_the_noise(kind, guarantee, way, on_beam, monkeypatch):
    if not on_beam:
        monkeypatch.setattr(DirectSums, "__call__", sums_without_beam)
    draw, (flags, sensitivity) = random.Random(f"{kind} {guarantee}"), GUARANTEES[guarantee]
    rest = others(kind, draw)
    (first, cells), (second, other_cells) = (
        release(kind, rest + rows, f"{flags} {way}") for rows in one_client(guarantee, draw)
    )
    assert first == second
    assert np.linalg.norm(cells - other_cells) <= sensitivity + 1e-9


@pytest.mark.parametrize(
    ("rows", "sizes"),
    [
        ([], [0, 0]),
        ([("1.0", "", "", 2), *((n, "", "a", 1) for n in range(3, 1200))], [2, 0]),
        ([*[(1, "", "a", 10**15)] * 2, *[(2, "", "a", 10**15)] * 3], [2 * 10**9, 0]),
    ],
    ids=["no rows", "unlisted rounds", "overflow"],
)
def test_no_table_is_refused(rows, sizes):
    (_, found), cells = release("csv", rows, SHAPE)
    assert np.linalg.norm(cells) == pytest.approx(sizes[0] if len(rows) == 5 else 0, abs=30)
    assert found == sizes
    assert ("left empty" in str(read_summary("out")["caveats"])) == (len(rows) == 5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{UNATTENDED} --candidates t.csv", "a file of its own"),
        ("--round-list 2,3", "row 2: the round is not in --round-list"),
        ("--round-list 1,,3", "--round-list, entry 2: the round is empty"),
    ],
)
def test_refusals(cli, flags, message):
    assert message in cli.refuses(RUN.format(save("csv", HEADER, [(1, "", "a", 1)])), flags, "-o o")


def test_without_a_list_the_rounds_are_those_of_the_table(cli):
    rows = [(1, "", "a", 3), (2, "", "b", 2), ("", "", "a", 1), ("2024-13-45", "", "a", 1)]
    run = cli(RUN.format(save("csv", HEADER, rows)), "--unattended", SHAPE, "-o out")
    assert "5 reports in 2 rounds" in run.out
    assert "row" not in run.err
