"""What a round's receipt costs, in memory and in files."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

from beam_ldp.beam.central import aggregator
from beam_ldp.federated import id_lists, receipts
from beam_ldp.federated.round_sum import load_sum
from beam_ldp.federated.shares import ROLES
from tests.support.federation import VALUES, Deployment, plain_sum, without_noise
from tests.support.in_process import pipeline

BYTES_A_SHARE = 96


def peak_of(work, *arguments):
    tracemalloc.start()
    try:
        work(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def costs(folder, count):
    """The helper's peaks in `receive` and `answer`, and its bytes on disk between them."""
    site = Deployment(folder)
    party, (_, (message,)) = site.parties["helper"], site.messages(["a"])
    ids = np.random.default_rng(1).bytes(16 * count)
    party.store(
        (message[:18] + ids[at : at + 16] + message[34:] for at in range(0, len(ids), 16)),
        folder / "shares.avro",
    )
    listed = np.sort(np.frombuffer(ids, "S16"))[1:]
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
    assert load_sum(party.home.answer_path(1)).clients == count - 1
    return receiving, answering, stored


def test_a_share_takes_96_bytes_at_most_in_memory_and_on_disk(tmp_path, monkeypatch):
    # Cryptography keeps nothing, and would take most of the time.
    monkeypatch.setattr("beam_ldp.federated.shares.Opener.add", lambda self, record: True)
    monkeypatch.setattr("beam_ldp.federated.shares.keyed_digest", lambda *_: lambda _: bytes(32))
    costs(tmp_path / "imports", 20)
    count = 200_000  # Enough that the fixed costs fit within the bound too.
    for cost in costs(tmp_path / "round", count):
        assert receipts.ENTRY.itemsize <= cost / count <= BYTES_A_SHARE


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
                site.parties[role].store(messages[3 * number :][:4], tmp_path / f"{role}-{number}")
            _ = p | site.parties[role].receive(tmp_path / f"{role}-*", round=1, id_list=listed)
    stored = len(list(tmp_path.glob("leader/*/receipt-*.bin")))
    assert stored == parts if parts else stored >= 7
    answers = site.answer(seed=3)
    assert np.array_equal(without_noise(site.spec, answers, 3), plain_sum(site.spec, VALUES, 1))
    assert [answer.left_out for answer in answers] == [{"duplicate": 6}] * 2
    assert not list(tmp_path.glob("*/*/receipt-*"))


@pytest.mark.parametrize("seed", range(5))
def test_repeats_are_marked_as_a_plain_loop_would(seed):
    random, entries = np.random.default_rng(seed), np.zeros(600, receipts.ENTRY)
    entries["id"] = (
        random.choice([0, 1, 255], (600, 16))
        .astype("u1")
        .view("S16")[random.integers(0, 200, 600), 0]
    )
    entries["digest"].view("32u1")[:, -1] = random.random(600) < 0.1
    entries["verdict"], entries["block"] = random.choice([0, 0, 0, 3], 600), np.arange(600)
    versions, seen, expected = {}, Counter(), []
    for entry in entries[entries["verdict"] == 0]:
        versions.setdefault(entry["id"], set()).add(entry["digest"].tobytes())
    for name, verdict in entries[["id", "verdict"]].tolist():
        seen[name] += not verdict
        if verdict:
            expected.append("undecryptable")
        elif len(versions[name]) > 1:
            expected.append("in conflict over one id")
        else:
            expected.append("duplicate" if seen[name] > 1 else "accepted")
    receipts.mark_repeats(entries := random.permutation(entries))
    verdicts = entries["verdict"][np.argsort(entries["block"])]
    assert [receipts.VERDICTS[verdict] for verdict in verdicts] == expected
    assert len(set(expected)) == 4
