"""Sketches against the formulas of Cormode et al. (2021), and the laws that every wrapper obeys."""

import json
import math
import pickle
import random
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

import beam_ldp as ldp
from beam_ldp.catalogue import BUILDERS
from beam_ldp.core.hashing import hash_strings
from beam_ldp.sketches.decoded import columns_of
from tests.support.files import ROOT
from tests.support.reference_strings import StringReference
from tests.support.specs import ORACLES, PROTOCOLS, SKETCHES, WRAPPERS, oracle_choice, words, wrap

RISK = 1e-6
COMBINATIONS = [
    *((name, {}) for name in WRAPPERS),
    *((sketch, {"oracle": oracle_choice(oracle)}) for sketch in SKETCHES for oracle in ORACLES),
    *((name, {"sketch": sketch}) for name in PROTOCOLS for sketch in ("count-sketch", "bloom")),
]


def run(spec, values, candidates, seed=1, **settings):
    return spec.aggregate(spec.randomise(values, seed=seed)).estimate(
        candidates=candidates, **settings
    )


def runs(name, values, names, count=6, **parameters):
    specs = [wrap(name, hash_seed=seed, **parameters) for seed in range(count)]
    return [run(spec, values, names, seed) for seed, spec in enumerate(specs)]


def judge(results, truth):
    """Errors are near normal and near independent, so each check fails with chance about RISK.

    Collisions give heavier tails than normal, so the mean square gets twice the normal margin.
    """
    z = np.concatenate([(result.estimate - truth) / result.std_error for result in results])
    reach = stats.norm.isf(RISK / 2) / math.sqrt(len(z))
    fewest, most = stats.binom.interval(1 - RISK, len(z), 0.95)
    return {
        "unbiased": abs(z.mean()) <= reach,
        "std_error": abs(np.mean(z**2) - 1) <= 2 * math.sqrt(2) * reach,
        "coverage": fewest <= np.sum(abs(z) <= 1.96) <= most,
    }


@pytest.mark.parametrize(("name", "parameters"), COMBINATIONS, ids=str)
def test_any_split_merges_to_the_same_tally(name, parameters):
    spec = wrap(name, **parameters)
    fn, reports = ldp.TallyFn(spec), spec.randomise(words(50, 2500)[0], seed=3)
    edges = pairwise([0, 0, 1, 20, 700, 2400, 2500])
    parts = [fn.add_input(fn.create_accumulator(), reports[a:b]) for a, b in edges]
    coder = fn.get_accumulator_coder()
    merged = fn.merge_accumulators(coder.decode(coder.encode(part)) for part in parts[::-1])
    assert merged == spec.aggregate(reports)
    assert merged.n == 2500


@pytest.mark.parametrize(("name", "parameters"), COMBINATIONS, ids=str)
def test_a_client_written_from_the_manual_is_decoded(name, parameters):
    generator = random.Random(1)
    if name in PROTOCOLS:  # The reference draws by rejection, so the oracles must be small.
        spec = wrap(name, 6, oracle={"name": "wlh", "t": 3}, **parameters)
    else:
        spec = wrap(name, 3, columns=16, **parameters)
    reference = StringReference.of(spec)
    messages = [reference.message(reference.draw("żółw", generator)) for _ in range(300)]
    result = spec.aggregate(messages).estimate(candidates=["żółw"])
    assert result.n == 300
    assert abs(result.estimate[0] - 300) < 6 * result.std_error[0] + 1 < 300


@pytest.mark.parametrize("oracle", ORACLES)
@pytest.mark.parametrize("sketch", SKETCHES)
def test_error_bars_are_honest_over_every_oracle(sketch, oracle):
    values, names, truth = words(300, 40_000)
    choice = oracle_choice(oracle) | ({"k": 500} if oracle == "flh" else {})
    choice.pop("hash_seed", None)
    checks = judge(runs(sketch, values, names, 4, rows=64, columns=128, oracle=choice), truth)
    assert all(checks.values()), checks


@pytest.mark.parametrize("name", ["rappor", "apple-cms", "apple-hcms", *PROTOCOLS])
def test_error_bars_are_honest_for_presets_and_protocols(name):
    values, names, truth = words(300, 100_000)
    checks = judge(runs(name, values, names, rows=32), truth)
    assert all(checks.values()), checks


@pytest.mark.parametrize(
    ("name", "parameters", "noise"),
    [
        ("count-min", {"oracle": "oue"}, 4 * math.exp(3) / math.expm1(3) ** 2),
        ("count-sketch", {"oracle": "oue"}, 8 * math.exp(3) / math.expm1(3) ** 2),
        ("count-sketch", {"oracle": {"name": "hm", "t": 1}}, 1 / math.tanh(1.5) ** 2),
        ("apple-cms", {}, math.exp(1.5) / math.expm1(1.5) ** 2),
        ("apple-hcms", {}, 1 / math.tanh(1.5) ** 2),
    ],
    ids=str,
)
def test_absent_items_have_the_papers_variance(name, parameters, noise):
    values, _, truth = words(2000, 100_000)
    n, rows, columns = len(values), 128, 256
    variance = n * noise + (n + (np.sum(truth**2.0) - n) / rows) / columns
    absent = [f"absent {i}" for i in range(1000)]
    results = runs(name, values, absent, rows=rows, columns=columns, **parameters)
    sd = np.full(len(absent), math.sqrt(variance))
    checks = judge([replace(result, std_error=sd) for result in results], 0)
    assert all(checks.values()), checks


