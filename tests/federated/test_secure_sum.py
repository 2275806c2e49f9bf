"""The secure sum: devices, two aggregators and the collector."""

import base64
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.internal import pickler
from apache_beam.internal.cloudpickle import cloudpickle
from apache_beam.portability.api import beam_runner_api_pb2
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from scipy import stats

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from beam_ldp.federated import keys, shares
from beam_ldp.federated.count_sketch import keys_of
from beam_ldp.federated.round_sum import load_sum
from tests.support.federation import (
    VALUES,
    Deployment,
    copy_golden,
    plain_sum,
    small_spec,
    without_noise,
)
from tests.support.files import read_rows, read_summary

ID, ROUND = slice(18, 34), slice(43, 47)


@pytest.fixture
def site(tmp_path):
    return Deployment(tmp_path)


def changed(message, where, content):
    edited = bytearray(message)
    edited[where] = content
    return bytes(edited)


def opened(folder, role, message):
    """A share, by the manual and not by the library's reader."""
    info = f"beam-ldp share 1 {role} ".encode() + message[10:47]
    return keys.SUITE.decrypt(message[47:], keys.read_secret_key(folder / role), info)


@pytest.mark.parametrize("bits", [16, 24, 32])
def test_the_answers_are_the_plain_sum_and_two_draws_of_noise(tmp_path, bits):
    site = Deployment(tmp_path, bits=bits)
    site.receive_directly(*site.messages(VALUES))
    answers = site.answer(seed=3)
    assert np.array_equal(without_noise(site.spec, answers, 3), plain_sum(site.spec, VALUES, 1))
    assert all(int(answer.cells.max()) < 2**bits for answer in answers)
    result = site.spec.estimate(answers, ["a", "b"])
    assert (result.n, result.left_out, result.simulated) == (20, {}, True)
    assert "fails if they collude" in result.privacy_statement
    assert not list(tmp_path.glob("*/*/receipt-*"))


def test_a_devices_messages_follow_the_manual(tmp_path):
    spec = Deployment(tmp_path, bits=16, items_per_client=3).spec
    messages = ldp.FederatedClient(spec, tmp_path / "device").report(["a", "a", 7], round=9)
    assert sum(map(len, messages)) == spec.bytes_per_client
    assert messages[0][10:47] == messages[1][10:47]
    masked, seed = map(opened, [tmp_path] * 2, shares.ROLES, messages)
    mask = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor().update(bytes(4 * 48))
    table = (np.frombuffer(masked, "<u2") + np.frombuffer(mask, "<u4")).astype(np.int16)
    assert np.array_equal(table, plain_sum(spec, ["a", "a", 7], 9))


@pytest.mark.parametrize("width", [2, 7, 8, 9, 4099])
def test_a_mask_is_the_plain_key_stream_at_any_size(width):
    masks = shares._Masks(small_spec(rows=1, width=width))
    for seed in bytes(32), bytes(range(32)):
        stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
        assert masks.expand(seed).tobytes() == stream.update(bytes(4 * width))


def leader_shares_are_uniform(site, risk=1e-9):
    """Chi-square on each byte of a share, over 3,000 clients who all hold one item."""
    clients = shares.Clients(keys_of(site.spec, ["a"] * 3000), np.arange(3001))
    blocks = shares.split(site.spec, clients, 1, Entropy(1))
    secret = keys.read_secret_key(site.folder / "leader")
    plain = [
        keys.SUITE.decrypt(record[37:], secret, b"beam-ldp share 1 leader " + record[:37])
        for records, _ in blocks
        for record in records
    ]
    columns = np.frombuffer(b"".join(plain), np.uint8).reshape(3000, -1).T
    chances = [stats.chisquare(np.bincount(one, minlength=256)).pvalue for one in columns]
    return min(chances) > risk / len(columns)


def test_one_share_alone_is_uniform(site):
    assert leader_shares_are_uniform(site)


def test_a_mask_that_is_one_bit_short_is_caught(site, monkeypatch):
    whole = shares._Masks.expand
    monkeypatch.setattr(shares._Masks, "expand", lambda self, seed: whole(self, seed) >> 1)
    assert not leader_shares_are_uniform(site)


