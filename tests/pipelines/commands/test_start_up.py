"""What a command does before its job's imports, and when memory runs out."""

import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from beam_ldp_pipelines.engines.runner import Engine, running

import beam_ldp as ldp

MISTYPED = [
    "estimate typo here -o out",
    "estimate here here typo/*.avro -o out",
    "estimate here here --candidates typo -o out",
    "randomise here typo -o out",
    "simulate typo --epsilon 1 -o out",
    "spec --from typo -o out",
    "import-rappor here --counts typo -o out",
    "compare here typo -o out",
    "secure-sum receive here typo here --round 0 -o out",
    "secure-sum answer here here here typo -o out",
]
SCRIPT = """
import sys
from contextlib import suppress
from beam_ldp_pipelines.cli import main
for command in sys.argv[1:]:
    with suppress(SystemExit):
        main(command.split())
print({"apache_beam", "numpy"} & set(sys.modules))
"""


def test_mistyped_paths_and_keygen_load_neither_beam_nor_numpy(tmp_path):
    (tmp_path / "here").touch()
    command = [sys.executable, "-c", SCRIPT, *MISTYPED, "secure-sum keygen home"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    errors = done.stderr.splitlines()
    assert len(errors) == len(MISTYPED), done.stderr
    assert all("typo" in line and line.endswith("Check the path.") for line in errors)
    assert (tmp_path / "home/public.key").exists()
    assert done.stdout.endswith("set()\n")


def exhaust(*arguments, **options):
    np.empty(2**60, np.uint8)


def test_running_out_of_memory_in_a_step_is_not_wrapped():
    with pytest.raises(MemoryError), running(Engine()) as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(exhaust)


def test_running_out_of_memory_gets_one_line(cli, monkeypatch):
    Path("t.csv").write_text("value\na\nb\n")
    monkeypatch.setattr(ldp.Tally, "estimate", exhaust)
    assert "ran out of memory" in cli.refuses("simulate t.csv --epsilon 1 --mechanism de -o out")
