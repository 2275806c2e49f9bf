"""`python -m tests.vectors.write` adds any missing file of randomising vectors.

It never replaces one, since other clients are tested against them.
"""

import json
import tempfile
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

import beam_ldp as ldp
from beam_ldp.catalogue import BUILDERS
from beam_ldp.core.arrays import unsigned_for
from beam_ldp.core.entropy import Entropy
from beam_ldp.federated.keys import SUITE
from tests.support.federation import plain_sum, small_spec
from tests.support.given_bytes import VECTORS, answer, drawing_from

TIME = 1_704_112_496
LISTED = ["Chrome", "Firefox", "café", "7", "true", "2.5", "1e-07", 'a "b"\n', "😀"]
TEXTS = ["Firefox", "cafe\u0301", "😀", 7, True, 2.5, 1e-7, "unlisted", "", None, ["Chrome"]]
INTEGERS = [0, 5, "5", "05", 5.5, -1, 10**9, True, "", None, {"a": 1}]
STRINGS = ["a", "cafe\u0301", "12345678", "x" * 24, "ab😀😀😀" * 5, 7, "", None, ["a"]]
NUMBERS = [0, 12.5, -3, 1e9, " 1.25E1 ", "-inf", ".5", "12 ms", "N/A", True, None, [1]]
SETS = [[], [1], [3, 1, 3, "1"], [0, 1, 2, 3, 4, 5], [2, None, ""], [1, 99], [[1]], "1", None]
LISTED_SETS = [["café", "x", "y"], TEXTS[:-1], [], {"Chrome": 1}, None]
ROWS = [["café", 2], {"b": 1}, {"a": "Chrome", "c": 1}, ["Chrome", 3], ["Chrome"], [None, ""], None]
RECORDS = [["maps", "b.org"], {"query": "cafe\u0301", "item": 7}, ["maps", "x"], ["x", "a.org"]]
RECORDS += [["maps", ""], {"query": "maps"}, ["maps"], "maps", None]
HEAD = {"queries": ["maps", "café"], "items": [["a.org", "b.org"], ["7"]]}
TABLE = {"domains": {"a": LISTED, "b": 3}}
NAMED = {"metric": "example", "optional": True}

ORACLES = {"de": {}, "ss": {"k": 20}, "hr": {}, "wlh": {}, "hm": {}, "olh": {}}
UNARY = {"oue": {}, "sue": {}}
# For each mechanism: its specs' parameters, each with the values to report.
CASES = {
    name: [
        ({"epsilon": 0.7, "domain": LISTED}, TEXTS),
        ({"epsilon": 3, "domain": 63, **NAMED, **own}, INTEGERS),
        ({"epsilon": 20, "domain": 200} if name in UNARY else large, [199, "x"]),
    ]
    for name, own in (ORACLES | UNARY).items()
    for large in [{"epsilon": 9.1, "domain": 70_000}]
} | {
    "count-min": [
        ({"epsilon": 3, "hash_seed": 2**53 - 1, "rows": 300, "columns": 1000}, STRINGS),
        ({"epsilon": 1, "hash_seed": 5, "rows": 4, "columns": 9, "oracle": "de", **NAMED}, STRINGS),
    ],
    "pem": [
        ({"epsilon": 4, "hash_seed": 2**53 - 1}, STRINGS),
        (
            {"epsilon": 4, "hash_seed": 5, "max_length": 8, "start": 2, "step": 4, "oracle": "de"}
            | {"weights": [1, 0, 2], "rows": 2, "columns": 256, **NAMED},
            STRINGS * 2,
        ),
    ],
    "mean": [
        ({"epsilon": 1, "low": -0.00001, "high": 60}, NUMBERS),
        ({"epsilon": 8, "low": -1, "high": 20.3, "steps": 254, **NAMED}, NUMBERS),
    ],
    "distribution": [
        ({"epsilon": 2, "low": 0, "high": 600}, NUMBERS),
        ({"epsilon": 1, "low": -1, "high": 20, "edges": [-1, 0, 1, 2, 12.5, 20], **NAMED}, NUMBERS),
    ],
    "set": [
        ({"epsilon": 2, "domain": 8, "max_items": 3, "k": 4}, SETS * 2),
        ({"epsilon": 3, "domain": LISTED, "max_items": 2, **NAMED}, LISTED_SETS),
        ({"epsilon": 1, "domain": 5000, "max_items": 40}, [list(range(50)), [4999]]),
    ],
    "crosstab": [
        ({"epsilon": 5, **TABLE}, ROWS),
        ({"epsilon": 1, **TABLE, **NAMED}, ROWS),
    ],
    "head-list": [
        ({"epsilon": 4, **HEAD}, RECORDS),
        ({"epsilon": 0.5, **HEAD, "metric": "example"}, RECORDS),
        ({"epsilon": 3, **HEAD, "method": "paper"}, RECORDS),
    ],
}


class Recorded(Entropy):
    """A seeded stream that notes what it gave.

    With `shifts`, it also steers each sampler to its edge: a coin's word is its threshold plus the
    next shift, and a bounded draw starts with a word that must be rejected.
    """

    def __init__(self, seed, shifts=()):
        super().__init__(seed, "vectors")
        self.given, self._forced, self._is_redrawing = b"", b"", False
        self._shifts, self._in_turn = shifts, cycle(shifts)

    def uniform(self, dtype, count):
        fresh = super().uniform(dtype, count).tobytes()
        drawn = (self._forced + fresh)[: len(fresh)]
        self.given, self._forced = self.given + drawn, self._forced[len(fresh) :]
        return np.frombuffer(bytearray(drawn), dtype)

    def coins(self, threshold, count):
        if count and self._shifts:
            self._forced = (threshold + next(self._in_turn)).to_bytes(8, "little")
        return super().coins(threshold, count)

    def below(self, bound, count):
        if self._is_redrawing or not count or not self._shifts or bound.bit_count() == 1:
            return super().below(bound, count)
        self._forced, self._is_redrawing = b"\xff" * unsigned_for(16 * bound).itemsize, True
        draws = super().below(bound, count)
        self._is_redrawing = False
        return draws

    def biased_bits(self, threshold, count):
        """Bit i is settled at digit i, so the word spells out the whole threshold."""
        if count == 1 and self._shifts == [0]:
            digits = len(f"{threshold:064b}".rstrip("0"))
            self._forced = (~(np.uint64(1) << np.arange(digits, dtype="<u8"))).tobytes()
        return super().biased_bits(threshold, count)