def test_bad_shares_are_left_out_and_counted_and_the_sum_stays_right(site):
    leader, helper = site.messages(VALUES)
    bad_leader, bad_helper = site.messages(["x"] * 6)
    old_leader, old_helper = site.messages(["y"] * 2, round=0)
    stray, _ = site.messages(["z"], spec=replace(site.spec, hash_seed=6))
    sealed_twice = keys.SUITE.encrypt(
        bytes(4 * 48),
        keys.public_key(site.spec.leader_key),
        b"beam-ldp share 1 leader " + bad_leader[5][10:47],
    )
    leader += [
        *(leader[0], leader[0], leader[3]),
        bad_leader[0],  # Its device dropped out before it reached the helper.
        changed(bad_leader[2], slice(-20, -16), b"oops"),
        bad_leader[3],
        changed(bad_leader[4], ID, leader[1][ID]),  # It must not displace that id's owner.
        *(bad_leader[5], bad_leader[5][:47] + sealed_twice),
        *(old_leader[0], changed(old_leader[1], ROUND, b"\1\0\0\0"), stray[0]),
    ]
    helper += [
        helper[7],
        *(bad_helper[1], bad_helper[2], bad_helper[5]),
        changed(bad_helper[3], slice(47, 79), bytes(32)),
        *(old_helper[0], changed(old_helper[1], ROUND, b"\1\0\0\0")),
    ]
    site.receive(leader[::-1], helper)
    answers = site.answer(seed=3)
    assert np.array_equal(without_noise(site.spec, answers, 3), plain_sum(site.spec, VALUES, 1))
    assert [answer.clients for answer in answers] == [20, 20]
    assert answers[0].left_out == {
        "of another spec": 1,
        "of another round": 1,
        "undecryptable": 3,
        "duplicate": 3,
        "in conflict over one id": 2,
        "at one aggregator only": 2,
    }
    assert answers[1].left_out == {
        "of another round": 1,
        "undecryptable": 2,
        "duplicate": 1,
        "at one aggregator only": 3,
    }
    (listed,) = site.folder.glob("leader/*/rejected-1.csv")
    assert len(read_rows(listed)) == 12


def test_a_repeated_request_gets_the_stored_answer_and_all_rounds_one_charge(site, tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 1, 1e-6)
    leader, helper = site.messages(VALUES, simulated=False)
    site.receive_directly(leader, helper)
    with pytest.raises(ldp.InputError, match="has real shares"):
        site.answer(seed=1)
    (first,) = site.answer("--direct_runner_bundle_repeat=1", roles=["leader"], ledger=ledger)
    site.receive_directly(leader[1:], helper[1:])  # Two answers would give one client away.
    again, other = site.answer()
    assert np.array_equal(again.cells, first.cells)
    assert (again.clients, again.simulated) == (20, False)
    with pytest.raises(ldp.InputError, match=r"summed different reports \(20 and 19\)"):
        site.spec.estimate([again, other], ["a"])
    with pytest.raises(ldp.InputError, match="only the sum of the leader"):
        site.spec.estimate([again], ["a"])

    site.receive_directly(*site.messages(VALUES, round=2), round=2)
    with pytest.raises(ldp.InputError, match="cannot pay"):
        site.answer(roles=["leader"], ledger=ldp.Ledger(tmp_path / "another", 0.5))
    assert site.answer(roles=["leader"], ledger=ledger)[0].round == 2
    assert ledger.spent == ledger.budget


def test_a_small_batch_is_refused_at_no_cost_until_more_arrive(site, tmp_path):
    ledger = ldp.Ledger(tmp_path / "ledger", 1, 1e-6)
    leader, helper = site.messages(VALUES)
    site.receive_directly(leader[:12], helper[5:])
    with pytest.raises(ldp.InputError, match=r"7 usable reports.*Wait for 3 more.*batch is 7"):
        site.answer(ledger=ledger)
    assert ledger.spent == (0, 0)
    site.receive_directly(leader, helper)
    assert site.answer(roles=["helper"])[0].clients == 20


def test_a_batch_that_could_overflow_is_refused(tmp_path):
    site = Deployment(tmp_path, bits=8, epsilon=10)
    site.receive_directly(*site.messages(["a"] * 120))
    with pytest.raises(ldp.InputError, match=r"Round 1 of 120 clients could overflow.*Use 16 bits"):
        site.answer()


def test_a_file_that_changed_before_the_answer_is_refused(site):
    leader, helper = site.messages(VALUES)
    site.receive_directly(leader, helper[2:])
    for path in site.folder.glob("leader-*.avro"):
        site.parties["leader"].store(leader[::-1], path)
    with pytest.raises(Exception, match="has changed since it was received"):
        site.answer(roles=["leader"])


