"""What a round's receipt costs, in memory and in files."""

import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest

import beam_ldp as ldp
from beam_ldp.beam.central import aggregator
from beam_ldp.federated import entries, id_lists
from beam_ldp.federated.round_sum import load_sum
from beam_ldp.federated.shares import ROLES
from beam_ldp.storage.documents import Envelope, as_base64, short_digest
from tests.support.federation import VALUES, Deployment, plain_sum, without_noise
from tests.support.files import read_rows
from tests.support.in_process import pipeline

BYTES_A_SHARE = 96


def peak_of(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def costs(folder, count, unmatched):
    """The helper's peaks in `receive` and `answer`, and its bytes on disk between them."""
    site = Deployment(folder)
    party, (_, (message,)) = site.parties["helper"], site.messages(["a"])
    ids = np.random.default_rng(1).bytes(16 * count)
    party.store(
        (message[:18] + ids[at : at + 16] + message[34:] for at in range(0, len(ids), 16)),
        folder / "shares.avro",
    )
    listed = np.sort(np.frombuffer(ids, "S16")[unmatched:])
    site.lists[0].write_bytes(
        id_lists.IdList(site.spec.fingerprint, 1, "leader", listed, {}).to_json()
    )

    def receive():
        with pipeline() as p:
            _ = p | party.receive(folder / "shares.avro", round=1, id_list=site.lists[1])

    def answer():
        with pipeline() as p:
            _ = p | party.answer(site.lists, seed=1)

    receiving = peak_of(receive)
    stored = sum(path.stat().st_size for path in (*party.home.journal.iterdir(), site.lists[1]))
    answering = peak_of(answer)
    assert load_sum(party.home.answer_path(1)).clients == count - unmatched
    return receiving, answering, stored


def test_a_share_takes_96_bytes_at_most_in_memory_and_on_disk(tmp_path, monkeypatch):
    # Cryptography keeps nothing, and would take most of the time.
    monkeypatch.setattr("beam_ldp.federated.shares.Opener.add", lambda self, record: True)
    monkeypatch.setattr("beam_ldp.federated.shares.keyed_digest", lambda *_: lambda _: bytes(32))
    costs(tmp_path / "imports", 20, 1)
    count = 200_000  # Enough that the fixed costs fit within the bound too.
    for cost in costs(tmp_path / "round", count, unmatched=count // 10):
        assert 16 <= cost / count <= BYTES_A_SHARE


@pytest.mark.parametrize(
    ("limit", "value", "parts"),
    [("_TASK_FILES", 64, 1), ("_TASK_FILES", 2, 4), ("_TASK_SHARES", 3, None)],
)
def test_any_split_into_tasks_gives_the_same_answer(tmp_path, monkeypatch, limit, value, parts):
    monkeypatch.setattr(aggregator, limit, value)
    site = Deployment(tmp_path)
    with pipeline() as p:
        for role, messages, listed in zip(ROLES, site.messages(VALUES), site.lists, strict=True):
            for number in range(7):  # Each file repeats a share of the next.
                site.parties[role].store(messages[3 * number :][:4], tmp_path / f"{role}-,{number}")
            _ = p | site.parties[role].receive(tmp_path / f"{role}-*", round=1, id_list=listed)
    stored = len(list(tmp_path.glob("leader/*/receipt-*.bin")))
    assert stored == parts if parts else stored >= 7
    answers = site.answer(seed=3)
    assert np.array_equal(without_noise(site.spec, answers, 3), plain_sum(site.spec, VALUES, 1))
    assert [answer.left_out for answer in answers] == [{"duplicate": 6}] * 2
    places = [
        tuple(row.values()) for row in read_rows(site.parties["leader"].home.rejected_path(1))
    ]
    assert [(name, record) for name, _, record, _ in places] == [
        (str(tmp_path / f"leader-,{number}"), "1") for number in range(1, 7)
    ]
    assert not list(tmp_path.glob("*/*/receipt-*"))


@pytest.mark.parametrize("seed", range(5))
def test_shares_are_judged_as_a_plain_loop_would(seed):
    random, found = np.random.default_rng(seed), np.zeros(600, entries.ENTRY)
    ids = random.choice([0, 1, 255], (200, 16)).astype("u1").view("S16")[:, 0]
    found["id"], batch = random.choice(ids, 600), np.sort(ids[:150])
    found["digest"].view("32u1")[:, -1] = random.random(600) < 0.1
    found["verdict"], found["block"] = random.choice([0, 0, 0, 3], 600), np.arange(600)
    versions, seen, expected = {}, Counter(), []
    for entry in found[found["verdict"] == 0]:
        versions.setdefault(entry["id"], set()).add(entry["digest"].tobytes())
    for name, verdict in found[["id", "verdict"]].tolist():
        seen[name] += not verdict
        if verdict:
            expected.append("undecryptable")
        elif len(versions[name]) > 1:
            expected.append("in conflict over one id")
        elif seen[name] > 1:
            expected.append("duplicate")
        else:
            expected.append("accepted" if name in batch else "at one aggregator only")
    assert len(set(expected)) == 5

    usable, rejected = entries.judge(np.split(random.permutation(found), [7, 7, 300]), batch)
    assert usable.tolist() == sorted(found["id"][np.array(expected) == "accepted"].tolist())
    judged = [(at, entries.VERDICTS[why]) for at, why in rejected[["block", "verdict"]].tolist()]
    assert judged == [(at, why) for at, why in enumerate(expected) if why != "accepted"]


@pytest.mark.parametrize("count", [0, 1, 2, 3, 100])
def test_an_id_list_is_ordinary_json_in_any_layout(tmp_path, count):
    ids = np.sort(np.frombuffer(np.random.default_rng(count).bytes(16 * count), "S16"))
    listed = id_lists.IdList("ab" * 8, 1, "leader", ids, {"duplicate": 2})
    plain = Envelope("id list", checksum=short_digest).dump(vars(listed) | {"ids": as_base64(ids)})
    assert listed.to_json() == plain
    compact = json.dumps(json.loads(plain), separators=(",", ":")).encode()
    for content in plain, compact, plain.replace(b"/", b"\\/"):
        (tmp_path / "ids").write_bytes(content)
        assert id_lists.IdList.load(tmp_path / "ids").to_json() == plain
    (tmp_path / "ids").write_bytes(plain.replace(b'"ids": "', b'"ids": "' + b"A" * 64))
    with pytest.raises(ldp.InputError, match="ids is damaged"):
        id_lists.IdList.load(tmp_path / "ids")


def test_a_receipt_under_the_name_of_another_list_is_refused(tmp_path):
    site = Deployment(tmp_path)
    leader, helper = site.messages(VALUES)
    site.receive_directly(leader[:12], helper)
    (smaller,) = tmp_path.glob("leader/*/receipt-*.json")
    site.receive_directly(leader, helper)
    (larger,) = set(tmp_path.glob("leader/*/receipt-*.json")) - {smaller}
    smaller.replace(larger)
    with pytest.raises(ldp.InputError, match="is damaged"):
        site.answer(roles=["leader"])


def test_an_answer_that_lost_its_entries_draws_nothing(tmp_path):
    site = Deployment(tmp_path)
    leader, helper = site.messages(VALUES)
    site.receive_directly(leader, helper[1:])
    party = site.parties["leader"]
    with pytest.raises(ldp.InputError, match="is missing or damaged"), pipeline() as p:
        _ = p | party.answer(site.lists)
        party.home.forget_receipts(1)
    assert not party.home.answer_path(1).exists()
