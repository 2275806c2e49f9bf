"""Given a vector's random bytes and its value, each real client sends exactly its message."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import beam_ldp as ldp
from beam_ldp.federated.keys import SUITE
from tests.support.given_bytes import VECTORS, GivenBytes, answer, drawing_from, loaded

LOCAL = sorted({path.stem for path in VECTORS.iterdir()} - {"evolving", "federated"})
CLEAR_BYTES = 47  # The header, the fingerprint, the id, the time, the flags and the round.


def specs_in(name, folder):
    for vector in json.loads((VECTORS / f"{name}.json").read_text(encoding="utf-8")):
        spec = loaded(vector["spec"], folder)
        assert spec.sha256 == vector["sha256"]
        yield spec, vector


@contextmanager
def using_up(random):
    with drawing_from(entropy := GivenBytes(random)):
        yield
    assert not entropy.left


@pytest.mark.parametrize("name", LOCAL)
def test_the_client_sends_each_message_and_the_server_takes_it(name, tmp_path):
    for spec, vector in specs_in(name, tmp_path):
        sent = []
        for case in vector["cases"]:
            with using_up(case["random"]):
                sent.append(ldp.Client(spec, strict=False).report(case["value"], at=case["time"]))
        assert [message.hex() for message in sent] == [case["message"] for case in vector["cases"]]
        assert spec.aggregate(sent).n == len(sent)


def test_evolving_devices_answer_each_round(tmp_path):
    kinds = set()
    for spec, vector in specs_in("evolving", tmp_path):
        for number, own in enumerate(vector["devices"]):
            with using_up(own["random"]):
                device = ldp.EvolvingClient.enrol(spec, tmp_path / f"{spec.fingerprint}-{number}")
            for turn in own["rounds"]:
                with using_up(turn["random"]):
                    assert answer(device, spec, turn) == turn["message"]
                kinds.add(turn["message"] and bytes.fromhex(turn["message"])[45])
    assert kinds == {None, 0, 1, 2, 3}


def test_federated_shares_open_as_written_and_add_up_to_the_table(tmp_path):
    """Sealing draws a key of its own, so sealed bytes are compared by what they open to."""
    for spec, vector in specs_in("federated", tmp_path):
        for number, case in enumerate(vector["cases"]):
            device = ldp.FederatedClient(spec, tmp_path / f"{spec.fingerprint}-{number}")
            with using_up(case["random"]):
                sent = device.report(case["items"], round=case["round"])
            shares = []
            for fresh, (role, secret) in zip(sent, vector["secret_keys"].items(), strict=True):
                key = X25519PrivateKey.from_private_bytes(bytes.fromhex(secret))
                share, info, stored = (bytes.fromhex(own) for own in case[role].values())
                assert fresh[:CLEAR_BYTES] == stored[:CLEAR_BYTES]
                for message in fresh, stored:
                    assert SUITE.decrypt(message[CLEAR_BYTES:], key, info) == share
                shares.append(share)
            masked, seed = shares
            stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
            mask = np.frombuffer(stream.update(bytes(4 * spec.cell_count)), "<u4")
            cell = f"<i{spec.bits // 8}"
            assert (np.frombuffer(masked, cell) + mask.astype(cell)).tolist() == case["table"]