@pytest.mark.parametrize("name", ["count-min", "count-sketch", "bloom", "rappor"])
def test_error_bars_include_collisions_with_unlisted_values(name):
    values, names, truth = words(3000, 400_000)
    results = runs(name, values, names[200:400], 10, epsilon=6, rows=64, columns=64)
    checks = judge(results, truth[200:400])
    assert checks["std_error"], checks
    quiet = run(results[0].tally.spec, np.arange(400_000), names[200:400])
    narrow = [replace(result, std_error=quiet.std_error) for result in results]
    assert not judge(narrow, truth[200:400])["coverage"]


def test_the_median_resists_a_heavy_collision_and_the_minimum_is_biased():
    spec, absent = wrap("count-min", rows=9, columns=64), [str(i) for i in range(500)]
    mean, median, least = (
        run(spec, ["heavy"] * 200_000, absent, estimator=name) for name in ("mean", "median", "min")
    )
    assert np.quantile(mean.estimate, 0.99) > 15_000 > np.quantile(median.estimate, 0.99)
    assert least.estimate.mean() < median.estimate.mean() - 500
    assert mean.bias is None
    assert "biased" in median.bias
    assert "biased" in str(least)


@pytest.mark.parametrize("name", ["bloom", "rappor"])
def test_more_candidates_than_bits_are_selected_and_said_to_be(name):
    values, names, truth = words(20_000, 300_000)
    result = run(wrap(name, rows=16, columns=256), values, names)
    assert (abs(result.estimate - truth)[:10] < 6 * result.std_error[:10]).all()
    assert result.std_error.max() < truth[5]
    assert "biases" in result.bias


@pytest.mark.parametrize("bits", [1, 7, 33, 257])
@pytest.mark.parametrize(
    ("name", "more"), [("bloom", {}), ("rappor", {}), ("rappor", {"hashing": "md5"})], ids=str
)
def test_odd_filter_sizes_and_colliding_candidates_work(name, more, bits):
    for candidates in ["a", "b"], ["a", *map(str, range(50))]:
        result = run(wrap(name, columns=bits, **more), ["a"] * 5000, candidates)
        assert np.isfinite([result.estimate, result.std_error]).all()
        assert abs(result.estimate[0] - 5000) < 6 * result.std_error[0]


@pytest.mark.parametrize("values", [[], ["a"], ["a"] * 2000], ids=["nobody", "one", "all alike"])
@pytest.mark.parametrize("epsilon", [0.02, 1.01, 8, 20])
@pytest.mark.parametrize("name", WRAPPERS)
def test_degenerate_data_gives_finite_results(name, epsilon, values):
    result = run(wrap(name, epsilon), values, ["a", "", "a", "b"])
    assert list(result.value) == ["a", "", "b"]
    assert np.isfinite([result.estimate, result.std_error]).all()
    assert abs(result.estimate[0] - len(values)) <= 6 * result.std_error[0] + 3


@pytest.mark.parametrize("name", WRAPPERS)
def test_every_field_is_checked(name):
    spec = wrap(
        name, rows=3, columns=300, **({} if name.startswith(("ra", "ap")) else {"oracle": "de"})
    )
    good = spec.randomise(["a"] * 3, seed=1)
    for field in good.rows.dtype.names:
        reports = replace(good, rows=good.rows.copy())
        reports.rows[field][0] = np.iinfo(reports.rows[field].dtype).max
        tally = spec.aggregate(reports)
        assert (tally.n, tally.rejected) == (2, 1)
        assert np.array_equal(tally.dense_cells(), spec.aggregate(good[1:]).dense_cells())


@pytest.mark.parametrize("seed", [0, 5, 13, 2**31, 2**32 - 1])
def test_any_seed_gives_uniform_and_unrelated_columns(seed):
    keys = hash_strings([b"%05d" % number for number in range(50_000)], seed)
    first, second = (columns_of(keys, np.array(salt), 16) for salt in (0, 1))
    assert stats.chisquare(np.bincount(16 * first + second, minlength=256)).pvalue > RISK


def test_the_default_size_follows_users_and_epsilon():
    few, many, precise = (
        ldp.CountMin(epsilon=epsilon, users=users)
        for epsilon, users in [(3, 10**4), (3, 10**7), (5, 10**4)]
    )
    assert few.rows * few.columns < many.rows * many.columns <= 2**22
    assert few.rows * few.columns < precise.rows * precise.columns
    assert ldp.CountMin(epsilon=3, oracle="de").columns < 256


