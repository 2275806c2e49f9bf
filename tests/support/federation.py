"""A small deployment of the secure sum, in one folder."""

import itertools
import shutil
import uuid

import apache_beam as beam
import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

import beam_ldp as ldp
from beam_ldp.core.central.noise import Noise
from beam_ldp.core.entropy import Entropy
from beam_ldp.federated.count_sketch import as_signed, keys_of, sketch
from beam_ldp.federated.round_sum import load_sum
from beam_ldp.federated.shares import ROLES, Clients, message_header, split
from tests.support.files import ROOT
from tests.support.in_process import pipeline

SMALL = {"epsilon": 1, "delta": 1e-6, "rows": 3, "width": 16, "hash_seed": 5, "min_batch": 10}


def small_spec(**changes):
    return ldp.FederatedSpec(**SMALL | changes)


def plain_sum(spec, values, round):
    ones = np.ones(len(values), np.int64)
    return as_signed(spec, sketch(spec, keys_of(spec, values), ones, round, len(values)).cells)


def without_noise(spec, answers, seed):
    """What seeded answers add up to, less the noise that the seed gave each."""
    total = np.zeros(spec.cell_count, np.uint32)
    for answer in answers:
        noise = Noise(seed, f"{answer.source} {spec.hash_seed} {answer.round}")
        total += answer.cells - noise.gaussian(spec.sigma, len(total)).astype(np.uint32)
    return as_signed(spec, total)


def copy_golden(folder, version=1):
    """Every stored format. The leader's secret key is the bytes 0 to 31."""
    shutil.copytree(ROOT / f"tests/golden/v{version}/federated", folder, dirs_exist_ok=True)
    secret = X25519PrivateKey.from_private_bytes(bytes(range(32)))
    pem = secret.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "leader/secret.pem").write_bytes(pem)


def run_receive(home, path, round, id_list):
    """The two steps of `receive`, without the time that a pipeline takes."""
    table, part = home.open_ranges([(0, str(path), 0, path.stat().st_size)], round)
    home.keep_receipt((table, [part]), [str(path)], str(id_list))


class Deployment:
    def __init__(self, folder, **changes):
        self.folder, self._seeds = folder, itertools.count()
        keys = {f"{role}_key": ldp.Aggregator.create(folder / role) for role in ROLES}
        self.spec = small_spec(**keys | changes)
        self.parties = {role: ldp.Aggregator(self.spec, folder / role) for role in ROLES}
        self.lists = [folder / f"{role}.ids" for role in ROLES]

    def messages(self, values, round=1, spec=None, simulated=True):
        """The leader's and the helper's, for clients of one item each."""
        spec, sent = spec or self.spec, ([], [])
        clients = Clients(keys_of(spec, values), np.arange(len(values) + 1))
        for blocks in split(
            spec, clients, round, Entropy(next(self._seeds) if simulated else None)
        ):
            for role, messages, records in zip(ROLES, sent, blocks, strict=True):
                messages += [message_header(spec, role) + record for record in records]
        return sent

    def receive(self, to_leader, to_helper, round=1):
        """Each party's messages arrive in two files."""
        with pipeline() as p:
            for role, messages in zip(ROLES, (to_leader, to_helper), strict=True):
                files = [self.folder / f"{role}-{uuid.uuid4().hex}.avro" for _ in range(2)]
                for number, path in enumerate(files):
                    assert self.parties[role].store(messages[number::2], path) == 0
                id_list = self.folder / f"{role}.ids"
                _ = p | self.parties[role].receive(files, round=round, id_list=id_list)

    def receive_directly(self, to_leader, to_helper, round=1):
        """Without a pipeline, for a test of what comes after."""
        for role, messages in zip(ROLES, (to_leader, to_helper), strict=True):
            party, path = self.parties[role], self.folder / f"{role}-{uuid.uuid4().hex}.avro"
            assert party.store(messages, path) == 0
            run_receive(party.home, path, round, self.folder / f"{role}.ids")

    def answer(self, *flags, roles=ROLES, **options):
        paths = [self.folder / f"{role}.sum" for role in roles]
        with pipeline(*flags) as p:
            for role, path in zip(roles, paths, strict=True):
                answers = p | self.parties[role].answer(self.lists, **options)
                _ = answers | role >> beam.Map(lambda answer, path=path: answer.save(path))
        return [load_sum(path) for path in paths]


VALUES = list("aaaaaaaaaabbbbbcccdd")
