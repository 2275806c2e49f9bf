"""Parameters, domains, values and spec files."""

import dataclasses
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import beam_ldp as ldp
from tests.support.specs import ORACLES, make

LISTED = ["7", "007", "NA", "null", "caf\u00e9"]


def cells(values, domain=LISTED):
    return make("de", domain=domain).to_items(values).tolist()


@pytest.mark.parametrize("epsilon", [-1, 0, float("nan"), float("inf"), 800, "3", None, True])
@pytest.mark.parametrize("name", ORACLES)
def test_bad_epsilon_is_refused(name, epsilon):
    with pytest.raises(ldp.InputError, match=r"epsilon must be a number from 0\.01 to 20"):
        make(name, epsilon)


@pytest.mark.parametrize(
    ("domain", "message"),
    [
        ([], "empty"),
        (["a", "b", "a"], r"domain\[2\] repeats domain\[0\]"),
        ([7, "7"], "repeats"),
        (["caf\u00e9", "cafe\u0301"], "repeats"),
        (["a", "(other)"], "may not list"),
        (["a", None], "missing"),
        (["\ud800"], "not valid text"),
        (["x" * 70_000], "over 65,536 bytes"),
        ("abc", "must be a list"),
        *[(size, "from 2 to 16,777,216") for size in (0, 1, -4, 2.5, 2**40, None)],
        (range(2**30), "at most 16,777,215"),
    ],
)
def test_bad_domains_are_refused(domain, message):
    with pytest.raises(ldp.InputError, match=message):
        ldp.choose(epsilon=1, domain=domain)


def test_oversized_specs_are_refused_before_allocating():
    tracemalloc.start()
    with pytest.raises(ldp.InputError, match="counters in a tally"):
        make("flh", k=2**18, g=2**16)
    with pytest.raises(ldp.InputError, match="bytes in a report"):
        make("ss", 0.1, 2**24)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [("hm", "t", 0), ("wlh", "t", 17), ("olh", "g", 1), ("ss", "k", 37), ("hr", "blocks", 1.5)],
)
def test_bad_parameters_are_refused(name, key, value):
    with pytest.raises(ldp.InputError, match=f"{key} must be a whole number"):
        make(name, **{key: value})


def test_a_value_is_its_text_in_nfc():
    values = [
        7,
        np.int64(7),
        "7",
        7.0,
        b"7",
        "007",
        "NA",
        "null",
        "cafe\u0301",
        "new",
        None,
        np.nan,
        b"\xff",
    ]
    assert cells(values) == [0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 5, 5, 5]
    assert cells([1, True], ["1", "true"]) == [0, 1]


@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        pd.Index,
        pd.Categorical,
        lambda values: pd.Series(values, dtype=object),
        lambda values: pd.Series(values, dtype="category"),
        pa.array,
        lambda values: pa.array(values).dictionary_encode(),
        lambda values: pa.chunked_array([values[:1], values[1:]]),
    ],
)
def test_any_container_works(container):
    assert cells(container(["NA", "7", "zzz", "NA"])) == [2, 0, 5, 2]
    assert cells(container([7, 8, 7])) == [0, 5, 0]
    assert cells(container([7, 0, 9]), 10) == cells(container(["7", "0", "9"]), 10) == [7, 0, 9]


@pytest.mark.parametrize(
    "values", [pa.array([7, None]), pd.Series([7, None]), pd.Series([7, None], dtype="Int64")]
)
def test_missing_values_are_unlisted(values):
    assert cells(values) == [0, 5]


@pytest.mark.parametrize("value", [-31337, 31337, 2**70, "31337", "secret", "007", 1.5, None])
def test_an_integer_domain_refuses_outsiders_without_quoting_them(value):
    with pytest.raises(
        ldp.InputError, match=r"^values\[1\] is outside the domain 0\.\.9\."
    ) as caught:
        cells([3, value], 10)
    assert str(value) not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("values", ["ORD", 7, np.zeros((2, 2), int), [["a"]]])
def test_values_must_be_one_column(values):
    with pytest.raises(ldp.InputError):
        cells(values)


def test_unlisted_values_are_counted_as_other():
    spec = make("de", 20, ["a", "b"])
    result = spec.aggregate(spec.randomise(["a", "x", "y"], seed=1)).estimate()
    assert dict(zip(result.value, result.estimate.round(), strict=True)) == {
        "a": 1,
        "b": 0,
        "(other)": 2,
    }


@pytest.mark.parametrize("domain", [37, LISTED])
@pytest.mark.parametrize("name", ORACLES)
def test_specs_are_frozen_and_round_trip(name, domain, tmp_path):
    spec = make(name, domain=domain)
    spec.save(tmp_path / "spec.json")
    for copy in ldp.load_spec(tmp_path / "spec.json"), pickle.loads(pickle.dumps(spec)):
        assert (copy, hash(copy), copy.fingerprint) == (spec, hash(spec), spec.fingerprint)
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.epsilon = 9


def test_the_fingerprint_follows_every_parameter_that_devices_use():
    spec = make("flh", domain=["a", "b"])
    changes = {
        "epsilon": 2,
        "domain": ["b", "a"],
        "time_resolution": 60,
        "g": 5,
        "k": 9,
        "hash_seed": 6,
    }
    specs = [
        spec,
        make("hm", t=2),
        make("wlh", t=2),
        *(dataclasses.replace(spec, **{k: v}) for k, v in changes.items()),
    ]
    assert len({spec.fingerprint for spec in specs}) == len(specs)
    assert (
        make("de", 3).fingerprint
        == make("de", 3.0).fingerprint
        == make("de", np.float32(3)).fingerprint
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda d: d["parameters"].update(epsilon=9), "was edited"),
        (lambda d: d["parameters"].update(epsilon=-1), "epsilon must be"),
        (lambda d: d["parameters"].update(colour=1), "no parameter 'colour'"),
        (lambda d: d["parameters"].pop("domain"), "lacks some parameters"),
        (lambda d: d.update(parameters=3), "lacks some parameters"),
        (lambda d: d.update(format_version=2), "Upgrade"),
        (lambda d: d.update(mechanism="future"), "Upgrade"),
        (lambda d: d.clear(), "not a spec"),
    ],
)
def test_bad_spec_files_are_refused(edit, message, tmp_path):
    document = json.loads(make("de").to_json())
    edit(document)
    (tmp_path / "spec.json").write_text(json.dumps(document))
    with pytest.raises(ldp.InputError, match=rf"spec\.json.*{message}"):
        ldp.load_spec(tmp_path / "spec.json")