def test_no_key_enters_a_job_graph(site):
    site.receive_directly(*site.messages(VALUES))
    party, p = site.parties["leader"], beam.Pipeline("FnApiRunner", argv=[])
    _ = p | party.receive(site.folder / "leader-*.avro", round=1, id_list=site.lists[0])
    _ = p | party.answer(site.lists)
    payloads = [step.spec.payload for step in p.to_runner_api().components.transforms.values()]
    graph = b""
    for step in p.to_runner_api().components.transforms.values():
        if step.spec.urn == "beam:transform:pardo:v1":
            packed = beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload).do_fn.payload
            graph += cloudpickle.dumps(pickler.loads(packed)) if packed else b""
    secret = keys.read_secret_key(site.folder / "leader").private_bytes_raw()
    pem = (site.folder / "leader/secret.pem").read_bytes().splitlines()[1]
    assert site.spec.leader_key.encode() in graph  # So the search can see into the steps.
    for form in (secret, secret.hex().encode(), base64.b64encode(secret), pem):
        assert form not in graph + b"".join(payloads)


def test_a_device_retries_with_the_same_bytes_and_stops_at_its_bound(tmp_path):
    spec = Deployment(tmp_path, rounds_per_client=2).spec

    def report(items, round):
        return ldp.FederatedClient(spec, tmp_path / "device").report(items, round=round)

    first, empty = report("secret", 4), report([], 9)
    assert report("other", 4) == first
    assert list(map(len, empty)) == list(map(len, first))
    with pytest.raises(ldp.InputError, match="has joined 2 rounds"):
        report("secret", 5)
    with pytest.raises(ldp.InputError, match="allows 1 item"):
        report(["a", "b"], 4)
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "device").iterdir())


