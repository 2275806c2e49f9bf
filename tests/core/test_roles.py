"""A spec has only the roles that it needs, and is refused where another is needed."""

from dataclasses import dataclass

import pytest

import beam_ldp as ldp
from beam_ldp.core.roles import Decoder, Query, Randomiser, Summable

EVOLVING = ldp.EvolvingSpec(epsilon=1, epochs=4, method="split")
FEDERATED = ldp.FederatedSpec(epsilon=1, delta=1e-6)


@pytest.mark.parametrize(
    ("spec", "roles"),
    [
        (ldp.choose(1, 4), {Randomiser, Summable, Decoder}),
        (EVOLVING, {Summable}),
        (FEDERATED, {Query}),
        (ldp.HeadListQuery(head=3, epsilon=4, delta=1e-5), {Query}),
    ],
)
def test_each_spec_has_its_own_roles(spec, roles):
    every = (Randomiser, Summable, Decoder, Query)
    assert {role for role in every if isinstance(spec, role)} == roles


def test_an_evolving_spec_still_passes_for_a_mechanism():
    assert isinstance(EVOLVING, ldp.Mechanism)
    assert EVOLVING.aggregate([b"stray"]).rejected == 1
    assert ldp.TallyFn(EVOLVING).create_accumulator().n == 0


@pytest.mark.parametrize(
    ("spec", "advice"), [(EVOLVING, "round by round"), (FEDERATED, "(?i)federated")]
)
@pytest.mark.parametrize(
    "use",
    [
        ldp.Client,
        ldp.Randomise,
        ldp.EstimateFrequencies,
        ldp.FindHeavyHitters,
        lambda spec: ldp.Tally(spec).estimate(),
        lambda spec: ldp.Tally(spec).discover(),
    ],
)
def test_a_missing_role_is_explained(spec, advice, use):
    with pytest.raises(ldp.InputError, match=advice):
        use(spec)


def test_a_decoder_may_give_any_result():
    @dataclass(frozen=True, kw_only=True)
    class Turnout(ldp.DirectEncoding):
        def decode(self, tally, confidence, candidates, ask_again):
            return f"{tally.n} reports"

    spec = Turnout(epsilon=1, domain=2)
    assert spec.aggregate(spec.randomise([0, 1, 1])).estimate() == "3 reports"
