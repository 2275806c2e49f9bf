"""Head lists, blending and their transforms."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from apache_beam.transforms.window import FixedWindows
from matplotlib.figure import Figure

import beam_ldp as ldp
from beam_ldp.blender.records import as_block, cells_of, one_for_each_user
from beam_ldp.core.arrays import onto_simplex
from beam_ldp.core.entropy import Entropy
from tests.support.files import ROOT
from tests.support.in_process import only, pipeline

CLICKS = {
    ("maps", "osm.org"): 5000,
    ("maps", "bing.com"): 2000,
    ("*", "*"): 3000,
    ("caf\xe9", "menu"): 1500,
    ("maps", None): 1000,
}
HEAD = {"maps": ["osm.org", "bing.com"], "*": ["*"], "caf\xe9": ["menu"]}
USERS = [record for record, count in CLICKS.items() for _ in range(count)]
both_methods = pytest.mark.parametrize("method", ["improved", "paper"])


def query(**changes):
    return ldp.HeadListQuery(**{"head": 3, "epsilon": 6, "delta": 1e-7} | changes)


def published(**changes):
    return query(**changes).release(USERS[::5], seed=1)


def blended(head_list, users=USERS):
    return head_list.blend(head_list.aggregate(head_list.randomise(users, seed=2)))


def test_the_metrics_match_worked_examples():
    weights = {"a": 5, "b": 3, "c": 2, "d": 1}
    assert ldp.ndcg(["b", "a", "d"], weights) == pytest.approx(0.83287, abs=1e-5)
    truth = {("a", 1): 4, ("a", 2): 1, ("b", 1): 3, ("c", 1): 2, ("d", 1): 1}
    ranked = {"b": [1], "a": [2, 1], "d": [1]}
    assert ldp.ndcg_of_ndcgs(ranked, truth, 3) == pytest.approx(0.72499, abs=1e-5)
    assert ldp.ndcg(["a"], weights) == 1 > ldp.ndcg(["a"], weights, depth=2)
    assert ldp.ndcg(["a", "ghost"], weights, 2) == ldp.ndcg(["a"], weights, 2)
    assert ldp.ndcg_of_ndcgs({}, truth, 3) == ldp.ndcg([], weights) == ldp.l1([], []) == 0
    assert ldp.l1([1, 5], [3, 4]) == 3
    with pytest.raises(ldp.InputError, match="twice"):
        ldp.ndcg(["a", "a"], weights)


def test_projection_shifts_and_clips():
    assert onto_simplex(np.array([0.9, 0.3, 0.05, -0.1]), 1) == pytest.approx([0.8, 0.2, 0, 0])


def test_every_container_and_both_look_ups_give_the_same_cells():
    head_list = ldp.HeadList(epsilon=1, queries=list(HEAD), items=list(HEAD.values()))
    cells = {
        ("maps", "bing.com"): 1,
        ("maps", "*"): 2,
        ("maps", "menu"): 2,
        ("*", "*"): 3,
        ("*", "else"): 4,
        ("cafe\u0301", "menu"): 5,
        ("else", "*"): 7,
        ("maps", ""): 7,
        ("maps", None): 7,
        (None, "menu"): 7,
    }
    frame = pd.DataFrame(list(cells), columns=["query", "item"])
    dicts = [{"query": query, "item": item} for query, item in cells]
    for records in list(cells), dicts, frame, pa.table(frame), np.array(list(cells), object):
        assert head_list.to_items(records).tolist() == list(cells.values())
        assert cells_of(head_list.listing, as_block(records)).tolist() == list(cells.values())
    assert head_list.to_items([None]).tolist() == [7]


@both_methods
def test_devices_report_against_a_saved_list(method, tmp_path):
    published(method=method).save(tmp_path / "list.json")
    head_list = ldp.load_spec(tmp_path / "list.json")
    assert head_list == published(method=method) == pickle.loads(pickle.dumps(head_list))
    client, other = ldp.Client(head_list), ldp.Client(published(method=method, epsilon=5))
    messages = [client.report(user, seed=seed) for seed, user in enumerate(USERS[::25])]
    assert len({*map(len, messages), len(client.report(None))}) == 1
    result = head_list.blend(head_list.aggregate([*messages, other.report(USERS[0])]))
    assert (result.n, result.rejected, result.opt_in_users) == (500, 1, 2500)
    assert result.head == HEAD


@both_methods
def test_a_result_counts_all_the_users(method):
    result = blended(published(method=method))
    rows = result.to_pandas()
    truth = [
        1.2 * CLICKS[row] if row[1] else 0 for row in zip(result.query, result.item, strict=True)
    ]
    assert rows["item"].isna().tolist() == [False, False, True, False, True, False, True]
    assert rows["query_rank"].tolist() == [1, 1, 1, 2, 2, 3, 3]
    assert (abs(rows["estimate"] - truth) < 6.5 * rows["std_error"]).all()  # A risk of 1e-9.
    assert not result.groups_differ
    assert "(other items)" in repr(result)
    assert "simulation" in result.privacy_statement
    assert len(result.plot(ax=Figure().subplots()).axes[0].patches) == len(result)
    alone = result.tally.estimate()
    assert alone.value[-1] == (None, None)
    assert abs(alone.estimate[-1] - 1000) < 6.5 * alone.std_error[-1]


@both_methods
@pytest.mark.parametrize("opt_in", [[], [("secret", "one")]], ids=["nobody", "one user"])
def test_an_empty_list_is_a_result(method, opt_in):
    head_list = query(method=method).release(opt_in, seed=1)
    result = blended(head_list)
    assert (len(head_list), len(result), result.head, result.n) == (0, 0, {}, len(USERS))
    assert "No query was found" in repr(result)
    assert result.to_pandas().empty
    result.plot(ax=Figure().subplots())


@both_methods
def test_without_clients_the_opt_in_users_speak_alone(method):
    result = blended(published(method=method), [])
    assert result.head == HEAD
    assert result.resemblance is None
    assert np.isfinite(result.to_pandas().drop(columns=["query", "item"])).all(axis=None)


def test_unlike_groups_are_flagged_and_counted_apart():
    result = blended(published(), [("caf\xe9", "menu")] * 50_000)
    assert result.groups_differ
    assert "do not resemble" in repr(result)
    assert result.query[0] == "caf\xe9"
    for name, truth in ("estimate", 50_300), ("opt_in", 300), ("clients", 50_000):
        error = result.std_error if name == "estimate" else getattr(result, f"{name}_std_error")
        assert abs(getattr(result, name)[0] - truth) < 6.5 * error[0] < 2000


def test_each_user_keeps_a_uniform_one_of_their_clicks():
    """Hoeffding: a fair choice fails with chance under 1e-9."""
    users = np.arange(20_000).repeat(3)
    records = {"query": ["a", "b", "c"] * 20_000, "item": ["x", "x", ""] * 20_000}
    block = as_block(records | {"user": users, "count": [3, 1, 50] * 20_000})
    kept = one_for_each_user(block, Entropy(1))["query"].to_pylist()
    assert (len(kept), set(kept)) == (20_000, {"a", "b"})
    assert abs(kept.count("a") / 20_000 - 0.75) < np.sqrt(np.log(2e9) / 40_000)


def test_one_busy_user_lists_nothing():
    records = [{"query": "me", "item": "mine", "user": 7}] * 5000
    head_list = query().release(records, seed=1)
    assert (len(head_list), head_list.opt_in_group.users) == (0, 1)


@pytest.mark.parametrize(
    ("records", "words"),
    [
        (["secret"], "must be a .query, item. pair"),
        ([("secret", "a", "b")], "must be a .query, item. pair"),
        ({"query": ["secret"]}, "columns"),
        ({"query": ["secret"], "item": []}, "one item"),
        ({"query": ["secret"], "item": ["a"], "count": [-1]}, "whole numbers"),
    ],
)
def test_bad_records_are_refused_unquoted_and_refunded(records, words, tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 10)
    with pytest.raises(ldp.InputError, match=words) as error:
        query().release(records, ledger=ledger)
    assert "secret" not in str(error.value)
    assert ledger.spent == (0, 0)


def test_a_damaged_or_bare_list_is_refused(tmp_path):
    document = json.loads(published().to_json())
    document["decoding"]["release"]["estimation_counts"].pop()
    (tmp_path / "list.json").write_text(json.dumps(document))
    with pytest.raises(ldp.InputError, match="do not fit"):
        ldp.load_spec(tmp_path / "list.json")
    bare = replace(published(), release=None)
    assert bare.fingerprint == published().fingerprint
    with pytest.raises(ldp.InputError, match="lacks the opt-in"):
        ldp.Blend(bare)


@both_methods
def test_version_1_lists_open(method):
    folder = ROOT / "tests/golden/v1"
    head_list = ldp.load_spec(folder / f"head-list-{method}.json")
    result = head_list.blend(ldp.Tally.load(head_list, folder / f"head-list-{method}-tally.avro"))
    assert result.head == HEAD
    assert result.estimate[0] == pytest.approx(6000, rel=0.05)


def test_a_device_imports_nothing_heavy():
    path = ROOT / "tests/golden/v1/head-list-improved.json"
    program = (
        "import sys, beam_ldp as ldp; ldp.Client(ldp.load_spec(sys.argv[1])).report(('a', 'b'));"
        "print({'apache_beam', 'numba', 'pyarrow', 'scipy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path]).strip() == b"set()"


@both_methods
def test_two_pipelines_give_what_one_process_gives(method, collect, tmp_path):
    opt_in, ledger = USERS[::5], ldp.Ledger(tmp_path / "ledger", 10)
    frame = pd.DataFrame(opt_in[600:], columns=["query", "item"])
    column = {"query": "maps", "item": np.array(["osm.org"] * 100), "count": 5}
    with pipeline("--direct_num_workers=2") as p:
        elements = p | beam.Create([*opt_in[:40], opt_in[40:100], column, frame])
        publish = ldp.PublishHeadList(query(method=method), tmp_path / "j", ledger=ledger, seed=1)
        lists = collect(elements | publish)
    head_list, other = only(lists), published(epsilon=5)
    assert head_list.fingerprint == published(method=method).fingerprint
    assert (
        head_list.opt_in_group.estimation_counts
        == published(method=method).opt_in_group.estimation_counts
    )
    assert ledger.spent == (6, Fraction(1, 10**7))

    with pipeline() as p:
        clients = p | beam.Create([USERS[1], USERS[2:], {"query": "maps", "item": "osm.org"}])
        _ = clients | ldp.Randomise(head_list, seed=3) | ldp.WriteReports(tmp_path / "r", head_list)
    with pipeline() as p:
        messages = p | "Messages" >> beam.Create([ldp.Client(other).report(USERS[0])])
        reports = (
            p | ldp.ReadReports(tmp_path / "r*" / "*.avro", head_list),
            messages | ldp.DecodeReports(head_list),
            p | "Blocks" >> beam.Create([other.randomise(USERS[:7])]),
        )
        results = collect(reports | beam.Flatten() | ldp.Blend(head_list))
    assert (only(results).n, only(results).rejected, only(results).head) == (len(USERS), 8, HEAD)


def test_replayed_bundles_publish_one_draw(collect, tmp_path):
    records = {"query": list("abcd") * 500, "item": "x", "user": np.arange(2000) // 2}
    with pipeline("--direct_runner_bundle_repeat=2") as p:
        publish = ldp.PublishHeadList(query(epsilon=1), tmp_path / "j")
        lists = collect(p | beam.Create([records]) | publish)
    seen = [head_list for head_list, _ in lists()]
    assert len(seen) > 1
    assert all(head_list == ldp.load_spec(tmp_path / "j/all.json") for head_list in seen)
    assert (seen[0].opt_in_group.users, seen[0].opt_in_group.simulated) == (1000, False)


def test_windows_are_refused_before_the_charge(tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 10)
    records = (
        beam.Pipeline("FnApiRunner", argv=[]) | beam.Create([]) | beam.WindowInto(FixedWindows(9))
    )
    with pytest.raises(ldp.InputError, match="without windows"):
        _ = records | ldp.PublishHeadList(query(), tmp_path / "j", ledger=ledger)
    assert ledger.spent == (0, 0)
