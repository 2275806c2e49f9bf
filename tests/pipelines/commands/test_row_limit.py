from pathlib import Path

import pytest
from beam_ldp_pipelines.jobs.local import row_limit

from tests.support.files import read_rows


@pytest.mark.parametrize("kind", ["de --column a", "crosstab --column a --column b"])
def test_top_is_the_way_past_the_limit_and_changes_no_kept_row(kind, cli, monkeypatch):
    rows = [f"v{it % 7 % 4},w{it % 2},2024-01-0{it % 3 + 1}\n" for it in range(300)]
    Path("t.csv").write_text("".join(["a,b,at\n", *rows]))
    columns = kind.partition(" ")[2]
    cli(f"spec --mechanism {kind} --epsilon 3 --domain t.csv -o spec.json")
    cli(f"randomise spec.json t.csv {columns} --time-column at --seed 1 -o r.avro")
    command = "estimate spec.json r.avro --per-key --window 1d --postprocess norm-sub"
    cli(command, "-o all")
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", 6)
    assert "with --top" in cli.refuses(command, "--top 3 -o out")
    assert "with --top" in cli.refuses("estimate spec.json all/tally.avro --window 1d -o out")
    assert "Only the largest 2" in cli(command, "--top 2 -o out").out
    whole = read_rows("all/estimates.csv")
    expected = [row for at, row in enumerate(whole) if at % (len(whole) // 3) < 2]
    assert read_rows("out/estimates.csv") == expected
