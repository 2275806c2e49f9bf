"""Real devices under hostile bulletins and hash seeds."""

import copy
import hashlib
import itertools
import json
import shutil
from contextlib import nullcontext

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.evolving import client as client_module
from beam_ldp.evolving.devices import Devices, Memoised
from beam_ldp.evolving.parameters import MEMOISED, METHODS
from tests.support.files import ROOT

GOLDEN = ROOT / "tests/golden"
PAYLOAD, BODY = 43, 46
# With three epochs: replays, any order, the round after the horizon, and epochs that never come.
SCHEDULES = list(itertools.product((1, 2, 3, 4, 9), repeat=3))


def bulletin(spec, epoch):
    return ldp.Bulletin(spec.fingerprint, epoch, 0, epoch)


def bare_spec(method, epochs=3, **more):
    """With equal epsilons a memoised report is the stored output itself, and is nearly uniform."""
    if method in MEMOISED:
        more |= {"report_epsilon": 0.01} | ({"buckets": 256} if method == "loloha" else {})
    return ldp.EvolvingSpec(epsilon=0.01, epochs=epochs, method=method, domain=64, **more)


@pytest.fixture
def states(monkeypatch):
    """Keeps the clients' documents in memory, by the file's name."""
    documents = {}
    monkeypatch.setattr(
        client_module,
        "create_state",
        lambda path, document: documents.update({path.name: document}),
    )
    monkeypatch.setattr(
        client_module, "changing_state", lambda path, *_: nullcontext(documents[path.name])
    )
    return documents


def transcript(states, spec, stream, schedule, secret=1):
    """`stream` has each epoch's value, or None. All randomness but the secret is the same."""
    device = ldp.EvolvingClient.enrol(spec, "state", seed=5)
    states["state"]["device"]["secret"][1] = [secret] * 32
    for epoch, value in enumerate(stream, 1):
        device.observe(epoch, [] if value is None else [value])
    return [device.respond(bulletin(spec, epoch)) for epoch in schedule]


def epochs_that_show_stored_noise(states, spec, stream):
    """Those whose message, under some schedule, changes with the secret."""
    shown = set()
    for schedule in SCHEDULES:
        twins = (transcript(states, spec, stream, schedule, secret) for secret in (1, 2))
        shown |= {epoch for epoch, a, b in zip(schedule, *twins, strict=True) if a != b}
    return shown


@pytest.mark.parametrize("method", MEMOISED)
def test_only_an_observed_epoch_shows_stored_noise_whatever_the_bulletins(method, states):
    assert epochs_that_show_stored_noise(states, bare_spec(method), (0, None, 7)) == {1, 3}


@pytest.mark.parametrize("method", MEMOISED)
def test_stored_noise_in_an_empty_epoch_is_caught(method, states, monkeypatch):
    monkeypatch.setattr(Memoised, "respond_idle", Devices.respond_idle)
    assert epochs_that_show_stored_noise(states, bare_spec(method), (0, None, 7)) == {1, 2, 3}


@pytest.mark.parametrize("method", MEMOISED)
def test_no_bulletins_draw_stored_noise_again_or_make_sending_depend_on_data(method, states):
    spec, stored = bare_spec(method), set()
    for schedule in SCHEDULES:
        busy, idle = (transcript(states, spec, it, schedule) for it in [(7, None, 7), ()])
        assert list(map(bool, busy)) == list(map(bool, idle))
        sent = {(epoch, it) for epoch, it in zip(schedule, busy, strict=True) if it}
        assert len(sent) == len(dict(sent)), "An epoch has two messages."
        stored |= {message[BODY:] for epoch, message in sent if epoch != 2}
    assert len(stored) == 1


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("hostile", [0, 8, 9, 10, 2**16])
def test_a_bulletin_from_the_future_costs_the_earlier_epochs_nothing(method, hostile, states):
    spec = bare_spec(method, epochs=8, changes=0)
    for seed in range(8):
        calm, misled = (ldp.EvolvingClient.enrol(spec, name, seed=seed) for name in "ab")
        # Under Thresh a bulletin that names a slot may also use up its estimators.
        misled.respond(ldp.Bulletin(spec.fingerprint, hostile, 99, hostile))
        for epoch in range(1, 7 if hostile == 8 else 9):
            for device in calm, misled:
                device.observe(epoch, [3])
            assert misled.respond(bulletin(spec, epoch)) == calm.respond(bulletin(spec, epoch))


