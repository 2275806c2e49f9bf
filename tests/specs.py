"""The specs that the law tests run over. A new mechanism joins them here."""

import numpy as np

import beam_ldp as ldp

ORACLES = {
    "de": (ldp.DirectEncoding, {}),
    "sue": (ldp.SymmetricUnaryEncoding, {}),
    "oue": (ldp.OptimisedUnaryEncoding, {}),
    "blh": (ldp.BinaryLocalHashing, {}),
    "olh": (ldp.OptimisedLocalHashing, {}),
    "flh": (ldp.FastLocalHashing, {"k": 3, "hash_seed": 5}),
    "hm": (ldp.HadamardMechanism, {}),
    "hm1": (ldp.HadamardMechanism, {"t": 1}),
    "hm2": (ldp.HadamardMechanism, {"t": 2}),
    "hr": (ldp.HadamardResponse, {}),
    "hr2": (ldp.HadamardResponse, {"blocks": 2}),
    "wlh": (ldp.WalshLocalHashing, {}),
    "ss": (ldp.SubsetSelection, {}),
}


def make(name, epsilon=3, domain=37, **more):
    kind, parameters = ORACLES[name]
    return kind(epsilon=epsilon, domain=domain, **(parameters | more))


def zipf(size, count, seed=0):
    weights = np.arange(1, size + 1) ** -1.1
    return np.random.default_rng(seed).choice(size, count, p=weights / weights.sum())
