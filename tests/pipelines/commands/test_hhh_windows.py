"""`hhh --window`: one release for all the windows."""

import json
from pathlib import Path

import pytest
from beam_ldp_pipelines.jobs.central import hhh

import beam_ldp as ldp
from beam_ldp.results.grouped_release import load_windows
from tests.support.files import ROOT, read_rows, read_summary

COMMAND = (
    "hhh t.csv --hierarchy path:1 --count-column n --time-column at --shards 1 "
    "--epsilon 1 --delta 1e-6 --threshold 4000"
)
ROWS = "value,at,n\n/a,2024-01-01T23:59:59,9000\n/b,2024-01-02,7000\n/secret,2024-01-09,3\n"


def found(folder):
    rows = read_rows(f"{folder}/estimates.csv")
    return [(r["window_start"][5:10], r["value"], round(float(r["estimate"]), -3)) for r in rows]


@pytest.mark.parametrize("method", ["offline", "ordered"])
def test_fixed_windows_are_one_release_that_is_never_replaced(method, cli):
    Path("t.csv").write_text(ROWS + "/c,,9000\n")
    command = f"{COMMAND} --window 1d --method {method} --seed 1 --ledger books --budget 5 -o out"
    assert "have no time" in cli(command).err
    assert found("out") == [("01-01", "/a", 9000), ("01-02", "/b", 7000)]
    assert ldp.HeavyNodes.load("out/group-2-release.json").value.tolist() == ["/b"]
    assert not any(b"01-09" in path.read_bytes() for path in Path("out").iterdir())
    assert "never replaced" in cli.refuses(command)
    assert ldp.Ledger("books").spent[0] == 1


def test_sliding_windows_are_charged_for_each_and_a_rerun_publishes_the_same_draw(cli, monkeypatch):
    Path("t.csv").write_text(ROWS)
    command = f"{COMMAND} --window 2d --every 1d --ledger books --budget 2 -o out"
    with monkeypatch.context() as patch:
        patch.setattr(hhh, "render", lambda *_: Path("/").write_text("fails"))
        assert "Run the same command again" in cli(command, status=2).err
    drawn = next(Path().rglob("windows.json")).read_bytes()
    assert "differs from it in --every" in cli(command, "--every 2d", status=2).err
    assert "at most 2 of them" in " ".join(cli(command).out.split())
    assert Path("out/release.json").read_bytes() == drawn
    assert ldp.Ledger("books").spent[0] == read_summary("out")["epsilon"] == 2
    assert [day for day, *_ in found("out")] == ["12-31", "01-01", "01-01", "01-02"]


def test_a_user_is_bounded_over_all_windows(cli):
    rows = (f"/a,2024-01-0{day},1,u{user}\n" for user in range(10_000) for day in (1, 2))
    Path("t.csv").write_text("value,at,n,who\n" + "".join(rows))
    cli(f"{COMMAND} --window 1d --user-column who --seed 1 -o out")
    assert found("out") == [("01-01", "/a", 5000), ("01-02", "/a", 5000)]


def test_unattended_a_light_or_bad_row_leaves_no_trace(cli):
    seen = []
    for rows in "", "/secret,2024-01-09,3\n/c,soon,9000\n/c,,9000\n":
        Path("t.csv").write_text(f"value,at,n\n{rows}")
        shown = cli(f"{COMMAND} --window 1d --unattended --seed 1 -o out")
        seen.append((shown, {path.name: path.read_bytes() for path in Path("out").iterdir()}))
        Path("out").rename(f"out{len(seen)}")
    assert seen[0] == seen[1]
    assert "window_start,window_end" in Path("out1/estimates.csv").read_text()
    assert json.loads(Path("out1/release.json").read_text())["groups"] == []
    assert "epsilon 1" in read_summary("out1")["privacy"]


@pytest.mark.parametrize(
    ("more", "message"), [("", "go together"), ("--window 1d --every 2d", "leave gaps")]
)
def test_mistakes_are_explained(more, message, cli):
    Path("t.csv").touch()
    assert message in cli.refuses(f"{COMMAND} {more} -o out")


def test_the_golden_release_opens():
    content = (ROOT / "tests/golden/v1/grouped-release.json").read_bytes()
    results = load_windows(content, "It", ldp.HeavyNodes.from_json)
    values = {start.day: result.value.tolist() for (start, _), result in results.items()}
    assert values == {1: ["/a"], 2: ["/b"]}