@pytest.mark.parametrize("method", METHODS[1:])
def test_with_a_start_no_bulletins_touch_an_epoch_that_has_not_ended(method, states):
    spec = bare_spec(method, start=1000, epoch_seconds=10)
    device = ldp.EvolvingClient.enrol(spec, "state")
    for epoch in 1, 2, 3:
        device.observe(epoch, [3])
        before = copy.deepcopy(states)
        end = 1000 + 10 * epoch
        for early in range(epoch, 6):
            assert device.respond(bulletin(spec, early), now=end - 0.5) is None
        assert states == before
        message = device.respond(bulletin(spec, epoch), now=end)
        assert message or method in ("thresh", "split", "pooled")
        assert states["state"]["device"]["answered"][1] == [epoch]


def test_evolving_states_of_both_versions_keep_what_is_closed(tmp_path):
    spec = ldp.load_spec(GOLDEN / "v1/evolving-spec.json")
    old, new = (
        ldp.EvolvingClient(spec, shutil.copy(GOLDEN / it / "evolving-state.sqlite", tmp_path / it))
        for it in ("v1", "v2")
    )
    assert new.respond(bulletin(spec, 5))[PAYLOAD:].hex() == "0500007944db"
    assert new.respond(bulletin(spec, 4)) is None
    assert new.respond(bulletin(spec, 1))[BODY:].hex() == "7944db"
    assert old.respond(bulletin(spec, 7))
    assert old.respond(bulletin(spec, 1)) is None
    assert old.respond(bulletin(spec, 2))[BODY:].hex() == "06b9e5"


@pytest.mark.parametrize(("version", "is_shown"), [("v1", True), ("v2", False)])
def test_only_an_old_rappor_state_shows_that_two_values_share_a_filter(version, is_shown, tmp_path):
    spec = ldp.load_spec(GOLDEN / "v1/rappor-spec.json")  # Its reports are the permanent bits.
    path = GOLDEN / version / "rappor-state.json"
    cohort = json.loads(path.read_bytes())["cohort"]
    filters = np.sort(spec.candidate_bits(list(map(str, range(500))))[:, cohort])
    pair = next(
        (a, b) for a, b in itertools.combinations(range(500), 2) if all(filters[a] == filters[b])
    )
    device = ldp.Client(spec, shutil.copy(path, tmp_path))
    assert (len({device.report(value)[PAYLOAD:] for value in pair}) == 1) == is_shown
    assert len({device.report(value)[PAYLOAD:] for value in (7, 7.0, "7", b"7")}) == 1
    assert (tmp_path / path.name).read_bytes() == path.read_bytes()


def test_a_new_rappor_state_follows_the_manual(tmp_path):
    spec = ldp.load_spec(GOLDEN / "v1/rappor-spec.json")
    ldp.Client(spec, tmp_path / "new").report("cat")
    for path in tmp_path / "new", shutil.copy(GOLDEN / "v2/rappor-state.json", tmp_path / "kept"):
        state = json.loads(path.read_bytes())
        bloom = np.packbits(
            np.isin(np.arange(64), spec.candidate_bits(["cat"])[0, state["cohort"]]),
            bitorder="little",
        )
        key = bytes.fromhex(state["secret"]) + bloom.tobytes() + b"cat"
        flips = np.frombuffer(hashlib.shake_256(key).digest(8 * 64), "<u8") < 3 * 2**61
        sent = ldp.Client(spec, path).report("cat")[PAYLOAD:]
        assert sent[1:] == (bloom ^ np.packbits(flips, bitorder="little")).tobytes()
    assert sent.hex() == "051a5d4a2aa1500a09"


def test_the_statements_say_which_streams_are_hidden():
    assert "repeated buckets under the device's hash" in bare_spec("loloha").privacy_statement
    assert "same empty epochs" in bare_spec("l-osue").privacy_statement
    assert "share a Bloom filter" in ldp.Rappor(epsilon=1).privacy_statement
