"""The transforms that take raw values take `ReadTable`'s batches."""

from collections import Counter

import apache_beam as beam
import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.tables import files
from tests.support.in_process import pipeline

HEAD_LIST = ldp.HeadList(epsilon=4, queries=["a", "b"], items=[["x"], ["y"]])


@pytest.fixture
def split(tmp_path, collect):
    """Gives the users of each record, among the opt-in users and among the clients."""

    def run(text, columns=("query", "item"), opt_in=0.25, **options):
        (tmp_path / "log.csv").write_text(text)
        with pipeline() as p:
            log = p | ldp.ReadTable(tmp_path / "log.csv", columns, **options)
            groups = [
                collect(log | ldp.SplitUsers(opt_in, 1, clients_of=head_list))
                for head_list in (None, HEAD_LIST)
            ]
        opted, clients = Counter(), Counter()
        for users, group in zip((opted, clients), groups, strict=True):
            for row in (row for block, _ in group() for row in block.to_pylist()):
                users[row["query"]] += row["count"]
        return opted, clients

    return run


def test_a_users_group_and_click_ignore_the_records_and_the_blocks(split, monkeypatch):
    """Hoeffding: fair choices fail with chance under 1e-9."""
    ids = [f"a long and shared prefix {user}" if user % 2 else user for user in range(8000)]

    def groups(one, other):
        rows = (f"{user},{query},x\n" for query in (one, other, one, one, "") for user in ids)
        return split("".join(["user,query,item\n", *rows]), ["user", "query", "item"])

    (opted, clients), (renamed, _) = groups("a", "b"), groups("c", "d")
    tolerance = np.sqrt(np.log(4e9) / 16_000)
    assert (opted + clients).keys() == {"a", "b"}
    assert (opted + clients).total() == 8000
    assert renamed == {"c": opted["a"], "d": opted["b"]}
    assert abs(opted.total() / 8000 - 0.25) < tolerance
    assert abs((opted + clients)["a"] / 8000 - 0.75) < tolerance
    monkeypatch.setattr(files, "BLOCK_BYTES", 2**15)
    assert groups("a", "b") == (opted, clients)


def test_the_users_of_a_counted_row_choose_one_by_one(split):
    rows = "query,item\n" + "a,x\n" * 700 + "b,x\n" * 300
    counted = split("query,item,n\na,x,700\nc,x,0\nb,x,300\n", count_column="n")
    assert counted == split(rows)
    assert 0 < counted[0]["b"] < 300
    opted, clients = split(rows, split_bytes=1024)
    assert opted + clients == {"a": 700, "b": 300}


@pytest.mark.parametrize("seed", [None, 1])
def test_randomise_gives_a_report_for_each_count(seed, tmp_path, collect):
    (tmp_path / "t.csv").write_text("city,n\nOslo,7000\nLima,0\nRome,3000\n")
    spec = ldp.DirectEncoding(epsilon=20, domain=["Oslo", "Lima", "Rome"])
    with pipeline() as p:
        rows = p | ldp.ReadTable(tmp_path / "t.csv", {"value": "city"}, count_column="n")
        results = collect(rows | ldp.Randomise(spec, seed=seed) | ldp.EstimateFrequencies(spec))
    ((result, _),) = results()
    # At this epsilon, three reports are false with a chance under 1e-11.
    assert result.estimate[:3] == pytest.approx([7000, 0, 3000], abs=3)


def test_hierarchies_read_their_columns_and_users(tmp_path, collect):
    rows = (f"{user},FR,Lyon,/a\n" for user in range(3000) for _ in range(2))
    (tmp_path / "t.csv").write_text("".join(["id,country,city,page\n", *rows]))
    query = ldp.HierarchyQuery(
        hierarchy=["columns:country,city", "path:1"],
        threshold=1000,
        epsilon=4,
        delta=1e-6,
        max_contributions=1,
    )
    columns = {"country": "country", "city": "city", "value": "page", "user": "id"}
    with pipeline() as p:
        batches = p | ldp.ReadTable(tmp_path / "t.csv", columns)
        results = collect(batches | ldp.HierarchicalHeavyHitters(query, tmp_path / "j", seed=1))
    ((result, _),) = results()
    assert list(result.value) == ["FR/Lyon \N{MULTIPLICATION SIGN} /a"]
    assert result.estimate[0] == pytest.approx(3000, abs=100)


def test_a_split_needs_to_know_where_its_rows_stand():
    with pytest.raises(Exception, match="batches of ReadTable"), pipeline() as p:
        _ = p | beam.Create([("a", "x")]) | ldp.SplitUsers(0.5, 1)
