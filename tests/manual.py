"""Runs the manual's examples. `python -m tests.manual [PAGE...]` refreshes their output.

An `output` block holds what the `python` or `console` block before it printed.
"""

import contextlib
import io
import re
import shlex
import shutil
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib
import pytest
from beam_ldp_pipelines.cli import main

from tests.support.files import ROOT, read_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def blocks(page, *kinds):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [(kind, text) for kind, text in found if kind in kinds or not kinds]


def commands(text):
    lines = (shlex.split(line, comments=True) for line in text.replace("\\\n", " ").splitlines())
    return list(filter(None, lines))


def write_samples():
    """The users' own files that examples name."""
    routes = read_rows(ROOT / "pipelines/assets/quickstart_flights.csv")
    days = [f"2013-{1 + i % 3:02}-{1 + i % 28:02}" for i in range(600)]
    tables = {
        "airports.csv": ["dest", *sorted({row["dest"] for row in routes})],
        "trips.csv": ["dest", *(row["dest"] for row in routes[:300])],
        "flights.csv": [
            "tailnum,time,dep_delay",
            *(f"N{i % 97},{day},{i % 40}" for i, day in enumerate(days)),
        ],
        "flows.csv": ["source,destination", *(f"10.0.0.{i % 9},10.1.0.1" for i in range(3000))],
        "aol-01.txt": [
            "AnonID\tQuery\tQueryTime\tItemRank\tClickURL",
            *(f"{i}\tmaps\t2006-03-01" + "\t1\thttp://example.org" * (i % 2) for i in range(900)),
        ],
        "params.csv": ["k,h,m,p,q,f", "4,1,2,0.25,0.75,0.5"],
        "counts.csv": ["100,70,40,40,40", "100,40,40,70,40"],
        "map.csv": ["example.org,1,7", "example.net,2,8"],
        "reports/1.csv": ["cohort,irr", "0,0101", "1,1100"],
        "urls.csv": ["value", "example.org"],
    }
    for name, lines in tables.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("\n".join(lines) + "\n")
    shutil.copytree(ROOT / "pipelines/assets", "pipelines/assets")


def run_examples(page):
    """Runs a page in the current folder, and gives what was printed for each `output` block."""
    write_samples()
    matplotlib.use("agg")
    names, printed, outputs = {"__name__": "__main__"}, io.StringIO(), []
    for kind, text in blocks(page, "python", "console", "output"):
        if kind == "output":
            outputs.append(printed.getvalue())
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            if kind == "python":
                exec(compile(text, page.name, "exec"), names)
            else:
                _run_commands(text)
    return outputs


def _run_commands(text):
    for prompt, program, *arguments in commands(text):
        assert (prompt, program) == ("$", "beam-ldp")
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert stop.value.code == 0, arguments


def _fitted(output):
    """Sentences are wrapped and long tables cut, as they would otherwise fill the page."""
    lines = output.rstrip().splitlines()
    if len(lines) > 16:
        lines = [*lines[:9], "...", *lines[-3:]]
    return "\n".join(line if "  " in line else textwrap.fill(line, 100) for line in lines)


def refresh(page):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        outputs = iter(run_examples(page))

    def fresh(block):
        return f"```output\n{_fitted(next(outputs))}\n```" if block[1] == "output" else block[0]

    page.write_text(BLOCK.sub(fresh, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if blocks(page, "output"):
            refresh(page)
