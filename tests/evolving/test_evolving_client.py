"""The real device: its state file, crashes and restarts."""

import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.evolving.parameters import METHODS
from tests.support.files import ROOT
from tests.support.tiny_horizons import spec_of

GOLDEN = ROOT / "tests/golden/v1"


def bulletin(spec, epoch, **more):
    return replace(spec.first_bulletin(), epoch=epoch, **more)


@pytest.mark.parametrize("method", METHODS[1:])
def test_real_clients_close_the_loop(method, tmp_path):
    spec = spec_of(method, epsilon=12, epochs=2, changes=0, domain=["a", "b"])
    spec.save(tmp_path / "spec.json")
    spec = ldp.load_spec(tmp_path / "spec.json")
    clients = [ldp.EvolvingClient.enrol(spec, tmp_path / str(i), seed=i) for i in range(40)]
    current, sent = spec.first_bulletin(), []
    for epoch in 1, 2:
        for client in clients:
            client.observe(epoch, ["b", "b"])
        sent += (messages := list(filter(None, (client.respond(current) for client in clients))))
        current = ldp.Bulletin.from_bytes(spec.advance(current, messages).to_bytes())
        assert (
            current.readings[-1].low[1] <= 1 == current.readings[-1].high[1] or method == "l-osue"
        )
        assert np.argmax(current.readings[-1].estimate) == 1
    assert len(set(map(len, sent))) == 1
    assert current.simulated


def test_an_epoch_is_answered_once(tmp_path):
    spec = spec_of("per-epoch")
    client = ldp.EvolvingClient.enrol(spec, tmp_path / "state")
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(client.respond, [bulletin(spec, 2)] * 16))) == 1
    assert client.respond(bulletin(spec, 1)) is None
    assert client.respond(bulletin(spec, 99)) is None
    assert client.respond(bulletin(spec, 3)) == ldp.EvolvingClient(
        spec, tmp_path / "state"
    ).respond(bulletin(spec, 3))
    with pytest.raises(ldp.InputError, match="Epoch 3 is over"):
        client.observe(3, [1])
    with pytest.raises(ldp.InputError, match="made under spec"):
        client.respond(spec_of("split").first_bulletin())
    assert os.name != "posix" or (tmp_path / "state").stat().st_mode & 0o77 == 0


KILLED = """if True:
    import os, sqlite3, sys, beam_ldp as ldp
    from dataclasses import replace
    spec, connect = ldp.load_spec("spec.json"), sqlite3.connect

    def run(state, limit):
        steps = iter(range(limit))

        def step(*_):
            if next(steps, None) is None:
                os._exit(9)

        def dying(*arguments, **options):
            database = connect(*arguments, **options)
            database.set_trace_callback(step)
            return database

        sqlite3.connect = dying
        client = ldp.EvolvingClient(spec, state)
        for epoch in 1, 2, 3:
            message = client.respond(replace(spec.first_bulletin(), epoch=epoch, since=epoch))
            step()
            if message:
                os.write(1, f"{state} {message.hex()}\\n".encode())
            step()

    for state in sys.argv[1:]:
        for limit in int(state), 1000:  # Killed at that step, and then restarted.
            if not (child := os.fork()):
                run(state, limit)
                os._exit(0)
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == (9 if limit < 30 else 0)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_client_killed_at_any_step_sends_one_message_and_the_same_bytes(tmp_path):
    """An estimator is asked three times. Every statement, and each side of sending, is a step."""
    spec = spec_of(changes=0)
    spec.save(tmp_path / "spec.json")
    for attempt in range(200):
        ldp.EvolvingClient.enrol(spec, tmp_path / f"try {attempt}")
        shutil.copy(tmp_path / f"try {attempt}", tmp_path / "probe")
        message = ldp.EvolvingClient(spec, tmp_path / "probe").respond(spec.first_bulletin())
        if message and message[45] == 1:
            break
    states = [
        shutil.copy(tmp_path / f"try {attempt}", tmp_path / str(step)).name for step in range(30)
    ]
    lines = subprocess.check_output(
        [sys.executable, "-c", KILLED, *states], cwd=tmp_path, text=True
    ).splitlines()
    assert sorted(line.split()[0] for line in set(lines)) == sorted(states)
    assert len(lines) > len(states)  # Some sent it again.


def test_lost_or_damaged_state_stops_the_client(tmp_path):
    spec, path = spec_of("split"), tmp_path / "state"
    client = ldp.EvolvingClient.enrol(spec, path)
    whole = path.read_bytes()
    with pytest.raises(ldp.InputError, match="enrols once"):
        ldp.EvolvingClient.enrol(spec, path)
    with pytest.raises(ldp.InputError, match="made under spec"):
        ldp.EvolvingClient(spec_of(), path)
    for content in b"", whole[:5000], b"junk" * 99, whole.replace(b'"int64", [0]', b'"int64", [1]'):
        path.write_bytes(content)
        with pytest.raises(ldp.InputError, match=r"damaged.*must stop"):
            client.respond(spec.first_bulletin())
        assert path.read_bytes() == content
    path.unlink()
    with pytest.raises(ldp.InputError, match=r"missing.*must stop"):
        client.respond(spec.first_bulletin())
    assert not path.exists()


def test_a_message_is_not_given_if_it_cannot_be_stored(tmp_path):
    spec = spec_of("per-epoch")
    client = ldp.EvolvingClient.enrol(spec, tmp_path / "state")
    with sqlite3.connect(tmp_path / "state") as database:
        database.execute(
            "CREATE TRIGGER full BEFORE UPDATE ON state BEGIN SELECT RAISE(FAIL, 'x'); END"
        )
    with pytest.raises(ldp.InputError):
        client.respond(spec.first_bulletin())


def test_a_bad_value_is_not_shown(tmp_path):
    with pytest.raises(
        ldp.InputError, match=r"^values\[2\] is not 0 or 1\. Give the spec a domain\.$"
    ):
        ldp.EvolvingClient.enrol(spec_of(), tmp_path / "state").observe(1, [True, "0", "secret"])


def test_version_1_files_open(tmp_path):
    spec = ldp.load_spec(GOLDEN / "evolving-spec.json")
    client = ldp.EvolvingClient(spec, shutil.copy(GOLDEN / "evolving-state.sqlite", tmp_path))
    assert (
        client.respond(bulletin(spec, 1)).hex()
        == "c301ef0844742fb48ba4ef2dab38b24a60dc69a5a4bc8b5d56d18c0a59dd"
        + "322b7b3200000000000000800001000006b9e5"
    )
    # With equal epsilons a report is the stored output, which must never be drawn again.
    assert client.respond(bulletin(spec, 2))[46:].hex() == "06b9e5"
    stored = ldp.Bulletin.from_bytes((GOLDEN / "bulletin.json").read_bytes())
    following = spec_of(epochs=8, changes=1).advance(stored, [])
    assert (stored.readings[0].status, following.epoch, following.readings[0].status) == (
        "steady",
        4,
        "unknown",
    )