def test_a_device_imports_nothing_heavy(site):
    site.spec.save(site.folder / "spec.json")
    code = (
        "import sys, beam_ldp as ldp; spec = ldp.FederatedSpec.load('spec.json');"
        "ldp.FederatedClient(spec, 'device').report('a', round=0);"
        "assert not {'apache_beam', 'numba', 'scipy', 'pyarrow', 'opendp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=site.folder, check=True)


def test_messages_of_another_shape_are_counted(site):
    leader, helper = site.messages(VALUES)
    messages = [*leader, leader[0][:-1], helper[0], b"", b"x" + leader[0][1:]]
    assert site.parties["leader"].store(messages, site.folder / "some.avro") == 4


@pytest.fixture
def roles(cli):
    Path("day.csv").write_text("value,count\na,900\nb,300\nc,5\n")
    Path("list.csv").write_text("value\na\nb\nnobody\n")
    for role in shares.ROLES:
        cli(f"secure-sum keygen {role}")
    keys = "--leader leader/public.key --helper helper/public.key"
    cli(f"secure-sum spec {keys} --epsilon 1 --delta 1e-6 --pilot --max-clients 2000 -o spec.json")
    cli("secure-sum share spec.json day.csv --count-column count --round 3 --seed 1 -o in")
    return cli


def test_two_processes_with_one_key_each_reproduce_the_plain_sum(roles, tmp_path, monkeypatch):
    for role in shares.ROLES:
        (place := tmp_path / f"{role}'s machine").mkdir()
        for name in (role, f"in/{role}.avro"):
            shutil.move(name, place)
        shutil.copy("spec.json", place)

    receive = "secure-sum receive spec.json {0} {0}.avro --round 3 -o ../{0}.ids"
    answer = "secure-sum answer spec.json {0} ../leader.ids ../helper.ids --seed 8 -o ../{0}.sum"
    script = """if True:
        import sys
        from beam_ldp_pipelines.cli import main
        for command in sys.argv[1:]:
            try:
                main(command.split())
            except SystemExit as stop:
                assert not stop.code"""
    # This process is the leader's.
    monkeypatch.chdir("leader's machine")
    roles(receive.format("leader"))
    helper = [sys.executable, "-c", script, receive.format("helper"), answer.format("helper")]
    subprocess.run(helper, cwd="../helper's machine", check=True)
    roles(answer.format("leader"))
    monkeypatch.chdir(tmp_path)
    spec, answers = ldp.FederatedSpec.load("spec.json"), map(load_sum, ("leader.sum", "helper.sum"))
    truth = ["a"] * 900 + ["b"] * 300 + ["c"] * 5
    assert np.array_equal(without_noise(spec, answers, 8), plain_sum(spec, truth, 3))

    roles("secure-sum collect spec.json *.sum --candidates list.csv -o out")
    assert [row["value"] for row in read_rows("out/estimates.csv")] == ["a", "b", "nobody"]
    summary = read_summary("out")
    assert (summary["reports"], summary["secure"], summary["bits"]) == (1205, True, 16)
    size = "secure-sum size spec.json *.sum --candidates list.csv --clients 1e5 -o main.json"
    assert "noise floor" in roles.refuses(size, "--target-error 10")
    roles(size, "--target-error 0.2%")
    sized = ldp.FederatedSpec.load("main.json")
    assert (sized.leader_key, sized.bits) == (spec.leader_key, 24)


def test_one_seed_gives_two_tables_different_ids(roles):
    Path("more.csv").write_text("value\nd\ne\n")
    roles("secure-sum share spec.json more.csv --round 3 --seed 1 -o in2")
    shown = roles("secure-sum receive spec.json helper in*/helper.avro --round 3 -o ids").out
    assert "can use 1,207 shares" in shown


def test_the_roles_refuse_bad_input(roles):
    receive = "secure-sum receive spec.json {} --round 3 -o {}"
    roles("secure-sum keygen third")
    keys = "--leader leader/public.key --helper third/public.key"
    spec = f"secure-sum spec {keys} --epsilon 1 --delta 1e-6"
    for arguments, message in (
        (receive.format("leader in/helper.avro", "x"), "does not hold the leader's shares"),
        (receive.format("third in/leader.avro", "x"), "does not name the key in"),
        (receive.format("leader day.csv", "x"), "day.csv is not an Avro file"),
        (receive.format("leader in/leader.avro", "leader/secret.pem"), "never replaced"),
        (receive.format("leader in/leader.avro", "leader/public.key"), "aggregator's home"),
        (receive.format("leader in/leader.avro", "spec.json"), "also an input"),
        (f"{spec} -o leader/secret.pem", "Name another file"),
        (f"{spec} --bits 8 -o x", "Use 16 bits"),
        ("audit spec.json", "is a federated spec"),
        ("secure-sum answer spec.json leader spec.json spec.json -o x", "not an id list"),
        ("secure-sum keygen leader", "already has a key"),
        ("secure-sum answer spec.json leader day.csv day.csv -o x", "not an id list"),
        ("secure-sum collect day.csv day.csv --candidates list.csv -o x", "not a federated spec"),
    ):
        assert message in roles.refuses(arguments)
    assert "can use 1,205 shares" in roles(receive.format("leader in/leader.avro", "l.ids")).out
    assert "the helper's" in roles.refuses("secure-sum answer spec.json leader l.ids l.ids -o x")
    Path("l.ids").write_text(Path("l.ids").read_text().replace('"round": 3', '"round": 4'))
    assert "l.ids is damaged" in roles.refuses(
        "secure-sum answer spec.json leader l.ids l.ids -o x"
    )
    shutil.copy("third/secret.pem", "leader")
    assert "does not match" in roles.refuses(receive.format("leader in/leader.avro", "x"))


def test_version_1_files_open(cli, tmp_path):
    """The leader has received round 1, and the helper has answered it."""
    copy_golden(tmp_path)
    spec = ldp.FederatedSpec.load("spec.json")
    to_leader, _ = ldp.FederatedClient(spec, "device").report("other", round=1)
    assert to_leader[10:] in Path("leader.avro").read_bytes()
    stored = Path("helper.sum").read_bytes()
    assert (
        "stored answer"
        in cli("secure-sum answer spec.json helper leader.ids helper.ids -o again").err
    )
    assert Path("again").read_bytes() == stored
    cli("secure-sum answer spec.json leader leader.ids helper.ids --seed 3 -o leader.sum")
    answers = [load_sum(f"{role}.sum") for role in shares.ROLES]
    assert np.array_equal(without_noise(spec, answers, 3), plain_sum(spec, VALUES, 1))
    notes = cli("secure-sum receive spec.json leader leader.avro --round 1 -o listed").err
    assert "will never count" in notes
    assert Path("listed").read_bytes() == Path("leader.ids").read_bytes()
