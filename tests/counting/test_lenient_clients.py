"""With strict=False no value stops a device, and its message is that of a stated valid value."""

import numpy as np
import pytest

import beam_ldp as ldp
from tests.support.files import ROOT
from tests.support.specs import ORACLES, WRAPPERS, make, wrap


class Unprintable:
    def __str__(self):
        raise RuntimeError("secret")


NO_VALUES = [["a", "b"], {"a": 1}, {1}, np.zeros((2, 2)), (1, 2, 3), Unprintable(), 10**5000]
NO_INTEGERS = [-1, 37, 2**64, 1.5, float("nan"), float("inf"), None, "x", b"\xff", "\ud800"]


def check(spec, values, stand_in, state=None):
    """One seed gives the same bytes, so the two laws are the same."""
    strict, lenient = ldp.Client(spec, state), ldp.Client(spec, state, strict=False)
    strict.report(stand_in, seed=0)  # Creates the state, if there is one.
    for seed, value in enumerate(values):
        assert lenient.report(value, seed=seed) == strict.report(stand_in, seed=seed)
        with pytest.raises((ValueError, RuntimeError)):
            strict.report(value, seed=seed)


@pytest.mark.parametrize("name", ORACLES)
def test_an_oracle_reports_zero_or_other(name):
    check(make(name), NO_VALUES + NO_INTEGERS, 0)
    check(make(name, domain=["a", "b"]), NO_VALUES, "unlisted")
    assert ldp.Client(make(name), strict=False).report(5, seed=1) == ldp.Client(make(name)).report(
        5, seed=1
    )


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_sketch_or_protocol_reports_the_empty_string(name, tmp_path):
    check(wrap(name), NO_VALUES, "", tmp_path / "state" if name == "rappor" else None)


@pytest.mark.parametrize("method", ["improved", "paper"])
def test_a_head_list_reports_an_unlisted_query(method):
    spec = ldp.load_spec(ROOT / f"tests/golden/v1/head-list-{method}.json")
    check(spec, [7, "maps", (1, 2, 3), ("maps", []), (Unprintable(), "a")], ("no", "such"))


def test_what_is_not_the_values_fault_is_still_an_error(tmp_path):
    (tmp_path / "state").write_text("junk")
    with pytest.raises(ldp.InputError, match="damaged"):
        ldp.Client(wrap("rappor"), tmp_path / "state", strict=False).report([])
    with pytest.raises(ldp.InputError, match="A time must be"):
        ldp.Client(make("de"), strict=False).report(1, at="noon")


def failing():
    yield 1
    raise RuntimeError("secret")


@pytest.mark.parametrize(("domain", "stand_in"), [(None, 0), (37, 0), (["0", "1"], "unlisted")])
def test_an_evolving_device_counts_zero_or_other(domain, stand_in, tmp_path):
    spec = ldp.EvolvingSpec(epsilon=1, epochs=2, method="rappor", domain=domain)
    unusable = NO_VALUES + NO_INTEGERS
    lenient = ldp.EvolvingClient.enrol(spec, tmp_path / "lenient", seed=1, strict=False)
    for values in [1, *unusable], np.array([1, 99]), [], 1, "1", {1: 5}, None, failing():
        lenient.observe(1, values)
    strict = ldp.EvolvingClient.enrol(spec, tmp_path / "strict", seed=1)
    strict.observe(1, [1] * 4 + [stand_in] * (len(unusable) + 4))
    with lenient._changing() as (counted, _), strict._changing() as (expected, _):
        assert counted == expected
    message = lenient.respond(spec.first_bulletin())
    lenient.observe(1, [1])  # The epoch is closed, as a false bulletin could have made it.
    assert (
        lenient.respond(spec.first_bulletin()) == message == strict.respond(spec.first_bulletin())
    )
