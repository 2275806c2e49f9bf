"""Each oracle, with secure randomness, against the faster of pure-LDP and multi-freq-ldpy."""

import argparse
import json
import subprocess
from typing import Any

import numpy as np

from beam_ldp.catalogue import MECHANISMS

from .table import Table, rate, verdict
from .workload import (
    COLLECTION,
    DOMAIN_SIZES,
    EPSILON,
    FLH_POOL,
    HM_COEFFICIENTS,
    cpu_seconds,
    zipf_values,
)

ORACLES = ("de", "sue", "oue", "blh", "olh", "flh", "hm", "hr", "wlh", "ss")

_PARAMETERS = {"flh": {"k": FLH_POOL}, "hm": {"t": HM_COEFFICIENTS}}
_MOST_BYTES = 2**26


def our_rates(name: str, d: int) -> dict[str, float]:
    """Long reports are made once for part of the collection, and added until it is complete."""
    kind: Any = MECHANISMS[name]
    spec = kind(epsilon=EPSILON, domain=d, **_PARAMETERS.get(name, {}))
    parts = next(
        parts
        for parts in (1, 2, 5, 10, 100, 200)
        if COLLECTION // parts * spec.payload_dtype.itemsize <= _MOST_BYTES
    )
    values = zipf_values(d, COLLECTION // parts)
    reports = spec.randomise(values)

    def serve() -> None:
        tally = spec.aggregate(reports)
        for _ in range(parts - 1):
            tally.add(reports)
        tally.estimate()

    return {
        "randomise": len(values) / cpu_seconds(lambda: spec.randomise(values), 5),
        "serve": COLLECTION / cpu_seconds(serve, 5 if parts == 1 else 2),
    }


def peer_rates(python: str, name: str, d: int) -> dict[str, dict[str, float]]:
    command = [python, "-m", "benchmarks.peers", "olh" if name == "wlh" else name, str(d)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "peers_python", help="the Python of an environment that has benchmarks/peers.txt"
    )
    parser.add_argument("oracles", nargs="*", default=ORACLES)
    arguments = parser.parse_args()

    for d in DOMAIN_SIZES:
        values = zipf_values(d, COLLECTION)
        limit = COLLECTION / cpu_seconds(lambda: np.bincount(values, minlength=d), 5)  # noqa: B023
        print(
            f"\nd = {d:,}. Reports per CPU second; np.bincount counts {rate(limit)} raw values.\n"
        )
        table = Table(
            "Oracle",
            "Work",
            "beam-ldp",
            "Faster peer",
            "Ratio",
            "Target",
            "np.bincount is faster by",
        )
        for name in arguments.oracles:
            ours, peers = our_rates(name, d), peer_rates(arguments.peers_python, name, d)
            for work, title in (("randomise", "randomise"), ("serve", "add and estimate")):
                theirs, library = max((rates[work], library) for library, rates in peers.items())
                target = 1000 if work == "serve" and name in ("blh", "olh") else 20
                ratio = ours[work] / theirs
                peer = f"{rate(theirs)} {library}"
                outcome = verdict(f"{target:,}x", ratio >= target)
                table.row(
                    name,
                    title,
                    rate(ours[work]),
                    peer,
                    f"{ratio:,.0f}x",
                    outcome,
                    f"{limit / ours[work]:,.1f}x",
                )


if __name__ == "__main__":
    main()
