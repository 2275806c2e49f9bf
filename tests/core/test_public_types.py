"""Editors and type checkers must know what the commonest calls return."""

import inspect

import pytest

import beam_ldp as ldp


@pytest.mark.parametrize(
    ("function", "returned"),
    [
        (ldp.Tally.estimate, "Estimates"),
        (ldp.Tally.discover, "Estimates"),
        (ldp.load_spec, "Mechanism"),
    ],
)
def test_the_annotation_names_a_public_class(function, returned):
    assert returned in str(inspect.signature(function).return_annotation)
