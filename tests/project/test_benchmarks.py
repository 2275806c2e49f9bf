"""The parts of the benchmarks that a wrong figure could hide in."""

from collections import Counter

import pytest

from benchmarks.paper_table import lenient_scores, read_aol


def test_the_aol_layout_is_read_as_it_stands(tmp_path):
    rows = [
        "AnonID\tQuery\tQueryTime\tItemRank\tClickURL",
        '1\t"no click\t2006-03-01 07:17:12',
        "1\tq\t2006-03-01 07:17:13\t1\thttp://www.example.org",
        "2\tq\t2006-03-01 07:17:14\t\t",
        "2\tq\t2006-03-01 07:17:15\t3\thttps://a.bc",
    ]
    (tmp_path / "log.txt").write_text("\n".join(rows))
    assert read_aol([tmp_path / "log.txt"]) == {"exampl": 1, "a.bc": 1}


def test_only_strings_that_nobody_holds_cost_lenient_precision():
    counts = Counter({str(rank): 100 - rank for rank in range(20)})
    assert lenient_scores(["0", "1", "2", "15", "ghost"], counts) == pytest.approx(
        (0.75, 0.3, 3 / 7)
    )