def described(spec):
    return {"spec": json.loads(spec.to_json()), "sha256": spec.sha256}


def local_vector(name, parameters, values):
    """Each value is sent truthfully. The first is also sent just past the edge, and unsteered."""
    spec = ldp.HeadList(**parameters) if name == "head-list" else BUILDERS.build(name, parameters)
    cases = []
    plays = [(value, [-1], TIME) for value in values] + [(values[0], [0], -1)]
    plays += [(values[0], [], None)] * 3
    if parameters.get("method") == "paper":  # It has two coins, which may disagree.
        plays += [(values[0], [0, -1], TIME), (values[0], [-1, 0], TIME)] * 2
    for seed, (value, shifts, time) in enumerate(plays):
        with drawing_from(entropy := Recorded(seed, shifts)):
            message = ldp.Client(spec, strict=False).report(value, at=time)
        cases.append(
            {"value": value, "time": time, "random": entropy.given.hex(), "message": message.hex()}
        )
    return described(spec) | {"cases": cases}


def local_vectors(name):
    return [local_vector(name, *own) for own in CASES[name]]


def evolving_vector(method, seeds, **more):
    spec = ldp.EvolvingSpec(epsilon=2, epochs=4, method=method, observations=50, changes=0, **more)
    # The share moves in epoch 3 and stays there, and the device then observes nothing.
    observed = [[0, 0, 0, 1], [0, 0, 0, 1], [1, 1], [1], []]
    bulletins = [(1, 0, 1), (2, 0, 1), (3, 0, 1), (4, 0, 1), (5, 1, 4)]
    devices = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as folder:
            with drawing_from(enrolment := Recorded(seed)):
                device = ldp.EvolvingClient.enrol(spec, Path(folder) / "state")
            rounds = []
            for own, (epoch, slot, since) in zip(observed, bulletins, strict=True):
                turn = {"observed": own, "bulletin": {"epoch": epoch, "slot": slot, "since": since}}
                with drawing_from(entropy := Recorded(1000 * seed + epoch)):
                    message = answer(device, spec, turn)
                rounds.append(turn | {"random": entropy.given.hex(), "message": message})
        devices.append({"random": enrolment.given.hex(), "rounds": rounds})
    return described(spec) | {"devices": devices}


def evolving_vectors():
    others = "split", "pooled", "rappor", "l-osue", "loloha"
    return [
        evolving_vector("thresh", [1, 2, 3, 4, 7]),
        evolving_vector("per-epoch", [1], domain=9),
        *(evolving_vector(method, [1]) for method in others),
    ]


def federated_vector(**parameters):
    secrets = {"leader": bytes(range(32)), "helper": bytes(range(32, 64))}
    keys = {role: X25519PrivateKey.from_private_bytes(own) for role, own in secrets.items()}
    public = {
        f"{role}_key": key.public_key().public_bytes_raw().hex() for role, key in keys.items()
    }
    spec = small_spec(width=4, items_per_client=2, **public, **parameters)
    cases = []
    for seed, (items, round) in enumerate([(["a"], 0), (["cafe\u0301", 7], 3), ([], 3)]):
        with tempfile.TemporaryDirectory() as folder, drawing_from(entropy := Recorded(seed)):
            messages = ldp.FederatedClient(spec, folder).report(items, round=round)
        case = {"items": items, "round": round, "random": entropy.given.hex()}
        case["table"] = plain_sum(spec, items, round).ravel().tolist()
        for role, message in zip(keys, messages, strict=True):
            label = f"2 {role} {spec.sha256}" if spec.is_bound else f"1 {role}"
            info = f"beam-ldp share {label} ".encode() + message[10:47]
            share = SUITE.decrypt(message[47:], keys[role], info)
            case[role] = {"share": share.hex(), "info": info.hex(), "message": message.hex()}
        cases.append(case)
    secret_keys = {role: own.hex() for role, own in secrets.items()}
    return described(spec) | {"secret_keys": secret_keys, "cases": cases}


def federated_vectors():
    return [
        federated_vector(sketch="fresh", binding="sha256"),
        federated_vector(sketch="hybrid", binding="sha256", bits=16),
        federated_vector(sketch="shared"),
    ]


def laid_out(value, indent=""):
    """JSON with a line for each spec and each case."""
    inner = indent + "  "
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + laid_out(own, inner) for own in value) + f"\n{indent}]"
    if isinstance(value, dict) and {"spec", "rounds"} & value.keys():
        members = (f'{inner}"{key}": {laid_out(own, inner)}' for key, own in value.items())
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    return json.dumps(value)


if __name__ == "__main__":
    makers = {name: partial(local_vectors, name) for name in CASES}
    for name, make in (
        makers | {"evolving": evolving_vectors, "federated": federated_vectors}
    ).items():
        if not (path := VECTORS / f"{name}.json").exists():
            path.write_text(laid_out(make()) + "\n", encoding="utf-8")
