"""Times pure-LDP's sketches or its PEM, in the peers' environment. Prints JSON."""

import json
import sys
import warnings
from typing import Any

from pure_ldp.frequency_oracles import CMSClient, CMSServer
from pure_ldp.heavy_hitters import PEMClient, PEMServer

from . import workload as work
from .peers import Peer, rates

_PEM_SAMPLE = 200_000


def _pair(rows: int, hadamard: bool) -> tuple[Any, Any]:
    server = CMSServer(work.EPSILON, rows, work.SKETCH_COLUMNS, is_hadamard=hadamard)
    hashes = server.get_hash_funcs()
    return CMSClient(work.EPSILON, hashes, work.SKETCH_COLUMNS, is_hadamard=hadamard), server


def _sketch_rates(hadamard: bool, size: int) -> dict[str, float]:
    values, names = work.zipf_strings(size, work.COLLECTION)
    client, server = _pair(work.SKETCH_ROWS, hadamard)

    def serve(reports: list[Any]) -> Any:
        server.aggregate_all(reports)
        return server.estimate_all(names, suppress_warnings=True)

    return rates(Peer("pure-LDP", lambda some: list(map(client.privatise, some)), serve), values)


def _pem_seconds() -> float:
    """Over HCMS, its quickest sketch. The cost per report is scaled up from a sample."""
    values = work.zipf_strings(work.PEM_STRINGS, _PEM_SAMPLE)[0]
    shared = work.EPSILON, 2, 6, 2, list(work.LETTERS), str
    sketch_client, sketch_server = _pair(work.PEM_ROWS, True)
    client, server = PEMClient(*shared, sketch_client), PEMServer(*shared, sketch_server)
    collect = work.cpu_seconds(lambda: [server.aggregate(client.privatise(v)) for v in values], 1)
    search = work.cpu_seconds(lambda: server.find_heavy_hitters(k=10), 1)
    return collect * work.PEM_USERS / _PEM_SAMPLE + search


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = sys.argv[1]
    print(
        json.dumps(
            _pem_seconds() if job == "pem" else _sketch_rates(job == "HCMS", int(sys.argv[2]))
        )
    )
