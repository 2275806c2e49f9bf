"""Runs the real clients on random bytes that are written down, as the randomising vectors are."""

import json
from contextlib import contextmanager
from unittest import mock

import numpy as np

import beam_ldp as ldp
from beam_ldp.core.entropy import Entropy
from tests.support.files import ROOT

VECTORS = ROOT / "avro_schemas/vectors/randomising"


class GivenBytes(Entropy):
    """Gives these bytes and no more. `left` is what has not been drawn."""

    seeded = True

    def __init__(self, hex_digits):
        self.left = bytes.fromhex(hex_digits)

    def uniform(self, dtype, count):
        size = count * np.dtype(dtype).itemsize
        assert size <= len(self.left), "The client drew more bytes than the vector has."
        drawn, self.left = self.left[:size], self.left[size:]
        return np.frombuffer(bytearray(drawn), dtype)


@contextmanager
def drawing_from(entropy):
    """All three clients then take their noise from `entropy`."""

    def given(*arguments):
        # An evolving client checks its state's shape against a throwaway device, with no arguments.
        return entropy if arguments else Entropy()

    with (
        mock.patch("beam_ldp.client.Entropy", given),
        mock.patch("beam_ldp.evolving.client.Entropy", given),
        mock.patch("beam_ldp.federated.client.Entropy", given),
    ):
        yield


def loaded(document, folder):
    (folder / "spec.json").write_text(json.dumps(document), encoding="utf-8")
    return ldp.load_spec(folder / "spec.json")


def answer(device, spec, turn):
    """An evolving device's message in hex, or None, after one entry of a vector's `rounds`."""
    if turn["observed"]:
        device.observe(turn["bulletin"]["epoch"], turn["observed"])
    message = device.respond(ldp.Bulletin(spec.fingerprint, **turn["bulletin"]))
    return message and message.hex()
