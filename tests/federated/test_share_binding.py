"""What a sender or a publisher cannot forge, what a device accepts, and what a sum records."""

import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import beam_ldp as ldp
from beam_ldp.federated import entries, id_lists, keys, receipts, shares
from beam_ldp.federated.round_sum import as_curators, load_sum, noise_variance
from tests.support.federation import (
    VALUES,
    Deployment,
    copy_golden,
    plain_sum,
    run_receive,
    small_spec,
    without_noise,
)
from tests.support.files import ROOT, read_summary
from tests.support.in_process import pipeline

GOLDEN = ROOT / "tests/golden"


@pytest.fixture
def site(tmp_path):
    return Deployment(tmp_path, binding="sha256", items_per_client=2)


@pytest.fixture
def any_tag_opens(monkeypatch):
    """Stands in for a sender, who knows the cipher's key and so can give two shares one tag."""
    monkeypatch.setattr(shares, "unseal", lambda sealed, *_: bytes(sealed[32:-16]))


def with_another_body(message):
    return message[:80] + bytes([message[80] ^ 1]) + message[81:]


def received(site, messages):
    party, path = site.parties["leader"], site.folder / "leader.avro"
    party.store(messages, path)
    run_receive(party.home, path, 1, site.lists[0])
    return party.home.receipt_for(1, id_lists.digest(id_lists.IdList.load(site.lists[0]).ids))


def test_two_shares_with_one_id_and_one_tag_are_in_conflict(site, any_tag_opens):
    leader, _ = site.messages(VALUES)
    receipt = received(site, [*leader, with_another_body(leader[0])])
    assert entries.left_out(entries.judge(receipt.pieces)[1]) == {"in conflict over one id": 2}


def test_another_share_with_the_same_tag_is_not_taken_out(site, any_tag_opens):
    leader, _ = site.messages(VALUES)
    receipt, party = received(site, leader), site.parties["leader"]
    part = party.home.store_part(1, next(iter(receipt.pieces))[:1].tobytes())
    assert party.home.take_out(part, 1, receipt.files).clients == -1
    party.store(map(with_another_body, leader), receipt.files[0])
    with pytest.raises(ldp.InputError, match="has changed since it was received"):
        party.home.take_out(part, 1, receipt.files)


def test_a_digest_covers_every_byte_and_the_length(site):
    (message,), _ = site.messages(["a"])
    flipped = [
        message[:at] + bytes([byte ^ 1]) + message[at + 1 :] for at, byte in enumerate(message)
    ]
    records = [message, message + bytes(1), message + bytes(16), *flipped]
    assert len(set(map(site.parties["leader"].home._opener(1).digest, records))) == len(records)


def test_a_digest_needs_the_aggregators_secret_key(site):
    secrets = [keys.read_secret_key(site.folder / role) for role in ("leader", "leader", "helper")]
    first, again, other = (keys.keyed_digest(secret, b"round")(b"record") for secret in secrets)
    assert first == again != other
    assert first != keys.keyed_digest(secrets[0], b"another round")(b"record")


def test_a_receipt_takes_66_bytes_a_share_and_shows_damage_in_any_part(site):
    leader, _ = site.messages(VALUES)
    received(site, leader)
    received(site, leader)  # The same shares again take no more room.
    (header,), (part,) = (site.folder.glob(f"leader/*/receipt-*.{end}") for end in ("json", "bin"))
    assert part.stat().st_size == 66 * len(VALUES)
    for path in header, part:
        whole = path.read_bytes()
        flipped = (
            whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 5)
        )
        for damaged in (*flipped, whole[:-66], whole[:-2], whole + bytes(66)):
            path.write_bytes(damaged)
            with pytest.raises(ldp.InputError, match=path.name):
                list(receipts.Receipt.load(header.parent, header.name).pieces)
        path.write_bytes(whole)
    part.unlink()
    with pytest.raises(ldp.InputError, match="is missing or damaged"):
        list(receipts.Receipt.load(header.parent, header.name).pieces)


def weaker_twin(spec):
    """What a publisher gets by colliding 64 bits."""
    twin = replace(spec, epsilon=8)
    vars(twin)["fingerprint"] = spec.fingerprint
    return twin


@pytest.mark.parametrize(("binding", "opens"), [("fingerprint", True), ("sha256", False)])
def test_a_bound_share_does_not_open_under_a_colliding_spec(tmp_path, binding, opens):
    site = Deployment(tmp_path, binding=binding)
    (message,), _ = site.messages(["a"])
    twin = ldp.Aggregator(weaker_twin(site.spec), tmp_path / "leader").home
    assert twin._opener(1).add(memoryview(message)[10:]) == opens
    assert (twin.journal == site.parties["leader"].home.journal) == opens


def test_a_receipt_is_not_answered_under_a_colliding_spec(tmp_path):
    site = Deployment(tmp_path)
    receipt = received(site, site.messages(VALUES)[0])
    twin = ldp.Aggregator(weaker_twin(site.spec), tmp_path / "leader").home
    with pytest.raises(ldp.InputError, match="of another spec"):
        twin.open_sum(twin.store_part(1, receipt.sealed_sum), 1, receipt.version, len(VALUES))


