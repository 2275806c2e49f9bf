"""Release 0.1.0 made these pickles, when many modules and attributes had other names."""

import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import beam_ldp as ldp

GOLDEN = Path(__file__).parent.parent / "golden/v1"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    ledger = Path(shutil.copy(GOLDEN / "ledger.sqlite", tmp_path_factory.mktemp("ledger")))

    class WithLedgersPath(pickle.Unpickler):
        def find_class(self, module, name):
            return (lambda _: ledger) if module == "pathlib" else super().find_class(module, name)

    with open(GOLDEN / "objects.pickle", "rb") as file:
        return WithLedgersPath(file).load()


@pytest.fixture(scope="module")
def results():
    return pickle.loads((GOLDEN / "results.pickle").read_bytes())


def test_every_spec_keeps_its_fingerprint(released, tmp_path):
    assert len(released["specs"]) == 23
    for fingerprint, spec in released["specs"]:
        spec.save(tmp_path / "spec.json")
        loaded = ldp.load_spec(tmp_path / "spec.json", sha256=spec.sha256)
        assert loaded == spec
        assert loaded.fingerprint == fingerprint


def test_reports_keep_their_times_and_ids_and_give_the_same_tally(released):
    reports, tally = released["reports"], released["tally"]
    assert reports.times.tolist() == [7200] * 5
    assert len(set(reports.records["id"].tolist())) == 5
    assert tally.spec.aggregate(reports) == tally
    assert tally.estimate().n == 5


def test_windows_and_a_client(released):
    assert released["windows"] == ldp.Windows("1d", every="1h")
    client = released["client"]
    assert client.report("a", seed=1) == ldp.Client(client.spec).report("a", seed=1)


def test_a_ledger_is_still_charged(released):
    ledger, query = released["ledger"], replace(released["head_list_query"], epsilon=1)
    query.release([("q", "i")] * 100, ledger=ledger)
    assert float(ledger.spent.epsilon) == 1.7


def test_queries_answer_as_new_ones_do(released):
    for query in released["queries"][:5]:
        old, new = (it.release(["/a"], counts=[10**5], seed=1) for it in (query, replace(query)))
        assert old.total.tolist() == new.total.tolist() != []


def test_estimates_keep_their_counts_and_their_question(results):
    estimates = results["estimates"]
    assert estimates.raw == pytest.approx([41.35332458, 8.95208607, -0.30541065])
    assert estimates.ask_again(estimates.tally).to_pandas().equals(estimates.to_pandas())
    assert ldp.postprocess(estimates, "norm-sub").estimate.min() == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [("postprocessed", "(other)"), ("nodes", "/a"), ("blend", "qa"), ("plan", "oue")],
)
def test_a_result_prints_and_gives_its_table(results, name, value):
    assert value in str(results[name])
    assert value in results[name].to_pandas().to_csv()


def test_a_bulletin_can_be_published(results):
    bulletin = ldp.Bulletin.from_bytes(results["bulletin"].to_bytes())
    assert bulletin == results["bulletin"]
    assert bulletin.epoch == 2
