"""Whatever a parser is given, only our own errors come out, and in bounded memory."""

import json
import warnings
from fractions import Fraction

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import beam_ldp as ldp
from beam_ldp.core.central.budget import Loss
from beam_ldp.evolving.bulletin import Reading
from tests.fuzz import as_case
from tests.fuzzing import fuzz_forms as forms
from tests.fuzzing.bounded import bounded_attempt
from tests.fuzzing.parsers import TARGETS, Seed, Target, attempt, counting_specs, values_for
from tests.support.specs import ORACLES, make

every_target = pytest.mark.parametrize("name", TARGETS)

_SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
_JSON = st.recursive(
    _SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
_PLACES = st.randoms(use_true_random=True).map(lambda random: random.randrange(2**16))
EDITS = st.lists(
    st.tuples(
        st.sampled_from(forms.ACTIONS),
        _PLACES,
        st.one_of(st.sampled_from(forms.AWKWARD), st.integers(-2, 300), _JSON, st.binary()),
    ),
    min_size=1,
    max_size=2,
)


def examples(count, **more):
    return settings(max_examples=count, derandomize=True, deadline=None, database=None, **more)


def check_edits(target, count=40, **options):
    @examples(count, **options)
    @given(st.sampled_from(target.seeds()), EDITS)
    def check(seed, edits):
        if (content := forms.edited(target.form, seed.content, edits)) is not None:
            bounded_attempt(seed, content)

    check()


@every_target
def test_seeds_load_as_they_are_and_when_sealed_again(name):
    """Or the other tests would never get past a checksum."""
    target = TARGETS[name]
    for seed in target.seeds():
        assert attempt(seed, seed.content) is None
        assert attempt(seed, forms.edited(target.form, seed.content, [])) is None


@every_target
def test_any_edit_under_a_true_checksum_is_refused_or_usable(name):
    check_edits(TARGETS[name])


@every_target
@examples(15)
@given(data=st.data(), start=_PLACES, cut=st.sampled_from([0, 1, 8, 2**16]), new=st.binary())
def test_any_damage_to_the_bytes_is_refused_or_usable(name, data, start, cut, new):
    seed = data.draw(st.sampled_from(TARGETS[name].seeds()))
    start %= len(seed.content)
    bounded_attempt(seed, seed.content[:start] + new + seed.content[start + max(cut, len(new)) :])


def _size(path):
    document = json.loads(path.read_bytes().replace(b"[[[[", b"").replace(b"]]]]", b""))
    size = document.get("size") if isinstance(document, dict) else None
    return size if type(size) is int and size > 0 else 0


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (lambda path: json.loads(path.read_bytes())["size"] + 1, (TypeError, KeyError)),
        (lambda path: _size(path) > 2 and warnings.warn("large", stacklevel=1), UserWarning),
        (lambda path: bytes(min(_size(path), 32) * 2**20), MemoryError),
    ],
    ids=["trusts a type", "warns", "trusts a size"],
)
def test_a_broken_parser_is_caught(broken, fault):
    target = Target(forms.JSON, lambda: [Seed(b'{"size": 1}', broken)])
    assert bounded_attempt(*target.seeds(), b'{"size": 1}') is None
    with pytest.raises(fault):
        check_edits(target, 200, phases=[Phase.generate], report_multiple_bugs=False)


def test_a_fuzzers_input_is_a_file_or_edits_of_a_seed():
    target = Target(forms.JSON, lambda: [Seed(b"0", None), Seed(b'{"a": 1}', None)])
    assert as_case(target, b"\0\0raw") == (target.seeds()[0], b"raw")
    assert as_case(target, bytes([1, 1, 0, 1, 0, 1]) + bytes(8))[1] == b'{"a": true}'


@examples(40)
@given(
    name=st.sampled_from(list(ORACLES)),
    epsilon=st.floats(0.1, 8),
    domain=st.integers(4, 500) | st.lists(st.text(), max_size=4),
)
def test_a_spec_survives_its_file(name, epsilon, domain, tmp_path_factory):
    if isinstance(domain, list):
        domain = [f"{number} {text}" for number, text in enumerate(["a", "b", "c", *domain])]
    spec, path = make(name, epsilon, domain), tmp_path_factory.getbasetemp() / "spec.json"
    spec.save(path)
    assert ldp.load_spec(path) == spec


@examples(60)
@given(data=st.data(), count=st.integers(0, 300), seed=st.integers(0, 2**64 - 1))
def test_a_tally_survives_its_bytes_and_its_file(data, count, seed, tmp_path_factory):
    spec, path = data.draw(st.sampled_from(counting_specs())), tmp_path_factory.getbasetemp() / "t"
    tally = spec.aggregate(spec.randomise(values_for(spec, count), seed=seed))
    tally.save(path)
    for restored in ldp.Tally.load(spec, path), ldp.Tally.from_bytes(spec, tally.to_bytes()):
        assert (restored.n, restored.checked_cells().tolist()) == (
            count,
            tally.dense_cells().tolist(),
        )


@examples(30)
@given(shares=st.lists(st.floats(0, 1)).map(tuple), epoch=st.integers(1, 2**16), text=st.text())
def test_a_bulletin_survives_its_bytes(shares, epoch, text):
    reading = Reading(epoch, text, 1, *[shares] * 4)
    bulletin = ldp.Bulletin(text, epoch, readings=(reading,), _memory={"trail": [list(shares)]})
    assert ldp.Bulletin.from_bytes(bulletin.to_bytes()) == bulletin


@examples(20)
@given(budget=st.floats(0, 1), epsilon=st.floats(0.01, 20), delta=st.floats(1e-12, 0.5))
def test_any_loss_survives_the_ledger(budget, epsilon, delta, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ledgers")
    assert ldp.Ledger(folder / "a", 1e6, budget).budget == (10**6, Fraction(repr(budget)))
    ldp.Ledger(folder / "b", 20, 1).charge(loss := Loss.checked(epsilon, delta), "a test")
    assert ldp.Ledger(folder / "b").spent == loss
