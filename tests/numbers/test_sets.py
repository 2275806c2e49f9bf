"""Sets and crosstabs: their exact channels, their rules for odd values, and their vectors."""

import json
import math
import pickle
from collections import Counter
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import beam_ldp as ldp
from beam_ldp.counting import wire
from tests.support.laws import is_plausible
from tests.support.reference import exp
from tests.support.reference_sets import ReferenceSet, ReferenceTable

VECTORS = Path(__file__).parents[2] / "avro_schemas/vectors"
DOMAINS = {"system": ["Android", "iOS"], "version": 3}


class PlantsOnly(ReferenceSet):
    """A broken sampler, which keeps every subset."""

    def keeps(self, padded, planted, output):
        return True


def channel(spec, value, kind=ReferenceSet):
    return kind(json.loads(spec.to_json())).channel(value, Fraction(spec.truthful_tickets, 2**64))


def worst_ratio(spec, kind):
    cells = range(spec.domain.size)
    values = [None, *(own for size in range(len(cells) + 1) for own in combinations(cells, size))]
    channels = [channel(spec, value, kind) for value in values]
    assert all(sum(chances.values()) == 1 for chances in channels)
    columns = zip(*(chances.values() for chances in channels), strict=True)
    return max(max(column) / min(column) for column in columns)


@pytest.mark.parametrize(
    ("epsilon", "size", "cap", "k", "optional"),
    [(0.01, 4, 1, 2, False), (1, 4, 2, 2, False), (3, 5, 3, 3, True), (20, 3, 4, 1, True)],
)
def test_no_two_sets_differ_by_more_than_epsilon(epsilon, size, cap, k, optional):
    spec = ldp.ValueSet(epsilon=epsilon, domain=size, max_items=cap, k=k, optional=optional)
    assert 1 - Fraction(1, 10**9) < worst_ratio(spec, ReferenceSet) / exp(epsilon) <= 1
    chances = channel(spec, [0])
    supports = [sum(it for output, it in chances.items() if cell in output) for cell in (0, 1)]
    assert supports == list(spec.support)


def test_planting_alone_would_overspend():
    assert worst_ratio(ldp.ValueSet(epsilon=1, domain=4, max_items=2, k=2), PlantsOnly) > exp(1.3)


@pytest.mark.parametrize("value", [None, [], ["d", "x", "y"], ["a", "b", "c"], [*"abcdz"]])
def test_the_sampler_follows_the_enumerated_channel(value):
    spec, n = ldp.ValueSet(epsilon=2, domain=[*"abcd"], max_items=3, k=3, optional=True), 30_000
    seen = Counter(map(tuple, spec.randomise([value] * n, seed=1).rows["items"].tolist()))

    def fits(kind):
        law = channel(spec, value, kind)
        return is_plausible([seen[output] for output in law], n, list(map(float, law.values())))

    assert fits(ReferenceSet)
    assert not fits(PlantsOnly)


def test_a_crosstab_sends_what_its_oracle_would():
    spec = ldp.CrossTab(epsilon=1, domains=DOMAINS, optional=True)
    values = [("iOS", 2), {"version": "1"}, None, ["", math.nan]] * 50
    expected = ldp.choose(1, 10).randomise([5, 7, 9, 9] * 50, seed=1)
    assert spec.randomise(values, seed=1).rows.tobytes() == expected.rows.tobytes()


@pytest.mark.parametrize(("cap", "is_biased"), [(2, True), (5, False)])
def test_counts_are_those_after_the_cut_and_a_result_says_so(cap, is_biased):
    spec = ldp.ValueSet(epsilon=3, domain=[*"abcdef"], max_items=cap, optional=True)
    sets = [{*"abcd"}] * 4000 + [("a", "a")] * 2000 + [()] * 1000 + [None] * 1000
    result, kept = spec.aggregate(spec.randomise(sets, seed=1)).estimate(), 1000 * min(cap, 4)
    truth = [kept + 2000, kept, kept, kept, 0, 0, 0, 1000]
    assert spec.holders(spec.to_items(sets), np.ones(8000, int))[0].tolist() == truth
    # Six standard errors: a right estimator fails with chance about 2e-8.
    assert (abs(result.estimate - truth) < 6 * result.std_error).all()
    assert abs(result.at_cap[0] - is_biased / 2) < 6 * result.at_cap[1]
    assert ("may be too low" in repr(result)) == is_biased
    with pytest.raises(ldp.InputError, match="add up"):
        ldp.postprocess(result, "norm-sub")


