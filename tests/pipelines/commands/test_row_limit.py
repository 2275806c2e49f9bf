from pathlib import Path

import pytest
from beam_ldp_pipelines.engines import flink, row_limit, scratch

import beam_ldp as ldp
from beam_ldp.counting.epochs import KeyEpoch
from tests.support import collection
from tests.support.files import read_rows
from tests.support.report_files import write_with_fastavro
from tests.support.specs import make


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


@pytest.fixture
def keys(cli):
    """Eight keys, each with a file of one report, under a spec of three rows."""
    spec = make("de", 3, ["a", "b"])
    spec.save("spec.json")
    for key in range(8):
        Path(f"key{key}").mkdir()
        write_with_fastavro(f"key{key}/r.avro", spec, [ldp.Client(spec).report("a", at=0)])
    return spec


@pytest.mark.parametrize(("window", "rows"), [("", 24), ("--window 2h --every 1h", 48)])
def test_workers_that_each_read_few_groups_are_refused_before_any_is_decoded(
    window, rows, keys, cli, monkeypatch
):
    decoded, decode = [], ldp.Tally.estimate
    monkeypatch.setattr(
        ldp.Tally,
        "estimate",
        lambda it, *more, **named: decoded.append(it.n) or decode(it, *more, **named),
    )
    command = f"estimate spec.json key*/r.avro --per-key {window} -o out -- --direct_num_workers=4"
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", rows - 1)
    assert f"At least {rows // 3} keys and windows" in cli.refuses(command)
    assert not any(decoded)
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", rows)
    cli(command)
    assert len(read_rows("out/estimates.csv")) == rows


def test_what_flink_tallied_is_limited_together_with_stored_tallies(keys, cli, monkeypatch):
    def tally_a_new_key(*plan):
        scratch.store_tally(plan[-1], KeyEpoch("new", None), keys.aggregate(keys.randomise(["a"])))

    cli("estimate spec.json key*/r.avro --per-key -o stored")
    command = "estimate spec.json stored/tally.avro --per-key --runner flink -o out"
    monkeypatch.setattr(flink, "run_batch", tally_a_new_key)
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", 26)
    assert "At least 9 keys and windows" in cli.refuses(command)
    cli(command, "--top 2")
    assert len(read_rows("out/estimates.csv")) == 18


def test_top_cuts_each_list_of_a_collection_and_leaves_its_figures(cli, monkeypatch):
    lists = '[metrics.page]\ndomain = ["a", "b", "c", "d", "e"]\n' + collection.BROWSER
    spec = collection.make(Path(), collection.BUDGET + lists + collection.LATENCY)
    spec.save("spec.json")
    columns = {"page": ["a", "b", "b"], "browser": ["Chrome"] * 3, "latency": [5, 50, 500]}
    for number, key in enumerate(["de", "fr"]):
        Path(key).mkdir()
        sent = collection.messages(spec, {name: it * 300 for name, it in columns.items()}, number)
        Path(key, "r.bin").write_bytes(b"".join(sent))
    command = "estimate spec.json */r.bin --per-key"
    cli(command, "-o all")
    whole = {name: read_rows(f"all/{name}/estimates.csv") for name in columns}
    monkeypatch.setattr(row_limit, "MAX_RESULT_ROWS", 2 * (2 + 2) + len(whole["latency"]))
    assert "with --top" in cli.refuses(command, "--top 3 -o out")
    assert "Only the largest 2" in cli(command, "--top 2 -o out").out
    for name, rows in whole.items():
        expected = [row for at, row in enumerate(rows) if at % (len(rows) // 2) < 2]
        assert read_rows(f"out/{name}/estimates.csv") == (rows if name == "latency" else expected)
        assert (
            Path("out", name, "tally.avro").read_bytes()
            == Path("all", name, "tally.avro").read_bytes()
        )


@pytest.mark.parametrize("missing", [0, 200])
def test_kept_rows_have_the_shares_that_they_had_among_all(missing):
    spec = ldp.DirectEncoding(epsilon=3, domain=list("abcde"), optional=True)
    whole = spec.aggregate(spec.randomise([*"abb" * 100, *[None] * missing], seed=1)).estimate()
    kept = whole.largest(2)
    assert kept.to_pandas().equals(whole.to_pandas().iloc[kept.kept.rows].reset_index(drop=True))
