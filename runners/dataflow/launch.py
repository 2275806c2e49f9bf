"""The Flex Template's program: turns the parameters in metadata.json into `beam-ldp stream`."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from beam_ldp_pipelines.cli import main

from beam_ldp.beam.io.file_systems import open_file

FILES = ("spec", "candidates")
VALUES = ("output", "window", "every", "lateness", "top", "postprocess")
SWITCHES = ("per_key", "deduplicate")


def command(arguments: list[str], folder: Path) -> list[str]:
    """Copies the input files into `folder`. Whatever is not a parameter is Beam's."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for name in ("source", *FILES, *VALUES, *SWITCHES):
        parser.add_argument(f"--{name}", required=name in ("source", "spec"))
    parsed, for_beam = parser.parse_known_args(arguments)
    given = {name: value for name, value in vars(parsed).items() if value}
    for name in given.keys() & set(FILES):
        copy = folder / f"{name}-{Path(given[name]).name}"
        with open_file(given[name]) as original, copy.open("wb") as file:
            shutil.copyfileobj(original, file)
        given[name] = str(copy)
    words = ["stream", given.pop("spec"), given.pop("source"), "--runner=DataflowRunner"]
    for name, value in given.items():
        if name not in SWITCHES:
            words.append(f"--{name}={value}")
        elif value == "true":
            words.append(f"--{name.replace('_', '-')}")
    return [*words, "--", *for_beam]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(command(sys.argv[1:], Path(temporary)))
