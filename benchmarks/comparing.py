"""How often `compare` flags chance, and how often it finds a change of five standard errors."""

from functools import partial
from typing import Any

import numpy as np

import beam_ldp as ldp

RUNS, USERS, EPSILON = 1000, 5000, 3


def values(size: int, rng: np.random.Generator, change: float) -> Any:
    """Zipf shares, with the change made to the third value."""
    shares = 1 / np.arange(1, size + 1)
    shares /= shares.sum()
    changed = shares * (1 - change / (1 - shares[2]))
    changed[2] = shares[2] + change
    return rng.choice(size, USERS, p=changed)


def numbers(rng: np.random.Generator, change: float) -> Any:
    return rng.normal(40 + change, 10, USERS)


def rates(spec: ldp.Mechanism, draw: Any, row: int) -> tuple[Any, ...]:
    rng = np.random.default_rng(1)

    def side(change: Any) -> ldp.Estimates:
        reports = spec.randomise(draw(rng, change), seed=int(rng.integers(2**62)))
        return spec.aggregate(reports).estimate()

    unchanged = [side(0) for _ in range(2 * RUNS)]
    same = list(map(ldp.compare, unchanged[:RUNS], unchanged[RUNS:]))
    change = 5 * np.mean([it.std_error[row] for it in same])
    return (
        np.mean([it.significant.any() for it in same]),
        np.mean([(it.p_value <= 0.05).any() for it in same]),
        np.mean([ldp.compare(it, side(change)).significant[row] for it in unchanged[:RUNS]]),
    )


def main() -> None:
    bounds: dict[str, Any] = {"epsilon": EPSILON, "low": 0, "high": 100}
    cases: dict[str, Any] = {
        "`de`, 12 values": (ldp.DirectEncoding(epsilon=EPSILON, domain=12), partial(values, 12), 2),
        "`wlh`, 100 values": (
            ldp.WalshLocalHashing(epsilon=EPSILON, domain=100),
            partial(values, 100),
            2,
        ),
        "`mean`": (ldp.Mean(**bounds), numbers, 0),
        "`distribution`, the median": (ldp.Distribution(**bounds), numbers, 0),
    }
    print("| Spec | No change, but a flag | The same, with no correction | A change, found |")
    print("|---|---|---|---|")
    for name, case in cases.items():
        print("| {} | {:.1%} | {:.1%} | {:.1%} |".format(name, *rates(*case)), flush=True)


if __name__ == "__main__":
    main()