@pytest.mark.parametrize("optional", [False, True])
@pytest.mark.parametrize("wrong", ["secret", 7, {"secret": 1}, [["secret"], 1], ["secret", 9]])
def test_a_wrong_value_is_refused_or_sent_as_the_stand_in(wrong, optional):
    for spec, usual in (
        (ldp.ValueSet(epsilon=1, domain=4, max_items=2, optional=optional), []),
        (ldp.CrossTab(epsilon=1, domains=DOMAINS, optional=optional), ("Linux", 0)),
    ):
        with pytest.raises(ldp.InputError) as caught:
            ldp.Client(spec).report(wrong)
        assert "secret" not in str(caught.value)
        device, stand_in = ldp.Client(spec, strict=False), None if optional else usual
        for seed in range(5):
            assert device.report(wrong, seed=seed) == ldp.Client(spec).report(stand_in, seed=seed)


def test_columns_give_the_same_items_as_lists():
    spec, sets = ldp.ValueSet(epsilon=1, domain=9, max_items=2, optional=True), [[3, 1], None, []]
    for column in pa.array(sets), pa.chunked_array([sets]), pd.Series(sets):
        assert spec.to_items(column).tolist() == spec.to_items(sets).tolist()
    spec, table = ldp.CrossTab(epsilon=1, domains=DOMAINS), {"version": [2], "system": ["iOS"]}
    for rows in pd.DataFrame(table), pa.table(table):
        assert spec.to_items(rows).tolist() == [5]


@pytest.mark.parametrize(
    ("domains", "problem"),
    [
        ({"a": 2}, "two or more"),
        ({"a": 2, "Estimate": 2}, "another column"),
        ({"a": 2, "A": 2}, "another column"),
        ({"a": 2, "b,c": 2}, "cannot name a column"),
        ({"a": 2, "b": []}, "attribute b: The domain is empty"),
        ({"a": 2000, "b": 2000}, "the limit is"),
    ],
)
def test_unfit_attributes_are_refused(domains, problem):
    with pytest.raises(ldp.InputError, match=problem):
        ldp.CrossTab(epsilon=1, domains=domains)


def test_the_order_of_attributes_enters_the_fingerprint():
    one, other = (ldp.CrossTab(epsilon=1, domains=dict.fromkeys(it, 2)) for it in ("ab", "ba"))
    assert one.fingerprint != other.fingerprint


@pytest.mark.parametrize(("name", "kind"), [("set", ReferenceSet), ("crosstab", ReferenceTable)])
def test_the_vectors_follow_the_manual_and_the_library_reads_them(name, kind, tmp_path):
    vector = json.loads((VECTORS / f"{name}.json").read_text(encoding="utf-8"))
    (tmp_path / "spec.json").write_text(json.dumps(vector["spec"]))
    spec, reference = ldp.load_spec(tmp_path / "spec.json"), kind(vector["spec"])
    oracle = reference.oracle
    assert pickle.loads(pickle.dumps(spec)) == spec
    assert oracle.canonical_json() == vector["canonical_json"]
    tickets = getattr(spec, "inner_oracle", spec).truthful_tickets
    assert int(vector["thresholds"]["truthful"]) == tickets == int(oracle.ideal_chances(1) * 2**64)
    for case in vector["items"]:
        (item,) = spec.to_items([case["value"]])
        own = np.frombuffer(item, "<u4").tolist() if name == "set" else item
        assert own == reference.item(case["value"]) == case["item"]
    for case in vector["accepted"]:
        parts = case["payload"], bytes.fromhex(case["id"]), case["time"], case["flags"]
        assert oracle.message(*parts).hex() == case["message"]
    good, bad = (
        [bytes.fromhex(it["message"]) for it in vector[k]] for k in ("accepted", "rejected")
    )
    reasons = [wire.REASONS[code] for code in wire.decode_messages(spec, bad).reasons]
    assert reasons == [case["reason"] for case in vector["rejected"]]
    tally = spec.aggregate(good + bad)
    assert tally == ldp.Tally.from_bytes(spec, bytes.fromhex(vector["tally"]))
    assert tally.estimate().estimate[:7] == pytest.approx(vector["first_estimates"], abs=1e-5)
