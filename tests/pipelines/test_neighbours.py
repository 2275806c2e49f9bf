"""Unattended, neighbouring tables differ only by noise, and their summaries by the sensitivity."""

import random
from collections import Counter

import numpy as np
import pytest
from beam_ldp_pipelines.jobs.central import blend

import beam_ldp as ldp
from beam_ldp.hierarchies.lattice import Lattice
from beam_ldp.hierarchies.methods.misra_gries import Sketches
from beam_ldp.hierarchies.records import count_levels
from tests.support.neighbours import (
    FORMATS,
    ODD_CELLS,
    ODD_COUNTS,
    odd_lines,
    save,
    shown_by,
    watch,
)

FLAGS = "--unattended --epsilon 8 --delta 1e-4 --seed 1"
VALUES = {"path:2": "/a/b", "date": "15 Mar 2024", "ipv4": "10.1.2.3", "url:2": "a.example/b"}
HHH_CASES = [
    ("csv", "date", "--method offline"),
    ("tsv", "path:2", "--method ordered --counters 4 --count-column n"),
    ("jsonl", "url:2", "--method misra-gries --counters 16 --threshold 3000 --count-column n"),
    ("json", "path:2", "--method laplace --user-column user --max-contributions 2"),
    ("parquet", "ipv4", "--method tree-counting --count-column n"),
    ("avro", "date", "--method misra-gries --counters 16 --threshold 3000"),
]
HHH_NOISY = ["reports", "caveats"]  # Some caveats follow from the noisy number of records.
BLEND_CASES = list(zip(FORMATS, ["", "--user-column user", "--count-column n"] * 2, strict=True))
# A seeded run is a simulation, so it also shows scores against the truth.
BLEND_NOISY = [
    "fingerprint",
    "found",
    "groups_differ",
    "resemblance",
    "ndcg",
    "ndcg_of_ndcgs",
    "l1",
    "coverage",
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hhh_neighbours(kind, hierarchy, flags):
    """A table, and the same with one more record, or one more user."""
    chance, header = random.Random(kind), ("value", "user", "n")
    rows = [(VALUES[hierarchy], f"u{user}", 3) for user in range(400)]
    rows += [(cell, f"odd{user}", 1) for user, cell in enumerate(ODD_CELLS)]
    rows += [("/a/c", f"n{user}", count) for user, count in enumerate(ODD_COUNTS)]
    rows += odd_lines(kind, header)
    chance.shuffle(rows)
    if "--user-column" in flags:  # Its id sorts last, so the seed samples the others as before.
        more = [(cell, "zz", 1) for cell in (VALUES[hierarchy], *chance.sample(ODD_CELLS, 4))]
        return header, rows, [*more, *rows]
    if "--count-column" in flags:  # Each limit is passed, and then the last row gains a record.
        rows += [("/big", "", 10**9)] * 1100
        return header, [*rows, ("", "", 10**15)], [("total", "", 1), *rows, ("", "", 10**15 + 1)]
    return header, rows, [chance.choice([*odd_lines(kind, header), ('"', "", 1)]), *rows]


def blend_neighbours(kind, flags):
    """A log, and the same with one user's record replaced."""
    chance, header = random.Random(kind), ("query", "item", "user", "n")
    rows = [("maps", "osm.org", f"u{user}", 1) for user in range(300)]
    rows += [(cell, chance.choice(ODD_CELLS), f"odd{i}", 1) for i, cell in enumerate(ODD_CELLS)]
    rows += [("news", "bbc.com", f"n{user}", count) for user, count in enumerate(ODD_COUNTS)]
    rows += odd_lines(kind, header)
    chance.shuffle(rows)
    other = ("(2 rows)", '"', "last", 1) if flags else ("", "", "", "")
    return header, [*rows, ("maps", "osm.org", "last", 1)], [*rows, other]


def changes(one, other, floor=0):
    return [abs(one.get(key, floor) - other.get(key, floor)) for key in {*one, *other}]


def node_counts(summary):
    if isinstance(summary, Lattice):
        (trie,) = summary.tries
        nodes = trie.nodes(np.arange(len(trie)), trie.tree.levels_of(trie.entries.keys))
        summary = dict(count_levels(trie.tree, nodes, trie.entries.counts))
    return {
        (level, key): count
        for level, counted in summary.items()
        for key, count in zip(counted.keys.to_pylist(), counted.counts.tolist(), strict=True)
    }


def require_alike(command, noisy, kind, header, tables):
    one, other = (shown_by(f"{command} {save(kind, header, rows)}", noisy) for rows in tables)
    assert one == other
    assert (one.status, one.messages) == (0, "")


@pytest.mark.parametrize(("kind", "hierarchy", "flags"), HHH_CASES)
def test_hhh(kind, hierarchy, flags, monkeypatch):
    draws = watch(monkeypatch, ldp.HierarchyQuery, "draw")
    header, *tables = hhh_neighbours(kind, hierarchy, flags)
    command = f"hhh --hierarchy {hierarchy} --threshold 300 {flags} {FLAGS}"
    require_alike(command, HHH_NOISY, kind, header, tables)
    (query, one, *_), (_, other, *_) = draws
    method, records = query.algorithm, query.max_contributions or 1
    if isinstance(one, Sketches):
        cells = sum(abs(other.tables[n] - one.tables.get(n, 0)).sum() for n in other.tables)
        assert other.records - one.records == 1
        assert 0 < cells <= method.height * method.rows
    elif isinstance(one, Lattice):  # It leaves out nodes with no more records than the floor.
        moved = changes(node_counts(one), node_counts(other), method.floor)
        assert max(moved) == records
        assert sum(moved) <= records * method.height
    else:
        assert max(changes(node_counts(one), node_counts(other))) == 1


@pytest.mark.parametrize(("kind", "flags"), BLEND_CASES)
def test_blend(kind, flags, monkeypatch):
    draws, scorings = (
        watch(monkeypatch, ldp.HeadListQuery, "draw"),
        watch(monkeypatch, blend, "scored"),
    )
    header, *tables = blend_neighbours(kind, flags)
    command = f"blend --head 2 --opt-in 0.5 {flags} {FLAGS}"
    require_alike(command, BLEND_NOISY, kind, header, tables)

    def records(arguments):
        users = Counter()
        for row in (row for block in arguments[1] for row in block.to_pylist()):
            users[row["query"], row["item"]] += row["count"]
        return users

    assert sum(changes(*map(records, draws))) in (0, 2)  # The opt-in users.
    assert sum(changes(*map(records, scorings))) == 2  # Everyone.


@pytest.mark.parametrize("method", ["offline", "misra-gries", "ordered"])
def test_a_table_without_rows_looks_like_one_with_a_row(method):
    command = f"hhh --hierarchy path:2 --threshold 300 --method {method} {FLAGS}"
    require_alike(command, HHH_NOISY, "csv", ["value", "count"], [[], [("/a", 1)]])


def test_a_log_without_rows_is_no_failure():
    shown = shown_by(f"blend {save('csv', ['query', 'item'], [])} --head 2 {FLAGS}")
    assert (shown.status, shown.messages, shown.figures["users"]) == (0, "", 0)


def test_the_column_is_never_guessed():
    shown = shown_by(
        f"hhh {save('csv', ['url'], [['/a']])} --hierarchy path --threshold 300 {FLAGS}"
    )
    assert "has no column 'value'" in shown.messages
