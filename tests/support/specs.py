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


SKETCHES = {"count-min": ldp.CountMin, "count-sketch": ldp.CountSketch, "bloom": ldp.BloomFilter}
PRESETS = {"apple-cms": ldp.AppleCMS, "apple-hcms": ldp.AppleHCMS, "rappor": ldp.Rappor}
PROTOCOLS = {
    "pem": ldp.PrefixExtending,
    "sfp": ldp.SequenceFragmentPuzzle,
    "treehist": ldp.TreeHistogram,
}
WRAPPERS = SKETCHES | PRESETS | PROTOCOLS


def oracle_choice(name):
    kind, parameters = ORACLES[name]
    return {"name": kind.name, **parameters}


def wrap(name, epsilon=3, rows=4, columns=256, **more):
    """A small sketch or protocol with fixed hashes."""
    shape = ("cohorts", "bits") if name in ("bloom", "rappor") else ("rows", "columns")
    parameters = dict(zip(shape, (rows, columns), strict=True)) | {"hash_seed": 11}
    if name in PROTOCOLS:
        parameters["max_length"] = 6
    return WRAPPERS[name](epsilon=epsilon, **(parameters | more))


def words(size, count, seed=0):
    """Zipf-distributed strings, their distinct values and the true counts."""
    names, drawn = np.array([f"w{i}" for i in range(size)], object), zipf(size, count, seed)
    return names[drawn], names, np.bincount(drawn, minlength=size)
