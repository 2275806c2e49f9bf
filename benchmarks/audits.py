"""How much of the true epsilon an audit finds with its default settings, and how long it takes."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import beam_ldp as ldp
from beam_ldp.analysis.auditing.audit import audit
from beam_ldp.catalogue import MECHANISMS
from beam_ldp.oracles.by_name import KINDS

from .table import Table, verdict

_EPSILONS, _TARGET = (1, 3), 0.9
_DOMAINS = 4, 1024, [f"value {number}" for number in range(2000)], 65_536
_QUERIES = [f"query {number}" for number in range(20)]


def _audited(build: Callable[..., Any]) -> list[tuple[float, float]]:
    """At each epsilon, the share of the claim that was reached and the CPU seconds."""
    results = []
    for epsilon in _EPSILONS:
        start = time.process_time()
        result = audit(build(epsilon=epsilon), seed=1)
        results.append((result.lower_bound / result.claimed, time.process_time() - start))
    return results


def _cells(results: list[tuple[float, float]]) -> list[str]:
    shares, seconds = zip(*results, strict=True)
    return [*(f"{share:.1%}" for share in shares), f"{max(seconds):.0f}"]


def _seeded(kind: Any) -> Callable[..., Any]:
    return partial(kind, hash_seed=1) if hasattr(kind, "hash_seed") else kind


def _others() -> dict[str, Callable[..., Any]]:
    specs = {name: _seeded(kind) for name, kind in MECHANISMS.items() if kind not in KINDS}
    for method in "improved", "paper":
        specs[f"head list, {method}"] = partial(
            ldp.HeadList, queries=_QUERIES, items=[["a", "b", "c"]] * len(_QUERIES), method=method
        )
    for method in "thresh", "per-epoch", "split", "l-osue", "loloha":
        specs[f"evolving, {method}"] = partial(ldp.EvolvingSpec, epochs=16, method=method)
    return specs


def main() -> None:
    sizes = "4", "1,024", "2,000 listed", "65,536"
    header = (f"{size}, ε = {epsilon}" for size in sizes for epsilon in _EPSILONS)
    table, shares = Table("Oracle", *header, "Most seconds"), []
    for kind in KINDS:
        builders = (partial(_seeded(kind), domain=domain) for domain in _DOMAINS)
        results = [result for build in builders for result in _audited(build)]
        table.row(kind.name, *_cells(results))
        shares += [share for share, _ in results]
    short = sum(share < _TARGET for share in shares)
    print("\n-", verdict(f"{short} of {len(shares)} are under {_TARGET:.0%}", not short), "\n")
    table = Table("Spec", *(f"ε = {epsilon}" for epsilon in _EPSILONS), "Most seconds")
    for name, build in _others().items():
        table.row(name, *_cells(_audited(build)))


if __name__ == "__main__":
    main()
