"""Weights by length find long strings, and leave every other spec as it was."""

import numpy as np
import pytest

import beam_ldp as ldp
from tests.support.specs import PROTOCOLS, wrap


@pytest.mark.parametrize("name", PROTOCOLS)
@pytest.mark.parametrize("max_length", [1, 8, 32])
def test_for_short_strings_they_are_the_default(name, max_length):
    assert wrap(name, max_length=max_length, weights="By_Length") == wrap(
        name, max_length=max_length
    )


def test_a_long_spec_keeps_its_fingerprint_and_is_advised(caplog):
    spec = ldp.PrefixExtending(epsilon=4, max_length=81, hash_seed=1)
    assert spec.fingerprint == "8217593d10a6f2af"
    assert "weights=by-length" in caplog.text
    assert "weights=by-length" in spec.aggregate([]).discover().caveats[-1]


def test_they_find_a_string_that_the_default_loses():
    letters = np.random.default_rng(0).integers(97, 123, (2, 60), np.uint8)
    strings = [row.tobytes().decode() for row in letters]

    def found(**weights):
        spec = wrap("pem", 6, 8, max_length=60, alphabet="a-z", beam=100, **weights)
        return spec.aggregate(spec.randomise(strings * 2000 + ["a"] * 4000, seed=1)).discover()

    by_length = found(weights="by-length")
    assert set(by_length.value) == {*strings, "a"}
    assert not any("by-length" in caveat for caveat in by_length.caveats)
    assert not set(found().value) & set(strings)
