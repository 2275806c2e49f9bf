"""Times one oracle in pure-LDP and multi-freq-ldpy, in their own environment. Prints JSON."""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from multi_freq_ldpy.pure_frequency_oracles import GRR, LH, SS, UE
from pure_ldp import frequency_oracles as pure

from .workload import (
    COLLECTION,
    EPSILON,
    FLH_POOL,
    HM_COEFFICIENTS,
    count_for,
    cpu_seconds,
    zipf_values,
)

_SECONDS = 0.5


class Peer(NamedTuple):
    library: str
    randomise: Callable[[list[Any]], list[Any]]
    serve: Callable[[list[Any]], Any]


def _pure_ldp(name: str, d: int) -> Iterator[Peer]:
    shared = {"epsilon": EPSILON, "d": d}
    if name == "hr":
        server = pure.HadamardResponseServer(**shared)
        client = pure.HadamardResponseClient(**shared, hash_funcs=server.get_hash_funcs())
    elif name != "ss":
        kinds: dict[str, tuple[str, dict[str, Any]]] = {
            "de": ("DE", {}),
            "sue": ("UE", {"use_oue": False}),
            "oue": ("UE", {"use_oue": True}),
            "blh": ("LH", {"use_olh": False}),
            "olh": ("LH", {"use_olh": True}),
            "flh": ("FastLH", {"use_olh": True, "k": FLH_POOL}),
            "hm": ("HadamardMech", {"t": HM_COEFFICIENTS}),
        }
        kind, options = kinds[name]
        client, server = (
            getattr(pure, kind + side)(**shared, **options) for side in ("Client", "Server")
        )
    else:
        return

    def serve(reports: list[Any]) -> Any:
        if name == "hr":
            server.reset()  # It keeps every report, and would decode the earlier runs' again.
        server.aggregate_all(reports)
        return server.estimate_all(range(1, d + 1), suppress_warnings=True)

    yield Peer("pure-LDP", lambda values: [client.privatise(value + 1) for value in values], serve)


def _multi_freq(name: str, d: int) -> Iterator[Peer]:
    optimal = name in ("oue", "olh")
    sized, flagged = (d, EPSILON), (d, EPSILON, optimal)
    calls = {
        "de": (GRR.GRR_Client, sized, GRR.GRR_Aggregator_MI, sized),
        "ss": (SS.SS_Client, sized, SS.SS_Aggregator_MI, sized),
        **dict.fromkeys(
            ("sue", "oue"), (UE.UE_Client, flagged, UE.UE_Aggregator_MI, (EPSILON, optimal))
        ),
        **dict.fromkeys(("blh", "olh"), (LH.LH_Client, flagged, LH.LH_Aggregator_MI, flagged)),
    }
    if name in calls:
        client, client_arguments, server, server_arguments = calls[name]
        yield Peer(
            "multi-freq-ldpy",
            lambda values: [client(value, *client_arguments) for value in values],
            lambda reports: server(reports, *server_arguments),
        )


def rates(peer: Peer, values: list[Any]) -> dict[str, float]:
    """Reports per CPU second. The server's cost per report is scaled to the whole collection."""
    count = count_for(lambda count: peer.randomise(values[:count]), _SECONDS, COLLECTION)
    client = count / cpu_seconds(lambda: peer.randomise(values[:count]))

    reports = peer.randomise(values[:count])
    fixed = cpu_seconds(lambda: peer.serve(reports[:1]), 2)
    # Repeating reports keeps memory small, and can only help the peer's caches.
    repeated = reports * (COLLECTION // count + 1)
    count = count_for(
        lambda count: peer.serve(repeated[:count]), max(_SECONDS, 4 * fixed), COLLECTION
    )
    taken = cpu_seconds(lambda: peer.serve(repeated[:count]), 2)
    server = COLLECTION / (fixed + (taken - fixed) * (COLLECTION - 1) / (count - 1))
    return {"randomise": client, "serve": server}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    oracle, size = sys.argv[1], int(sys.argv[2])
    peers = [*_pure_ldp(oracle, size), *_multi_freq(oracle, size)]
    values = zipf_values(size, COLLECTION).tolist()
    print(json.dumps({peer.library: rates(peer, values) for peer in peers}))
