"""Usage: python -m benchmarks.shapes RELEASED_PYTHON [SHAPE...]

RELEASED_PYTHON is the Python of an environment that holds the first release, commit 73fab19.
"""

import os
import sys
import tempfile
from contextlib import chdir
from importlib import import_module

from .bench import Bench

SHAPES = (
    "large_files",
    "mechanisms",
    "start_up",
    "small_blocks",
    "repeats_and_windows",
    "many_groups",
    "deep_hierarchies",
)

if __name__ == "__main__":
    bench = Bench(os.path.abspath(sys.argv[1]))
    shapes = [import_module(f".{name}", __package__) for name in sys.argv[2:] or SHAPES]
    for shape in shapes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            shape.measure(bench)