def test_a_device_can_pin_a_spec_and_insist_on_the_binding(tmp_path):
    path = GOLDEN / "v1/federated/spec.json"
    spec = ldp.FederatedSpec.load(path)
    assert (spec.fingerprint, spec.to_json()) == ("0129b10d09e8a4dc", path.read_bytes())
    assert ldp.FederatedSpec.load(path, sha256=spec.sha256.upper()) == spec
    for pin in (spec.fingerprint, spec.fingerprint + "0" * 48, ""):
        with pytest.raises(ldp.InputError, match=r"not the pinned spec|all 64 hex digits"):
            ldp.FederatedSpec.load(path, sha256=pin)
    with pytest.raises(ldp.InputError, match='binding="sha256"'):
        ldp.FederatedClient(spec, tmp_path, require_binding=True)
    with pytest.raises(ldp.InputError, match="binding"):
        small_spec(binding="md5")


def table_by_the_manual(site, messages):
    parameters = json.loads(site.spec.to_json())["parameters"]
    identity = {"mechanism": "federated", "parameters": parameters, "version": 1}
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True, separators=(",", ":")).encode())
    masked, seed = (
        keys.SUITE.decrypt(
            message[47:],
            keys.read_secret_key(site.folder / role),
            f"beam-ldp share 2 {role} {digest.hexdigest()} ".encode() + message[10:47],
        )
        for role, message in zip(shares.ROLES, messages, strict=True)
    )
    mask = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor().update(bytes(len(masked)))
    return np.frombuffer(masked, "<i4") + np.frombuffer(mask, "<i4")


class Unprintable:
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("items", "counted"),
    [
        (["a", "b", "c"], ["a", "b"]),
        (np.array([9, 8, 7]), [9, 8]),
        (["a", ["b"]], []),
        ({"a": 1}, []),
        (np.ones((2, 2)), []),
        (np.array(3), []),
        (Unprintable(), []),
        pytest.param(10**5000, [], id="huge"),
    ],
)
def test_a_lenient_device_reports_whatever_it_holds(site, items, counted):
    with pytest.raises((ValueError, RuntimeError)):
        ldp.FederatedClient(site.spec, site.folder / "device").report(items, round=1)
    client = ldp.FederatedClient(
        site.spec, site.folder / "device", strict=False, require_binding=True
    )
    table = table_by_the_manual(site, client.report(items, round=1))
    assert np.array_equal(table, plain_sum(site.spec, counted, 1))


def test_version_2_files_open_and_keep_their_noise_scale(cli, tmp_path):
    """The leader has received round 1 with one repeat, and the helper has answered it."""
    copy_golden(tmp_path, version=2)
    cli("secure-sum answer spec.json leader leader.ids helper.ids --seed 3 -o leader.sum")
    spec = ldp.FederatedSpec.load("spec.json")
    answers = [load_sum(f"{role}.sum") for role in shares.ROLES]
    assert np.array_equal(without_noise(spec, answers, 3), plain_sum(spec, VALUES, 1))
    assert [answer.sigma for answer in answers] == pytest.approx([4.531 * 2 * 3**0.5] * 2, rel=1e-3)
    assert "may not hold" not in spec.estimate(answers, ["a"]).privacy_statement

    weak = [replace(answer, sigma=9.5) for answer in answers]
    as_curators(weak, "").save("weak.sum")
    assert noise_variance(spec, weak) == noise_variance(spec, [load_sum("weak.sum")]) == 2 * 9.5**2
    Path("list.csv").write_text("value\na\n")
    shown = cli("secure-sum collect spec.json weak.sum --candidates list.csv -o out").out
    assert "sigma of 9.5 where the spec needs 15.7" in shown
    assert read_summary("out")["sigma"] == 9.5


def test_a_version_1_receipt_is_summed_again_when_shares_are_left_out(cli, tmp_path):
    copy_golden(tmp_path)
    spec, listed = ldp.FederatedSpec.load("spec.json"), id_lists.IdList.load("helper.ids")
    Path("helper.ids").write_bytes(replace(listed, ids=listed.ids[3:]).to_json())
    answer = "secure-sum answer spec.json leader leader.ids helper.ids --seed 3 -o leader.sum"
    party, kept = ldp.Aggregator(spec, "leader"), shutil.copy("leader.avro", "kept.avro")
    stored, size = Path(kept).read_bytes(), shares.record_bytes(spec, "leader")
    starts = [stored.index(one) - 8 for one in map(bytes, listed.ids.view("V16")[3:])]
    records = [stored[start : start + size] for start in starts]

    party.store([shares.message_header(spec, "leader") + records[0]] * 20, "leader.avro")
    with pytest.raises(ldp.InputError, match="has changed since"), pipeline() as p:
        _ = p | party.answer(["leader.ids", "helper.ids"])
    shutil.copy(kept, "leader.avro")
    assert "over 17 clients" in cli(answer).out
    opener = party.home._opener(1)
    assert all(map(opener.add, records))
    total = without_noise(spec, [load_sum("leader.sum")], 3)
    assert not ((total - opener.total()) % 2**spec.bits).any()
    assert load_sum("helper.sum").sigma is None


def test_the_spec_command_offers_the_binding(cli, site):
    both = f"--leader {site.folder}/leader/public.key --helper {site.folder}/helper/public.key"
    shown = cli(f"secure-sum spec {both} --epsilon 1 --delta 1e-6 --binding sha256 -o s.json").out
    assert ldp.FederatedSpec.load("s.json", sha256=shown.split()[-1]).binding == "sha256"
