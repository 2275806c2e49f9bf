"""RAPPOR's parameters, its memo, and Google's files."""

import json
import math
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import binom

import beam_ldp as ldp
from tests.support.files import ROOT
from tests.support.rappor import GOOGLE
from tests.support.specs import wrap

RISK = 1e-9


def payload(message):
    return message[43], np.unpackbits(np.frombuffer(message[44:], np.uint8), bitorder="little")


def test_the_papers_epsilons():
    assert (round(GOOGLE.epsilon, 4), round(GOOGLE.lifetime_epsilon, 4)) == (1.0743, 4.3944)
    assert "4.3945" in GOOGLE.privacy_statement
    assert ldp.Rappor(epsilon=3).epsilon == 3
    assert ldp.Rappor(epsilon=3).lifetime_epsilon == pytest.approx(6, abs=1e-5)
    assert ldp.Rappor(epsilon=3, p=0, q=1).f == pytest.approx(2 / (1 + math.exp(3 / 4)))
    assert "no lifetime guarantee" in ldp.Rappor(f=0, p=0.5, q=0.75).privacy_statement


def test_googles_hash_vector():
    assert (GOOGLE.candidate_bits(["apple"])[0] + [[1], [17], [33], [49]]).ravel().tolist() == [
        *(5, 1, 26, 26, 38, 34, 63, 62)
    ]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"f": 0, "p": 0, "q": 1}, "spends epsilon inf"),
        ({"epsilon": 1, "f": 0.5, "p": 0.5, "q": 0.75}, "spends epsilon 1.07"),
        ({"f": 0.5, "p": 0.75, "q": 0.5}, "p under q"),
        ({"epsilon": 1, "p": 0.5}, "go together"),
        ({"f": 0.5}, "epsilon must be"),
    ],
)
def test_parameters_that_cannot_hold_are_refused(parameters, message):
    with pytest.raises(ldp.InputError, match=message):
        ldp.Rappor(**parameters)


def test_the_permanent_stage_is_drawn_once_across_restarts(tmp_path):
    spec = wrap("rappor", rows=200, columns=128, f=0.9, p=0, q=1)  # Reports are the permanent bits.
    sent = {ldp.Client(spec, state=tmp_path / "a").report("cat")[43:] for _ in range(365)}
    assert len(sent) == 1
    other_value = ldp.Client(spec, state=tmp_path / "a").report("dog")[43:]
    assert other_value[0] == next(iter(sent))[0]
    assert not {other_value, ldp.Client(spec, state=tmp_path / "b").report("cat")[43:]} & sent
    assert b"cat" not in (tmp_path / "a").read_bytes()
    assert os.name != "posix" or (tmp_path / "a").stat().st_mode & 0o77 == 0


def test_a_device_draws_both_stages_with_their_chances(tmp_path):
    spec = wrap("rappor", rows=1, columns=4096, f=0.5, p=0.25, q=0.75, epsilon=9)
    client = ldp.Client(spec, state=tmp_path / "state")
    ones = sum(payload(client.report("cat", seed=seed))[1].astype(int) for seed in range(365))
    permanent = ones > 365 / 2
    for seen, trials, chance in (
        (permanent.sum(), 4096, 0.25),
        (ones[permanent].sum(), 365 * permanent.sum(), 0.75),
        (ones[~permanent].sum(), 365 * (~permanent).sum(), 0.25),
    ):
        low, high = binom.interval(1 - RISK, trials, chance)
        assert low <= seen <= high


def test_racing_first_reports_share_one_memo(tmp_path):
    client = ldp.Client(wrap("rappor", f=0.9, p=0, q=1), state=tmp_path / "new/state")
    with ThreadPoolExecutor(8) as pool:
        assert len({message[43:] for message in pool.map(client.report, ["cat"] * 32)}) == 1
    assert os.listdir(tmp_path / "new") == ["state"]


def test_a_state_that_cannot_be_trusted_is_refused_and_kept(tmp_path):
    spec, path = wrap("rappor"), tmp_path / "state"
    ldp.Client(spec, state=path).report("a", seed=1)
    whole = path.read_text()
    secret = json.loads(whole)["secret"]
    for text, used, message in (
        (whole, spec, "from a seed"),
        (whole, wrap("rappor", 2), "belongs to spec"),
        (whole[:-9], spec, "damaged"),
        (whole.replace(secret, secret[::-1]), spec, "damaged"),
        (whole.replace('"format_version": 2', '"format_version": 3'), spec, "Upgrade"),
        ("", spec, "damaged"),
    ):
        path.write_text(text)
        with pytest.raises(ldp.InputError, match=message) as error:
            ldp.Client(used, state=path).report("a")
        assert path.read_text() == text
        assert secret not in str(error.value)


def test_state_is_needed_exactly_where_it_is_used():
    with pytest.raises(ldp.InputError, match="state=path"):
        ldp.Client(GOOGLE)
    with pytest.raises(ldp.InputError, match="remembers nothing"):
        ldp.Client(wrap("bloom"), state="state")


def test_a_version_1_state_gives_the_same_permanent_bits(tmp_path):
    spec = ldp.load_spec(ROOT / "tests/golden/v1/rappor-spec.json")
    state = shutil.copy(ROOT / "tests/golden/v1/rappor-state.json", tmp_path)
    assert ldp.Client(spec, state=state).report("cat")[43:].hex() == "0010beaa7a793761e1"
