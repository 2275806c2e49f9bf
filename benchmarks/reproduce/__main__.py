"""Reruns the experiments of Cormode, Maddock and Maple (2021): draws figures, prints verdicts."""

import argparse
from pathlib import Path

from . import apple, heavy_hitters, oracles, postprocessing, sketches, speed
from .figures import draw
from .runs import Scale, Sweep

EXPERIMENTS = {
    "oracles": oracles.ORACLES,
    "coefficients": oracles.COEFFICIENTS,
    "pool": speed.POOL,
    "large-domains": speed.LARGE_DOMAINS,
    "sketches": sketches.SIZES,
    "bloom": sketches.BLOOM,
    "apple": apple.APPLE,
    "postprocessing": postprocessing.POSTPROCESSING,
    "heavy-hitters": heavy_hitters.HEAVY_HITTERS,
}


def reproduce(name: str, scale: Scale, pictures: Path) -> list[Sweep]:
    experiment, picture = EXPERIMENTS[name], pictures / f"paper-{name}.png"
    sweeps = experiment.measure(scale)
    draw(experiment.panels(*sweeps), picture)
    print(f"## {name}: {picture}\n", flush=True)
    for conclusion in experiment.judge(*sweeps):
        conclusion.show()
    return sweeps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.reproduce", description=__doc__)
    known = ", ".join(EXPERIMENTS)
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT", help=f"by default all: {known}")
    parser.add_argument(
        "--pictures", type=Path, default="docs/pictures", help="the figures' folder (%(default)s)"
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in EXPERIMENTS:
            parser.error(f"there is no experiment {name!r}. Use any of: {known}.")
    try:
        arguments.pictures.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make {arguments.pictures} ({error.strerror}). Change --pictures.")
    for name in arguments.names or EXPERIMENTS:
        reproduce(name, Scale(), arguments.pictures)


if __name__ == "__main__":
    main()
