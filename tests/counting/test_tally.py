import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beam_ldp as ldp
from tests.support.specs import ORACLES, make, zipf


def tally_of(spec, count, seed):
    return spec.aggregate(spec.randomise(zipf(37, count, seed), seed=seed))


@pytest.mark.parametrize("domain", [37, 5000], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", ORACLES)
@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(cuts=st.lists(st.integers(0, 40) | st.integers(0, 1500), max_size=8), order=st.randoms())
def test_any_split_merges_to_the_same_tally(name, domain, cuts, order):
    spec = make(name, domain=domain)
    fn = ldp.TallyFn(spec)
    reports = spec.randomise(zipf(37, 1500), seed=3)
    edges = pairwise([0, *sorted(cuts), 1500])  # Repeats give empty blocks.
    parts = [fn.add_input(fn.create_accumulator(), reports[a:b]) for a, b in edges]
    order.shuffle(parts)
    coder = fn.get_accumulator_coder()

    whole = fn.add_input(fn.create_accumulator(), reports)
    assert whole.n == 1500
    assert fn.merge_accumulators(iter(parts)) == whole
    assert fn.merge_accumulators(coder.decode(coder.encode(part)) for part in parts) == whole


@pytest.mark.parametrize("name", ORACLES)
def test_addition_is_a_commutative_monoid_and_changes_no_operand(name):
    spec = make(name, domain=5000)
    a, b, c = tally_of(spec, 2, 1), tally_of(spec, 3, 2), tally_of(spec, 2000, 3)
    before = [tally.to_bytes() for tally in (a, b, c)]
    assert (a + b) + c == a + (b + c) == c + b + a == sum([a, b, c])
    assert a + ldp.Tally.empty(spec) == a != b
    assert [tally.to_bytes() for tally in (a, b, c)] == before


def test_a_result_keeps_the_tally_as_it_was():
    spec = make("de")
    tally = tally_of(spec, 2000, 1)
    result, pane = tally.estimate(), ldp.TallyFn(spec).extract_output(tally)
    tally.merge(tally)
    assert (result.n, pane.n, tally.n) == (2000, 2000, 4000)
    assert tally.estimate().estimate == pytest.approx(2 * pane.estimate().estimate)


def test_specs_never_mix(tmp_path):
    two, three = make("de", 2), make("de", 3)
    reports = two.randomise([1, 2])
    two.aggregate(reports).save(tmp_path / "tally.avro")
    for mix in (
        lambda: three.aggregate(reports),
        lambda: ldp.Tally.empty(three) + two.aggregate(reports),
        lambda: ldp.Tally.from_bytes(three, two.aggregate(reports).to_bytes()),
        lambda: ldp.Tally.load(three, tmp_path / "tally.avro"),
    ):
        with pytest.raises(ldp.InputError, match=f"{two.fingerprint}.*{three.fingerprint}"):
            mix()


@pytest.mark.parametrize("count", [0, 3, 70_000])
def test_tallies_round_trip(count, tmp_path):
    spec = make("wlh", domain=5000)
    tally = tally_of(spec, count, 1)
    tally.save(tmp_path / "tally.avro")
    for copy in ldp.Tally.load(spec, tmp_path / "tally.avro"), pickle.loads(pickle.dumps(tally)):
        assert np.array_equal(copy.estimate().estimate, tally.estimate().estimate)
        assert (copy.n, copy.simulated) == (count, True)


def test_counts_past_32_bits_round_trip():
    spec = make("de", 20, 2)
    tally = spec.aggregate(spec.randomise([1], seed=1))
    for _ in range(40):
        tally = ldp.Tally.from_bytes(spec, (tally + tally).to_bytes())
    assert tally.estimate().estimate[1] == pytest.approx(2**40)


def test_a_tally_cut_anywhere_or_with_a_changed_cell_is_refused(tmp_path):
    spec, path = make("de"), tmp_path / "tally.avro"
    tally_of(spec, 500, 1).save(path)
    whole = path.read_bytes()
    changed = whole[:-30] + bytes([whole[-30] ^ 1]) + whole[-29:]
    for content in [changed, *(whole[:cut] for cut in range(len(whole)))]:
        path.write_bytes(content)
        with pytest.raises(ldp.InputError, match=r"tally\.avro"):
            ldp.Tally.load(spec, path)


def test_many_tallies_of_one_report_stay_small():
    spec = make("wlh", domain=128 * 1024)  # 1 MB each if dense.
    reports = spec.randomise(np.arange(1000), seed=1)
    spec.aggregate(reports).to_bytes()  # Compiles outside the measurement.
    tracemalloc.start()
    tallies = [spec.aggregate(reports[i : i + 1]) for i in range(1000)]
    shipped = [ldp.Tally.from_bytes(spec, tally.to_bytes()) for tally in tallies]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(shipped) == spec.aggregate(reports)
    assert peak < 20e6


def test_rows_changed_by_hand_never_reach_a_kernel():
    spec = make("wlh")
    reports = spec.randomise([1, 2, 3], seed=1)
    reports.rows["masks"][0] = 255
    assert (spec.aggregate(reports).n, spec.aggregate(reports).rejected) == (2, 1)


@pytest.mark.parametrize("epsilon", [9, 20])
def test_a_report_may_add_thousands_to_one_cell(epsilon):
    spec = ldp.WalshLocalHashing(epsilon=epsilon, domain=2, t=16)
    tally = spec.aggregate(spec.randomise([1] * 200, seed=1))
    assert tally.dense_cells().max() > 1000 * tally.n
    assert tally.estimate().estimate.argmax() == 1