@pytest.mark.parametrize("name", WRAPPERS)
def test_specs_round_trip(name, tmp_path):
    spec = WRAPPERS[name](epsilon=math.log(3))
    spec.save(tmp_path / "spec.json")
    for copy in ldp.load_spec(tmp_path / "spec.json"), pickle.loads(pickle.dumps(spec)):
        assert (copy, hash(copy), copy.fingerprint) == (spec, hash(spec), spec.fingerprint)
    assert WRAPPERS[name](epsilon=math.log(3)).fingerprint != spec.fingerprint  # Fresh hashes.


def test_decoding_choices_are_saved_but_not_fingerprinted(tmp_path):
    spec = wrap("pem", estimator="median", alphabet="a-z", beam=7)
    spec.save(tmp_path / "spec.json")
    assert ldp.load_spec(tmp_path / "spec.json").alphabet == "a-z"
    assert spec.fingerprint == wrap("pem").fingerprint != wrap("pem", step=2).fingerprint


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: wrap("count-min", oracle="xyz"), "no oracle 'xyz'"),
        (lambda: wrap("count-min", oracle={"name": "de", "k": 1}), "de has no parameter 'k'"),
        (lambda: wrap("count-min", oracle={"epsilon": 9}), "sets its oracle's epsilon"),
        (lambda: wrap("apple-cms", oracle="oue"), "oracle of its own"),
        (lambda: wrap("count-min", rows=2**16, columns=2**20), "counters in a tally"),
        (lambda: wrap("count-min", estimator="mode"), "mean, median, min"),
        (lambda: wrap("pem", columns=64), "columns must be"),
        (lambda: wrap("pem", weights="1,2"), "5 whole numbers"),
        (lambda: wrap("pem", weights=[1, 1, 1, 1, 0]), "last weight"),
        (lambda: wrap("sfp", epsilon=0.01), "halves epsilon"),
        (lambda: run(wrap("bloom"), [], None), "candidates"),
        (lambda: run(wrap("bloom"), [], []), "no candidates"),
        (lambda: run(wrap("count-min"), [], ["a"], rows=9), "rows cannot be set after"),
        (lambda: run(ldp.choose(1, 4), [], ["a"]), "its own domain"),
        (lambda: ldp.Tally.empty(wrap("bloom")).discover(), "collect under pem"),
    ],
)
def test_mistakes_are_explained(attempt, message):
    with pytest.raises(ldp.InputError, match=message):
        attempt()


def test_ten_thousand_tallies_of_one_report_stay_small():
    spec = wrap("count-min", rows=128, columns=1024)  # 10 GB if dense.
    reports = spec.randomise(np.arange(10_000), seed=1)
    spec.aggregate(reports).to_bytes()  # Compiles outside the measurement.
    tallies = [spec.aggregate(reports[i : i + 1]).to_bytes() for i in range(10_000)]
    tracemalloc.start()
    shipped = [ldp.Tally.from_bytes(spec, message) for message in tallies]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert ldp.TallyFn(spec).merge_accumulators(shipped) == spec.aggregate(reports)
    assert peak < 50e6


def test_devices_import_neither_beam_nor_numba_nor_scipy(tmp_path):
    for name, kind in WRAPPERS.items():
        kind(epsilon=3).save(tmp_path / name)
    script = f"""if True:
        import sys, beam_ldp as ldp
        for name in {list(WRAPPERS)}:
            ldp.Client(ldp.load_spec(name), state="state" if name == "rappor" else None).report("a")
        print([name for name in ("apache_beam", "numba", "scipy") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"[]"


def test_every_mechanism_has_vectors():
    assert {path.stem for path in (ROOT / "avro_schemas/vectors").glob("*.json")} == set(
        BUILDERS
    ) - {"auto"}


@pytest.mark.parametrize("name", WRAPPERS)
def test_the_vectors_follow_the_manual_and_the_library_reads_them(name, tmp_path):
    vector = json.loads((ROOT / f"avro_schemas/vectors/{name}.json").read_text(encoding="utf-8"))
    reference = StringReference(vector["spec"])
    assert reference.canonical_json() == vector["canonical_json"]
    for case in vector["hashes"]:
        assert reference.columns(case["value"], case["slot"]) == case["columns"]
    messages = [reference.message(case["payload"]) for case in vector["accepted"]]
    assert [message.hex() for message in messages] == [
        case["message"] for case in vector["accepted"]
    ]
    (tmp_path / "spec.json").write_text(json.dumps(vector["spec"]))
    spec = ldp.load_spec(tmp_path / "spec.json")
    tally = ldp.Tally.from_bytes(spec, bytes.fromhex(vector["tally"]))
    assert spec.aggregate(messages) == tally
    estimate = tally.estimate(candidates=list(vector["estimates"])).estimate
    assert estimate == pytest.approx(list(vector["estimates"].values()), abs=1e-3)
