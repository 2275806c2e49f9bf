"""Evolving specs that are small enough to enumerate."""

import beam_ldp as ldp

EPOCHS = 3


def spec_of(method="thresh", **more):
    return ldp.EvolvingSpec(
        **{"epsilon": 1, "epochs": EPOCHS, "observations": 200, "method": method} | more
    )
